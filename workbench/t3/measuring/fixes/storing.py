"""What is in the store after events are held back, slimmed or compacted."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from sqlalchemy import select

from workbench.files import scratch_directory
from workbench.t3.measuring.fixes.checking import Events, activities_of, require, require_drawable
from workbench.t3.measuring.histories import scratch_pipeline
from workbench.t3.measuring.readings import stored_bytes_by_type
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json, encode
from workbench.t3.pipeline.transport.jstext import well_formed
from workbench.t3.pipeline.v1.delivery import Delivery, HeldText
from workbench.t3.pipeline.v1.requests import OPENING_KINDS
from workbench.t3.pipeline.v1.tables import messages
from workbench.t3.pipeline.v1.wire.variants import Wire
from workbench.t3.pipeline.v2.store.entities import LISTS, THREADS
from workbench.t3.pipeline.v2.store.writer import Store
from workbench.t3.pipeline.v2.upkeep.compaction import compact
from workbench.t3.pipeline.v2.upkeep.rebuild import rebuild
from workbench.t3.workloads.scribe import numbered

_TURN_ENDINGS = ("thread.session-set", "thread.turn-diff-completed", "thread.reverted")


class Step(NamedTuple):
    name: str
    run: Callable[[Database], object]


AS_STORED, COMPACTED = Step("as stored", lambda _: None), Step("compacted", compact)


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
            yield from release() if _releases_text(event) else ()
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


def activity_bytes(events: Events, wire: Wire) -> int:
    """The activities in the log, when tool updates are stored as this wire would send them."""

    def to_store(event: Event) -> Event:
        if not any(each["kind"] == "tool.updated" for each in activities_of([event])):
            return event  # so a finished call keeps its whole output
        activity = wire.stream_activity(event.payload["activity"])
        return replace(event, payload=event.payload | {"activity": activity})

    with scratch_pipeline(map(to_store, events)) as pipeline:
        stored = activities_of(log.read(pipeline.db))
    require_drawable(stored, activities_of(events))
    return sum(len(encode(each)) for each in stored)


def stored_bytes(events: Events, step: Step) -> int:
    with scratch_directory() as scratch, Store(scratch / "state.sqlite") as store:
        store.v1.append(events)
        wanted = _rebuilt(store.db, events[-1].occurred_at)
        step.run(store.db)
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
