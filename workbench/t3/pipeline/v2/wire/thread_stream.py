"""A thread's subscription: a replay if that is cheap, else a snapshot; and then live events."""

from dataclasses import dataclass
from functools import partial
from typing import NotRequired, TypedDict

from workbench.t3.pipeline.clock import Timer
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.transport.service import SYNCHRONIZED, Stream, limited_stream
from workbench.t3.pipeline.transport.shapes import Trimmed, decoder
from workbench.t3.pipeline.v2.events import ITEM, envelope_of
from workbench.t3.pipeline.v2.store import sequences
from workbench.t3.pipeline.v2.store.projector import GET_THREAD
from workbench.t3.pipeline.v2.store.writer import Store
from workbench.t3.pipeline.v2.wire.batching import Batcher
from workbench.t3.pipeline.v2.wire.selection import size
from workbench.t3.pipeline.v2.wire.variants import WireV2, opening, whole

MOST_REPLAYED_EVENTS, MOST_REPLAYED_BYTES = 128, 2**20
_COALESCED = ("command_execution", "file_change", "file_search", "web_search", "dynamic_tool")


class Subscription(TypedDict):
    threadId: Trimmed
    afterSequence: NotRequired[int]
    requestCompletionMarker: NotRequired[bool]
    acceptBoundedSnapshot: NotRequired[bool]


@dataclass
class Replays:
    """What a returning client has missed. This only reads, so it works on someone's own file."""

    db: Database
    wire: WireV2

    def replay(self, thread_id: str, after: int) -> list[Json] | None:
        """None if a snapshot must be sent instead."""
        db = self.db
        latest = sequences.high_water(db, thread_id)
        if after > latest or not latest:
            return None
        # Stored bytes are weighed first, because a tiny frame can take megabytes to make.
        count, stored_bytes, creates = sequences.weigh(
            db, thread_id, after, MOST_REPLAYED_EVENTS + 1
        )
        if count > MOST_REPLAYED_EVENTS or stored_bytes > MOST_REPLAYED_BYTES:
            return None
        if creates and db.value(GET_THREAD, {"thread_id": thread_id}):
            return None
        items = self.items_after(thread_id, after)
        return items if sum(map(size, items)) <= MOST_REPLAYED_BYTES else None

    def items_after(self, thread_id: str, after: int) -> list[Json]:
        events = sequences.read_thread(self.db, thread_id, after)
        return [event_item(event, self.wire) for event in events]


class ThreadStreams(Replays):
    def __init__(self, store: Store, wire: WireV2, timer: Timer) -> None:
        super().__init__(store.db, wire)
        self.store, self.timer = store, timer

    def subscribe(self, payload: object) -> Stream:
        """Nothing is written while this runs, so no event falls between the past and the live."""
        wanted: Subscription = decoder(Subscription)(payload)
        thread_id, after = wanted["threadId"], wanted.get("afterSequence")
        stream = limited_stream()
        missed = None if after is None else self.replay(thread_id, after)
        stream.start_with(*([self.snapshot(wanted)] if missed is None else missed))
        if wanted.get("requestCompletionMarker"):
            stream.start_with(SYNCHRONIZED)
        self._follow(thread_id, stream)
        return stream

    def snapshot(self, wanted: Subscription) -> Json:
        read = opening if wanted.get("acceptBoundedSnapshot") else whole
        return {"kind": "snapshot", **read(self.store.db, wanted["threadId"], self.wire)}

    def _follow(self, thread_id: str, stream: Stream) -> None:
        def send(events: list[Event]) -> None:
            for event in events:
                stream.push(event_item(event, self.wire))

        progress = Batcher(self.timer, 0.05, 512, send)

        def hear(event: Event) -> None:
            if not event.is_v2 or event.aggregate_id != thread_id:
                return
            item = event.payload
            if event.type == ITEM and item["status"] == "running" and item["type"] in _COALESCED:
                progress.add((item.get("runId"), item["id"]), event)
            else:
                send([*progress.discard(), event])

        self.store.subscribers.append(hear)
        stream.on_close += [partial(self.store.subscribers.remove, hear), progress.discard]


def event_item(event: Event, wire: WireV2) -> Json:
    envelope = envelope_of(event)
    if event.type == ITEM:
        envelope["payload"] = wire.item(event.payload)
    return {"kind": "event", "sequence": event.sequence, "event": envelope}
