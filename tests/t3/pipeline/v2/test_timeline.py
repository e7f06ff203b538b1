import pytest

from workbench.t3.measuring.readings import traced
from workbench.t3.pipeline.refusals import ThreadNotFound
from workbench.t3.pipeline.v2 import sequences
from workbench.t3.pipeline.v2.shell import shell_row, shell_rows
from workbench.t3.pipeline.v2.timeline import thread_projection
from workbench.t3.pipeline.v2.upkeep import verify
from workbench.t3.pipeline.v2.wire import opening
from workbench.t3.workloads.fixtures_v2 import command_item, fork_of, plain_thread, shared_log


def shown(store, thread_id="thread"):
    rows = thread_projection(store.db, thread_id)["visibleTurnItems"]
    return [(row["visibility"][0], row["sourceItemId"]) for row in rows]


def test_rolled_back_cancelled_and_superseded_items_are_hidden_but_a_fork_keeps_two(
    scratch, author
):
    events = [author.thread(), author.run(1, "rolled_back"), author.item("undone", "reasoning")]
    events += [author.run(2, "cancelled"), *author.prompt("queued", "", "queued_turn")]
    events += [author.run(3, "completed"), author.update(author.attempt(1), status="superseded")]
    events += [author.item("interrupted", "run_interrupt_result"), author.item("kept", "reasoning")]
    store = scratch.store(events, plain_thread("fork", 0, forkedFrom=fork_of("thread", 30)))
    assert shown(store) == [("l", "kept")]
    inherited = [("i", name) for name in ("undone", "item:queued", "kept")]
    assert shown(store, "fork") == [*inherited, ("s", "turn-item:fork:fork")]
    for thread_id in ("thread", "fork"):
        bounded = opening(store.db, thread_id)["projection"]["visibleTurnItems"]
        assert bounded == thread_projection(store.db, thread_id)["visibleTurnItems"]
    assert (
        shell_row(store.db, "thread")["itemCount"],
        shell_row(store.db, "fork")["visibleItemCount"],
    ) == (3, 5)


def test_a_fork_cycle_ends_and_a_missing_ancestor_is_an_error(scratch):
    sources = {"a": "b", "b": "a", "orphan": "gone"}
    store = scratch.store(
        *(plain_thread(k, 10, forkedFrom=fork_of(v, 10)) for k, v in sources.items())
    )
    assert (
        len(shown(store, "a"))
        == len(opening(store.db, "a")["projection"]["visibleTurnItems"])
        == 21
    )
    assert [row["visibleItemCount"] for row in shell_rows(store.db, "1")] == [21, 21, 10]
    for read in (thread_projection, opening):
        with pytest.raises(ThreadNotFound, match="'gone', which is missing"):
            read(store.db, "orphan")
    assert verify(store.db).unreadable == ["orphan"]


def test_background_work_shows_only_once_the_run_has_ended(store, author):
    run = author.run(1, "running")
    persistent = author.item("tool", "dynamic_tool", "running", input={"persistent": True})
    store.write([run, command_item(author, "server", 1, "", status="running"), persistent])
    assert shell_row(store.db, "thread")["pendingBackgroundTasks"] == []
    store.write([author.update(run, status="completed")])
    assert shell_row(store.db, "thread")["pendingBackgroundTasks"] == [
        {"taskId": "server", "description": "Command 1", "taskType": "command_execution"}
    ]


def test_high_waters_take_one_indexed_statement_each(scratch):
    db = scratch.store(shared_log(2500)).db
    found = []
    asks = (
        lambda: sequences.application_high_water(db),
        lambda: sequences.high_water(db, "target"),
    )
    for ask in asks:
        (call,) = traced(db, lambda ask=ask: found.append(ask())).calls
        assert "INDEX" in call.statement.plan[0] and len(call.statement.plan) == 1
    assert found == [2501, 2]
