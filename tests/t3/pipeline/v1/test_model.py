import copy

import pytest
from hypothesis import given

from tests.t3.pipeline.v1.timelines import timelines
from workbench import scratch_pipeline
from workbench.t3.measuring.parity import RunningModel
from workbench.t3.pipeline.v1.events import decode
from workbench.t3.pipeline.v1.model import load_state
from workbench.t3.pipeline.v1.requests import open_requests
from workbench.t3.pipeline.v1.variants import FULL, MODELS, SLIM

each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@pytest.fixture
def thread(scribe):
    created = scribe.created()

    def after(model, *events):
        running = RunningModel(model)
        for event in (created, *events):
            running.fold(decode(event))
        return running.thread(scribe.thread_id)

    return after


def tools(scribe, count):
    return [scribe.activity("tool.completed", {"output": "body"}) for _ in range(count)]


def payloads(thread):
    return [activity["payload"] for activity in thread["activities"]]


def test_full_keeps_the_last_500_activities_with_their_bodies(thread, scribe):
    assert payloads(thread(FULL, *tools(scribe, 501))) == [{"output": "body"}] * 500


def test_slim_keeps_placeholders_only_while_a_request_is_open(thread, scribe):
    request = {"requestId": "r"}
    events = [*tools(scribe, 1), scribe.activity("approval.requested", request), *tools(scribe, 2)]
    assert payloads(thread(SLIM, *events)) == [request, None, None]
    resolved = scribe.activity("approval.resolved", request)
    assert payloads(thread(SLIM, *events, resolved)) == [request, request]


@each_model
@pytest.mark.parametrize(("later", "still_open"), [(499, True), (500, False)])
def test_the_500th_later_activity_evicts_an_approval(thread, scribe, model, later, still_open):
    request = scribe.activity("approval.requested", {"requestId": "r"})
    activities = thread(model, request, *tools(scribe, later))["activities"]
    assert bool(open_requests(activities)) == still_open


@each_model
def test_an_async_question_outlives_the_cap(thread, scribe, model):
    question = scribe.activity(
        "user-input.requested", {"requestId": "q", "responseMode": "message"}
    )
    assert list(open_requests(thread(model, question, *tools(scribe, 510))["activities"])) == ["q"]


def test_slim_drops_answers_and_file_lists(thread, scribe):
    held = thread(
        SLIM,
        scribe.delta("first", "text"),
        scribe.prompt("prompt", "Go."),
        scribe.delta("second", "text"),
        scribe.checkpoint("t", 1, ["file"]),
    )
    assert [(each["id"], each["text"]) for each in held["messages"]] == [
        ("first", ""),
        ("prompt", "Go."),
    ]
    assert held["checkpoints"][0]["files"] == []


@each_model
def test_a_revert_moves_the_latest_turn_back(thread, scribe, model):
    held = thread(model, scribe.checkpoint("a", 1), scribe.checkpoint("b", 2), scribe.reverted(1))
    assert held["latestTurn"]["turnId"] == "a"


@each_model
@given(timelines())
def test_a_fold_leaves_the_old_state_alone(model, events):
    running = RunningModel(model)
    for event in events[:-1]:
        running.fold(decode(event))
    model, state = running.model, running.state
    before = copy.deepcopy(state)
    model.fold(state, decode(events[-1]))
    assert state == before


def test_a_booted_model_has_threads_and_plans_but_no_history(scribe):
    history = [scribe.created(), scribe.prompt("m"), scribe.plan("p", "Plan"), *tools(scribe, 1)]
    with scratch_pipeline(history) as pipeline:
        (held,) = load_state(pipeline.db)["threads"]
    assert (held["messages"], held["activities"], len(held["proposedPlans"])) == ([], [], 1)
