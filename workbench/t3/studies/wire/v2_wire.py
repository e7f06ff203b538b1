"""What do v2's two published fixtures weigh, frame by frame?"""

import json
from collections.abc import Iterator
from dataclasses import replace

from workbench.experiment.study import Parameter, Point, Reading, Study, View
from workbench.results.metrics import counts, sizes
from workbench.t3.measuring.histories import v2_copy
from workbench.t3.measuring.metered import linked
from workbench.t3.measuring.readings import json_reading
from workbench.t3.pipeline.clock import ManualClock
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.transport.packing import as_sent
from workbench.t3.pipeline.transport.service import chunk_frame
from workbench.t3.pipeline.v2.client import Actions
from workbench.t3.pipeline.v2.commands import Orchestrator
from workbench.t3.pipeline.v2.service import v2_service
from workbench.t3.pipeline.v2.streams import event_item
from workbench.t3.pipeline.v2.wire import WIRES, WireV2, for_the_wire, size
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.workloads.fixtures_v2 import in_memory, long_thread


def measure(point: Point[WireV2]) -> Iterator[Reading]:
    return _opening(point.variant) if point["fixture"] == "A" else _sending(point)


def _opening(wire: WireV2) -> Iterator[Reading]:
    events = long_thread("perf", "gpt-5")
    snapshot = {"kind": "snapshot", **wire.select(for_the_wire(wire, in_memory(events)), 600)}
    event = event_item(replace(events[1], sequence=1, event_id="event-item-0", metadata={}), wire)
    for frame, item in (("snapshot", snapshot), ("event", event)):
        item = as_sent(wire, item)
        yield Reading("object_bytes", size(item), at={"frame": frame})
        yield json_reading(chunk_frame(0, [item]), "rpc_bytes", {"frame": frame})
    yield Reading("rows", len(snapshot["projection"]["visibleTurnItems"]), at={"frame": "snapshot"})


def _sending(point: Point[WireV2]) -> Iterator[Reading]:
    """Every frame of one send, in both directions, as it crossed a real socket."""
    events, clock = long_thread("v2", "gpt-5.4"), ManualClock()
    with Store(v2_copy(point, "fixture B", lambda: events)) as store:
        # The published receipt has a one-digit sequence: its projection has no events behind it.
        for table in ("orchestration_events", "sqlite_sequence"):
            store.db.connection.exec_driver_sql(f"DELETE FROM {table}")
        service = v2_service(Orchestrator(store), point.variant, clock.timer)
        for frame, resolves in (("fetch, then send", False), ("send with intent", True)):
            with linked(service) as link:
                named = {
                    "commandId": "perf-send",
                    "messageId": "message-perf",
                    "titleSeed": "continue",
                }
                Actions(link.client, "thread-v2", resolves).send("continue", **named)
            texts = [*link.client.sent, *link.client.received]
            objects = [_object_in(json.loads(text)) for text in texts]
            yield Reading(
                "object_bytes", sum(map(size, filter(None, objects))), at={"frame": frame}
            )
            yield Reading("rpc_bytes", len("".join(texts).encode()), at={"frame": frame})


def _object_in(frame: Json) -> object:
    """The command, the projection or the receipt. A fetch's request is none of them."""
    if "exit" in frame:
        return frame["exit"]["value"]
    return frame["payload"] if "type" in frame["payload"] else None


STUDY = Study(
    name="v2-wire",
    question="How large are the frames in T3's own v2 tests?",
    parameters=(
        Parameter("fixture", ("A", "B"), about="A opens a thread, B sends to it", closed=True),
    ),
    variants=tuple(WIRES.values()),
    job=WireV2,
    metrics=(*sizes("object_bytes rpc_bytes"), *counts("rows")),
    measure=measure,
    method=(
        "Each of T3's two fixtures has 600 commands of 8,192 bytes. Object bytes are the "
        "application's JSON, and RPC bytes add the frames around it; neither is compressed."
    ),
    views=(
        View(
            ("rpc_bytes",),
            along="frame",
            about="Opening that thread, one event in it, and two ways to send it a message.",
            hold={"fixture": None},
            finding=(
                "For a thread of 600 commands, the largest frame ({frame}) would be "
                "{rpc_bytes[raw]} with all its tool output. T3 sends {rpc_bytes[bounded]}.",
            ),
        ),
    ),
)
