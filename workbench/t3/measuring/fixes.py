"""Pairs of designs, and the counter that shows what the second saves on some events.

Each measure runs one design and checks what it produced. It raises `WrongAnswer` in place of
returning a figure for work that was not done.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import delete, func, select

from workbench.base.errors import PointFailed
from workbench.base.files import scratch_directory
from workbench.probes.disk import record_disk
from workbench.probes.sql import record_sql
from workbench.t3.files.tables import IDLE_DAYS
from workbench.t3.measuring.histories import scratch_pipeline
from workbench.t3.measuring.readings import stored_bytes_by_type, table_answers
from workbench.t3.pipeline.clock import seeded_ids, timestamp
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database, Row
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.store.receipts import receipts
from workbench.t3.pipeline.transport.javascript import Json, encode, well_formed
from workbench.t3.pipeline.transport.packing import Packed, Packer, Unpacker
from workbench.t3.pipeline.transport.service import Stream
from workbench.t3.pipeline.v1 import streams
from workbench.t3.pipeline.v1 import wire as v1
from workbench.t3.pipeline.v1.delivery import BUFFERED, STREAMING, Delivery, HeldText
from workbench.t3.pipeline.v1.engine import Engine
from workbench.t3.pipeline.v1.events import Activity, decode, from_json
from workbench.t3.pipeline.v1.model import CommandModel
from workbench.t3.pipeline.v1.pipeline import Pipeline, build_history
from workbench.t3.pipeline.v1.projection import ROUTED
from workbench.t3.pipeline.v1.projectors import Projection
from workbench.t3.pipeline.v1.requests import OPENING_KINDS
from workbench.t3.pipeline.v1.service import v1_service
from workbench.t3.pipeline.v1.slimming import slim_payload
from workbench.t3.pipeline.v1.tables import (
    MESSAGES_OF_THREAD,
    TABLES,
    THREAD_BY_ID,
    messages,
    threads,
)
from workbench.t3.pipeline.v1.variants import PROJECTIONS, fold_all
from workbench.t3.pipeline.v2 import wire as v2
from workbench.t3.pipeline.v2.events import ITEM
from workbench.t3.pipeline.v2.streams import event_item
from workbench.t3.pipeline.v2.tables import LISTS, THREADS
from workbench.t3.pipeline.v2.upkeep import compact, rebuild
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.workloads.scribe import Scribe, numbered

# Telling a fix from a design that saves by leaving its work undone.

Events = Sequence[Event]


class WrongAnswer(PointFailed):
    """A design's result is not the one it owed, so its cost means nothing."""


def require(is_right: bool, fault: str) -> None:
    if not is_right:
        raise WrongAnswer(fault)


def require_live_tables(path: Path, events: Iterable[Event]) -> None:
    """The database must hold what projecting each event on arrival gives."""
    with scratch_directory() as scratch:
        build_history(live := scratch / "live.sqlite", events)
        for found, wanted in zip(list(table_answers(path)), list(table_answers(live)), strict=True):
            require(found == wanted, f"the {wanted.aspect} table differs from a live projection's")


def _activities_of(events: Iterable[Event]) -> list[Activity]:
    return [each.payload["activity"] for each in events if each.type == "thread.activity-appended"]


def _require_drawable(found: Sequence[Activity], originals: Sequence[Activity]) -> None:
    """Every activity must be there, with all that a client draws. Only tool bodies may go."""
    require(len(found) == len(originals), "activities are missing")
    for activity, original in zip(found, originals, strict=True):
        require(_frame(activity) == _frame(original), "an activity changed outside its tool data")
        drawn = slim_payload(original["payload"])
        # Slimming twice can list a call's files in another order.
        is_drawn = slim_payload(activity["payload"]) in (drawn, slim_payload(drawn))
        require(is_drawn, "an activity lost its command, files or preview")


def _frame(activity: Activity) -> dict[str, Any]:
    payload = activity["payload"]
    return {**activity, "payload": payload | {"data": None} if type(payload) is dict else payload}


# What a v1 projection design spends on one more delta, and on a backlog.

_TOKEN = "word"


def _delta_rows(events: Events, projection: Projection) -> int:
    with (
        _next_delta(events, projection) as (pipeline, delta),
        record_sql(pipeline.db.driver) as trace,
    ):
        pipeline.apply(delta)
    return trace.rows_read


def _delta_wal_bytes(events: Events, projection: Projection) -> int:
    with (
        _next_delta(events, projection) as (pipeline, delta),
        record_disk(pipeline.db.connection) as disk,
    ):
        pipeline.apply(delta)
    return disk.wal_bytes


def _catch_up_statements(events: Events, projection: Projection) -> int:
    with scratch_directory() as scratch:
        with Pipeline(path := scratch / "state.sqlite", projection) as pipeline:
            pipeline.append(events)
            with record_sql(pipeline.db.driver) as trace:
                list(pipeline.catch_up())
        # T3's replay is the cost to beat, though its tables can differ from its live ones.
        if projection is not ROUTED:
            require_live_tables(path, events)
    return trace.statements


@contextmanager
def _next_delta(events: Events, projection: Projection) -> Iterator[tuple[Pipeline, Event]]:
    """One more token for the last thread's last message, which a reader must then see."""
    own = (event for event in events if event.aggregate_id == events[-1].aggregate_id)
    sent = [event.payload for event in own if event.type == "thread.message-sent"]
    scribe = Scribe(events[-1].aggregate_id, new_id=seeded_ids("next delta"))
    is_answering = sent and sent[-1]["role"] == "assistant"
    message_id = sent[-1]["messageId"] if is_answering else scribe.new_id()
    with scratch_pipeline(events, projection) as pipeline:
        thread, texts = _as_read(pipeline.db, scribe.thread_id)
        pipeline.apply(scribe.delta(message_id, ""))
        yield pipeline, (delta := scribe.delta(message_id, _TOKEN))
        texts[message_id] = texts.get(message_id, "") + _TOKEN
        new_thread, new_texts = _as_read(pipeline.db, scribe.thread_id)
        require(new_texts == texts, "the delta did not reach its message")
        touched = thread | {"updated_at": delta.occurred_at}
        require(new_thread == touched, "the thread's summary is wrong after the delta")


def _as_read(db: Database, thread_id: str) -> tuple[Row, dict[str, str]]:
    key = {"thread_id": thread_id}
    messages = streams.with_streamed_text(db, thread_id, db.all(MESSAGES_OF_THREAD, key))
    return db.one(THREAD_BY_ID, key) or {}, {row["message_id"]: row["text"] for row in messages}


# Deleting the v1 threads that a policy picks, with all that is stored about them.


# Each table that holds something of a thread, by the column that says whose.
OWNERS = (
    log.events.c.stream_id,
    receipts.c.aggregate_id,
    *(table.c.thread_id for table in TABLES if "thread_id" in table.c),
)


def closed_threads(db: Database) -> list[str]:
    is_closed = threads.c.archived_at.is_not(None) | threads.c.deleted_at.is_not(None)
    return list(db.connection.scalars(select(threads.c.thread_id).where(is_closed)))


def idle_threads(db: Database) -> list[str]:
    """Age counts back from the log's newest event, so the answer is the same on any day."""
    stream, last = log.events.c.stream_id, func.max(log.events.c.occurred_at)
    newest = datetime.fromisoformat(db.connection.scalars(select(last)).one())
    each_thread = select(stream).where(log.events.c.aggregate_kind == "thread").group_by(stream)
    idle = each_thread.having(last <= timestamp(newest - timedelta(days=IDLE_DAYS)))
    return list(db.connection.scalars(idle))


def prune(db: Database, thread_ids: Collection[str]) -> None:
    with db.transaction():
        for owner in OWNERS:
            db.connection.execute(delete(owner.table).where(owner.in_(thread_ids)))


# What a wire design sends to a client that follows some events.

# By item type, the fields that a wire may cut, drop or sum up.
_BODIES = {
    "command_execution": ("output", "outputIndicatesFailure"),
    "file_change": ("diffStr", "oldStr", "newStr"),
    "dynamic_tool": ("input", "output"),
    "subagent": ("prompt", "progress", "result"),
}


def sent_activity_bytes(events: Events, wire: v1.Wire) -> int:
    """The activities that a v1 server streams, with a subscriber to each thread."""
    with scratch_pipeline() as pipeline:
        engine = Engine(pipeline)
        subscribe = v1_service(engine, wire).methods["orchestration.subscribeThread"]
        threads = {event.aggregate_id for event in events if event.aggregate_kind == "thread"}
        streams = [subscribe({"threadId": each, "afterSequence": 0}) for each in threads]
        engine.commit(events)
    items = (item for each in streams if isinstance(each, Stream) for item in each.take())
    received = sorted((from_json(item["event"]) for item in items), key=lambda e: e.sequence)
    sent = _activities_of(received)
    _require_drawable(sent, _activities_of(map(decode, events)))
    return sum(len(encode(each)) for each in sent)


def _streamed_bytes(events: Events, wire: v2.WireV2) -> int:
    """Every event as a v2 server encodes it. None is merged with the next, as live ones may be."""
    items = [event_item(event, wire) for event in events]
    sent = encode(Packer().pack(items) if isinstance(wire, Packed) else items)
    received = Unpacker().unpack(json.loads(sent)) if isinstance(wire, Packed) else json.loads(sent)
    whole = json.loads(encode([event_item(event, v2.RAW) for event in events]))
    is_same = list(map(_without_bodies, received)) == list(map(_without_bodies, whole))
    require(is_same, "the client received other events, tool bodies aside")
    return len(sent)


def _without_bodies(item: Json) -> Json:
    if (event := item["event"])["type"] != ITEM:
        return item
    bodies = _BODIES.get(event["payload"].get("type"), ())
    payload = {field: value for field, value in event["payload"].items() if field not in bodies}
    return item | {"event": event | {"payload": payload}}


# What is in the store after events are held back, slimmed or compacted.

_TURN_ENDINGS = ("thread.session-set", "thread.turn-diff-completed", "thread.reverted")


class Upkeep(NamedTuple):
    name: str
    run: Callable[[Database], object]


_AS_STORED, _COMPACTED = Upkeep("as stored", lambda _: None), Upkeep("compacted", compact)


def delta_events(events: Events, delivery: Delivery) -> int:
    """The deltas in the log once these events have been stored under this delivery."""
    with (
        scratch_pipeline(events) as original,
        scratch_pipeline(numbered(_delivered(events, delivery))) as pipeline,
    ):
        require(_texts(pipeline.db) == _texts(original.db), "a message's text changed")
        return sum(map(_is_delta, log.read(pipeline.db)))


def _delivered(events: Events, delivery: Delivery) -> Iterator[Event]:
    held: defaultdict[str, HeldText] = defaultdict(partial(HeldText, delivery))
    newest: dict[str, Event] = {}

    def carrying(text: str, delta: Event) -> list[Event]:
        return [replace(delta, payload=delta.payload | {"text": text})] if text else []

    def release() -> Iterator[Event]:
        for message_id in list(newest):
            yield from carrying(held[message_id].release(), newest.pop(message_id))

    for event in events:
        if _is_delta(event):
            newest[message_id := event.payload["messageId"]] = event
            # As when it is stored alone, so that half a character compares equal.
            yield from carrying(held[message_id].add(well_formed(event.payload["text"])), event)
        else:
            if _releases_text(event):
                yield from release()
            yield event
    yield from release()


def _is_delta(event: Event) -> bool:
    return event.type == "thread.message-sent" and bool(event.payload["streaming"])


def _releases_text(event: Event) -> bool:
    if event.type == "thread.activity-appended":
        return event.payload["activity"]["kind"] in OPENING_KINDS
    return event.type in ("thread.message-sent", *_TURN_ENDINGS)


def _texts(db: Database) -> dict[str, str]:
    rows = db.connection.execute(select(messages.c.message_id, messages.c.text))
    return {message_id: text for message_id, text in rows if text}


def stored_activity_bytes(events: Events, wire: v1.Wire) -> int:
    """The activities in the log, when tool updates are stored as this wire would send them."""

    def to_store(event: Event) -> Event:
        if not any(each["kind"] == "tool.updated" for each in _activities_of([event])):
            return event  # so a finished call keeps its whole output
        activity = wire.stream_activity(event.payload["activity"])
        return replace(event, payload=event.payload | {"activity": activity})

    with scratch_pipeline(map(to_store, events)) as pipeline:
        stored = _activities_of(log.read(pipeline.db))
    _require_drawable(stored, _activities_of(events))
    return sum(len(encode(each)) for each in stored)


def stored_bytes(events: Events, upkeep: Upkeep) -> int:
    with scratch_directory() as scratch, Store(scratch / "state.sqlite") as store:
        store.v1.append(events)
        wanted = _rebuilt(store.db, events[-1].occurred_at)
        upkeep.run(store.db)
        found = _rebuilt(store.db, events[-1].occurred_at)
        require(found == wanted, "the log no longer rebuilds the same threads")
        return sum(stored_bytes_by_type(store.db).values())


def _rebuilt(db: Database, at: str) -> dict[tuple[str, str], Json]:
    rebuild(db, at)
    return {
        (entity.name, (record := json.loads(text))["id"]): record
        for entity in (THREADS, *LISTS.values())
        for (text,) in db.driver.execute(f"SELECT payload_json FROM {entity.name}")
    }


# The fixes.


class Fix(NamedTuple):
    counter: str
    measure: Callable[[Events, Any], float]
    before: Any  # like `after`, anything with a name
    after: Any


def model_bytes(events: Events, model: CommandModel) -> int:
    return len(encode(fold_all(model, events)))


_RESCAN, _ROUTED, _LEAN = (PROJECTIONS[name] for name in ("rescan", "routed", "lean"))

SCOPED_SUMMARIES = Fix("rows_read_for_a_delta", _delta_rows, _RESCAN, _ROUTED)
TEXT_IN_THE_LOG = Fix("wal_bytes_for_a_delta", _delta_wal_bytes, _ROUTED, _LEAN)
ONE_PASS = Fix("catch_up_statements", _catch_up_statements, _ROUTED, _LEAN)
BUFFERING = Fix("delta_events", delta_events, STREAMING, BUFFERED)
SLIM_UPDATES = Fix("activity_bytes", stored_activity_bytes, v1.RAW, v1.SLIMMED)
COMPACTION = Fix("stored_bytes", stored_bytes, _AS_STORED, _COMPACTED)
SLIMMING = Fix("activity_bytes", sent_activity_bytes, v1.RAW, v1.SLIMMED)
STRIPPING = Fix("streamed_bytes", _streamed_bytes, v2.RAW, v2.BOUNDED)
PACKING = Fix("streamed_bytes", _streamed_bytes, v2.BOUNDED, v2.LEAN)
