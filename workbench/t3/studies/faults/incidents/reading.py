"""Incidents in what a server reads for a client: to reconnect, to open a thread, for a visit."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from workbench.probes.sql import record_sql
from workbench.t3.measuring.fixes.checking import require
from workbench.t3.measuring.readings import traced
from workbench.t3.pipeline.clock import ManualClock, timestamp
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.transport.service import Stream
from workbench.t3.pipeline.v1.engine import Engine
from workbench.t3.pipeline.v1.events import decode, from_json, to_json
from workbench.t3.pipeline.v1.model.variants import FULL, fold_all
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.service import v1_service
from workbench.t3.pipeline.v1.wire.snapshots import thread_snapshot
from workbench.t3.pipeline.v2.client.shell_state import ShellState
from workbench.t3.pipeline.v2.read.projection import thread_projection
from workbench.t3.pipeline.v2.read.timeline import identity
from workbench.t3.pipeline.v2.store.writer import Store
from workbench.t3.pipeline.v2.wire.enrichment import Enrichment
from workbench.t3.pipeline.v2.wire.shell_stream import ShellStreams
from workbench.t3.pipeline.v2.wire.variants import WireV2, history_page, opening
from workbench.t3.workloads.incidents import QUIET_THREAD, THREAD

Reconnect = Callable[[Engine, str], list[Json]]  # what a client that has seen nothing is sent


def replay_whole_log(engine: Engine, thread_id: str) -> list[Json]:
    """The service's replay without its limit, which the service itself cannot switch off."""
    missed = (event for event in log.read(engine.db) if event.aggregate_id == thread_id)
    return [{"kind": "event", "event": to_json(decode(event))} for event in missed]


def subscribe(engine: Engine, thread_id: str) -> list[Json]:
    method = v1_service(engine).methods["orchestration.subscribeThread"]
    stream = method({"threadId": thread_id, "afterSequence": 0})
    return stream.take() if isinstance(stream, Stream) else []


def reconnect_rows(path: Path, reconnect: Reconnect) -> int:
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


def create_missing_indexes(path: Path) -> None:
    Pipeline(path).close()  # opening compares the file with the schema


def open_steps(path: Path, repair: Callable[[Path], object]) -> int | None:
    with Database.open(path) as db:
        wanted = thread_snapshot(db, QUIET_THREAD)
    repair(path)
    with Database.open(path) as db, record_sql(db.driver) as trace:
        found = thread_snapshot(db, QUIET_THREAD)
    require(found == wanted, "the thread reads differently")
    return trace.vm_steps


def opening_bytes(path: Path, wire: WireV2) -> int:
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


def visit_rows(path: Path, design: type[ShellStreams]) -> int:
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
