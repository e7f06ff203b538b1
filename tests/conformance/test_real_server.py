"""T3's own server. Set T3_CHECKOUTS to a folder of checkouts, each named after its commit."""

import os
from functools import cache
from pathlib import Path

import pytest

from tests.support import run_process
from workbench import Results, compare

BEFORE, AFTER, MAIN, V2 = "78f462c4e", "baa977a", "2e1d98d98", "adf1c2649"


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
    assert rows == [[17, 217, 2053], [17, 17, 17]]
    assert "FROM projection_thread_activities" in compare(after, before).failures[0].causes[0][0]
    turn = after.growth("rows_read", study="server-turn")
    assert turn.shape == "linear" and "FROM projection_thread_activities" in turn.cause[0]


@pytest.mark.parametrize("commit", [BEFORE, AFTER, MAIN, V2])
def test_every_study_runs_and_the_model_has_a_prediction(reported, commit):
    results = reported(commit)
    assert len(results.distinct("study")) == 4 and all(row.value for row in results.rows)
    assert results.predictions and results.environment["revision"].startswith(commit[:7])
