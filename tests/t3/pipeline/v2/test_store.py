import sqlite3
import subprocess
import sys
from dataclasses import replace

import pytest

from workbench import record_memory, workload
from workbench.t3.measuring.readings import traced
from workbench.t3.pipeline.refusals import ThreadNotFound
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.v2 import sequences
from workbench.t3.pipeline.v2.shell import shell_row, shell_rows
from workbench.t3.pipeline.v2.tables import SESSIONS
from workbench.t3.pipeline.v2.timeline import thread_projection
from workbench.t3.pipeline.v2.upkeep import compact, rebuild, verify
from workbench.t3.pipeline.v2.wire import opening
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.workloads.fixtures_v2 import command_item, fork_of, plain_thread, shared_log
from workbench.t3.workloads.render_v2 import answer_update, session


def shown(store, thread_id="thread"):
    rows = thread_projection(store.db, thread_id)["visibleTurnItems"]
    return [(row["visibility"][0], row["sourceItemId"]) for row in rows]


def everything(db):
    rows = shell_rows(db, "1")
    return rows, [thread_projection(db, row["id"]) for row in rows]


def test_each_kind_of_event_takes_t3s_number_of_statements(store, author):
    events = [
        (author.item("runless", "reasoning"), 7),
        (author.update(author.thread(), "thread.pinned"), 3),
        (author.event("checkpoint.rollback-requested", {}), 4),
        (author.run(1, "running"), 5),
        (session(author), 6),
        (author.provider_thread("active"), 7),
        (author.item("item", "reasoning"), 8),
    ]
    for event, statements in events:
        assert traced(store.db, lambda event=event: store.write([event])).statements == statements


def test_a_late_item_sorts_with_its_own_run_and_never_moves(store, author):
    store.write([author.run(1, "completed"), first := author.item("first", "reasoning")])
    store.write([author.run(2, "running"), author.item("second", "reasoning")])
    store.write([author.update(first, id="late"), author.update(first, ordinal=9_000_000)])
    items = thread_projection(store.db, "thread")["turnItems"]
    assert [(item["id"], item["ordinal"]) for item in items] == [
        ("first", 1_000_001),
        ("late", 1_000_002),
        ("second", 2_000_001),
    ]


def test_a_clash_undoes_the_whole_batch(store, author):
    with pytest.raises(sqlite3.IntegrityError):
        store.write([author.run(1, "running"), author.run(1, "running", id="twin")])
    assert thread_projection(store.db, "thread")["runs"] == [] and log.head(store.db) == 2


def test_a_superseded_attempts_late_report_is_not_written(store, author):
    store.write([run := author.run(1, "running", activeAttemptId="new")])
    assert store.write_if_current([author.update(run)], author.run_id, "old") is None
    assert store.write_if_current([author.update(run)], author.run_id, "new") == 4


def test_a_run_keeps_its_delegation_when_an_update_lacks_it(store, author):
    store.write([author.run(1, "running", delegatedCompletion={"delivery": None})])
    store.write([author.run(1, "completed")])
    live = everything(store.db)
    assert live[1][0]["runs"][0]["delegatedCompletion"] == {"delivery": None}
    rebuild(store.db, "")
    assert everything(store.db) == live


def test_rolled_back_cancelled_and_superseded_items_are_hidden_but_a_fork_keeps_two(bench, author):
    events = [author.thread(), author.run(1, "rolled_back"), author.item("undone", "reasoning")]
    events += [author.run(2, "cancelled"), *author.prompt("queued", "", "queued_turn")]
    events += [author.run(3, "completed"), author.update(author.attempt(1), status="superseded")]
    events += [author.item("interrupted", "run_interrupt_result"), author.item("kept", "reasoning")]
    store = bench.store(events, plain_thread("fork", 0, forkedFrom=fork_of("thread", 30)))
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


def test_a_fork_cycle_ends_and_a_missing_ancestor_is_an_error(bench):
    sources = {"a": "b", "b": "a", "orphan": "gone"}
    store = bench.store(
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


def test_a_rebuild_and_a_compaction_change_no_read(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "PAGE_ROWS", 37)
    often = dict.fromkeys(["fork_share", "subagent_share", "revert_share", "plan_share"], 0.4)
    small = {"activities_per_turn": 6, "activity_payload_bytes": 300, "deltas_per_message": 12}
    events = list(workload("light-streaming", threads=2, turns=5, **often, **small).events("v2"))
    with Store(tmp_path / "state.sqlite") as store:
        store.subscribers.append((stored := []).append)
        for event in events:
            store.write([replace(event, sequence=0)]) if event.is_v2 else store.write_v1(event)
        assert stored == events
        live = everything(store.db)
        assert {row["lineage"]["relationshipToParent"] for row in live[0]} == {
            None,
            "fork",
            "subagent",
        }
        assert compact(store.db) > len(events) / 5 and compact(store.db) == 0
        rebuild(store.db, "")
        assert everything(store.db) == live and verify(store.db).valid


KILLED = """
import os, sys
from pathlib import Path
from workbench.t3.pipeline.v2.store.writer import Store
from workbench.t3.pipeline.v2.upkeep.rebuild import rebuild
rebuild(Store(Path(sys.argv[1])).db, "", reached=lambda _: os._exit(9))
"""


def test_a_rebuild_that_is_killed_or_fails_leaves_the_old_projections(bench):
    db = bench.store(plain_thread("thread", 600)).db
    before = everything(db)
    assert subprocess.run([sys.executable, "-c", KILLED, bench.folder / "0.sqlite"]).returncode == 9
    db.connection.exec_driver_sql(
        "UPDATE orchestration_events SET payload_json = '{' WHERE sequence = 700"
    )
    with pytest.raises(ValueError, match="Expecting"):
        rebuild(db, "")
    assert everything(db) == before


def test_a_corrupt_session_marks_every_thread_bound_to_it(bench, author):
    shared, other = session(author), bench.author("other")
    events = [author.thread(), shared, other.thread(), other.event(shared.type, shared.payload)]
    db = bench.store(events, plain_thread("sound", 10)).db
    db.connection.exec_driver_sql(f"UPDATE {SESSIONS.name} SET payload_json = CAST(x'ff' AS TEXT)")
    assert verify(db).unreadable == ["other", "thread"]


@pytest.mark.slow
def test_verify_rebuild_and_opening_take_the_same_memory_at_ten_times_the_size(bench):
    pytest.importorskip("memray")
    peaks, opens = [], []
    for items in (600, 6000):
        db = bench.store(plain_thread("thread", items)).db
        opens.append(traced(db, lambda db=db: opening(db, "thread")))
        for work in (verify, lambda db: rebuild(db, ""), lambda db: opening(db, "thread")):
            with record_memory() as heap:
                work(db)
            peaks.append(heap.peak_bytes)
    assert opens[0].rows_read == opens[1].rows_read
    assert opens[1].vm_steps == pytest.approx(opens[0].vm_steps, rel=0.02)
    # SQLite's page cache, of at most 2 MB, is part of the heap and fills up as a file grows.
    assert all(
        large < 1.1 * small + 2_200_000 for small, large in zip(peaks[:3], peaks[3:], strict=True)
    )


def test_high_waters_take_one_indexed_statement_each(bench):
    db = bench.store(shared_log(2500)).db
    found = []
    asks = (
        lambda: sequences.application_high_water(db),
        lambda: sequences.high_water(db, "target"),
    )
    for ask in asks:
        (call,) = traced(db, lambda ask=ask: found.append(ask())).calls
        assert "INDEX" in call.statement.plan[0] and len(call.statement.plan) == 1
    assert found == [2501, 2]


def test_an_update_stores_the_whole_text_twice(store, author):
    store.write(answer_update(author, "m", "so far", streaming=True))
    texts = [event.payload.get("text") for event in sequences.read_thread(store.db, "thread", 2)]
    assert texts == [None, "so far", "so far"]
