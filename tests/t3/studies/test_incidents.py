"""Each incident's fix is run, finds its own work, and gets no figure if it cheats."""

import sqlite3
from contextlib import closing

import pytest

from workbench import Scribe, sweep, write_incident
from workbench.t3.measuring import fixes
from workbench.t3.measuring.fixes import WrongAnswer
from workbench.t3.measuring.histories import build_history
from workbench.t3.pipeline.clock import ManualClock
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.v1.model import Slim
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.projection import Routed
from workbench.t3.pipeline.v2.streams import ShellStreams
from workbench.t3.pipeline.v2.wire import Bounded
from workbench.t3.studies.faults.incidents import CASES
from workbench.t3.workloads.fixtures import nine_days
from workbench.t3.workloads.incidents import INCIDENTS


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def without(projector):
    design = Routed()
    design.projectors = {**design.projectors, projector: {}}
    return design


class Forgetful(Slim):
    def on_checkpoint(self, thread, checkpoint):
        return {}


class SilentShell(ShellStreams):
    def _delta(self, change):
        return None


class NoWayBack(Bounded):
    def select(self, projection, sequence):
        return super().select(projection, sequence) | {"historyCursor": None}


def every_thread(db):
    return [id for (id,) in db.driver.execute("SELECT thread_id FROM projection_threads")]


CHEATS = {
    "cursor-writes": without("thread-activities"),
    "fat-command-model": Forgetful(),
    "stale-cursor-reconnect": lambda engine, thread_id: [],
    "dead-threads-at-boot": every_thread,
    "no-retention": every_thread,
    "visit-storm": SilentShell,
    "compatibility-endpoint": NoWayBack(),
    "missing-list-index": lambda path: run_sql(path, "DELETE FROM projection_thread_activities"),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.sqlite"


@pytest.mark.slow
@pytest.mark.parametrize("name", INCIDENTS)
def test_an_incidents_counter_falls_with_its_fix(name):
    before, after = sweep("incidents", incident=name).rows
    assert (after.value or 0) < 0.8 * before.value
    assert (after.value is None) == (name == "giant-file-list")


@pytest.mark.parametrize("name", CHEATS)
def test_a_fix_that_drops_its_work_gets_no_figure(path, name):
    with pytest.raises(WrongAnswer):
        CASES[name].measure(write_incident(name, path), CHEATS[name])


def test_a_start_up_must_fill_the_table_of_the_projector_that_lags(path):
    build_history(path, nine_days(2))
    run_sql(path, INCIDENTS["startup-replay-crash"].afterwards)
    with pytest.raises(WrongAnswer, match="pending_approvals"):
        CASES["startup-replay-crash"].measure(path, without("pending-approvals"))


def test_a_second_writer_that_gives_up_early_is_still_refused(path):
    assert CASES["second-writer"].measure(write_incident("second-writer", path), 1) == 1


def test_a_second_writer_that_stores_nothing_is_no_success(path, monkeypatch):
    write_incident("second-writer", path)
    monkeypatch.setattr(Pipeline, "apply", lambda self, event: event)
    with pytest.raises(WrongAnswer):
        CASES["second-writer"].measure(path, CASES["second-writer"].after)


def test_pruning_goes_by_state_and_age_and_not_by_name(path):
    def events():
        clock = ManualClock()
        a, b, c, d = (Scribe(name, clock=clock) for name in ("old-but-used", "b", "c", "d"))
        yield from (a.created(), b.created())
        clock.advance(fixes.IDLE_DAYS * 86_400)
        yield from (a.prompt("prompt"), c.created(), d.created())
        yield c.event("thread.archived", archivedAt=c.now, updatedAt=c.now)
        yield d.event("thread.deleted", deletedAt=d.now)

    build_history(path, events())
    with Database.open(path) as db:
        assert (fixes.idle_threads(db), sorted(fixes.closed_threads(db))) == (["b"], ["c", "d"])


@pytest.mark.parametrize("name", ["dead-threads-at-boot", "no-retention"])
def test_pruning_saves_nothing_where_every_thread_is_in_use(path, name):
    build_history(path, nine_days(3))
    case = CASES[name]
    assert case.measure(path, case.before) == case.measure(path, case.after)


def test_pruning_that_leaves_a_threads_rows_behind_is_refused(path, monkeypatch):
    monkeypatch.setattr(fixes, "OWNERS", fixes.OWNERS[:1])
    with pytest.raises(WrongAnswer, match="in part"):
        CASES["no-retention"].measure(write_incident("no-retention", path), fixes.idle_threads)
