from workbench.t3.pipeline.v2.commands import Orchestrator
from workbench.t3.studies.faults.invariants.background import Scene
from workbench.t3.workloads.render_v2 import request

DAY, BEFORE, AFTER = 86_400, "2026-06-19T00:00:00.000Z", "2026-06-20T01:00:00.000Z"


def test_a_request_changes_the_phase_and_a_null_waits_five_seconds(scratch):
    scene = Scene(scratch)
    scene.store.write([request(scene.author, "user-input")])
    scratch.clock.advance(0)
    Orchestrator(scene.store).dispatch(
        {"type": "thread.archive", "commandId": "c", "threadId": "thread"}
    )
    scratch.clock.advance(60)
    sent = [(second, state and state["phase"]) for second, state in scene.relay.requests]
    assert sent == [(0, "waiting_for_input"), (5, None)]
