"""What a wire design sends to a client that follows some events."""

import json

from workbench.t3.measuring.fixes.checking import Events, activities_of, require, require_drawable
from workbench.t3.measuring.histories import scratch_pipeline
from workbench.t3.pipeline.transport.jsontext import Json, encode
from workbench.t3.pipeline.transport.packing import Packed, Packer, Unpacker
from workbench.t3.pipeline.transport.service import Stream
from workbench.t3.pipeline.v1.engine import Engine
from workbench.t3.pipeline.v1.events import decode, from_json
from workbench.t3.pipeline.v1.service import v1_service
from workbench.t3.pipeline.v1.wire.variants import Wire
from workbench.t3.pipeline.v2.events import ITEM
from workbench.t3.pipeline.v2.wire.thread_stream import event_item
from workbench.t3.pipeline.v2.wire.variants import RAW, WireV2

# By item type, the fields that a wire may cut, drop or sum up.
_BODIES = {
    "command_execution": ("output", "outputIndicatesFailure"),
    "file_change": ("diffStr", "oldStr", "newStr"),
    "dynamic_tool": ("input", "output"),
    "subagent": ("prompt", "progress", "result"),
}


def activity_bytes(events: Events, wire: Wire) -> int:
    """The activities that a v1 server streams, with a subscriber to each thread."""
    with scratch_pipeline() as pipeline:
        engine = Engine(pipeline)
        subscribe = v1_service(engine, wire).methods["orchestration.subscribeThread"]
        threads = {event.aggregate_id for event in events if event.aggregate_kind == "thread"}
        streams = [subscribe({"threadId": each, "afterSequence": 0}) for each in threads]
        engine.commit(events)
    items = (item for each in streams if isinstance(each, Stream) for item in each.take())
    received = sorted((from_json(item["event"]) for item in items), key=lambda e: e.sequence)
    sent = activities_of(received)
    require_drawable(sent, activities_of(map(decode, events)))
    return sum(len(encode(each)) for each in sent)


def streamed_bytes(events: Events, wire: WireV2) -> int:
    """Every event as a v2 server encodes it. None is merged with the next, as live ones may be."""
    items = [event_item(event, wire) for event in events]
    sent = encode(Packer().pack(items) if isinstance(wire, Packed) else items)
    received = Unpacker().unpack(json.loads(sent)) if isinstance(wire, Packed) else json.loads(sent)
    whole = json.loads(encode([event_item(event, RAW) for event in events]))
    is_same = list(map(_without_bodies, received)) == list(map(_without_bodies, whole))
    require(is_same, "the client received other events, tool bodies aside")
    return len(sent)


def _without_bodies(item: Json) -> Json:
    if (event := item["event"])["type"] != ITEM:
        return item
    bodies = _BODIES.get(event["payload"].get("type"), ())
    payload = {field: value for field, value in event["payload"].items() if field not in bodies}
    return item | {"event": event | {"payload": payload}}
