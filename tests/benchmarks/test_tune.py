"""What one candidate's replay takes, beside the same statements on bare SQLite."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from statistics import median

import pytest
from tqdm import tqdm

from tests.benchmarks.conftest import seconds
from workbench import record
from workbench.recording.folder import open_recording
from workbench.sqlite.stopping import stoppable
from workbench.tuning.change import Change
from workbench.tuning.masking import Masker
from workbench.tuning.prepared import prepare
from workbench.tuning.replays import Replays

PROGRAMS = {
    "point reads": "db.execute('SELECT * FROM item WHERE id = ?', [n % 5000]).fetchall()",
    "pages of rows": "db.execute('SELECT * FROM item WHERE id > ? LIMIT 20', [n % 99]).fetchall()",
    "commits": "db.execute('INSERT INTO item VALUES (NULL, ?)', ['x' * 100])",
}
OPENING = """
import sqlite3
db = sqlite3.connect(path, isolation_level=None)
db.execute('PRAGMA synchronous = OFF')
"""
PEAK = """
import resource, sys, workbench
workbench.tune(sys.argv[1], "CREATE INDEX by_name ON item(name)")
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def recorded(folder, statement, calls):
    with closing(sqlite3.connect(path := folder / f"{calls}.sqlite")) as db, db:
        db.executescript("PRAGMA journal_mode=WAL; CREATE TABLE item(id INTEGER PRIMARY KEY, name)")
        db.executemany("INSERT INTO item VALUES (?, 'a name')", [(n,) for n in range(5000)])
    code = f"path = {str(path)!r}{OPENING}for n in range({calls}): {statement}\ndb.close()"
    shutil.copy(path, folder / "start.sqlite")
    record([sys.executable, "-c", code], keep=folder / str(calls))
    return folder / str(calls), path, code


@pytest.mark.parametrize("name", PROGRAMS)
def test_one_replay(name, benchmark, beside, tmp_path):
    folder, path, code = recorded(tmp_path, PROGRAMS[name], 20_000)
    prepared = stoppable(lambda stop: prepare(open_recording(folder), tmp_path / "steps", stop))
    bare = []

    def run_bare():
        shutil.copy(tmp_path / "start.sqlite", path)
        bare.append(seconds(lambda: exec(code, {}), 1))

    def replay(stop):
        Replays(prepared, stop, tqdm(disable=True), Masker(False), compares_everything=False).of(
            Change()
        )

    benchmark.pedantic(lambda: stoppable(replay), setup=run_bare, rounds=7)
    beside(median(bare), "bare_runs", 3)


def test_tune_needs_the_same_memory_for_ten_times_the_recording(tmp_path):
    small, large = (
        int(subprocess.check_output([sys.executable, "-c", PEAK, folder]))
        for folder, *_ in (
            recorded(tmp_path, PROGRAMS["point reads"], n) for n in (20_000, 200_000)
        )
    )
    assert large < 1.1 * small
