"""A subject is imported for its own files, and for no others."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from workbench import write_incident

RUN = """
import sys
from workbench.cli import main
try:
    main()
finally:
    print([name for name in sys.modules if name.startswith("workbench.t3")], file=sys.stderr)
"""
COMMANDS = [
    "diagnose state.sqlite",
    "shrink state.sqlite --dry-run",
    "shrink state.sqlite --into copy.sqlite",
    "try-fix state.sqlite --query VALUES(1) --rewrite VALUES(1)",
]


def stderr_of(command, folder):
    arguments = [sys.executable, "-c", RUN, *command.split()]
    done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_another_programs_file_loads_nothing_of_t3_even_under_t3s_names(command, tmp_path):
    with closing(sqlite3.connect(tmp_path / "state.sqlite")) as db:
        db.execute("CREATE TABLE orchestration_events (id, body)")
    assert stderr_of(command, tmp_path) == "[]\n"


def test_t3s_file_loads_t3_and_is_told_to_be_stale(tmp_path):
    path = write_incident("token-sized-events", tmp_path / "state.sqlite")
    shutil.copy(path, tmp_path / "statev2.sqlite")
    said = stderr_of(COMMANDS[0], tmp_path)
    assert "is a stale copy" in said and "workbench.t3.diagnosis.examine" in said
