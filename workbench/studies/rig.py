"""What the SQL studies share: prebuilt histories, and readings from a trace."""

import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import LargeBinary, cast, func, select

from workbench.files import scratch_directory
from workbench.pipeline.clock import ManualClock, timestamp
from workbench.pipeline.store import log
from workbench.pipeline.store.database import Database, Statement
from workbench.pipeline.store.event import Event
from workbench.pipeline.v1 import tables
from workbench.pipeline.v1.pipeline import Pipeline
from workbench.pipeline.v1.projection.projector import Projection
from workbench.pipeline.v1.projection.variants import PROJECTIONS
from workbench.pipeline.v2.store.entities import LISTS, THREADS
from workbench.pipeline.v2.store.writer import Store
from workbench.pipeline.v2.upkeep.rebuild import rebuild
from workbench.probes.trace import Call, SqlTrace
from workbench.results.row import Params
from workbench.studies.study import Answer, Measure, Parameter, Point, Reading
from workbench.studies.variants import generation_of, resolve_variant
from workbench.workloads.fixtures import thread_with_activities
from workbench.workloads.vocabulary import EVENT_TYPES

GENERATION = Parameter("generation", ("v1", "v2"), about="of T3's pipeline", closed=True)

_NEWEST_THREAD = Statement(f"SELECT thread_id FROM {THREADS.name} ORDER BY rowid DESC")
_STORED_BY_TYPE = (
    select(
        log.events.c.event_type, func.sum(func.length(cast(log.events.c.payload_json, LargeBinary)))
    )
    .where(log.events.c.aggregate_kind == "thread")
    .group_by(log.events.c.event_type)
)
_V1_COLLECTIONS = tables.messages, tables.activities, tables.plans, tables.approvals
_COLLECTIONS = "|".join(
    [*(table.name for table in _V1_COLLECTIONS), *(entity.name for entity in LISTS.values())]
)
_WHOLE_THREAD = re.compile(rf"SCAN ({_COLLECTIONS})\b|SEARCH ({_COLLECTIONS})\b.*\(thread_id=\?\)")


@contextmanager
def scratch_pipeline(
    history: Iterable[Event] = (), variant: object = "routed"
) -> Iterator[Pipeline]:
    """A throwaway v1 database that already holds `history`, ready to apply events as `variant`."""
    projection = resolve_variant(variant, PROJECTIONS.values(), Projection)
    with scratch_directory() as scratch:
        build_history(scratch / "state.sqlite", history)
        with Pipeline(scratch / "state.sqlite", projection) as pipeline:
            yield pipeline


def build_history(path: Path, events: Iterable[Event]) -> None:
    """Always as `routed`: under `rescan`, building a history takes quadratic time."""
    with Pipeline(path) as pipeline:
        pipeline.load(events)


def private_fixture(point: Point, key: str, build: Callable[[Path], object]) -> Path:
    """The point's own copy of its source thread, or of a database that is built once."""
    original = point.thread.path if point.thread else point.fixture(key, build)
    return Path(shutil.copyfile(original, point.scratch / "state.sqlite"))


def history_copy(point: Point, key: str, events: Callable[[], Iterable[Event]]) -> Path:
    return private_fixture(point, key, lambda path: build_history(path, events()))


def build_v2(path: Path, events: Iterable[Event]) -> None:
    """In bulk, by a rebuild. Items must already carry their positions."""
    with Store(path) as store:
        store.v1.append(events)
        list(store.v1.catch_up())
        rebuild(store.db, timestamp(ManualClock()()))


def v2_copy(point: Point, key: str, events: Callable[[], Iterable[Event]]) -> Path:
    return private_fixture(point, f"v2 {key}", lambda path: build_v2(path, events()))


def newest_thread(point: Point, db: Database) -> str:
    """The v2 thread to measure: the source's, or else the last that the fixture made."""
    return str(point.thread.id if point.thread else db.value(_NEWEST_THREAD))


def by_generation(v1: Measure, v2: Measure) -> Measure:
    return lambda point: (v2 if generation_of(point.variant) == "v2" else v1)(point)


def activities_copy(point: Point) -> Path:
    return history_copy(
        point,
        f"activities={point.params.get('activities')}",
        lambda: thread_with_activities(point["activities"]),
    )


def stored_bytes_by_type(db: Database) -> dict[str, int]:
    """The payloads of the threads' events. A type that T3 does not define shows as `*`."""
    sizes: Counter[str] = Counter()
    for type, size in db.connection.execute(_STORED_BY_TYPE):
        sizes[type if type in EVENT_TYPES else "*"] += size
    return dict(sizes)


def is_scan(call: Call) -> bool:
    """Whether SQLite's plan reads all of a thread's messages, activities, plans or approvals."""
    statement = call.statement
    deletes = statement.fingerprint.upper().startswith("DELETE")
    return not deletes and any(_WHOLE_THREAD.match(step) for step in statement.plan)


def sql_readings(trace: SqlTrace, at: Params) -> Iterator[Reading]:
    scans = SqlTrace([call for call in trace.calls if is_scan(call)])
    for metric in trace.metrics:
        yield Reading(metric, getattr(trace, metric), trace.causes(metric), at)
        if metric == "statements":
            yield Reading("scans", scans.statements, scans.causes(metric), at)


def table_answers(path: Path) -> Iterator[Answer]:
    with Database.open(path) as db:
        for table in tables.TABLES:
            columns = [column for column in table.c if column.name != "row_id"]
            order = columns[:2] if table is tables.turns else table.primary_key
            rows = db.connection.execute(select(*columns).order_by(*order))
            yield Answer.of(table.name.removeprefix("projection_"), map(tuple, rows))
