import subprocess
import sys
from dataclasses import replace

import pytest

from workbench import record_memory, workload
from workbench.t3.measuring.readings import traced
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.v2.shell import shell_rows
from workbench.t3.pipeline.v2.tables import SESSIONS
from workbench.t3.pipeline.v2.timeline import thread_projection
from workbench.t3.pipeline.v2.upkeep import compact, rebuild, verify
from workbench.t3.pipeline.v2.wire import opening
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.workloads.fixtures_v2 import plain_thread
from workbench.t3.workloads.render_v2 import session


def everything(db):
    rows = shell_rows(db, "1")
    return rows, [thread_projection(db, row["id"]) for row in rows]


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
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.pipeline.v2.upkeep import rebuild
rebuild(Store(Path(sys.argv[1])).db, "", reached=lambda _: os._exit(9))
"""


def test_a_rebuild_that_is_killed_or_fails_leaves_the_old_projections(scratch):
    db = scratch.store(plain_thread("thread", 600)).db
    before = everything(db)
    assert (
        subprocess.run([sys.executable, "-c", KILLED, scratch.folder / "0.sqlite"]).returncode == 9
    )
    db.connection.exec_driver_sql(
        "UPDATE orchestration_events SET payload_json = '{' WHERE sequence = 700"
    )
    with pytest.raises(ValueError, match="Expecting"):
        rebuild(db, "")
    assert everything(db) == before


def test_a_corrupt_session_marks_every_thread_bound_to_it(scratch, author):
    shared, other = session(author), scratch.author("other")
    events = [author.thread(), shared, other.thread(), other.event(shared.type, shared.payload)]
    db = scratch.store(events, plain_thread("sound", 10)).db
    db.connection.exec_driver_sql(f"UPDATE {SESSIONS.name} SET payload_json = CAST(x'ff' AS TEXT)")
    assert verify(db).unreadable == ["other", "thread"]


@pytest.mark.slow
def test_verify_rebuild_and_opening_take_the_same_memory_at_ten_times_the_size(scratch):
    pytest.importorskip("memray")
    peaks, opens = [], []
    for items in (600, 6000):
        db = scratch.store(plain_thread("thread", items)).db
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
