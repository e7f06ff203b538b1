"""The server studies, on a small server of our own whose costs are known."""

import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from workbench import Results, compare, sweep, tune

pytestmark = pytest.mark.slow

SIZES = [4, 40, 250]


@pytest.fixture(scope="module")
def healthy(checkout):
    return sweep("server-delta", checkout=checkout(), activities=SIZES)


def test_a_delta_is_counted_exactly_and_without_transaction_control(healthy):
    assert healthy.distinct("variant") == ["server"] and healthy.notes == ()
    for size in SIZES:
        assert healthy.value("statements", activities=size) == 2
        assert healthy.value("rows_read", activities=size) == 1
        assert healthy.value("wal_bytes", activities=size) >= 3 * 4096
    assert "orchestration_events" in healthy.row("wal_bytes", activities=4).causes
    assert {"node", "sqlite", "replay sqlite"} <= healthy.environment.keys()


def test_a_query_for_each_delta_is_caught_with_its_statement_and_function(checkout, healthy):
    spoiled = sweep("server-delta", checkout=(folder := checkout(rescans=True)), activities=SIZES)
    assert [spoiled.value("rows_read", activities=n) for n in SIZES] == [n + 1 for n in SIZES]
    verdict = compare(healthy, spoiled)
    assert "FROM projection_thread_activities" in verdict.failures[0].causes[0][0]
    assert "run by refreshSummary" in repr(verdict) and f"--checkout '{folder}'" in repr(verdict)


def test_a_point_does_not_depend_on_what_else_is_measured(checkout, healthy):
    assert compare(
        healthy.where(activities=40), sweep("server-delta", checkout=checkout(), activities=40)
    )


def test_v2_is_told_apart_and_its_timer_is_left_out(checkout):
    results = sweep("server-delta", checkout=checkout(v2=True, rescans=True), activities=[4, 110])
    assert [row.value for row in results.where(metric="rows_read").rows] == [5, 111]
    assert results.value("statements", activities=4) == 3


def test_a_body_on_the_wire_is_caught_with_its_field(checkout):
    both = [f"before={checkout()}", checkout("after", sendsBodies=True)]
    results = sweep("server-open", checkout=both, activities=40)
    assert results.value("gzip_bytes", variant="after") < results.value(
        "json_bytes", variant="after"
    )
    verdict = compare(results, variants=["before", "after"])
    assert verdict.failures[0].causes[0][0] == "thread.activities[].payload.output"


def test_a_retained_payload_is_caught_with_the_variable_that_holds_it(checkout):
    base, new = (
        sweep("server-memory", checkout=checkout(retains=retains), threads=4, heap_causes=True)
        for retains in (False, True)
    )
    name, size = compare(base, new).failures[0].causes[0]
    assert name == "recentOutputs[]" and 2_000_000 < size < 2_500_000


def test_a_report_has_both_checkouts_with_their_commits_and_leaves_them_unchanged(checkout, cli):
    before, after = checkout("before"), checkout("after", rescans=True)
    who = "-c", "user.name=test", "-c", "user.email=test@example.com"
    for command in (["init"], ["add", "."], ["commit", "-m", "A server"]):
        subprocess.run(["git", *who, *command], cwd=after, check=True, capture_output=True)
    (after / "package.json").write_text('{"type":"module"}')
    files = {path: path.stat().st_mtime_ns for path in after.rglob("*")}
    assert cli("report", "server-turn", "--checkout", before, "--checkout", after).status == 0
    assert files == {path: path.stat().st_mtime_ns for path in after.rglob("*")}
    results = Results.load("report/results.json")
    assert results.environment_of("after")["dirty"] == "true"
    assert "revision" not in results.environment_of("before")
    page = Path("report/index.html").read_text(encoding="utf-8")
    assert "From “before” to “after”" in page and "The model has no prediction" in page


def test_budgets_are_checked_on_a_checkout(checkout, cli):
    budget = '{ study = "server-delta", variant = "server", metric = "rows_read", ceiling = 1, '
    Path("b.toml").write_text(f"format = 1\nbudget = [{budget}params = {{ activities = 4 }} }}]")
    for rescans in (False, True):
        folder = checkout(rescans=rescans)
        assert cli("check", "--checkout", folder, "--budgets", "b.toml").status == rescans


def test_any_command_that_starts_the_server_will_do(checkout, tmp_path, healthy):
    (t3 := tmp_path / "t3").write_text(
        f'#!/bin/sh\nnode "{checkout()}/apps/server/src/bin.ts" "$@"'
    )
    t3.chmod(0o755)
    assert compare(healthy.where(activities=4), sweep("server-delta", checkout=t3, activities=4))


def test_a_source_is_measured_on_a_copy_that_names_none_of_its_workspaces(checkout, cli, tmp_path):
    with closing(sqlite3.connect(source := tmp_path / "état.sqlite")) as db:
        db.executescript(
            """CREATE TABLE projection_projects (project_id, workspace_root);
            CREATE TABLE projection_threads
                (thread_id, model_selection_json, deleted_at, archived_at);
            CREATE TABLE projection_thread_activities (activity_id, thread_id, turn_id, kind,
                payload_json, created_at);
            INSERT INTO projection_projects VALUES ('p', '/my/real/work');
            INSERT INTO projection_threads (thread_id) VALUES ('private-id');
            INSERT INTO projection_thread_activities
                SELECT value, 'private-id', 't', 'k', '{"detail":"my words"}', ''
                FROM json_each('[1,2,3]')"""
        )
    original, told = source.read_bytes(), tmp_path / "told"
    folder = checkout(rescans=True, tells=str(told))
    finished = cli("run", "server-delta", "--checkout", folder, "--source", source, "--json")
    Path("out.json").write_text(finished.out)
    assert Results.load("out.json").value("rows_read", thread="private-id", activities=3) == 4
    ((root,),) = (each.values() for each in json.loads(told.read_text())["roots"])
    assert "workbench-" in root and source.read_bytes() == original
    assert "my words" not in finished.out


def test_a_kept_turn_replays_as_it_ran(checkout, tmp_path):
    live = sweep("server-turn", checkout=checkout(), activities=[4, 40], keep=tmp_path / "kept")
    found = tune(tmp_path / "kept", "ANALYZE")
    assert found.not_replayed == ()
    for metric in ("statements", "rows_read"):
        assert getattr(found.unchanged, metric) == live.value(metric, activities=40) > 0


def test_no_recording_is_left_of_what_cannot_be_kept(checkout, cli, tmp_path):
    one = ["--checkout", f"a={checkout()}"]
    for arguments, cause in [
        (["delta-cost"], "takes no keep"),
        (["server-memory", *one], "watches no SQL"),
        (["server-turn", *one, "--checkout", f"b={checkout()}"], "one --checkout"),
    ]:
        assert cause in cli("run", *arguments, "--keep", "kept").refusal()
    assert not (tmp_path / "kept").exists()
