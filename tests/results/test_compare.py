import csv
import gzip
import io
import json
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from tests.results.handmade import results, row, series
from workbench import History, Results, compare
from workbench.bundled import DATA
from workbench.results.judge import p_value
from workbench.results.row import Note
from workbench.t3.reporting.transfer import T3_METRICS
from workbench.t3.workloads.transfer_v1 import SCENARIO

HOSTILE = "=1|<img src=x>`@team\n# [a](http://b)"


def kinds(base, new, **options):
    return [change.kind for change in compare(base, new, **options).changes]


def saved(name, content):
    Path(name).write_text(
        content.to_json() if isinstance(content, Results) else json.dumps(content)
    )
    return name


def test_one_more_is_a_regression_unless_a_tolerance_allows_it():
    base, new = results(row(100)), results(row(101))
    assert (kinds(base, new), kinds(new, base)) == (["regression"], ["improvement"])
    assert kinds(base, new, tolerance=0.01) == []


def test_a_rule_that_stops_holding_is_a_regression():
    assert kinds(results(row(1, "holds")), results(row(0, "holds"))) == ["regression"]


def test_a_declared_metric_is_judged_by_its_kind_and_direction_and_not_by_its_name():
    def declared(value, **how):
        return results(replace(row(value, "latency_ms"), **how))

    timing = {"kind": "time", "unit": "ms"}
    assert kinds(declared(1000), declared(1001)) == ["regression"]
    assert kinds(declared(1000), declared(1001, **timing)) == []
    assert kinds(declared(1000, **timing), declared(2000, **timing)) == ["slower"]
    assert kinds(declared(9), declared(8, better="higher")) == ["regression"]


def test_a_worse_shape_is_a_regression_even_where_every_value_fell():
    verdict = compare(results(*series(lambda n: 5000)), results(*series(lambda n: n)))
    (failure,) = verdict.failures
    assert "was flat, now linear" in failure.text and failure.causes == [("SELECT scan", 990)]
    assert failure.reproduce == "workbench run s --variant a --set n=10,100,1000"


def test_a_statement_that_grew_as_much_in_the_baseline_is_no_cause_of_a_worse_shape():
    def run(lookups):
        parts = {n: {"INSERT": 9 * n, "SELECT": lookups(n)} for n in (10, 100, 1000)}
        return results(*(row(sum(each.values()), n=n, causes=each) for n, each in parts.items()))

    verdict = compare(run(lambda n: n), run(lambda n: n * n))
    assert verdict.failures[0].causes == [("SELECT", (1000**2 - 10**2) - (1000 - 10))]
    assert "at every size of n; 3 others not shown" in repr(verdict)


def test_a_timing_needs_a_rank_test_and_fails_only_when_asked():
    def timed(*samples):
        return results(row(sorted(samples)[len(samples) // 2], "elapsed_ns", samples=samples))

    base, slower, noisy = (
        timed(*range(100, 107)),
        timed(*range(150, 157)),
        timed(90, 95, 99, 150, 160, 170, 180),
    )
    assert (kinds(base, slower), kinds(base, noisy)) == (["slower"], [])
    assert compare(base, slower) and not compare(base, slower, fail_on_timings=True)


def test_the_rank_test_matches_a_worked_example():
    # U = 0 of 25 pairs, so z = (12.5 - 0.5) / sqrt(25 * 11 / 12).
    assert p_value([1, 2, 3, 4, 5], [6, 7, 8, 9, 10]) == pytest.approx(0.01219, abs=1e-5)
    assert p_value([3, 3], [3, 3]) == 1


def test_missing_and_unmeasured_rows_are_reported():
    base = results(row(1), row(1, "statements"), row(1, "peak_bytes"))
    assert kinds(base, results(row(1), row(None, "peak_bytes"))) == ["missing", "missing"]


def test_a_parameter_that_an_older_file_lacks_does_not_hide_a_regression():
    assert kinds(results(row(1, n=1)), results(row(2, n=1, generation="v1"))) == ["regression"]


def test_another_sqlite_is_flagged_only_on_what_it_can_move():
    base = results(row(100), row(100, "statements"), row(100, "wal_bytes"))
    new = results(row(200), row(101, "statements"), row(105, "wal_bytes"), sqlite="3.50.0")
    flags = {change.row.metric: change.flag for change in compare(base, new).failures}
    assert flags == {"vm_steps": "sqlite differs (3.40.0 → 3.50.0)", "statements": ""}


def test_the_printed_command_reproduces_a_regression_in_a_users_variant(cli):
    Path("spoiled.py").write_text("from tests.results.planted import HiddenScan as Mine\n")
    run = "run delta-cost --set activities=40 --set message_bytes=9 --set in_turn=true --jobs 1"
    for name, variant in (("base", "routed"), ("new", "spoiled:Mine")):
        Path(name).write_text(cli(*run.split(), "--variant", variant, "--json").out)
    finished = cli("compare", "base", "new")
    assert finished.status == 1 and "UPDATE projection_threads" in finished.out
    command = shlex.split(finished.out.split("reproduce: workbench")[1].partition("\n")[0])
    Path("again").write_text(cli(*command, "--json", "--jobs", 1).out)
    assert Results.load("again").value("vm_steps") == Results.load("new").value("vm_steps")


def t3_result(total=11_000, ceiling=15_500, turns=10):
    observed = dict.fromkeys(T3_METRICS.values(), 8) | {"totalWireBytes": total}
    ceilings = dict.fromkeys(list(T3_METRICS.values())[:5], 21) | {"totalWireBytes": ceiling}
    scenario = SCENARIO | {"historyTurns": turns}
    providers = {
        name: {"observed": observed, "ceiling": ceilings} for name in ("claudeAgent", "codex")
    }
    return {"schemaVersion": 1, "scenario": scenario, "providers": providers}


@pytest.mark.parametrize(
    ("new", "status", "expected"),
    [
        (t3_result(), 0, "10.7 KiB | 10.7 KiB | 0 B (0.0%) | 15.1 KiB | ✅"),
        (t3_result(10_967), 0, "10.7 KiB | 10.7 KiB | −33 B (−0.3%) | 15.1 KiB | ✅"),
        (t3_result(3_000_000), 1, "10.7 KiB | 2.86 MiB | +2.85 MiB (+27172.7%) | 15.1 KiB | ❌"),
        (t3_result(turns=11), 0, "— | 10.7 KiB | — | 15.1 KiB | ✅"),
    ],
)
def test_t3s_result_files_give_its_impact_table(cli, new, status, expected):
    finished = cli("compare", saved("a", t3_result()), saved("b", new), "--format", "markdown")
    rows = [line for line in finished.out.split("\n") if line.startswith(("| Codex", "| Claude"))]
    assert (finished.status, len(rows)) == (status, 10)
    assert rows[0] == f"| Codex | Total thread wire | {expected} |"


def test_the_comment_notes_a_changed_ceiling_and_a_doubtful_baseline(cli):
    options = (
        saved("b", t3_result(ceiling=20_000)),
        "--format",
        "markdown",
        "--base-revision",
        "f00",
    )
    comment = cli("compare", saved("a", t3_result()), *options).out
    assert "changed from 15.1 KiB to 19.5 KiB" in comment and "not from the base commit" in comment
    assert "There is no baseline" in cli("compare", "absent", *options).out


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (t3_result() | {"extra": 1}, "extra is not a known key"),
        (t3_result(-1), "observed.totalWireBytes must be between"),
        (t3_result() | {"schemaVersion": 2}, "schemaVersion is 2"),
        ({"benchmarks": [{}]}, "benchmarks[0].fullname is missing"),
        ([], "the top level must be an object"),
        (results(row(1, "other")), "no measurement in common"),
    ],
)
def test_a_bad_file_is_refused_by_key(cli, content, message):
    assert message in cli("compare", saved("a", results(row(1))), saved("b", content)).refusal()


def test_names_stay_text_in_markdown_csv_and_html(cli):
    Path("runs").mkdir()
    for value in (1, 2):
        hostile = row(
            value, HOSTILE, study=HOSTILE, variant=HOSTILE, causes={HOSTILE: value}, p=HOSTILE
        )
        saved(f"runs/{value}.json", results(hostile, revision=HOSTILE, sqlite=HOSTILE * value))
    comment = cli("compare", "runs/1.json", "runs/2.json", "--format", "markdown").out
    assert not any(mark in comment for mark in ("<img", "@team", "\n# ", "](", "1|"))
    cells = list(csv.reader(io.StringIO(cli("export", "runs/1.json").out)))[1]
    assert cells == [f"'{HOSTILE}"] * 4 + ["1", "count"]
    assert cli("history", "runs").status == 0 and "<img" not in Path("history.html").read_text(
        "utf-8"
    )


def test_exports_have_their_tools_shapes(cli):
    timing = row(2, "elapsed_ns", samples=(1, 2, 3), n=1)
    name = saved("a", results(row(7, n=1), timing, row(None, "peak_bytes", n=1)))
    assert json.loads(cli("export", name, "--format", "bencher").out) == {
        "s/a[n=1]": {
            "vm_steps": {"value": 7},
            "elapsed_ns": {"value": 2, "lower_value": 1.5, "upper_value": 2.5},
        }
    }
    counted, timed = json.loads(cli("export", name, "--format", "github-action").out)
    assert (
        counted == {"name": "s/a[n=1] vm_steps", "unit": "count", "value": 7} and "range" in timed
    )


def test_history_orders_by_commit_time_and_finds_the_step(tmp_path):
    for day, (name, value) in enumerate([("c", 5), ("a", 5), ("d", 9), ("b", 9)], start=1):
        run = results(row(value), revision=name, committed_at=f"2026-01-0{day}T00:00:00Z")
        run.save(tmp_path / f"{name}.json")
    history = History.load(tmp_path)
    assert [history.revisions[index] for index, _ in history.steps] == ["d"]
    assert history.plot("vm_steps").get_title("left").endswith("stepped at d")


def test_the_committed_baseline_passes_against_itself(cli):
    Path("base.json").write_bytes(gzip.decompress((DATA / "baseline.json.gz").read_bytes()))
    assert cli("compare", "base.json", "base.json").status == 0


def recorded(*values, crashed_at=None):
    found = results(*(row(v, study="record", n=n) for n, v in enumerate(values, start=1)))
    text = f"The command exited with status 3 at n={crashed_at}; its counts are partial."
    return replace(found, notes=(Note("failure", "record", text),) if crashed_at else ())


def test_a_command_that_crashed_is_neither_a_gain_nor_a_baseline():
    whole, crashed = recorded(100, 200, 300), recorded(100, 200, 5, crashed_at=3)
    assert [each.params["n"] for each in crashed.without_failed().rows] == [1, 2]
    assert "from 100 at n=1 to 200 at n=2" in repr(crashed)
    assert [each.kind for each in compare(whole, crashed).changes] == ["error"]
    verdict = compare(crashed, whole)
    assert [each.kind for each in verdict.changes] == ["missing"]
    assert verdict.headline.startswith("Not checked") and "that run failed" in repr(verdict)
    assert compare(crashed, whole, accept="missing")
    dearer = compare(whole, recorded(100, 200, 900, crashed_at=3))
    assert {each.kind for each in dearer.changes} == {"error", "regression"}


def test_a_worse_shape_is_charted_and_says_what_the_cost_was():
    verdict = compare(results(*series(lambda n: n)), results(*series(lambda n: n * n)))
    assert "to 1,000,050 at n=1,000, where it was 1,050" in repr(verdict)
    assert "of added growth" in repr(verdict) and verdict.to_html().count("<svg") == 1


def test_what_a_transaction_wrote_is_not_laid_on_its_first_statement_alone():
    base, new = (
        results(row(n, "wal_bytes", study="record", causes={"INSERT INTO a …": n}))
        for n in (10**5, 10**6)
    )
    assert "in transactions that began with  INSERT INTO a" in repr(compare(base, new))
