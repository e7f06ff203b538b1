"""How much does a client download to open a thread?"""

from collections.abc import Iterator

from sqlalchemy import LargeBinary, cast, func, select

from workbench.pipeline.store.database import Database
from workbench.pipeline.store.log import events
from workbench.pipeline.transport.compression import ENCODERS
from workbench.pipeline.transport.jsontext import Json, encode
from workbench.pipeline.v1.tables import threads, turns
from workbench.pipeline.v1.wire.snapshots import thread_snapshot
from workbench.pipeline.v1.wire.variants import WIRES, Wire
from workbench.results.row import Params
from workbench.studies.fields import json_reading
from workbench.studies.rig import history_copy
from workbench.studies.study import Answer, Parameter, Point, Reading, Study, View
from workbench.workloads.fixtures import one_thread

_STORED_BY_TYPE = (
    select(events.c.event_type, func.sum(func.length(cast(events.c.payload_json, LargeBinary))))
    .where(events.c.aggregate_kind == "thread")
    .group_by(events.c.event_type)
)


def measure(point: Point) -> Iterator[Reading | Answer]:
    path = history_copy(
        point,
        f"turns={point.params.get('turns')} profile={point.params.get('profile')}",
        lambda: one_thread(point["profile"], point["turns"]).events(),
    )
    found: Params = {}
    with Database.open(path) as db:
        execute = db.connection.execute
        snapshot = thread_snapshot(db, execute(select(threads)).one().thread_id, point.variant)
        stored = {row[0]: row[1] for row in execute(_STORED_BY_TYPE)}
        if point.thread:
            snapshot["snapshotSequence"] = point.thread.log_head
            found = {"turns": execute(select(func.count(turns.c.turn_id))).scalar_one()}
    body = encode(snapshot)
    yield Reading("stored_bytes", sum(stored.values()), stored, found)
    yield json_reading(snapshot, at=found)
    yield Reading("gzip_bytes", len(ENCODERS["gzip"](body)), at=found)
    yield Reading("brotli_bytes", len(ENCODERS["br"](body)), at=found)
    yield from _what_a_client_shows(snapshot["thread"])


def _what_a_client_shows(thread: Json) -> Iterator[Answer]:
    for key in ("messages", "proposedPlans", "checkpoints", "latestTurn", "session"):
        yield Answer.of(key, [thread[key]])
    activities = thread["activities"]
    transient = ("tool.updated", "context-window.updated")
    lasting = [
        (each["id"], each["summary"]) for each in activities if each["kind"] not in transient
    ]
    yield Answer.of("lasting activities", lasting)
    yield Answer.of("activity bodies and progress rows", activities)


_GENERATION = Parameter("generation", ("v1",), about="of T3's pipeline", closed=True)
_HOW = (
    "Stored bytes are the payloads of the thread's events. JSON bytes are the snapshot route's "
    "body; gzip (level 6) and Brotli (quality 4) compress that body as T3's server does."
)
_METRICS = ("json_bytes", "gzip_bytes")

STUDY = Study(
    name="snapshot-size",
    question="How much does a client download to open a thread?",
    parameters=(
        Parameter("turns", (1, 4, 16, 64), (1, 4, 16, 64, 256, 512), about="in the thread"),
        _GENERATION,
        Parameter("profile", ("light",), about="a workload profile, by name or as a .toml file"),
    ),
    variants=tuple(WIRES.values()),
    job=Wire,
    measure=measure,
    method=f"Every turn is the profile's average turn. {_HOW}",
    views=(
        View(
            _METRICS, "turns", "Slimming lowers the slope. No v1 design caps the history it sends."
        ),
    ),
    on_source={
        "parameters": (_GENERATION,),
        "method": _HOW,
        "views": (View(_METRICS, "thread", "What opening each of these threads would send."),),
    },
)
