import pytest

from workbench.t3.pipeline.background.settlement import PullRequest, Settings, Settlement
from workbench.t3.pipeline.v2.commands import Orchestrator
from workbench.t3.workloads.fixtures_v2 import plain_thread

DAY, BEFORE, AFTER = 86_400, "2026-06-19T00:00:00.000Z", "2026-06-20T01:00:00.000Z"
FUTURE = "2027-01-01T00:00:00.000Z"


@pytest.mark.parametrize(
    ("days", "fields", "pull", "settings", "settles"),
    [
        (4, {}, None, Settings(), True),
        (2, {}, None, Settings(), False),
        (4, {}, None, Settings(after_days=None), False),
        (4, {"pinnedAt": BEFORE}, None, Settings(), False),
        (4, {"snoozedAt": AFTER, "snoozedUntil": FUTURE}, None, Settings(), False),
        (4, {"snoozedAt": BEFORE, "snoozedUntil": FUTURE}, None, Settings(), True),
        (4, {}, PullRequest("open"), Settings(), False),
        (1, {}, PullRequest("merged", AFTER), Settings(), True),
        (1, {}, PullRequest("merged", AFTER), Settings(on_merge=False), False),
        (1, {}, PullRequest("closed", BEFORE), Settings(), False),
    ],
)
def test_the_settlement_policy(scratch, days, fields, pull, settings, settles):
    store = scratch.store(plain_thread("thread", 10, branch="fix", **fields))
    scratch.clock.advance(days * DAY)
    assert Settlement(Orchestrator(store), lambda *_: pull).change(settings) == ["thread"] * settles


def test_each_branch_is_looked_up_once_and_a_failure_stops_nothing_else(scratch):
    branches = {"a": "shared", "b": "broken", "c": "shared"}
    store = scratch.store(*(plain_thread(name, 10, branch=each) for name, each in branches.items()))
    scratch.clock.advance(4 * DAY)
    asked = []

    def look_up(project_id, branch):
        asked.append(branch)
        return {"shared": None}[branch]

    assert Settlement(Orchestrator(store), look_up).sweep() == ["a", "c"]
    assert sorted(asked) == ["broken", "shared"]
