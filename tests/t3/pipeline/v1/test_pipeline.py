import sqlite3
from contextlib import closing
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given

from tests.support import read_tables
from tests.t3.pipeline.v1.timelines import timelines
from workbench import workload
from workbench.base.files import scratch_directory
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.v1 import projection
from workbench.t3.pipeline.v1.pipeline import Pipeline, build_history
from workbench.t3.pipeline.v1.projection import RESCAN, ROUTED, SCOPED
from workbench.t3.pipeline.v1.variants import PROJECTIONS
from workbench.t3.pipeline.v2.writer import Store

each_variant = pytest.mark.parametrize("variant", PROJECTIONS.values(), ids=PROJECTIONS)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.sqlite"


@cache
def empty_database():
    """Creating the tables takes longer than projecting a short timeline."""
    with scratch_directory() as scratch:
        Pipeline(scratch / "empty.sqlite").close()
        return (scratch / "empty.sqlite").read_bytes()


def live_tables(events, variant):
    with scratch_directory() as scratch:
        (scratch / "live.sqlite").write_bytes(empty_database())
        with Pipeline(scratch / "live.sqlite", variant) as pipeline:
            pipeline.load(events)
        return read_tables(scratch / "live.sqlite")


@given(timelines())
def test_scoping_the_summary_changes_no_row(events):
    assert live_tables(events, SCOPED) == live_tables(events, RESCAN)


@given(timelines(reverts=False))
def test_routing_changes_no_row(events):
    assert live_tables(events, ROUTED) == live_tables(events, RESCAN)


@each_variant
def test_a_failing_projector_leaves_no_event_row_or_cursor_changed(path, scribe, variant):
    with Pipeline(path, variant) as pipeline:
        pipeline.apply(scribe.created())
        before = read_tables(path)
        # The threads projector runs last, after the message is written.
        pipeline.db.connection.exec_driver_sql(
            "CREATE TRIGGER broken BEFORE UPDATE ON projection_threads "
            "BEGIN SELECT RAISE(FAIL, 'broken'); END"
        )
        with pytest.raises(Exception, match="broken"):
            pipeline.apply(scribe.prompt("m"))
        assert log.head(pipeline.db) == 1
    assert read_tables(path) == before


def test_a_live_event_is_refused_while_a_cursor_lags(path, scribe):
    with Pipeline(path) as pipeline:
        pipeline.append([scribe.created()])
        with pytest.raises(projection.CursorError, match="event 2: projects is at 0"):
            pipeline.apply(scribe.prompt("m"))
        assert log.head(pipeline.db) == 1


def test_loading_steps_over_a_gap_that_a_live_event_may_not(path, scribe):
    with Pipeline(path) as pipeline:
        pipeline.load([replace(scribe.created(), sequence=40)])
        with pytest.raises(projection.CursorError):
            pipeline.apply(replace(scribe.prompt("m"), sequence=50))
        assert pipeline.apply(scribe.prompt("m")).sequence == 41


@each_variant
def test_bootstrap_resumes_from_any_cursor(path, scribe, variant):
    events = [scribe.created(), *(scribe.delta("m", letter) for letter in "abcd")]
    with Pipeline(path, variant) as pipeline:
        pipeline.load(events[:3])
        pipeline.append(events[3:])
        projection.move_cursor(pipeline.db, "threads", 0, scribe.now)
        assert list(pipeline.catch_up())[-1] == 5
    assert read_tables(path) == live_tables(events, variant)


def test_one_bootstrap_stops_at_its_limit_so_catching_up_repeats_it(path, scribe, monkeypatch):
    monkeypatch.setattr(projection, "BOOTSTRAP_LIMIT", 4)
    with Pipeline(path) as pipeline:
        pipeline.append(scribe.delta("m", "x") for _ in range(10))
        assert list(pipeline.catch_up()) == [4, 8, 10]


def test_a_rebuild_can_differ_from_live_because_it_sees_later_sessions(path, scribe):
    events = [scribe.session("running", "t"), scribe.checkpoint("t", 1), scribe.session("error")]
    with Pipeline(path) as pipeline:
        pipeline.append(events)
        list(pipeline.catch_up())
    assert live_tables(events, ROUTED)["projection_turns"][0]["state"] == "error"
    assert read_tables(path)["projection_turns"][0]["state"] == "completed"


def contents(path):
    with closing(sqlite3.connect(path)) as connection:
        return [*connection.iterdump(), *connection.execute("PRAGMA page_count")]


@pytest.mark.parametrize("step", [0, 1, 3], ids=["unnumbered", "numbered", "with gaps"])
def test_a_history_built_in_bulk_is_the_one_built_live(tmp_path, small_events, step):
    events = [replace(each, sequence=n * step) for n, each in enumerate(small_events, start=1)]
    build_history(tmp_path / "bulk", events)
    with Pipeline(tmp_path / "live") as pipeline:
        pipeline.load(events)
    assert contents(tmp_path / "bulk") == contents(tmp_path / "live")


def test_a_history_out_of_order_is_refused(tmp_path, scribe):
    events = [replace(scribe.created(), sequence=5), replace(scribe.prompt("m"), sequence=2)]
    with pytest.raises(projection.CursorError, match="cannot project event 2"):
        build_history(tmp_path / "db", events)


def test_a_log_appended_in_bulk_is_the_one_appended_singly(tmp_path):
    events = list(workload(threads=2, turns=1).events("v2"))
    with Store(tmp_path / "bulk") as bulk, Store(tmp_path / "single") as single:
        log.append_all(bulk.db, events)
        for event in events:
            log.append(single.db, event)
    assert contents(tmp_path / "bulk") == contents(tmp_path / "single")
