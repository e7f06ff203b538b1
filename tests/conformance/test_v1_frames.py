import json
from dataclasses import replace
from itertools import count

import pytest

from workbench import scratch_pipeline
from workbench.t3.measuring.metered import linked
from workbench.t3.pipeline.clock import ManualClock
from workbench.t3.pipeline.v1.engine import Engine
from workbench.t3.pipeline.v1.events import from_json
from workbench.t3.pipeline.v1.service import v1_service
from workbench.t3.studies.wire.transfer import watch_turn


@pytest.mark.parametrize("provider", ["codex", "claude"])
def test_captured_events_in_captured_chunks_give_the_captured_bytes(
    reference, classic_zlib, provider
):
    events = [from_json(each) for each in reference.lines(f"v1-wire/{provider}/events.jsonl")]
    captured = reference.lines(f"v1-wire/{provider}/frames.jsonl")
    measured = [frame for frame in captured if frame["measured"]]
    subscribe, dispatch = (
        json.loads(each["text"]) for each in captured if '"Request"' in each["text"][:20]
    )
    start = subscribe["payload"]["afterSequence"]
    prompt, request, *rest = events[start:]
    ends = [json.loads(each["text"])["values"][-1]["event"]["sequence"] for each in measured[2:]]
    bursts = [
        [replace(event, sequence=0) for event in rest if after < event.sequence <= end]
        for after, end in zip([0, *ends], ends, strict=False)
    ]
    ids = iter([prompt.event_id, request.event_id])
    with scratch_pipeline(events[:start]) as pipeline:
        engine = Engine(pipeline, clock=ManualClock(prompt.occurred_at), new_id=ids.__next__)
        with linked(v1_service(engine)) as link:
            link.client.request_ids = count(subscribe["id"])
            live, _ = watch_turn(link, engine, start, dispatch["payload"], bursts)
    assert live.messages == [frame["text"] for frame in measured]
    assert live.wire_bytes == sum(frame["wireBytes"] for frame in measured)
