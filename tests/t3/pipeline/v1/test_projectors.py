"""What every projection design must write. Where T3's designs differ, the test says so."""

import pytest

from tests.support import read_tables
from workbench import Scribe
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.variants import PROJECTIONS
from workbench.t3.workloads.fixtures import every_event_type


@pytest.fixture(params=PROJECTIONS)
def variant(request):
    return request.param


@pytest.fixture
def project(tmp_path, variant, scribe):
    """Applies events to a thread. Returns a function from table and columns to their values."""
    path = tmp_path / "state.sqlite"

    def apply(*events):
        with Pipeline(path, PROJECTIONS[variant]) as pipeline:
            for event in events:
                pipeline.apply(event)
        tables = read_tables(path)

        def select(table, *columns):
            rows = [[row[name] for name in columns] for row in tables[f"projection_{table}"]]
            return [tuple(row) if len(row) > 1 else row[0] for row in rows]

        return select

    apply(scribe.project(), scribe.created())
    return apply


def test_deltas_append_and_an_empty_completion_keeps_the_text(project, scribe):
    select = project(scribe.delta("m", "Hel"), scribe.delta("m", "lo"), scribe.message("m", ""))
    assert select("thread_messages", "text", "is_streaming") == [("Hello", 0)]


def test_a_completion_with_text_replaces_it(project, scribe):
    select = project(scribe.delta("m", "draft"), scribe.message("m", "final"))
    assert select("thread_messages", "text") == ["final"]


def test_an_emoji_split_across_deltas_is_stored_as_two_replacements(project, scribe):
    select = project(scribe.delta("m", "\ud83d"), scribe.delta("m", "\ude00"))
    assert select("thread_messages", "text") == ["\ufffd\ufffd"]


def test_a_running_session_takes_over_the_pending_turn(project, scribe):
    request = scribe.turn_requested("prompt")
    assert project(request)("turns", "turn_id", "state") == [(None, "pending")]
    select = project(scribe.session("running", "t"))
    assert select("turns", "turn_id", "state", "pending_message_id", "started_at") == [
        ("t", "running", "prompt", request.occurred_at)
    ]


@pytest.mark.parametrize(
    ("status", "state"),
    [
        ("ready", "completed"),
        ("error", "error"),
        ("stopped", "interrupted"),
        ("starting", "running"),
    ],
)
def test_a_turn_ends_as_its_session_does(project, scribe, status, state):
    select = project(scribe.session("running", "t"), scribe.session(status))
    assert select("turns", "state") == [state]


def test_a_checkpoint_takes_its_count_from_another_turn(project, scribe):
    select = project(scribe.checkpoint("a", 1, ["file"]), scribe.checkpoint("b", 1))
    assert select("turns", "turn_id", "checkpoint_turn_count") == [("a", None), ("b", 1)]


@pytest.mark.parametrize(("detail", "pending"), [("Stale pending approval request", 0), ("no", 1)])
def test_only_a_stale_failure_closes_an_approval(project, scribe, detail, pending):
    select = project(
        scribe.activity("approval.requested", {"requestId": "r"}),
        scribe.activity("provider.approval.respond.failed", {"requestId": "r", "detail": detail}),
    )
    assert select("threads", "pending_approval_count") == [pending]


def test_a_question_stays_open_until_the_provider_resolves_it(project, scribe):
    answer = {"requestId": "q", "answers": {}, "createdAt": scribe.now}
    select = project(
        scribe.activity("user-input.requested", {"requestId": "q"}),
        scribe.event("thread.user-input-response-requested", **answer),
    )
    assert select("threads", "pending_user_input_count") == [1]
    select = project(scribe.activity("user-input.resolved", {"requestId": "q"}))
    assert select("threads", "pending_user_input_count") == [0]


def test_the_latest_turns_plan_decides_whether_one_is_actionable(project, scribe):
    select = project(
        scribe.plan("done", "Plan", "a", implementedAt=scribe.now), scribe.plan("new", "Plan", "b")
    )
    assert select("threads", "has_actionable_proposed_plan") == [1]
    assert project(scribe.session("running", "a"))("threads", "has_actionable_proposed_plan") == [0]


def test_a_revert_keeps_the_first_turns_and_their_prompts(project, scribe, variant):
    for count, turn in enumerate(["a", "b"], start=1):
        project(
            scribe.prompt(f"prompt-{turn}"),
            scribe.message(f"answer-{turn}", "Done.", turn),
            scribe.activity("approval.requested", {"requestId": turn}, turn),
            scribe.checkpoint(turn, count),
        )
    select = project(scribe.reverted(1))
    assert select("thread_messages", "message_id") == ["answer-a", "prompt-a"]
    assert select("thread_activities", "turn_id") == select("threads", "latest_turn_id") == ["a"]
    left_behind = ["b"] if variant in ("rescan", "scoped") else []
    assert select("pending_approvals", "request_id") == ["a", *left_behind]


def test_a_colliding_id_takes_a_row_over_only_before_the_fix(project, scribe, variant):
    other = Scribe("other")
    select = project(other.created(), scribe.delta("m", "mine"), other.delta("m", "+theirs"))
    taken = variant in ("rescan", "scoped")
    expected = ("other", "mine+theirs") if taken else ("thread-1", "mine")
    assert select("thread_messages", "thread_id", "text") == [expected]


def test_an_absent_field_stays_and_a_null_one_clears(project, scribe):
    def update(**fields):
        return scribe.event("thread.meta-updated", **fields, updatedAt=scribe.now)

    select = project(update(branch="main", worktreePath="/tree"), update(branch=None))
    assert select("threads", "branch", "worktree_path") == [(None, "/tree")]


def test_every_type_of_event_advances_every_cursor(project, scribe):
    events = [*every_event_type("thread-1", 0), scribe.event("thread.from-the-future")]
    for number, event in enumerate(events):
        object.__setattr__(event, "event_id", str(number))
    assert project(*events)("state", "last_applied_sequence") == [2 + len(events)] * 9
