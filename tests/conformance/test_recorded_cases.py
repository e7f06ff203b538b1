"""Programs that were rebuilt from public reports, each against its known answer."""

import subprocess
import sys

import pytest

from workbench import record

pytestmark = pytest.mark.slow

ANSWERS = {
    "teslausb_autocommit_batch 400": ("commit-per-row", {"commits": 400, "calls": 1}),
    "neurostack_lock_across_call 3": ("lock-held", {"transactions": 3}),
    "kei_offset_walk 8000": ("offset-paging", {"table": "assets"}),
    "chatbook_broad_fts_trigger 60": ("trigger-work", {"columns": ["content", "deleted"]}),
}


@pytest.fixture
def findings(reference, tmp_path, monkeypatch):
    if not (folder := reference.root.parent / "cases").is_dir():
        pytest.skip("the rebuilt reports are absent; they belong in cases/, beside T3_REFERENCE")
    monkeypatch.chdir(tmp_path)

    def run(name, *words):
        command = [sys.executable, folder / f"{name}.py", *words]
        subprocess.run(command, check=True)  # which builds its data
        return record(command).findings

    return run


@pytest.mark.parametrize("case", ANSWERS)
def test_the_reported_cause_is_the_only_one_until_it_is_fixed(findings, case):
    (cause, evidence), (found,) = ANSWERS[case], findings(*case.split())
    assert (found.cause, {key: found.evidence[key] for key in evidence}) == (cause, evidence)
    assert findings(*case.split(), "--fixed") == ()


def test_a_healthy_program_has_no_finding(findings):
    assert findings("healthy_helpdesk", "8000") == ()
