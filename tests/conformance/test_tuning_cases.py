"""Programs that were rebuilt from public reports: `tune` gives each its real fix, and no other."""

import os
import subprocess
import sys

import pytest

from workbench import record, tune

pytestmark = pytest.mark.slow

ANSWERS = {
    "teslausb_autocommit_batch": (400, "400 commits become 1."),
    "kei_offset_walk": (8000, "AND rowid > ? ORDER BY rowid LIMIT ?"),
    "chatbook_broad_fts_trigger": (20, "messages_au AFTER UPDATE OF content, deleted ON messages"),
}
SEARCH = """SELECT message_id FROM projection_thread_messages WHERE text LIKE '%quokka%'
    AND message_id IN (SELECT assistant_message_id FROM projection_turns
        WHERE assistant_message_id IS NOT NULL)"""


@pytest.fixture
def cases(reference):
    if not (folder := reference.root.parent / "cases").is_dir():
        pytest.skip("the rebuilt reports are absent; they belong in cases/, beside T3_REFERENCE")
    return folder


@pytest.fixture
def recorded(cases, tmp_path, monkeypatch):
    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        command = [sys.executable, cases / f"{name}.py", *map(str, arguments)]
        subprocess.run(command, check=True)  # which builds its data
        record(command, keep=tmp_path / "kept")
        return tmp_path / "kept"

    return run


@pytest.mark.parametrize("name", ANSWERS)
def test_the_real_fix_is_the_only_advice(name, recorded):
    size, fix = ANSWERS[name]
    found = tune(recorded(name, size))
    [proof] = found.advice
    assert fix in found.sql and proof.identical
    assert proof.after.overall < proof.before.overall * 0.6


@pytest.mark.parametrize(
    "program",
    [
        *((name, size, "--fixed") for name, (size, _) in ANSWERS.items()),
        ("healthy_helpdesk", 8000),
    ],
)
def test_a_sound_program_gets_no_advice(program, recorded):
    found = tune(recorded(*program))
    assert (found.sql, found.near_misses) == ("", ())


def test_a_trigger_narrowed_by_hand_has_to_keep_deleted(recorded):
    folder = recorded("chatbook_broad_fts_trigger", 20)
    real = tune(folder).advice[0].sql
    found = tune(folder, [real, real.replace("OF content, deleted", "OF content")])
    assert [(each.identical, each.recommended) for each in found.changes] == [
        (True, True),
        (True, False),
    ]
    assert "reads deleted" in found.changes[1].risks[0]


def test_t3s_search_gets_an_index_on_the_answers(cases, reference, tmp_path):
    base, file = {"BASE": str(reference.path("v1/state.sqlite"))}, tmp_path / "state.sqlite"
    build = [sys.executable, cases / "t3_search_scans_turns.py", file]
    subprocess.run(build, env=os.environ | base, check=True)
    code = f"import sqlite3; sqlite3.connect({str(file)!r}).execute({SEARCH!r}).fetchall()"
    record([sys.executable, "-c", code], keep=tmp_path / "kept")
    [proof] = tune(tmp_path / "kept").advice
    assert "ON projection_turns(assistant_message_id)" in proof.sql
