from pathlib import Path

import pytest

from workbench import sweep
from workbench.t3.studies.faults.invariants.rule import RULES
from workbench.t3.studies.faults.invariants.study import IDS, scoreboard

MANUAL = Path(__file__).parents[3] / "docs/invariants.md"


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


def test_the_manual_has_each_rules_own_statement():
    assert len(IDS) == 19 + 28
    for id in IDS:
        assert f"| {id} | {RULES[id].statement} |" in MANUAL.read_text(encoding="utf-8")
