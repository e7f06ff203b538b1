"""The v1 API: two snapshot routes, a thread's stream, and dispatch."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NotRequired, TypedDict

from workbench.t3.pipeline.clock import timestamp
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.transport.packing import Packed
from workbench.t3.pipeline.transport.service import SYNCHRONIZED, Service, Stream
from workbench.t3.pipeline.transport.shapes import Trimmed, decoder
from workbench.t3.pipeline.v1.decider import decode_command
from workbench.t3.pipeline.v1.engine import Engine
from workbench.t3.pipeline.v1.events import decode, to_json
from workbench.t3.pipeline.v1.snapshots import shell_snapshot, thread_snapshot
from workbench.t3.pipeline.v1.wire import SLIMMED, STREAMED_TYPES, Wire, attach, checked_limit

LONGEST_REPLAY = 1000


class Subscription(TypedDict):
    threadId: Trimmed
    afterSequence: NotRequired[int]
    requestCompletionMarker: NotRequired[bool]
    turnLimit: NotRequired[int]


def v1_service(
    engine: Engine, wire: Wire = SLIMMED, new_stream: Callable[[], Stream] = Stream
) -> Service:
    """T3's v1 holds any amount for a subscriber that stalls, and by default so does this."""
    attach(wire, engine.db)
    return Service(
        routes={
            "/api/orchestration/shell": lambda _: shell_snapshot(engine.db),
            "/api/orchestration/threads/{threadId}": partial(_open, engine, wire),
        },
        methods={
            "orchestration.dispatchCommand": partial(_dispatch, engine),
            "orchestration.subscribeThread": partial(_subscribe, engine, wire, new_stream),
        },
        packs=isinstance(wire, Packed),
    )


def _open(engine: Engine, wire: Wire, given: Mapping[str, str]) -> Json:
    limit, cursor = checked_limit(given.get("turnLimit")), given.get("beforeCursor")
    return thread_snapshot(
        engine.db, given["threadId"], wire, turn_limit=limit, before_cursor=cursor
    )


def _dispatch(engine: Engine, payload: object) -> Json:
    command = decode_command(payload) | {"createdAt": timestamp(engine.clock())}
    return {"sequence": engine.dispatch(command)}


def _subscribe(
    engine: Engine, wire: Wire, new_stream: Callable[[], Stream], payload: object
) -> Stream:
    """Nothing is published while this runs, so no event falls between the past and the live."""
    wanted: Subscription = decoder(Subscription)(payload)
    thread_id, after, stream = wanted["threadId"], wanted.get("afterSequence"), new_stream()
    limit = checked_limit(wanted.get("turnLimit"))

    def travels(event: Event) -> bool:
        return event.type in STREAMED_TYPES and event.aggregate_id == thread_id

    def forward(event: Event) -> None:
        if travels(event):
            stream.push(event_item(event, wire))

    if after is not None and 0 <= log.head(engine.db) - after <= LONGEST_REPLAY:
        missed = filter(travels, log.read(engine.db, after))
        stream.start_with(*(event_item(decode(event), wire) for event in missed))
    else:
        snapshot = thread_snapshot(engine.db, thread_id, wire, turn_limit=limit)
        stream.start_with({"kind": "snapshot", "snapshot": snapshot})
    if wanted.get("requestCompletionMarker"):
        stream.start_with(SYNCHRONIZED)
    engine.subscribers.append(forward)
    stream.on_close.append(partial(engine.subscribers.remove, forward))
    return stream


def event_item(event: Event, wire: Wire) -> Json:
    envelope = to_json(event)
    if event.type == "thread.activity-appended":
        activity = wire.stream_activity(event.payload["activity"])
        envelope["payload"] = event.payload | {"activity": activity}
    return {"kind": "event", "event": envelope}
