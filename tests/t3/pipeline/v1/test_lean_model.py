from unittest.mock import patch

import pytest
from hypothesis import given

from tests.t3.pipeline.v1.timelines import tangled_timelines, timelines
from workbench import Ordered, Scribe, check_parity, scratch_pipeline
from workbench.t3.pipeline.refusals import Rejected
from workbench.t3.pipeline.v1 import lean_model
from workbench.t3.pipeline.v1.engine import Engine
from workbench.t3.pipeline.v1.requests import RESOLVING_KINDS, open_requests
from workbench.t3.pipeline.v1.variants import LEAN_MODEL, SLIM, fold_all


@given(timelines() | tangled_timelines())
def test_decisions_are_the_full_models_even_with_one_thread_in_memory(events):
    with patch.object(lean_model, "THREADS_IN_MEMORY", 1):
        assert check_parity("full", "lean", events)


@pytest.fixture
def engine(scribe):
    others = (Scribe(f"other-{number}").created() for number in range(100))
    with scratch_pipeline([scribe.project(), scribe.created(), *others]) as pipeline:
        yield Engine(pipeline, LEAN_MODEL)


def settle(engine, command_id):
    engine.dispatch({"type": "thread.settle", "commandId": command_id, "threadId": "thread-1"})


def test_a_request_still_blocks_a_thread_that_has_left_memory(engine, scribe):
    engine.commit([scribe.activity("approval.requested", {"requestId": "r"})])
    engine.commit(Scribe(f"other-{n}", new_id=scribe.new_id).prompt(f"m{n}") for n in range(100))
    assert len(engine.state["threads"]) == lean_model.THREADS_IN_MEMORY
    with pytest.raises(Rejected, match="open request"):
        settle(engine, "c")


def test_a_failed_commit_leaves_the_temporary_tables_as_they_were(engine, scribe):
    engine.commit([scribe.activity("approval.requested", {"requestId": "r"})])
    resolved = scribe.activity("approval.resolved", {"requestId": "r"})
    another = scribe.activity("approval.requested", {"requestId": "other"})
    with pytest.raises(Exception, match="UNIQUE"):
        engine.commit([another, resolved, resolved])
    engine.commit([resolved])
    settle(engine, "c")
    assert engine.state["threads"][-1]["settledOverride"] == "settled"


def test_deleting_a_project_reaches_the_threads_that_left_memory(engine):
    deleted = []
    engine.subscribers.append(deleted.append)
    command = {"type": "project.delete", "projectId": "project-1", "force": True}
    engine.dispatch(command | {"commandId": "c"})
    assert len(deleted) == 1 + 100 + 1


@pytest.mark.parametrize("answer_first", [False, True])
def test_only_the_total_order_closes_a_request_whose_answer_has_no_sequence(scribe, answer_first):
    asked = scribe.activity("approval.requested", {"requestId": "r"}, sequence=7)
    answered = scribe.activity("approval.resolved", {"requestId": "r"})
    events = [scribe.created(), *([answered, asked] if answer_first else [asked, answered])]
    for model, still_open in ((SLIM, True), (Ordered(), False)):
        (thread,) = fold_all(model, events)["threads"]
        assert bool(open_requests(thread["activities"])) == still_open


@given(timelines() | tangled_timelines())
def test_in_the_total_order_no_resolved_request_is_open(events):
    for thread in fold_all(Ordered(), events)["threads"]:
        activities = thread["activities"]
        resolved = {a["payload"]["requestId"] for a in activities if a["kind"] in RESOLVING_KINDS}
        assert resolved.isdisjoint(open_requests(activities))
