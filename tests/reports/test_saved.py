"""Any saved result becomes a page."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from tests.reports.kinds import SCAN, builds, checkouts, recording, released
from tests.reports.test_findings import words
from tests.results.handmade import results, row, series
from workbench import History, diagnose, write_incident
from workbench.results.row import Note


@pytest.fixture
def page(cli):
    def of(*files):
        ran = cli("report", *(word for each in files for word in ("--results", each)))
        assert ran.status == 0
        return words(Path("report/index.html").read_text(encoding="utf-8").replace("<wbr>", ""))

    return of


def test_a_recording_opens_with_its_findings_and_names_each_statements_caller(page):
    recording().save("saved.json")
    said = page("saved.json")
    assert said.index("1. missing-index") < said.index("vm_steps grows linearly")
    assert f"{SCAN} 3,600,000 400 2,000 shop.listing:11" in said and "'<b>{n}'" in said
    assert page("report/results.json") == said


def test_a_tests_set_up_does_not_take_its_place(page):
    body, setup = (
        row(n, study="tests", test="t", **at) for n, at in ((31, {}), (7, {"phase": "s"}))
    )
    other = row(99, study="tests", test="u")
    assert {"31", "7", "99"} <= set(repr(results(body, setup, other)).split())
    recording().joined(results(body, setup, other)).save("saved.json")
    assert "a u 99 a t 31 Exact" in page("saved.json")


def test_two_files_are_compared_as_compare_does(page, cli):
    recording().save("base.json")
    recording(2).save("new.json")
    said = page("base.json", "new.json")
    assert "Failed." in said and "run by shop.listing:11" in said
    compared = words(cli("compare", "base.json", "new.json", "--format", "html").out)
    assert said.startswith(f"{compared} The results.json beside this page holds only the new run.")
    assert "holds only the base run" in page("report/results.json", "base.json")
    assert "IMPROVEMENT" in page("new.json", "base.json")
    tuning = released("tuning", Path())
    assert "twice" in cli("report", "--results", "base.json", "--results", tuning).refusal()


def test_a_study_gets_its_own_sentences_and_a_users_own_is_not_imported(page):
    said = page(released("results-delta-cost", Path()))
    assert "storing one delta took SQLite" in said and "How it was measured" in said
    Path("planted.py").write_text("open('ran', 'w')")
    replace(results(*series(lambda n: n)), references={"s": "planted:STUDY"}).save("own.json")
    assert "What does s cost?" in page("own.json") and not Path("ran").exists()


def test_checkouts_open_with_the_verdict_and_what_still_grows(page):
    checkouts().save("saved.json")
    said = page("saved.json")
    order = (
        "From “old” to “new”: failed. Counting each metric of a scenario once: 1 regression.",
        "What still grows in “new” server-delta: rows_read grows linearly, from 62 at 4 to 1,250",
        "What does one streamed word cost?",
    )
    assert sorted(order, key=said.index) == list(order)


def test_a_released_tuning_opens_and_says_what_it_did_not_check(page, cli):
    said = page(path := released("tuning", Path()))
    assert "CREATE INDEX tickets_agent_note_idx" in said and "An earlier release saved" in said
    assert page("report/results.json") == said
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))
    assert "upgrade" in cli("report", "--results", path).refusal()


def test_a_diagnosis_shows_again_as_it_first_did(page, cli):
    found = diagnose(write_incident("cumulative-tool-output", Path("state.sqlite")))
    Path("saved.json").write_text(found.to_json())
    assert page("saved.json") == words(found.to_html().replace("<wbr>", ""))
    assert "1. cumulative-tool-output" in page(released("diagnosis", Path()))
    damaged = json.loads(found.to_json())
    damaged["tables"]["storage"]["rows"][1] = {}
    Path("saved.json").write_text(json.dumps(damaged))
    assert "cannot be shown" in cli("report", "--results", "saved.json").refusal()


def test_a_study_of_another_programs_file_says_what_to_do_instead(cli):
    with closing(sqlite3.connect("shop.db")) as db:
        db.executescript("CREATE TABLE t (a); INSERT INTO t VALUES (1)")
    assert "name no study" in cli("report", "snapshot-size", "--source", "shop.db").refusal()


def test_a_history_is_in_the_order_of_its_numbers_and_ranks_its_steps(tmp_path):
    history = History.load(builds(tmp_path / "runs"))
    assert history.revisions == [f"build-{number}" for number in range(1, 12)]
    said = " ".join(repr(history).split())
    assert said.startswith("11 runs, 2 steps: 1 regression and 1 improvement")
    assert said.index("build-5 REGRESSION record default vm_steps") < said.index("build-10 IMPROV")
    assert "run by shop.listing:11 also in rows_read and statements" in said


def test_a_history_draws_what_stepped_and_lists_what_did_not(tmp_path):
    for number, cost in enumerate((10, 10, 50)):
        steady = (row(7, f"metric{each}") for each in range(30))
        results(row(cost), *steady).save(tmp_path / f"run-{number}.json")
    history = History.load(tmp_path)
    assert history.revisions == [f"abc: run-{number}" for number in range(3)]
    html = history.to_html()
    assert html.count("<svg") == 1 and "Metrics with no step" in html and "metric29" in html


def test_a_diff_with_only_the_keys_that_the_manual_promises_becomes_a_page(page, cli):
    change = {"direction": "regression", "study": "tests", "params": {"test": "t"}}
    change |= {"metric": "statements", "before": 2, "after": 52, "cause": SCAN, "caller": "a.py:4"}
    saved = {"format": 1, "passed": False, "changes": [change], "reach": None}
    Path("diff.json").write_text(json.dumps(saved))
    assert "Failed" in (said := page("diff.json")) and "2 → 52" in said
    Path("other.json").write_text('{"format": 1, "saved_bytes": 0}')
    assert "--results takes" in cli("report", "--results", "other.json").refusal()


def recorded(sizes=(100, 200, 400), at=None, **costs):
    point = {"study": "record", "variant": "default", **(at or {})}
    return results(*(row(cost(n), m, **point, n=n) for m, cost in costs.items() for n in sizes))


def test_a_recording_charts_what_grows_worst_and_gives_no_all_clear_above_it(page):
    linear = dict.fromkeys(("vm_steps", "statements", "rows_read", "commits"), lambda n: n)
    recorded(**linear, calls=lambda n: n * n).save("saved.json")
    said = page("saved.json")
    assert "Findings calls grows faster than the size." in said and "name no waste" not in said
    assert said.index("Calls: quadratic") < said.index("SQLite VM steps: linear")
    assert "commits grows linearly" in said
    assert said.count("A VM step is") == said.count("The WAL is") == 1


def test_a_recording_names_a_peak_and_the_setting_of_each_series(page):
    hump = recorded(at={"mode": "a"}, vm_steps=lambda n: 900 if n == 200 else 10)
    hump.joined(recorded(at={"mode": "b"}, vm_steps=lambda n: n)).save("saved.json")
    said = page("saved.json")
    assert "vm_steps (mode=b) grows linearly" in said
    assert "vm_steps (mode=a) has no clear shape" in said and "a peak of 900 at n=200" in said


def test_a_failed_point_is_only_in_the_table_and_marked_there(page):
    note = Note("failure", "record", "The command exited with status 3 at n=800; it is partial.")
    crashed = recorded((100, 200, 400, 800), vm_steps=lambda n: n if n < 800 else 7)
    replace(crashed, notes=(note,)).save("saved.json")
    said = page("saved.json")
    assert "vm_steps grows linearly, from 100 at n=100 to 400 at n=400." in said
    assert "SQLite VM steps: linear, from 100 at n=100 to 400 at n=400" in said
    assert "n=800 (partial) SQLite VM steps 100 200 400 at least 7" in said


def test_the_chart_of_a_file_has_its_free_pages(page):
    with closing(sqlite3.connect("shop.db")) as db:
        db.executescript(
            """PRAGMA page_size = 4096; PRAGMA auto_vacuum = 0; CREATE TABLE t (a);
            INSERT INTO t VALUES (1), (zeroblob(32768)); DELETE FROM t WHERE rowid = 2"""
        )
    Path("saved.json").write_text(diagnose("shop.db").to_json())
    assert "Free pages are 80% of the file" in page("saved.json")


def test_a_file_in_the_wrong_place_is_answered_with_the_right_one(cli):
    with closing(sqlite3.connect("shop.db")) as db:
        db.execute("CREATE TABLE t (a)")
    Path("shrunk.json").write_text('{"format": 1, "saved_bytes": 0}')
    Path("empty").mkdir()
    assert "not results; use --source" in cli("report", "--results", "shop.db").refusal()
    assert "use --source shop.db" in cli("report", "shop.db").refusal()
    assert "use --results quad.json" in cli("report", "quad.json").refusal()
    assert "shrunk.json: no page shows" in cli("report", "--results", "shrunk.json").refusal()
    assert "empty: holds no .json results" in cli("history", "empty").refusal()
