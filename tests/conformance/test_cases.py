"""Databases that were rebuilt from public reports, each against its known answer."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from workbench import diagnose, shrink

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
    "t3_unknown_origin": ("refused-value", {"path": "origin.surface", "sequences": [4]}),
    "vault_dead_fts_segments": ("dead-segments", {"table": "notes_fts"}),
    "apollo_without_rowid": ("unused-space", {"table": "record"}),
    "khive_pinned_wal": ("large-wal", {"wal_state": "unmerged"}),
}


@pytest.fixture
def case(reference, tmp_path):
    if not (folder := reference.root.parent / "cases").is_dir():
        pytest.skip("the rebuilt reports are absent; they belong in cases/, beside T3_REFERENCE")

    def build(name, *options):
        if (stored := folder / f"{name}.sqlite.gz").exists():
            return diagnose(stored)
        base = {"BASE": str(reference.path("v1/state.sqlite"))}
        command = [sys.executable, folder / f"{name}.py", tmp_path / "case.sqlite", *options]
        subprocess.run(command, env=os.environ | base, check=True)
        return diagnose(tmp_path / "case.sqlite")

    return build


# Advice that comes in words, as SQL.
FOLLOWED = {
    "apollo_without_rowid": """CREATE TABLE new (key TEXT, chunk_index INTEGER, record BLOB,
            updated_date INTEGER, PRIMARY KEY (key, chunk_index));
        INSERT INTO new SELECT * FROM record; DROP TABLE record; VACUUM""",
    "opencode_workspace_diagnostics": """UPDATE part
        SET data = json_remove(data, '$.state.metadata.diagnostics')""",
    "hermes_trigram_index": "DROP TABLE messages_fts_trigram",
}
# Their advice is to change the program, which a file cannot show.
IN_THE_PROGRAM = ("codex_log_churn", "t3_stopped_bindings")


def followed(name, finding, path):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(FOLLOWED.get(name) or ";".join(finding.evidence.get("fix_sql", ())))
    if "`workbench shrink FILE" not in finding.advice:
        return path
    drops = ["superseded"] if "--drop superseded" in finding.advice else []
    return shrink(path, path.with_name("new.sqlite"), drop=drops).into


@pytest.mark.parametrize("name", ANSWERS)
def test_the_reported_cause_comes_first_and_its_advice_removes_it(case, name, tmp_path):
    cause, evidence = ANSWERS[name]
    finding = case(name).findings[0]
    assert (finding.cause, {key: finding.evidence[key] for key in evidence}) == (cause, evidence)
    if name not in IN_THE_PROGRAM:
        left = diagnose(followed(name, finding, tmp_path / "case.sqlite")).findings
        table = finding.evidence.get("table")
        assert (cause, table) not in [(each.cause, each.evidence.get("table")) for each in left]


def test_shrink_alone_takes_the_dead_words_out(case, tmp_path):
    case("vault_dead_fts_segments")
    assert shrink(tmp_path / "case.sqlite", tmp_path / "new.sqlite").after_bytes < 350_000


def test_the_reader_that_pins_a_wal_is_named(reference, tmp_path):
    script, path = reference.root.parent / "cases/khive_pinned_wal.py", tmp_path / "case.sqlite"
    if not script.exists():
        pytest.skip("the rebuilt reports are absent")
    command = [sys.executable, script, path, "--hold", "600"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            evidence = diagnose(path).findings[0].evidence
        finally:
            process.kill()
    assert (evidence["wal_state"], evidence["process_id"]) == ("pinned", process.pid)


@pytest.mark.parametrize(
    "name",
    [
        "healthy_opencode",
        "t3_newer_schema",
        "t3_search_scans_turns",
        "apollo_without_rowid --fixed",
    ],
)
def test_nothing_is_found_where_the_file_shows_nothing(case, name):
    found = case(*name.split())
    assert found.findings == [] and "`workbench record" in found.unexamined[-1]


def test_a_pruned_logs_largest_thread_opens_as_in_the_original(case, reference):
    original = diagnose(reference.path("v2/database/state.sqlite"))
    before, after = (each.tables["serving"].rows[0] for each in (original, case("t3_pruned_log")))
    assert [after[key] == before[key] for key in ("thread", "open_json_bytes")] == [True, True]
