"""Databases that were rebuilt from public reports, each against its known answer."""

import os
import subprocess
import sys

import pytest

from workbench import diagnose

pytestmark = pytest.mark.slow

ANSWERS = {
    "opencode_workspace_diagnostics": (
        "bulky-field",
        {"table": "part", "column": "data", "path": "state.metadata.diagnostics", "rows": 50},
    ),
    "hermes_trigram_index": ("shadow-tables", {"table": "messages_fts_trigram"}),
    "codex_log_churn": ("churn", {"table": "logs", "ids_issued": 19_010_000, "rows": 10_000}),
    "n8n_never_shrinks": ("free-pages", {"free_bytes": 3797 * 4096}),
    "t3_stopped_bindings": ("dead-rows", {"table": "provider_session_runtime", "rows": 877}),
    "t3_missing_turn_id": ("missing-key", {"path": "turnId", "rows": 55, "last_sequence": 7555}),
    "t3_subagent_progress": ("superseded-rows", {"kind": "task.progress", "records": 48}),
}


@pytest.fixture
def case(reference, tmp_path):
    if not (folder := reference.root.parent / "cases").is_dir():
        pytest.skip("the rebuilt reports are absent; they belong in cases/, beside T3_REFERENCE")

    def build(name):
        if (stored := folder / f"{name}.sqlite.gz").exists():
            return diagnose(stored)
        base = {"BASE": str(reference.path("v1/state.sqlite"))}
        command = [sys.executable, folder / f"{name}.py", tmp_path / "case.sqlite"]
        subprocess.run(command, env=os.environ | base, check=True)
        return diagnose(tmp_path / "case.sqlite")

    return build


@pytest.mark.parametrize("name", ANSWERS)
def test_the_reported_cause_comes_first(case, name):
    cause, evidence = ANSWERS[name]
    finding = case(name).findings[0]
    assert (finding.cause, {key: finding.evidence[key] for key in evidence}) == (cause, evidence)


@pytest.mark.parametrize("name", ["healthy_opencode", "t3_newer_schema", "t3_search_scans_turns"])
def test_nothing_is_found_where_the_file_shows_nothing(case, name):
    found = case(name)
    assert found.findings == [] and "`workbench record" in found.unexamined[-1]


def test_a_pruned_logs_largest_thread_opens_as_in_the_original(case, reference):
    original = diagnose(reference.path("v2/database/state.sqlite"))
    before, after = (each.tables["serving"].rows[0] for each in (original, case("t3_pruned_log")))
    assert [after[key] == before[key] for key in ("thread", "open_json_bytes")] == [True, True]
