from dataclasses import replace

from workbench import Scribe
from workbench.t3.pipeline.background import startup
from workbench.t3.pipeline.background.startup import start_up
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.v2.tables import RUNS
from workbench.t3.pipeline.v2.timeline import thread_projection
from workbench.t3.pipeline.v2.upkeep import compact, import_transcript
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.workloads.fixtures_v2 import plain_thread, unfinished_threads

DAY, BEFORE, AFTER = 86_400, "2026-06-19T00:00:00.000Z", "2026-06-20T01:00:00.000Z"


def test_start_up_imports_a_v1_thread_and_leaves_its_transcript_for_later(tmp_path):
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
        import_transcript(store, "old")
        assert compact(store.db) == 121
        assert shown() == [event.payload["messageId"] for event in history[2:]]
        assert [event.type for event in log.read(store.db)] == ["project.created"]
        assert start_up(store) == replace(started, imported=0, rebuilt=False)


def test_start_up_mends_a_corrupt_row_by_rebuilding(scratch):
    store = scratch.store(plain_thread("thread", 10))
    store.db.connection.exec_driver_sql(f"UPDATE {RUNS.name} SET payload_json = '{{'")
    assert start_up(store).rebuilt and thread_projection(store.db, "thread")["runs"]


def test_each_kind_of_recovery_has_its_own_candidates(scratch):
    found = startup.candidates(scratch.store(unfinished_threads(), plain_thread("done", 10)).db)
    assert found == {
        "queued-runs": ["queued"],
        "runtime": ["asking", "connected", "queued", "running", "watching", "with-tasks"],
        "delegated-completions": ["delegating"],
        "subagent-results": ["unreported"],
    }
