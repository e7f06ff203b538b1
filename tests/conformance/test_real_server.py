"""T3's own server. Set T3_CHECKOUTS to a folder of checkouts, each named after its commit."""

import os
import re
from functools import cache
from pathlib import Path

import pytest

from tests.support import ROOT, run_process
from workbench import Results, compare, diff

pytestmark = pytest.mark.slow

BEFORE, AFTER, MAIN, V2 = "78f462c4e", "baa977a", "2e1d98d98", "adf1c2649"
MANUAL = (ROOT / "docs/real-server.md").read_text(encoding="utf-8")
COMMITS = [
    [cell.strip(" `") for cell in line.split("|")[1:-1]]
    for line in re.findall(r"^\| `[\da-f]{9}` \| `.*", MANUAL, re.MULTILINE)
]


def real_checkout(commit):
    folder = Path(os.environ.get("T3_CHECKOUTS", "absent"), commit)
    if not folder.is_dir():
        pytest.skip(f"needs a checkout of T3 named {commit} in the folder T3_CHECKOUTS")
    return folder


@pytest.fixture(scope="session")
def reported(tmp_path_factory):
    @cache
    def report(commit):
        out = tmp_path_factory.mktemp(commit)
        done = run_process("report", "--checkout", real_checkout(commit), "--out", out)
        assert done.returncode == 0, done.stderr
        return Results.load(out / "results.json")

    return report


def test_the_streaming_fix_makes_a_delta_flat_and_leaves_a_turn_linear(reported):
    before, after = reported(BEFORE), reported(AFTER)
    rows = [each.growth("rows_read", study="server-delta").values for each in (before, after)]
    # Each activity is read, and so are the two messages of each turn.
    assert rows == [[17, 217, 625], [17, 17, 17]]
    worst = compare(*(each.where(study="server-delta") for each in (after, before))).failures
    assert any("FROM projection_thread_activities" in each.causes[0][0] for each in worst)
    turn = after.growth("rows_read", study="server-turn")
    assert turn.shape == "linear" and "FROM projection_thread_activities" in turn.cause[0]


@pytest.mark.parametrize("commit", [BEFORE, AFTER, V2])
def test_every_scenario_runs_and_the_model_has_a_prediction(reported, commit):
    results = reported(commit)
    assert len(results.distinct("study")) == 12
    assert [row.key for row in results.rows if row.value is None] == []
    assert results.predictions and results.environment["revision"].startswith(commit[:7])


def number(text):
    digits, _, unit = text.replace(",", "").partition(" ")
    return float(digits) * {"kB": 1e3, "MB": 1e6}.get(unit, 1)


def require_as_written(found, metric, before, after, cause):
    if metric == "Missed":
        assert found.changes == []
        return
    gains = [each for each in found.changes if each.metric == metric and not each.is_a_rise]
    # What is merged by the clock moves by a few events.
    written = pytest.approx([number(before), number(after)], rel=0.1, abs=8)
    assert any([each.before, each.after] == written and cause in each.cause for each in gains)


@pytest.mark.parametrize("line", COMMITS, ids=lambda line: line[0])
def test_a_real_commit_gives_what_the_manual_says(line):
    commit, base, _, scenario, *written = line
    found = diff(real_checkout(base), real_checkout(commit), scenarios=scenario)
    require_as_written(found, *written)


def test_the_manual_has_its_table():
    assert [len(line) for line in COMMITS] == [8] * 13
