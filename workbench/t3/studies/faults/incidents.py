"""Which counter exposes each real incident, and what does its fix do to that counter?"""

import sqlite3
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import select

from workbench.base.text import counted, show
from workbench.experiment.study import Parameter, Point, Reading, Study
from workbench.probes.memory import record_memory
from workbench.probes.sql import record_sql
from workbench.results.metrics import counts, label, sizes
from workbench.results.row import Row
from workbench.t3.files.tables import IDLE_DAYS
from workbench.t3.measuring import fixes
from workbench.t3.measuring.fixes import (
    OWNERS,
    Events,
    closed_threads,
    idle_threads,
    model_bytes,
    prune,
    require,
    require_live_tables,
)
from workbench.t3.measuring.histories import private_fixture
from workbench.t3.measuring.parity import check_parity
from workbench.t3.measuring.readings import stored_bytes_by_type, traced
from workbench.t3.pipeline.clock import ManualClock, seeded_ids, timestamp
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json, encode
from workbench.t3.pipeline.transport.service import Stream
from workbench.t3.pipeline.v1.engine import Engine
from workbench.t3.pipeline.v1.events import decode, from_json, to_json
from workbench.t3.pipeline.v1.model import CommandModel, load_state
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.projection import ROUTED, SCOPED, Routed
from workbench.t3.pipeline.v1.projectors import Projection
from workbench.t3.pipeline.v1.service import v1_service
from workbench.t3.pipeline.v1.snapshots import thread_snapshot
from workbench.t3.pipeline.v1.variants import FULL, SLIM, fold_all
from workbench.t3.pipeline.v2.client import ShellState
from workbench.t3.pipeline.v2.streams import Enrichment, ShellStreams
from workbench.t3.pipeline.v2.timeline import identity, thread_projection
from workbench.t3.pipeline.v2.wire import BOUNDED, RAW, WireV2, history_page, opening
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.workloads.incidents import INCIDENTS, QUIET_THREAD, THREAD, write_incident
from workbench.t3.workloads.scribe import Scribe

# Incidents in what a server reads for a client: to reconnect, to open a thread, for a visit.

Reconnect = Callable[[Engine, str], list[Json]]  # what a client that has seen nothing is sent


def _replay_whole_log(engine: Engine, thread_id: str) -> list[Json]:
    """The service's replay without its limit, which the service itself cannot switch off."""
    missed = (event for event in log.read(engine.db) if event.aggregate_id == thread_id)
    return [{"kind": "event", "event": to_json(decode(event))} for event in missed]


def subscribe(engine: Engine, thread_id: str) -> list[Json]:
    method = v1_service(engine).methods["orchestration.subscribeThread"]
    stream = method({"threadId": thread_id, "afterSequence": 0})
    return stream.take() if isinstance(stream, Stream) else []


def _reconnect_rows(path: Path, reconnect: Reconnect) -> int:
    """A client of a quiet thread comes back from the start of the log."""
    with Pipeline(path) as pipeline:
        engine = Engine(pipeline)
        with record_sql(pipeline.db.driver) as trace:
            items = reconnect(engine, QUIET_THREAD)
        wanted = _conversation(thread_snapshot(pipeline.db, QUIET_THREAD)["thread"])
    held = [item["snapshot"]["thread"] for item in items if item["kind"] == "snapshot"]
    held = held or fold_all(FULL, (from_json(item["event"]) for item in items))["threads"]
    require(list(map(_conversation, held)) == [wanted], "the client did not catch up")
    return trace.rows_read


def _conversation(thread: Json) -> tuple[list[str], list[str]]:
    texts = [message["text"] for message in thread["messages"]]
    return texts, [activity["id"] for activity in thread["activities"]]


def _create_missing_indexes(path: Path) -> None:
    Pipeline(path).close()  # opening compares the file with the schema


def _open_steps(path: Path, repair: Callable[[Path], object]) -> int | None:
    with Database.open(path) as db:
        wanted = thread_snapshot(db, QUIET_THREAD)
    repair(path)
    with Database.open(path) as db, record_sql(db.driver) as trace:
        found = thread_snapshot(db, QUIET_THREAD)
    require(found == wanted, "the thread reads differently")
    return trace.vm_steps


def _opening_bytes(path: Path, wire: WireV2) -> int:
    """What the first response leaves out must be there for a client that pages back."""
    with Database.open(path) as db:
        with record_sql(db.driver) as trace:
            body = opening(db, THREAD, wire)
        rows, cursor = body["projection"]["visibleTurnItems"], body.get("historyCursor")
        while cursor:
            page = history_page(db, THREAD, cursor, wire)
            rows, cursor = page["items"] + rows, page["nextCursor"]
        wanted = thread_projection(db, THREAD)["visibleTurnItems"]
    require(list(map(identity, rows)) == list(map(identity, wanted)), "items are out of reach")
    return trace.bytes_read


class ReloadingShell(ShellStreams):
    """Answers any change with the whole sidebar."""

    def _delta(self, change: Any) -> Json:
        return {"kind": "snapshot", "snapshot": self.snapshot()}


def _visit_rows(path: Path, design: type[ShellStreams]) -> int:
    """One more visit is stored, and a subscriber's sidebar is brought up to date."""
    with Store(path) as store:
        *_, last = (event for event in log.read_both(store.db) if event.type == "thread.visited")
        clock, client = ManualClock(last.occurred_at), ShellState()
        shell = design(store, Enrichment(clock.timer), clock.timer)
        stream = shell.subscribe({})
        items = stream.take()
        stream.acknowledge()
        clock.advance(1)
        payload = last.payload | {"lastVisitedAt": (now := timestamp(clock()))}
        store.write([replace(last, sequence=0, event_id="next", occurred_at=now, payload=payload)])
        trace = traced(store.db, partial(clock.advance, 1))  # which ends the stream's batch
        for item in items + stream.take():
            client.apply(item)
        wanted = {row["id"]: row for row in shell.snapshot()["threads"]}
    require(client.threads == wanted, "the client's sidebar is stale")
    return trace.rows_read


# Incidents of threads that nobody reads any more, before and after they are pruned.

Policy = Callable[[Database], Collection[str]]  # which threads go


def _keep_everything(_: Database) -> list[str]:
    return []


def _boot_rows(path: Path, policy: Policy) -> int:
    with _pruned(path, policy, _open_threads) as db:
        return traced(db, partial(load_state, db)).rows_read


def stored_bytes(path: Path, policy: Policy) -> int:
    with _pruned(path, policy, _recent_threads) as db:
        return sum(stored_bytes_by_type(db).values())


@contextmanager
def _pruned(path: Path, policy: Policy, needed: Callable[[Events], set[str]]) -> Iterator[Database]:
    """`needed` reads the events, and so is a second opinion on what the policy asks of SQL."""
    with Database.open(path) as db:
        events = [event for event in log.read(db) if event.aggregate_kind == "thread"]
        whole = _rows_by_owner(db)
        prune(db, policy(db))
        left = _rows_by_owner(db)
        require(needed(events) <= left.keys(), "a thread that is in use was pruned")
        require(left.items() <= whole.items(), "a thread was pruned only in part")
        yield db


def _open_threads(events: Events) -> set[str]:
    ids = {event.aggregate_id for event in events}
    for event in events:
        if event.type in ("thread.archived", "thread.deleted"):
            ids.discard(event.aggregate_id)
        elif event.type in ("thread.unarchived", "thread.created"):
            ids.add(event.aggregate_id)
    return ids


def _recent_threads(events: Events) -> set[str]:
    times = [(event.aggregate_id, datetime.fromisoformat(event.occurred_at)) for event in events]
    newest = max(at for _, at in times)
    return {thread_id for thread_id, at in times if (newest - at).days < IDLE_DAYS}


def _rows_by_owner(db: Database) -> dict[str, set[tuple[object, ...]]]:
    rows = defaultdict(set)
    for owner in OWNERS:
        for row in db.connection.execute(select(owner.table)).mappings():
            rows[row[owner.name]].add((owner.table.name, *row.values()))
    return rows


# Incidents in what a server holds: during its start-up replay, and in its command model.


class Hoarding(Routed):
    """Every event that a replay has consumed stays referenced until the database closes."""

    name = "hoarding"

    def attach(self, db: Database) -> None:
        self._consumed: list[Event] = []

    def detach(self, db: Database) -> None:
        self._consumed.clear()

    def _advance(self, db: Database, projector: str, event: Event) -> None:
        self._consumed.append(event)
        super()._advance(db, projector, event)


def _replay_peak(path: Path, projection: Projection) -> int | None:
    """A whole start-up: it finds the cursors that lag, replays for them, and loads its model."""
    with Pipeline(path, projection) as pipeline:
        with record_memory(sites=False) as heap:
            Engine(pipeline)
        events = list(log.read(pipeline.db))
    require_live_tables(path, events)
    return heap.peak_bytes


def _deciding_model_bytes(events: Events, model: CommandModel) -> int:
    is_right = model is FULL or bool(check_parity(FULL, model, events))
    require(is_right, "the model does not decide as the full one does")
    return model_bytes(events, model)


# Incidents on the write path: cursor statements, a second writer, and one huge event.

_LOCK_HELD_SECONDS = 1  # long enough that even on a busy machine the second writer meets the lock


def _cursor_statements(path: Path, projection: Projection) -> int:
    with Pipeline(path, projection) as pipeline:
        calls = traced(pipeline.db, partial(pipeline.apply, _activity("new"))).calls
        events = list(log.read(pipeline.db))
    require_live_tables(path, events)
    return sum("INTO projection_state" in call.statement.fingerprint for call in calls)


def _busy_errors(path: Path, busy_timeout_ms: int) -> int:
    """A second pipeline stores an event while the server's is in the middle of storing one."""
    first, second, has_begun = _activity("server"), _activity("second"), threading.Event()
    with Pipeline(path) as server, Pipeline(path) as other, ThreadPoolExecutor(1) as pool:
        other.db.driver.execute(f"PRAGMA busy_timeout = {busy_timeout_ms}")
        head = log.head(server.db)

        def is_refused() -> bool:
            has_begun.set()
            try:
                other.apply(second)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
                return True
            return False

        with server.db.transaction():
            server.record(first)
            attempt = pool.submit(is_refused)
            has_begun.wait()
            wait([attempt], timeout=_LOCK_HELD_SECONDS)
        accepted = [first] if attempt.result() else [first, second]
        stored = [event.event_id for event in log.read(server.db, head)]
        require(stored == [event.event_id for event in accepted], "an accepted write is not stored")
        events = list(log.read(server.db))
    require_live_tables(path, events)
    return int(attempt.result())


def _largest_event(path: Path, _: object) -> int:
    with Database.open(path) as db:
        return max(len(encode(event.payload)) for event in log.read(db))


def _activity(writer: str) -> Event:
    return Scribe(THREAD, new_id=seeded_ids(writer)).activity("tool.completed")


# For each incident: its counter, how that is measured, and the designs before and after.


class Case(NamedTuple):
    fix: str  # in words, for the gallery
    counter: str
    measure: Callable[[Path, Any], float | None]  # raises `WrongAnswer` if the design cheats
    before: Any
    after: Any  # None if we have built no fix


def _on_the_log(words: str, fix: fixes.Fix) -> Case:
    def measure(path: Path, design: object) -> float:
        with Database.open(path) as db:
            return fix.measure(list(log.read_both(db)), design)

    return Case(words, fix.counter, measure, fix.before, fix.after)


CASES = {
    "summary-rescan": _on_the_log("Recompute only what an event affects", fixes.SCOPED_SUMMARIES),
    "token-sized-events": _on_the_log("Hold text back before storing it", fixes.BUFFERING),
    "quadratic-text-append": _on_the_log(
        "Leave text in the log until its message ends (our design)", fixes.TEXT_IN_THE_LOG
    ),
    "cumulative-tool-output": _on_the_log("Slim updates before storing them", fixes.SLIM_UPDATES),
    "cursor-writes": Case(
        "Move all cursors in one statement",
        "cursor_writes_for_an_event",
        _cursor_statements,
        before=SCOPED,
        after=ROUTED,
    ),
    "fat-command-model": _on_the_log(
        "Keep only what decisions read",
        fixes.Fix("model_json_bytes", _deciding_model_bytes, FULL, SLIM),
    ),
    "stale-cursor-reconnect": Case(
        "Send a snapshot after a long gap",
        "rows_read_for_a_reconnect",
        _reconnect_rows,
        before=_replay_whole_log,
        after=subscribe,
    ),
    "startup-replay-crash": Case(
        "Release each page once it is replayed",
        "replay_peak_bytes",
        _replay_peak,
        before=Hoarding(),
        after=ROUTED,
    ),
    "dead-threads-at-boot": Case(
        "Prune archived and deleted threads",
        "rows_read_at_boot",
        _boot_rows,
        before=_keep_everything,
        after=closed_threads,
    ),
    "no-retention": Case(
        f"Prune threads idle for {IDLE_DAYS} days (our policy)",
        "stored_bytes",
        stored_bytes,
        before=_keep_everything,
        after=idle_threads,
    ),
    "mcp-results": _on_the_log("Send a preview of each result", fixes.SLIMMING),
    "visit-storm": Case(
        "Send only the sidebar row that changed",
        "rows_read_for_a_visit",
        _visit_rows,
        before=ReloadingShell,
        after=ShellStreams,
    ),
    "compatibility-endpoint": Case(
        "Open with the newest items, and page back for the rest",
        "bytes_read_for_an_open",
        _opening_bytes,
        before=RAW,
        after=BOUNDED,
    ),
    "second-writer": Case(
        "Wait up to 5 seconds for the write lock",
        "busy_errors",
        _busy_errors,
        before=0,
        after=5000,
    ),
    "missing-list-index": Case(
        "Create the indexes that the file lacks",
        "vm_steps_for_an_open",
        _open_steps,
        before=lambda _: None,
        after=_create_missing_indexes,
    ),
    "giant-file-list": Case(
        "None built", "largest_event_bytes", _largest_event, before="as stored", after=None
    ),
}


class Side(NamedTuple):
    name: str
    is_fixed: bool


def measure(point: Point[Side]) -> Iterator[Reading]:
    name = point["incident"]
    case = CASES[name]
    design = case.after if point.variant.is_fixed else case.before
    path = private_fixture(point, f"incident {name}", partial(write_incident, name))
    yield Reading(case.counter, None if design is None else case.measure(path, design))


def _gallery(rows: Sequence[Row]) -> list[list[str]]:
    found = {(row.params["incident"], row.variant): show(row.value, row.unit) for row in rows}
    return [["Incident", "Reported in", "Diagnosed as", "Counter", "Before", "After", "Fix"]] + [
        [
            *(name, incident.link.removeprefix("https://github.com/")),
            *(incident.cause or "leaves no trace", label(CASES[name].counter)),
            *(found.get((name, side), "") for side in ("before", "after")),
            CASES[name].fix,
        ]
        for name, incident in INCIDENTS.items()
        if any(key[0] == name for key in found)
    ]


def tally(rows: Sequence[Row]) -> Iterator[str]:
    found = {(row.params["incident"], row.variant): row.value for row in rows}
    pairs = [(found.get((name, "before")), found.get((name, "after"))) for name in INCIDENTS]
    if lowered := [after < before for before, after in pairs if before and after is not None]:
        rebuilt = counted(len({name for name, _ in found}), "slowdown")
        if len(lowered) == 1:
            outcome = f"The fix that we measured {'lowers' if lowered[0] else 'does not lower'}"
        else:
            working = "each" if all(lowered) else sum(lowered)
            verb = "lowers" if working in ("each", 1) else "lower"
            outcome = f"Of the {len(lowered)} fixes that we measured, {working} {verb}"
        yield f"We rebuilt {rebuilt} that people reported. {outcome} the cost that was at fault."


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
    tabulate=_gallery,
    method=(
        "Each incident is a small database with the reported mechanism, not the reported size. "
        "Both sides run on our model of T3, and a side whose tables or responses are wrong stops "
        "the run. After is the fix that was shipped, proposed or applied by hand, unless it is "
        "marked as ours. We have not built one for the giant file list."
    ),
)
