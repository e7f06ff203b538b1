"""Which counter exposes each real incident, and what does its fix do to that counter?"""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from workbench.experiment.point import Point
from workbench.experiment.study import Parameter, Reading, Study
from workbench.probes.memory import record_memory
from workbench.results.metrics import counts, label, show, sizes
from workbench.results.row import Row
from workbench.t3.measuring import fixes
from workbench.t3.measuring.histories import private_fixture
from workbench.t3.measuring.readings import stored_bytes_by_type, traced
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.transport.jsontext import encode
from workbench.t3.pipeline.v1.engine import Engine
from workbench.t3.pipeline.v1.model.boot import load_state
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.projection.variants import PROJECTIONS
from workbench.t3.pipeline.v1.service import v1_service
from workbench.t3.pipeline.v1.wire.snapshots import thread_snapshot
from workbench.t3.pipeline.v2.read.shell import shell_row
from workbench.t3.pipeline.v2.wire.shell_stream import shell_snapshot
from workbench.t3.pipeline.v2.wire.variants import BOUNDED, RAW, opening
from workbench.t3.workloads.incidents import INCIDENTS, THREAD, write_incident
from workbench.t3.workloads.scribe import Scribe

_PRUNED = (("orchestration_events", "stream_id"), ("projection_threads", "thread_id"))


class Side(NamedTuple):
    name: str
    is_fixed: bool


Exposure = Callable[[Path, bool], float | None]


def _fixed_by(fix: fixes.Fix) -> tuple[str, Exposure]:
    def measure(path: Path, is_fixed: bool) -> float:
        with Database.open(path) as db:
            return fix.measure(list(log.read_both(db)), fix.after if is_fixed else fix.before)

    return fix.counter, measure


def _cursor_statements(path: Path, is_fixed: bool) -> int:
    with Pipeline(path, PROJECTIONS["routed" if is_fixed else "scoped"]) as pipeline:
        activity = Scribe(THREAD, new_id=lambda: "new").activity("tool.completed")
        calls = traced(pipeline.db, partial(pipeline.apply, activity)).calls
    return sum("INTO projection_state" in call.statement.fingerprint for call in calls)


def _reconnect_rows(path: Path, is_fixed: bool) -> int:
    """A client of a quiet thread comes back from the start of the log."""
    with Pipeline(path) as pipeline:
        subscribe = v1_service(Engine(pipeline)).methods["orchestration.subscribeThread"]
        if is_fixed:
            return traced(
                pipeline.db, partial(subscribe, {"threadId": "t1", "afterSequence": 0})
            ).rows_read
        missed = (event for event in log.read(pipeline.db) if event.aggregate_id == "t1")
        return traced(pipeline.db, partial(list, missed)).rows_read


def _replay_peak(path: Path, is_fixed: bool) -> int | None:
    with Database.open(path) as db, record_memory() as heap:
        for _ in log.read(db) if is_fixed else list(log.read(db)):
            pass
    return heap.peak_bytes


def _after_pruning(measure: Callable[[Database], int], path: Path, is_fixed: bool) -> int:
    with Database.open(path) as db:
        for table, column in _PRUNED if is_fixed else ():
            db.connection.exec_driver_sql(f"DELETE FROM {table} WHERE {column} LIKE 'old-%'")
        return measure(db)


def _reading(
    metric: str, before: Callable[[Database], Any], after: Callable[[Database], Any]
) -> Exposure:
    def measure(path: Path, is_fixed: bool) -> float:
        with Database.open(path) as db:
            return float(getattr(traced(db, partial(after if is_fixed else before, db)), metric))

    return measure


def _busy_errors(path: Path, is_fixed: bool) -> int:
    """A second writer starts while the first is in a transaction."""

    def write() -> None:
        with closing(sqlite3.connect(path, timeout=5 if is_fixed else 0)) as second:
            second.execute("BEGIN IMMEDIATE")

    with closing(sqlite3.connect(path)) as first, ThreadPoolExecutor(1) as pool:
        first.execute("BEGIN IMMEDIATE")
        attempt = pool.submit(write)
        wait([attempt], timeout=0.05 if is_fixed else None)
        first.commit()
        return int(attempt.exception() is not None)


def _open_steps(path: Path, is_fixed: bool) -> int | None:
    if is_fixed:
        Pipeline(path).close()  # which creates any index that is missing
    with Database.open(path) as db:
        return traced(db, partial(thread_snapshot, db, "t1")).vm_steps


def _largest_event(path: Path, is_fixed: bool) -> int | None:
    with Database.open(path) as db:
        return None if is_fixed else max(len(encode(event.payload)) for event in log.read(db))


_COUNTERS: dict[str, tuple[str, Exposure]] = {
    "summary-rescan": _fixed_by(fixes.SCOPED_SUMMARIES),
    "token-sized-events": _fixed_by(fixes.BUFFERING),
    "quadratic-text-append": _fixed_by(fixes.TEXT_IN_THE_LOG),
    "cumulative-tool-output": _fixed_by(fixes.SLIMMING),
    "cursor-writes": ("cursor_writes_for_an_event", _cursor_statements),
    "fat-command-model": _fixed_by(fixes.SLIM_MODEL),
    "stale-cursor-reconnect": ("rows_read_for_a_reconnect", _reconnect_rows),
    "startup-replay-crash": ("replay_peak_bytes", _replay_peak),
    "dead-threads-at-boot": (
        "rows_read_at_boot",
        partial(_after_pruning, lambda db: traced(db, partial(load_state, db)).rows_read),
    ),
    "no-retention": (
        "stored_bytes",
        partial(_after_pruning, lambda db: sum(stored_bytes_by_type(db).values())),
    ),
    "mcp-results": _fixed_by(fixes.SLIMMING),
    "visit-storm": (
        "rows_read_for_a_visit",
        _reading("rows_read", shell_snapshot, lambda db: shell_row(db, THREAD)),
    ),
    "compatibility-endpoint": (
        "bytes_read_for_an_open",
        _reading(
            "bytes_read",
            lambda db: opening(db, THREAD, RAW),
            lambda db: opening(db, THREAD, BOUNDED),
        ),
    ),
    "second-writer": ("busy_errors", _busy_errors),
    "missing-list-index": ("vm_steps_for_an_open", _open_steps),
    "giant-file-list": ("largest_event_bytes", _largest_event),
}


def measure(point: Point[Side]) -> Iterator[Reading]:
    name = point["incident"]
    counter, expose = _COUNTERS[name]
    path = private_fixture(point, f"incident {name}", partial(write_incident, name))
    yield Reading(counter, expose(path, point.variant.is_fixed))


def gallery(rows: Sequence[Row]) -> list[list[str]]:
    found = {(row.params["incident"], row.variant): show(row.value, row.unit) for row in rows}
    return [["Incident", "Reported in", "Diagnosed as", "Counter", "Before", "After"]] + [
        [
            *(name, incident.link.removeprefix("https://github.com/")),
            *(incident.cause or "leaves no trace", label(_COUNTERS[name][0])),
            *(found.get((name, side), "") for side in ("before", "after")),
        ]
        for name, incident in INCIDENTS.items()
        if any(key[0] == name for key in found)
    ]


def tally(rows: Sequence[Row]) -> Iterator[str]:
    found = {(row.params["incident"], row.variant): row.value for row in rows}
    pairs = [(found.get((name, "before")), found.get((name, "after"))) for name in INCIDENTS]
    if lowered := [after < before for before, after in pairs if before and after is not None]:
        yield f"The counter falls in {sum(lowered)} of the {len(lowered)} incidents with a fix."


STUDY = Study(
    name="incidents",
    question="Which counter exposes each real incident?",
    parameters=(
        Parameter("incident", tuple(INCIDENTS), about="from a public report", closed=True),
    ),
    variants=(Side("before", is_fixed=False), Side("after", is_fixed=True)),
    metrics=(
        *counts("rows_read_for_a_delta delta_events cursor_writes_for_an_event busy_errors"),
        *counts("rows_read_for_a_reconnect rows_read_at_boot rows_read_for_a_visit"),
        *counts("vm_steps_for_an_open"),
        *sizes("wal_bytes_for_a_delta activity_bytes model_json_bytes stored_bytes"),
        *sizes("bytes_read_for_an_open largest_event_bytes"),
        *sizes("replay_peak_bytes", "heap"),
    ),
    measure=measure,
    conclude=tally,
    tabulate=gallery,
    method=(
        "Each incident is a small database with the reported mechanism, not the reported size. "
        "After is the fix that was shipped or proposed; for quadratic appends it is our lean "
        "design. We have not built one for the giant file list."
    ),
)
