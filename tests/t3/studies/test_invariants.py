from pathlib import Path

import pytest

from workbench import sweep
from workbench.t3.pipeline.store.database import Statement
from workbench.t3.pipeline.v2.tables import ITEMS
from workbench.t3.studies.faults.invariants import sidebar
from workbench.t3.studies.faults.invariants.rule import RULES
from workbench.t3.studies.faults.invariants.study import IDS, scoreboard, tally

MANUAL = Path(__file__).parents[3] / "docs/designs.md"


@pytest.mark.parametrize("rule", IDS)
def test_a_rule_holds_for_t3s_design_and_fails_for_the_naive_one(rule):
    results = sweep("invariants", rule=rule)
    verdicts = {row.variant: row.value for row in results.where(metric="holds").rows}
    if verdicts.get("t3", 0) is None:
        pytest.skip("git is not installed")
    assert verdicts == {design: int(design == "t3") for design in RULES[rule].designs}, results


def test_without_git_its_rules_are_not_measured(monkeypatch):
    monkeypatch.setenv("PATH", "")
    lines = scoreboard(sweep("invariants", rule=["B19", "B20"]).rows)[1:]
    assert [line[2] for line in lines] == ["not measured"] * 2


def test_an_illustration_is_labelled_and_not_counted():
    rows = sweep("invariants", rule=["B17", "B18", "B21"]).rows
    assert [line[2] for line in scoreboard(rows)[1:]] == ["illustration", "illustration", "holds"]
    first, *_, last = tally(rows)
    assert first == "In our model of T3's v2, rule B21 holds."
    assert last == "Illustrations on a toy, and not counted: B17, B18."


def test_the_scoreboard_says_where_a_naive_design_comes_from():
    lines = scoreboard(sweep("invariants", rule=["W9", "B21", "B25"]).rows)[1:]
    assert [line[-1] for line in lines] == ["inferred", "earlier T3", ""]


def test_b14_fails_without_its_index_however_costly_the_yardstick_is(monkeypatch):
    every_pair = Statement(f"SELECT count(*) FROM {ITEMS.name} one, {ITEMS.name} other")
    monkeypatch.setattr(sidebar, "_VISIT_AND_SORT", every_pair)
    rows = sweep("invariants", rule="B14").where(metric="holds").rows
    assert {row.variant: row.value for row in rows} == {"t3": 1, "naive": 0}


def test_the_manual_has_each_rules_own_statement_and_origin():
    assert len(IDS) == 19 + 28
    for id in IDS:
        rule = RULES[id]
        name = f"{id} (illustration)" if rule.is_illustration else id
        assert f"| {name} | {rule.statement} | {rule.origin or 'none'} |" in MANUAL.read_text(
            encoding="utf-8"
        )
