from dataclasses import replace

import pytest

from workbench import Scribe
from workbench.t3.pipeline.background import startup
from workbench.t3.pipeline.background.settlement import PullRequest, Settings, Settlement
from workbench.t3.pipeline.background.startup import start_up, tidy_up
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.v2.commands import Orchestrator
from workbench.t3.pipeline.v2.tables import RUNS
from workbench.t3.pipeline.v2.timeline import thread_projection
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.studies.faults.invariants.background import Scene
from workbench.t3.workloads.fixtures_v2 import plain_thread, unfinished_threads
from workbench.t3.workloads.render_v2 import request

DAY, BEFORE, AFTER = 86_400, "2026-06-19T00:00:00.000Z", "2026-06-20T01:00:00.000Z"
FUTURE = "2027-01-01T00:00:00.000Z"


def test_start_up_imports_a_v1_thread_and_tidying_up_finishes_the_job(tmp_path):
    scribe = Scribe("old")
    history = [scribe.project(), scribe.created()]
    for turn in range(60):
        history += [scribe.prompt(f"ask-{turn}"), scribe.message(f"answer-{turn}", "Done.")]
    with Store(tmp_path / "state.sqlite") as store:
        store.load(history)

        def shown():
            return [item["messageId"] for item in thread_projection(store.db, "old")["turnItems"]]

        started = start_up(store)
        assert (started.imported, started.rebuilt, shown()) == (1, True, ["ask-59", "answer-59"])
        assert tidy_up(store) == 121
        assert shown() == [event.payload["messageId"] for event in history[2:]]
        assert [event.type for event in log.read(store.db)] == ["project.created"]
        assert start_up(store) == replace(started, imported=0, rebuilt=False)


def test_start_up_mends_a_corrupt_row_by_rebuilding(bench):
    store = bench.store(plain_thread("thread", 10))
    store.db.connection.exec_driver_sql(f"UPDATE {RUNS.name} SET payload_json = '{{'")
    assert start_up(store).rebuilt and thread_projection(store.db, "thread")["runs"]


def test_each_kind_of_recovery_has_its_own_candidates(bench):
    found = startup.candidates(bench.store(unfinished_threads(), plain_thread("done", 10)).db)
    assert found == {
        "queued-runs": ["queued"],
        "runtime": ["asking", "connected", "queued", "running", "watching", "with-tasks"],
        "delegated-completions": ["delegating"],
        "subagent-results": ["unreported"],
    }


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
def test_the_settlement_policy(bench, days, fields, pull, settings, settles):
    store = bench.store(plain_thread("thread", 10, branch="fix", **fields))
    bench.clock.advance(days * DAY)
    assert Settlement(Orchestrator(store), lambda *_: pull).change(settings) == ["thread"] * settles


def test_each_branch_is_looked_up_once_and_a_failure_stops_nothing_else(bench):
    branches = {"a": "shared", "b": "broken", "c": "shared"}
    store = bench.store(*(plain_thread(name, 10, branch=each) for name, each in branches.items()))
    bench.clock.advance(4 * DAY)
    asked = []

    def look_up(project_id, branch):
        asked.append(branch)
        return {"shared": None}[branch]

    assert Settlement(Orchestrator(store), look_up).sweep() == ["a", "c"]
    assert sorted(asked) == ["broken", "shared"]


def test_a_request_changes_the_phase_and_a_null_waits_five_seconds(bench):
    scene = Scene(bench)
    scene.store.write([request(scene.author, "user-input")])
    bench.clock.advance(0)
    Orchestrator(scene.store).dispatch(
        {"type": "thread.archive", "commandId": "c", "threadId": "thread"}
    )
    bench.clock.advance(60)
    sent = [(second, state and state["phase"]) for second, state in scene.relay.requests]
    assert sent == [(0, "waiting_for_input"), (5, None)]
