"""A verdict vouches only for what it compared, blames what moved, and ignores the order of keys."""

import json
import random
import sqlite3
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest

from tests.results.handmade import results, row
from workbench import History, InputError, Results, check_budgets, compare, record_sql, sweep
from workbench.results.metrics import PROBED
from workbench.results.row import OTHER_CAUSES, Row
from workbench.sqlite.fingerprint import abbreviate

SUITE = {f"SELECT c{number} FROM t": 40 for number in range(35)}
LOOKUP = "SELECT name FROM user WHERE id = ?"


def recorded(causes, callers=None, **params):
    total = sum(causes.values())
    return Row.of("record", "default", params, PROBED["statements"], total, causes, callers)


def cut(whole):
    """As a file that kept only the 30 largest causes has it."""
    kept = dict(list(whole.causes.items())[:30])
    return replace(whole, causes=kept | {OTHER_CAUSES: whole.value - sum(kept.values())})


def only_change(old, new):
    verdict = compare(results(old), results(new))
    (change,) = verdict.changes
    return change, repr(verdict) + verdict.to_markdown()


def test_a_small_statement_of_a_large_suite_is_blamed_for_its_own_rise_and_line(tmp_path):
    old = recorded(SUITE | {LOOKUP: 30}, {LOOKUP: {"shop.show:8": 30}})
    new = recorded(SUITE | {LOOKUP: 50}, {LOOKUP: {"shop.show:9": 30, "shop.list:12": 20}})
    results(new).save(tmp_path / "new.json")
    change, shown = only_change(old, Results.load(tmp_path / "new.json").rows[0])
    assert change.causes == [(LOOKUP, 20)]
    assert shown.count("shop.list:12") == 2 and "shop.show" not in shown


def test_of_two_lines_in_a_function_the_new_one_is_blamed_and_not_the_renumbered_one():
    old = recorded({LOOKUP: 30}, {LOOKUP: {"shop.show:8": 30}})
    new = recorded({LOOKUP: 50}, {LOOKUP: {"shop.show:7": 20, "shop.show:9": 30}})
    assert only_change(old, new)[0].callers == {LOOKUP: [("shop.show:7", 20)]}


def test_a_cause_that_was_cut_off_is_not_taken_for_zero():
    old, new = cut(recorded(SUITE | {LOOKUP: 30})), recorded(SUITE | {LOOKUP: 50})
    change, shown = only_change(old, new)
    assert change.causes == [(LOOKUP, 10), (OTHER_CAUSES, 10)] and shown.count("at least +10") == 2
    assert only_change(new, old)[0].causes == [(LOOKUP, -10), (OTHER_CAUSES, -10)]


def test_growth_is_not_laid_to_a_cause_that_only_entered_the_largest():
    small = cut(recorded(SUITE | {LOOKUP: 39}, n=1))
    large = cut(recorded(SUITE | {LOOKUP: 41, "SELECT c0 FROM t": 70}, n=2))
    growth = results(small, large).growth("statements")
    assert growth.rise_by_cause == {"SELECT c0 FROM t": 30, LOOKUP: 1}


@pytest.mark.parametrize("seed", range(20))
def test_the_causes_that_are_shown_add_up_to_the_change(seed):
    chance = random.Random(seed)
    old, new = (recorded({name: chance.randrange(1, 999) for name in SUITE}) for _ in range(2))
    for pair in ((old, new), (cut(old), new), (cut(new), cut(old))):
        change, _ = only_change(*pair)
        assert sum(part for _, part in change.causes) == pair[1].value - pair[0].value


def test_an_improvement_has_its_causes_in_every_format(cli):
    Path("runs").mkdir()
    for name, calls in (("1", 50), ("2", 30)):
        results(recorded(SUITE | {"SELECT gain": calls})).save(f"runs/{name}.json")
    cli("history", "runs")
    shown = [cli("compare", "runs/1.json", "runs/2.json", "--format", f).out for f in FORMATS]
    for text in (*shown, Path("history.html").read_text("utf-8")):
        assert "SELECT gain" in text and text.count("−20") >= 2


def test_statements_that_one_file_names_less_exactly_are_one_cause():
    old = recorded({"INSERT INTO ? …": 100, "DELETE FROM ? WHERE a = ?": 5, LOOKUP: 1})
    today = {"INSERT INTO a …": 60, "INSERT INTO b …": 43, "DELETE FROM c WHERE a = ?": 7}
    change, _ = only_change(old, recorded(today | {LOOKUP: 1}))
    assert change.causes == [("INSERT INTO ? …", 3), ("DELETE FROM c WHERE a = ?", 2)]


FORMATS = ("text", "markdown")
WHOLE = [row(5, metric, n=n) for n in (1, 2) for metric in ("statements", "peak_bytes")]
TOO_LITTLE = {
    "one row of four": (WHOLE, WHOLE[:1]),
    "another size": (WHOLE, [*WHOLE[:2], row(500, "statements", n=3)]),
    "no rows": (WHOLE, []),
    "a heap that is null": (WHOLE, [*WHOLE[:3], replace(WHOLE[3], value=None)]),
    "no SQL at one point": (WHOLE, [replace(WHOLE[0], value=0), *WHOLE[1:]]),
    "a point unseen both times": ([*WHOLE, row(None, n=3)],) * 2,
    "all null": ([row(None)],) * 2,
    "a null baseline": ([row(None)], [row(5)]),
    "all zero": ([row(0), row(0, "statements")],) * 2,
}


@pytest.mark.parametrize("case", TOO_LITTLE)
def test_too_little_is_not_checked(cli, case):
    for name, rows in zip("ab", TOO_LITTLE[case], strict=True):
        results(*rows).save(name)
    assert not compare("a", "b")
    for format in FORMATS:
        finished = cli("compare", "a", "b", "--format", format)
        assert finished.status == 1 and "Not checked" in finished.out and "✅" not in finished.out


def test_missing_rows_are_accepted_by_metric_by_study_or_all_at_once():
    base, new = results(*WHOLE), results(*WHOLE[::2])
    for name in ("peak_bytes", "s", "missing", "all"):
        verdict = compare(base, new, accept=name)
        assert verdict and "Accepted as missing, and so not checked: 2" in repr(verdict)
    assert not compare(base, new, accept="statements")
    assert not compare(base, results(), accept="all")
    assert not compare(base, results(replace(WHOLE[0], value=6)), accept="all")


def test_a_study_whose_scenario_changed_is_not_passed_on_the_strength_of_another():
    rows = row(1), row(1, study="t")
    assert not compare(*(results(*rows, **{"t scenario": each}) for each in "12"))


@pytest.mark.parametrize(
    ("limit", "rows"),
    [
        ('metric = "peak_bytes", ceiling = 9', [WHOLE[1], row(None, "peak_bytes", n=2)]),
        ('metric = "statements", growth = "flat"', [*WHOLE, row(5, "statements", variant="b")]),
        ('metric = "statements", ceiling = 9', [row(0, "statements"), row(0)]),
    ],
)
def test_a_budget_that_was_not_checked_does_not_pass(tmp_path, limit, rows):
    (budgets := tmp_path / "b.toml").write_text(f'format = 1\nbudget = [{{study="s", {limit}}}]')
    verdict = check_budgets(results(*rows), budgets)
    assert not verdict and repr(verdict).startswith("Not checked")
    assert check_budgets(results(*rows), budgets, accept="missing")


def test_history_says_where_rows_went_missing(cli):
    Path("runs").mkdir()
    for name, rows in enumerate((WHOLE, WHOLE[:1], [])):
        results(*rows, revision=f"r{name}").save(f"runs/{name}.json")
    history = History.load("runs")
    assert [index for index, _ in history.doubts] == [1, 1, 1, 2]
    assert "not checked at r" in history.plot("statements").get_title("left")
    cli("history", "runs")
    assert "Not checked" in Path("history.html").read_text("utf-8")


SCHEMA = """PRAGMA foreign_keys = ON;
    CREATE TABLE owner (id TEXT PRIMARY KEY, name);
    CREATE TABLE pet (id TEXT PRIMARY KEY, owner TEXT REFERENCES owner ON DELETE CASCADE, age);
    CREATE INDEX by_owner ON pet (owner);
    CREATE TABLE kind (name TEXT, legs); CREATE INDEX by_name ON kind (name);
    INSERT INTO kind VALUES ('cat', 4), ('hen', 2), ('ant', 6), ('eel', 0);"""
KIND = "SELECT legs FROM kind WHERE name = 'cat'"


def shop(seed, sizes=(2, 6, 30), *, before="", then=KIND):
    """A program with random keys, as `record` gives it."""
    chance, rows = random.Random(seed), []
    for size in sizes:
        owners = [chance.randbytes(16).hex() for _ in range(size)]
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
            db.executescript(SCHEMA + before)
            with record_sql(db) as trace:
                for owner in owners:
                    db.execute("INSERT INTO owner VALUES (?, 'x')", [owner])
                    for age in range(4):
                        pet = chance.randbytes(16).hex(), owner, age
                        db.execute("INSERT INTO pet VALUES (?, ?, ?)", pet)
                    db.execute("SELECT age FROM pet WHERE owner = ?", [owner]).fetchall()
                    db.execute("SELECT id FROM pet WHERE owner = ?", owners[:1]).fetchall()
                db.execute("SELECT * FROM owner LEFT JOIN pet ON owner = owner.id").fetchall()
                db.execute("SELECT age FROM pet NOT INDEXED ORDER BY id LIMIT 2").fetchall()
                db.execute("DELETE FROM owner WHERE id = ?", owners[:1])
                db.execute(then).fetchall()
        plans = {abbreviate(t.statement.fingerprint): t.statement.plan for t in trace.totals()}
        for name in ("statements", "vm_steps", "pages_touched"):
            measured = PROBED[name], getattr(trace, name), trace.causes(name)
            rows.append(Row.of("record", "default", {"n": size}, *measured, plans=plans))
    return results(*rows)


def without_plans(run):
    return replace(run, rows=tuple(replace(each, plans={}) for each in run.rows))


def test_unchanged_code_with_random_keys_has_no_change_in_fifty_runs():
    runs = [shop(seed) for seed in range(51)]
    assert len({run.value("vm_steps", n=30) for run in runs}) > 10
    for form in (runs, map(without_plans, runs), (run.where(metric="vm_steps") for run in runs)):
        assert [change for pair in pairwise(form) for change in compare(*pair).changes] == []


@pytest.mark.parametrize(
    "change",
    [
        {"before": "DROP INDEX by_name"},
        {"before": "INSERT INTO kind VALUES ('cat', 3)"},
        {"then": KIND.replace("name =", "+name =")},
    ],
)
def test_a_few_more_steps_in_one_statement_fail_though_the_others_move_by_more(change):
    base = shop(0, [200])
    for seed in range(1, 5):
        new = shop(seed, [200], **change)
        for pair in ((base, new), (without_plans(base), without_plans(new))):
            assert "vm_steps" in [each.row.metric for each in compare(*pair).failures]


def test_a_statement_whose_plan_changed_has_no_allowance():
    def run(steps, *plan):
        causes, plans = {"SELECT * FROM a JOIN b": steps}, {"SELECT * FROM a JOIN b": plan}
        return results(Row.of("record", "v", {}, PROBED["vm_steps"], steps, causes, plans=plans))

    base = run(1000, "SCAN a", "SEARCH b")
    assert compare(base, run(1010, "SCAN a", "SEARCH b"))
    assert "and is SCAN a; SCAN b" in compare(base, run(1010, "SCAN a", "SCAN b")).failures[0].text


def test_a_built_in_study_may_not_take_one_step_more():
    def run(steps):
        return results(replace(row(steps, causes={LOOKUP: steps}), subject="workbench.t3"))

    assert not compare(run(1000), run(1001))


def test_the_action_alerts_when_a_metric_of_which_more_is_better_falls(cli):
    exported = []
    for value in (400, 100, 0, -5):
        results(replace(row(value, "hits"), better="higher")).save(str(value).replace("-", "m"))
        text = cli("export", str(value).replace("-", "m"), "--format", "github-action").out
        exported.append(json.loads(text)[0]["value"])
    assert exported[1] / exported[0] == 4
    assert all(now / before > 2 for before, now in pairwise(exported))


def test_unversioned_is_no_revision(tmp_path):
    commit = {"id": "unversioned", "time": None}
    benchmarks = [{"fullname": "t.py::test", "stats": {"median": 1}}]
    (tmp_path / "a.json").write_text(json.dumps({"benchmarks": benchmarks, "commit_info": commit}))
    assert "revision" not in Results.load(tmp_path / "a.json").environment


@pytest.mark.parametrize(
    "number", ["9" * 400, "9" * 5000, "0x" + "f" * 5000, "-inf", "nan"], ids=len
)
def test_a_number_beyond_use_gets_one_short_message(cli, number):
    for command in (["run", "delta-cost"], ["record"]):
        program = ["--", "true", "{activities}"] if command == ["record"] else []
        message = cli(*command, "--set", f"activities=1,{number}", *program).refusal()
        assert "activities" in message and len(message) < 120
    with pytest.raises(InputError, match="too large"):
        sweep("delta-cost", in_turn=10**5000)
