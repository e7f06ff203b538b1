"""How much does a client download to open a thread?"""

from collections.abc import Callable, Generator, Iterator
from functools import partial

from sqlalchemy import func, select

from workbench.experiment.study import Answer, Observation, Parameter, Point, Reading, Study, View
from workbench.probes.memory import record_memory
from workbench.probes.sql import record_sql
from workbench.results.metrics import sizes
from workbench.results.row import Params, describe
from workbench.t3.files.threads import OwnThread
from workbench.t3.measuring.histories import history_copy, newest_thread, v2_copy
from workbench.t3.measuring.readings import (
    ALL_WIRES,
    GENERATION,
    by_generation,
    json_reading,
    of_its_generation,
    stored_bytes_by_type,
)
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.encodings import ENCODERS
from workbench.t3.pipeline.transport.javascript import Json, encode
from workbench.t3.pipeline.transport.packing import as_sent
from workbench.t3.pipeline.v1.delivery import DELIVERIES
from workbench.t3.pipeline.v1.snapshots import thread_snapshot
from workbench.t3.pipeline.v1.tables import threads, turns
from workbench.t3.pipeline.v1.wire import Wire, attach
from workbench.t3.pipeline.v2.timeline import OWN, identity, records
from workbench.t3.pipeline.v2.wire import WireV2, opening
from workbench.t3.workloads.fixtures import forking, one_thread
from workbench.t3.workloads.synthetic import RENDERERS, load_profile

_SEQUENCES = {"snapshotSequence", "threadSequence"}


def measure_v1(point: Point[Wire]) -> Iterator[Observation]:
    path = history_copy(point, describe(point.params), lambda: _conversation(point))
    with Database.open(path) as db:
        attach(point.variant, db)
        execute = db.connection.execute
        read = partial(thread_snapshot, db, execute(select(threads)).one().thread_id, point.variant)
        found = {"turns": execute(select(func.count(turns.c.turn_id))).scalar_one()}
        snapshot = yield from _readings(point, db, read, found)
    yield from _what_a_client_shows(snapshot["thread"])


def measure_v2(point: Point[WireV2]) -> Iterator[Observation]:
    with Database.open(v2_copy(point, describe(point.params), lambda: _conversation(point))) as db:
        key = {"thread_id": newest_thread(point, db)}
        read = partial(opening, db, key["thread_id"], point.variant)
        snapshot = yield from _readings(
            point, db, read, {"turns": len(records(db, "runs", OWN, key))}
        )
    rows = snapshot["projection"]["visibleTurnItems"]
    yield Answer.of("the thread", [snapshot["projection"]["thread"]])
    yield Answer.of("the newest row", map(identity, rows[-1:]))
    yield Answer.of("which rows are sent", map(identity, rows))


def _conversation(point: Point) -> Iterator[Event]:
    conversation = one_thread(point["profile"], point["turns"])
    script = forking(conversation.script(), point["turns"], point["forks"])
    yield from RENDERERS[point["generation"]](script, DELIVERIES[conversation.profile.delivery])


def _readings(
    point: Point, db: Database, read: Callable[[], Json], found: Params
) -> Generator[Reading, None, Json]:
    found = found if point.thread else {}
    stored = stored_bytes_by_type(db)
    with record_sql(db.driver) as trace:
        snapshot = read()
    with record_memory() as heap:
        read()
    if isinstance(point.thread, OwnThread):  # whose events were renumbered
        for part in (snapshot, snapshot.get("page", {})):
            part |= dict.fromkeys(part.keys() & _SEQUENCES, point.thread.log_head)
    body = encode(sent := as_sent(point.variant, snapshot))
    yield Reading("stored_bytes", sum(stored.values()), stored, found)
    yield json_reading(sent, at=found)
    yield Reading("gzip_bytes", len(ENCODERS["gzip"](body)), at=found)
    yield Reading("brotli_bytes", len(ENCODERS["br"](body)), at=found)
    yield Reading("rows_read", trace.rows_read, trace.causes("rows_read"), found)
    yield Reading("bytes_read", trace.bytes_read, trace.causes("bytes_read"), found)
    yield Reading("vm_steps", trace.vm_steps, trace.causes("vm_steps"), found)
    yield Reading("peak_bytes", heap.peak_bytes, heap.peak_by_site, found)
    return snapshot


def _what_a_client_shows(thread: Json) -> Iterator[Answer]:
    for key in ("messages", "proposedPlans", "checkpoints", "latestTurn", "session"):
        yield Answer.of(key, [thread[key]])
    yield Answer.of("the newest message", thread["messages"][-1:])
    activities = thread["activities"]
    transient = ("tool.updated", "context-window.updated")
    lasting = [
        (each["id"], each["summary"]) for each in activities if each["kind"] not in transient
    ]
    yield Answer.of("lasting activities", lasting)
    yield Answer.of("activity bodies and progress rows", activities)


_BOTH, _V2 = {"generation": None}, {"generation": "v2"}
_HOW = (
    "Stored bytes are the payloads of the thread's events. JSON bytes are the snapshot route's "
    "body; gzip (level 6) and Brotli (quality 4) compress that body as T3's server does. "
    "Peak heap bytes are those of building it, before it is encoded."
)
_METRICS = ("json_bytes", "gzip_bytes")

STUDY = Study(
    name="snapshot-size",
    question="How much does a client download to open a thread?",
    parameters=(
        Parameter(
            "turns",
            (1, 4, 12, 24, 64),
            (1, 4, 16, 64, 256, 512),
            about="in the thread",
            most=10_000,
        ),
        GENERATION,
        Parameter("forks", (0,), about="along the way; v1 has none, and ignores them", most=1000),
        Parameter("profile", ("light",), about="a workload profile, by name or as a .toml file"),
    ),
    variants=ALL_WIRES,
    job=(Wire, WireV2),
    metrics=sizes("stored_bytes"),
    applies=of_its_generation,
    writes=lambda at: float(at["turns"]) * load_profile(str(at["profile"])).bytes_per_turn,
    measure=by_generation(measure_v1, measure_v2),
    method=f"Every turn is the profile's average turn. {_HOW}",
    views=(
        View(
            _METRICS,
            "turns",
            "A page still holds every checkpoint and plan, so it goes on growing a little.",
            {"generation": "v1"},
            (
                "Opening a v1 thread of {turns} turns downloaded {json_bytes[raw]} before T3 "
                "trimmed tool output, and {json_bytes[slimmed]} after.",
                "Its clients now ask for the last ten turns, which is {json_bytes[paged]}.",
                "We pack that page into {json_bytes[lean-paged]}.",
            ),
        ),
        View(
            _METRICS,
            "turns",
            "The same conversation in v2, where a window of the newest rows caps the size.",
            _V2,
            (
                "In v2, those {turns} turns are {json_bytes[raw]} in full, and T3 sends "
                "{json_bytes[bounded]}.",
            ),
        ),
        View(
            ("rows_read", "peak_bytes"),
            "turns",
            "What v2's server spends on that response.",
            _V2,
            (
                "To build it, the server reads {rows_read[bounded]} rows. The whole thread takes "
                "{rows_read[raw]}.",
            ),
        ),
    ),
    on_source={
        "parameters": (GENERATION,),
        "writes": None,
        "method": _HOW,
        "views": (
            View(
                _METRICS,
                "thread",
                "What opening each of these threads would send.",
                _BOTH,
                (
                    "Opening thread {thread} downloads {json_bytes[paged]} from a T3 that "
                    "sends ten turns. The whole of it, with tool output, is {json_bytes[raw]}.",
                    "Opening the v2 thread {thread} downloads {json_bytes[bounded]}, out of "
                    "{json_bytes[raw]}.",
                ),
            ),
        ),
    },
)
