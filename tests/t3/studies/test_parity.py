from functools import cmp_to_key
from itertools import permutations

import pytest
from hypothesis import given

from tests.t3.pipeline.v1.timelines import timelines
from workbench import Slim, check_parity, sweep
from workbench.t3.measuring.parity import OPEN_REQUESTS, RunningModel, outline
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v1 import model as full
from workbench.t3.pipeline.v1.events import decode
from workbench.t3.pipeline.v1.requests import REQUEST_KINDS
from workbench.t3.pipeline.v1.variants import FULL, MODELS, SLIM
from workbench.t3.workloads.timelines import SCRIPTED_NOW, history_import, scripted, with_prompt

each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
ASYNC = {"requestId": "q", "responseMode": "message"}

# A line for each stage and a letter for each command: accepted, blocked or rejected.
OUTCOMES = """
    bbr raa aaa
    aaa raa rar
    bbr rra rrr
    abr rra rrr
    bbr raa rar
    bbr raa rar
    abr raa rar
"""


@each_model
def test_the_scripted_timeline_has_t3s_63_outcomes(model):
    running, verdicts = RunningModel(model, SCRIPTED_NOW), []
    for step in scripted():
        running.fold(decode(step)) if isinstance(step, Event) else verdicts.append(
            running.ask(step)
        )
    assert "".join(verdict.text[0] for verdict in verdicts) == "".join(OUTCOMES.split())
    assert [len(verdict.events) for verdict in verdicts[0::9]] == [0, 1, 0, 2, 0, 0, 2]
    assert [len(verdict.events) for verdict in verdicts[5::9]] == [2, 2, 2, 2, 1, 1, 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("state", "counts"),
    [(3, (2083, 1209, 1189, 6)), (4, (2454, 579, 548, 3)), (5, (2180, 930, 913, 2))],
)
def test_the_random_timelines_have_t3s_counts_and_no_disagreement(state, counts):
    results = sweep("parity", timeline=f"random-{state}", variant="slim")
    metrics = "events", "events_with_a_request_open", "events_with_placeholders", "evictions"
    assert tuple(map(results.value, metrics)) == counts
    assert results.value("disagreements") == 0


@pytest.mark.parametrize("model", [name for name in MODELS if name != "full"])
@given(timelines())
def test_a_model_agrees_with_full_on_any_timeline_even_under_a_tiny_cap(model, events):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(full, "MAX_ACTIVITIES", 4)
        events = [event for event in events if event.type != "thread.reverted"]
        assert check_parity("full", model, events)


class NoPlaceholders(Slim):
    name = "no-placeholders"

    def on_activity(self, thread, activity):
        return super().on_activity(thread, activity) if activity["kind"] in REQUEST_KINDS else {}


@pytest.mark.slow
def test_a_model_without_placeholders_is_caught_with_the_shortest_timeline():
    parity = check_parity("full", NoPlaceholders, "random-3")
    created, request, rest = outline(parity.example)
    assert not parity and parity.answers[0] == "none"
    assert (created, rest) == ("1 × thread.created", "500 × other activity")
    assert request.endswith(".requested")


def answers(scribe, events, question=None):
    """What full and slim say after the same events."""
    texts, created = [], scribe.created()
    for running in map(RunningModel, (FULL, SLIM)):
        for event in (created, *events):
            running.fold(decode(event))
        texts.append(
            running.ask((question or {"type": OPEN_REQUESTS}) | {"threadId": "thread-1"}).text
        )
    return [text.partition(":")[0] for text in texts]


def tools(scribe, number):
    return [scribe.activity("tool.completed") for _ in range(number)]


def test_accepted_slim_remembers_a_prompt_that_full_has_forgotten(scribe):
    events = [scribe.prompt("old"), *(scribe.message(f"a{n}", "") for n in range(2000))]
    append = with_prompt("thread.message.user.append", "old")
    assert answers(scribe, events, append) == ["accepted", "rejected"]


def test_accepted_slim_lets_a_prompt_reuse_an_answers_id(scribe):
    events = [scribe.prompt("first"), scribe.message("shared", "Done.")]
    append = with_prompt("thread.message.user.append", "shared")
    assert answers(scribe, events, append) == ["rejected", "accepted"]
    parity = check_parity(
        "full", "slim", [scribe.created(), *events, append | {"threadId": "thread-1"}]
    )
    assert (parity.events, len(parity.example)) == (3, 3)


def test_accepted_slim_does_not_count_activities_that_arrive_early_and_sort_late(scribe):
    request = scribe.activity("approval.requested", {"requestId": "r"})
    assert answers(scribe, [*tools(scribe, 499), request, *tools(scribe, 1)]) == ["none", "r"]


def test_accepted_only_full_reopens_an_async_question_when_its_stale_failure_is_evicted(scribe):
    stale = ASYNC | {"detail": "stale pending user-input request"}
    events = [
        scribe.activity("user-input.requested", ASYNC),
        scribe.activity("provider.user-input.respond.failed", stale),
    ]
    assert answers(scribe, events + tools(scribe, 500)) == ["q", "none"]


def test_review_the_stored_first_message_prevents_a_second_import(scribe):
    class OnlyPrompts(Slim):
        name = "only-prompts"

        def on_message(self, thread, sent):
            return super().on_message(thread, sent) if sent["role"] == "user" else {}

    events = [scribe.message("import:1", "Earlier.")]
    assert answers(scribe, events, history_import(scribe.now)) == ["rejected", "rejected"]
    parity = check_parity("full", OnlyPrompts, [scribe.created(), *events])
    assert parity.question["type"] == "thread.history.import"


def test_review_a_request_id_alone_does_not_keep_a_payload(scribe):
    running = RunningModel(SLIM)
    for event in (scribe.created(), scribe.activity("user-input.answer-submitted", ASYNC)):
        running.fold(decode(event))
    assert running.state["threads"][0]["activities"] == []


def test_review_an_unsequenced_resolution_sorts_first_and_leaves_its_request_open(scribe):
    events = [
        scribe.activity("user-input.requested", ASYNC, sequence=1),
        scribe.activity("user-input.resolved", ASYNC),
    ]
    snooze = {"type": "thread.snooze", "snoozedUntil": "2030-01-01T00:00:00Z"}
    assert answers(scribe, events) == ["q", "q"]
    assert answers(scribe, events, snooze) == ["rejected", "rejected"]
    assert answers(scribe, events, {"type": "thread.settle"}) == ["accepted", "accepted"]


def test_review_comparing_sequences_only_when_both_have_one_is_no_order():
    def proposed(left, right):
        column = 0 if left[0] and right[0] else 1
        return left[column] - right[column]

    a, b, c = (1, 3), (2, 1), (None, 2)  # sequence and time
    assert proposed(a, b) < 0 and proposed(b, c) < 0 and proposed(c, a) < 0
    orders = {tuple(sorted(each, key=cmp_to_key(proposed))) for each in permutations([a, b, c])}
    assert len(orders) == 3
