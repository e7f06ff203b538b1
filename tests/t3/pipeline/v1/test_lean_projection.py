import signal
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import read_tables
from tests.t3.pipeline.v1.timelines import tangled_timelines, timelines
from workbench import Scribe, record_sql, scratch_pipeline, thread_snapshot
from workbench.base.files import scratch_directory
from workbench.t3.pipeline.clock import seeded_ids
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.v1 import projection
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.projection import ROUTED
from workbench.t3.pipeline.v1.variants import LEAN_PROJECTION
from workbench.t3.studies.sql.event_cost import kind_of_event
from workbench.t3.workloads.fixtures import every_event_type

any_timeline = timelines() | tangled_timelines()


def tables_after(*stretches, rebuilt=False):
    with scratch_directory() as scratch:
        for variant, events in stretches:
            with Pipeline(scratch / "db", variant) as pipeline:
                pipeline.append(events) if rebuilt else pipeline.load(events)
                list(pipeline.catch_up())
        return read_tables(scratch / "db")


@pytest.mark.slow
@settings(max_examples=120)
@given(any_timeline, st.integers(0, 30))
def test_live_rebuilt_or_taking_over_lean_writes_routeds_rows(events, cut):
    expected = tables_after((ROUTED, events))
    assert tables_after((LEAN_PROJECTION, events)) == expected
    assert (
        tables_after((LEAN_PROJECTION, events[:cut]), (LEAN_PROJECTION, events[cut:]), rebuilt=True)
        == expected
    )
    middle = slice(cut // 2, cut)
    turns = (
        (LEAN_PROJECTION, events[: cut // 2]),
        (ROUTED, events[middle]),
        (LEAN_PROJECTION, events[cut:]),
    )
    assert tables_after(*turns) == expected


@settings(max_examples=30)
@given(any_timeline)
def test_a_reader_sees_whole_messages_after_every_event(events):
    with scratch_pipeline(events[:2], "lean") as lean, scratch_pipeline(events[:2]) as routed:
        for event in events[2:]:
            lean.apply(event)
            routed.apply(event)
            assert thread_snapshot(lean.db, "thread-1") == thread_snapshot(routed.db, "thread-1")


KILLED_IN_MID_STREAM = """
import os, pathlib, signal, sys
from workbench import Scribe
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.variants import LEAN_PROJECTION
scribe, pipeline = Scribe(), Pipeline(pathlib.Path(sys.argv[1]), LEAN_PROJECTION)
for event in (scribe.created(), *(scribe.delta("m", letter, "t") for letter in "whole")):
    pipeline.apply(event)
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_kill_in_mid_stream_loses_no_text(tmp_path, cli):
    path = tmp_path / "state.sqlite"
    subprocess.run([sys.executable, "-c", KILLED_IN_MID_STREAM, path])
    assert '"text":"whole"' in cli("snapshot", path, "--thread", "thread-1").out
    assert read_tables(path)["projection_thread_messages"][0]["text"] == "w"
    Pipeline(path, ROUTED).close()
    assert read_tables(path)["projection_thread_messages"][0]["text"] == "whole"


def test_a_further_delta_takes_three_statements(scribe):
    with scratch_pipeline([scribe.created()], "lean") as pipeline:
        pipeline.apply(scribe.delta("m", "first", "turn"))
        with record_sql(pipeline.engine) as trace:
            pipeline.apply(scribe.delta("m", "second", "turn"))
    assert trace.statements == 3


def vm_steps_by_kind(variant, turns):
    """Every turn leaves a plan, an approval and a question behind."""
    scribe = Scribe(new_id=seeded_ids("history"))
    history = [scribe.project(), scribe.created()]
    for count in range(1, turns + 1):
        turn, request = f"turn-{count}", {"requestId": f"request-{count}"}
        history += [scribe.prompt(f"prompt-{count}"), scribe.session("running", turn)]
        for kind in ("approval", "user-input"):
            history += [scribe.activity(f"{kind}.{s}", request) for s in ("requested", "resolved")]
        history += [scribe.plan(f"plan-{count}", "Plan", turn), scribe.checkpoint(turn, count)]
    found = {}
    with scratch_pipeline(history, variant) as pipeline:
        for event in every_event_type("thread-1", turns):
            with record_sql(pipeline.engine) as trace:
                pipeline.apply(event)
            found[kind_of_event(event)] = trace.vm_steps
    return found


@pytest.mark.slow
@pytest.mark.parametrize(("variant", "only_reverts"), [("lean", True), ("routed", False)])
def test_only_a_revert_costs_more_in_a_longer_thread(variant, only_reverts):
    short, long = (vm_steps_by_kind(variant, turns) for turns in (5, 100))
    growing = {kind for kind in short if long[kind] > 1.05 * short[kind]}
    assert (growing == {"reverted"}) == only_reverts, growing


def test_a_live_event_is_refused_while_one_cursor_lags(tmp_path, scribe):
    with Pipeline(tmp_path / "db", LEAN_PROJECTION) as pipeline:
        pipeline.apply(scribe.created())
        projection.move_cursor(pipeline.db, "threads", 0, scribe.now)
        with pytest.raises(projection.CursorError):
            pipeline.apply(scribe.prompt("m"))
        assert log.head(pipeline.db) == 1


def test_a_failed_rebuild_keeps_whole_pages_and_resumes(tmp_path, scribe):
    events = [scribe.created(), *(scribe.delta("m", "x") for _ in range(700))]
    broken = replace(scribe.prompt("p"), payload={})
    with Pipeline(tmp_path / "db", LEAN_PROJECTION) as pipeline:
        pipeline.append([*events, broken])
        with pytest.raises(ValueError, match="threadId"):
            list(pipeline.catch_up())
        assert projection.lowest_cursor(pipeline.db) == log.PAGE_ROWS
    with Database.open(tmp_path / "db") as db:
        (message,) = thread_snapshot(db, "thread-1")["thread"]["messages"]
    assert message["text"] == "x" * (log.PAGE_ROWS - 1)
