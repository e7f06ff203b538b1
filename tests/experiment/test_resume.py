import copy
import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.support import run_process
from workbench import bundled, sweep
from workbench.experiment import identity, resume
from workbench.experiment.catalog import find_study
from workbench.experiment.task import Task
from workbench.t3.measuring import histories
from workbench.t3.pipeline.v1 import lean_model, projectors
from workbench.t3.pipeline.v1.projection import ROUTED, Routed
from workbench.t3.studies.sql import delta_cost

SMALL = {"activities": 4, "message_bytes": 9, "in_turn": True, "variant": "routed"}


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.delenv("WORKBENCH_NO_CACHE")
    monkeypatch.setattr(resume, "user_cache_path", lambda name: tmp_path / "cache" / name)
    monkeypatch.setattr(identity, "_started", lambda: float("inf"))
    return tmp_path / "cache/workbench/sweeps"


@pytest.fixture
def ran(monkeypatch):
    """The variant of each point that is measured, with "time" for a timed one."""
    names, run = [], Task.run
    monkeypatch.setattr(
        Task, "run", lambda t: names.append("time" if t.timed else t.variant.name) or run(t)
    )
    return names


def deltas(study="delta-cost", **settings):
    return sweep(study, **SMALL | settings)


def said(results):
    return " ".join(note.text for note in results.notes if note.kind == "resumed")


def untimed(results):
    return [row for row in results.rows if row.kind != "time"]


class Mine(Routed):
    name = "mine"


def test_reused_rows_equal_fresh_ones_and_timings_are_new(ran):
    every = {"variant": ["rescan", "lean", "v2"]}
    first = deltas(**every)
    ran.clear()
    second = deltas(**every)
    assert ran == ["time"] * 3
    assert "Reused 3 of 3 points (rescan, lean, v2)" in said(second)
    assert "2 generated files" in said(second)
    ran.clear()
    fresh = deltas(**every, fresh=True)
    assert len(ran) == 6
    assert said(first) == said(fresh) == ""
    assert untimed(first) == untimed(second) == untimed(fresh) != []
    assert second.answers == fresh.answers != ()


def test_a_new_point_on_a_kept_history_equals_a_fresh_one():
    deltas()
    later = deltas(message_bytes=5000)
    assert said(later).startswith("Reused 1 generated file")
    assert untimed(later) == untimed(deltas(message_bytes=5000, fresh=True))


def test_the_command_says_what_it_reused_unless_it_is_fresh(cli):
    run = "run uptime --set threads=2 --variant slim --jobs 1".split()
    assert "Reused" not in cli(*run).err
    assert "Reused 1 of 1 point (slim)" in cli(*run).err
    assert "Reused" not in cli(*run, "--fresh").err


def test_only_a_users_variant_is_measured_again(ran, cache):
    deltas(variant=["routed", Mine])
    ran.clear()
    deltas(variant=["routed", Mine])
    assert ran == ["mine", "time", "time"]
    assert len(list(cache.glob("*.json"))) == 1


def test_a_users_variant_under_one_of_our_names_is_measured(ran):
    deltas()
    deltas(variant=copy.copy(ROUTED))
    assert ran == ["routed", "time"] * 2


def test_an_interrupted_sweep_keeps_its_finished_points(monkeypatch):
    run, left = Task.run, [1, 2]

    def interrupted(task):
        if not left:
            raise KeyboardInterrupt
        left.pop()
        return run(task)

    with monkeypatch.context() as patch:
        patch.setattr(Task, "run", interrupted)
        with pytest.raises(KeyboardInterrupt):
            sweep("uptime", threads=2)
    assert "Reused 2 of 3 points" in said(sweep("uptime", threads=2))


def test_nothing_of_a_users_is_written_to_the_cache(cache, small_log, tmp_path):
    profile = shutil.copy(bundled.DATA / "profiles/light.toml", tmp_path)
    own = replace(find_study("delta-cost"), measure=lambda point: delta_cost.measure(point))
    with ThreadPoolExecutor(1) as elsewhere:
        for results in (
            sweep("delta-cost", source=small_log, variant="routed", in_turn=True),
            sweep("snapshot-size", profile=profile, turns=1, forks=0, variant="slimmed"),
            deltas(own),
            sweep("uptime", threads=2, executor=elsewhere),
        ):
            assert results.rows
            assert list(cache.glob("*")) == []


def test_the_cache_can_be_turned_off(monkeypatch, cache):
    monkeypatch.setenv("WORKBENCH_NO_CACHE", "1")
    deltas()
    assert not cache.parent.exists()


@pytest.mark.parametrize(
    "change",
    [
        lambda patch, files: (files / "code/module.py").write_text("COST = 8"),
        lambda patch, files: (files / "code/new.json").touch(),
        lambda patch, files: (files / "profiles/light.toml").write_text("threads = 8"),
        lambda patch, files: (files / "a-1.dist-info").rename(files / "a-2.dist-info"),
        lambda patch, files: patch.setattr(sqlite3, "sqlite_version", "3.0.0"),
        lambda patch, files: patch.setattr("platform.python_version", lambda: "3.99.0"),
        lambda patch, files: patch.setattr("shutil.which", lambda name: __file__),
        lambda patch, files: patch.setenv("PYTHONMALLOC", "malloc"),
        lambda patch, files: patch.setattr(delta_cost, "_DELTA", "longer"),
        lambda patch, files: patch.setattr(lean_model, "SOME_LIMIT", 1, raising=False),
        lambda patch, files: patch.setattr(identity, "_started", lambda: 0),
    ],
    ids="code file profile package sqlite python git variable constant deep stale".split(),
)
def test_a_change_defeats_reuse(monkeypatch, tmp_path, change):
    files = tmp_path / "files"
    for name in ("code/module.py", "profiles/light.toml", "a-1.dist-info/METADATA"):
        (files / name).parent.mkdir(parents=True)
        (files / name).write_text("COST = 7")
    monkeypatch.setattr(identity, "_PACKAGE", files / "code")
    monkeypatch.setattr(identity, "_is_installed", lambda *_: True)
    monkeypatch.setattr(bundled, "DATA", files)
    monkeypatch.syspath_prepend(files)
    deltas()
    assert said(deltas())
    change(monkeypatch, files)
    assert said(deltas()) == ""


@pytest.mark.parametrize(
    ("owner", "name"),
    [(projectors, "pending_questions"), (Routed, "project"), (histories, "build_history")],
)
def test_a_users_function_in_the_model_neither_reuses_nor_is_kept(monkeypatch, cache, owner, name):
    deltas()
    before, ours = sorted(cache.iterdir()), getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: ours(*arguments))
    assert said(deltas()) == ""
    assert sorted(cache.iterdir()) == before


def test_damaged_entries_are_made_again(cache):
    first = deltas()
    for entry in cache.iterdir():
        os.truncate(entry, entry.stat().st_size // 2)
    second = deltas()
    assert said(second) == ""
    assert untimed(second) == untimed(first)
    assert said(deltas())


def test_a_cache_that_cannot_be_made_stops_nothing(cache):
    cache.parent.parent.touch()
    assert untimed(deltas()) == untimed(deltas()) != []


def test_what_has_gone_unused_longest_is_dropped_to_fit(monkeypatch, cache):
    monkeypatch.setattr(resume, "_MOST_BYTES", 10_000)

    def is_reused(threads):
        return bool(said(sweep("uptime", threads=threads, variant="slim")))

    assert list(map(is_reused, (1, 2, 1, 3, 1, 2))) == [False, False, True, False, True, False]
    assert sum(each.stat().st_size for each in cache.iterdir()) <= 10_000


def test_a_users_own_parameter_may_be_named_fresh():
    uptime = find_study("uptime")
    extra = replace(uptime.parameters[0], name="fresh")
    study = replace(uptime, parameters=(*uptime.parameters, extra))
    assert {row.params["fresh"] for row in sweep(study, threads=1, fresh=7).rows} == {7}


@pytest.mark.slow
def test_another_process_reuses_the_points_of_workers(tmp_path):
    def run(*flags):
        variables = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        arguments = "run uptime --set threads=2 --jobs 2".split()
        return run_process(*arguments, *flags, env=variables, check=True).stderr

    assert "Reused" not in run("--fresh")
    assert "Reused 3 of 3 points" in run()
