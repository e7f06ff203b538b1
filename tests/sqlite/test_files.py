import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

from workbench.sqlite import files
from workbench.sqlite.values import is_common_word

ROWS = "CREATE TABLE t(x); INSERT INTO t VALUES (zeroblob(3000)), (zeroblob(3000));"
WAL = f"PRAGMA journal_mode = WAL; {ROWS}"
UNCOMMITTED = """PRAGMA cache_size = 1; BEGIN; UPDATE t SET x = 1; WITH RECURSIVE n(i) AS
    (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 99)
    INSERT INTO t SELECT zeroblob(3000) FROM n;"""
STATES = {
    "idle": ROWS,
    "hot journal": ROWS + UNCOMMITTED,
    "persistent journal": f"PRAGMA journal_mode = PERSIST; {ROWS}",
    "wal and shm": WAL,
    "wal and no shm": f"PRAGMA locking_mode = EXCLUSIVE; {WAL}",
    "wal with a torn end": f"PRAGMA locking_mode = EXCLUSIVE; {WAL}{UNCOMMITTED}",
    "empty wal": f"PRAGMA locking_mode = EXCLUSIVE; {WAL} PRAGMA wal_checkpoint(TRUNCATE);",
}
COMMITTED, CONTENT = (2, 6000), "SELECT count(*), sum(length(x)) FROM t"


def in_another_process(path, script):
    """Which ends as a crash does."""
    code = "import os, sqlite3, sys; db = sqlite3.connect(sys.argv[1], timeout=0); "
    code += "db.executescript(sys.argv[2]); os._exit(0)"
    return subprocess.run([sys.executable, "-c", code, path, script], capture_output=True)


def contents(folder):
    """A -shm holds only SQLite's locks and an index of the WAL, which any reader may renew."""
    return {each.name: each.name.endswith("-shm") or each.read_bytes() for each in folder.iterdir()}


def by_connecting(path, scratch):
    with closing(files.connect_read_only(path)) as db:
        return db.execute(CONTENT).fetchone()


def by_path(path, scratch):
    with ExitStack() as stack:
        return by_connecting(files.readable(files.database_in(path, stack), stack), scratch)


def by_copying(path, scratch):
    files.copy_database(path, scratch / "copy.db")
    assert [each.name for each in scratch.iterdir()] == ["copy.db"]
    return by_connecting(scratch / "copy.db", scratch)


@pytest.fixture(params=[by_connecting, by_path, by_copying])
def read(request, tmp_path_factory):
    return lambda path: request.param(path, tmp_path_factory.mktemp("scratch"))


@pytest.mark.parametrize("state", STATES)
def test_what_a_crash_left_reads_as_committed_and_stays_as_it_is(tmp_path, read, state):
    in_another_process(path := tmp_path / "a b?.db", STATES[state]).check_returncode()
    before = contents(tmp_path)
    assert read(path) == COMMITTED
    assert contents(tmp_path) == before


@pytest.mark.parametrize("leftover", [None, "-journal", "-shm", "-wal"])
def test_a_closed_wal_file_gains_no_files(tmp_path, read, leftover):
    with closing(sqlite3.connect(path := tmp_path / "a.db")) as db:
        db.executescript(WAL)
    if leftover:
        (tmp_path / f"a.db{leftover}").touch()
    before = contents(tmp_path)
    assert read(path) == COMMITTED
    assert contents(tmp_path) == before


@pytest.mark.parametrize("state", STATES)
def test_a_read_only_folder_can_be_read(tmp_path, state):
    powerless = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if powerless and (not shutil.which("setpriv") or subprocess.call([*powerless, "true"])):
        pytest.skip("root can write anywhere, and cannot give that up here")
    in_another_process(path := tmp_path / "a.db", STATES[state]).check_returncode()
    for each in (*tmp_path.iterdir(), tmp_path):
        each.chmod(0o555)
    code = "import pathlib, sys; from workbench.sqlite.files import connect_read_only as connect; "
    code += f"db = connect(pathlib.Path(sys.argv[1])); print(*db.execute({CONTENT!r})); db.close()"
    said = subprocess.check_output([*powerless, sys.executable, "-c", code, path], text=True)
    tmp_path.chmod(0o755)
    assert said.strip() == str(COMMITTED)


@pytest.mark.parametrize(
    "script",
    [
        f"{ROWS} BEGIN IMMEDIATE;",
        f"{ROWS} BEGIN; DELETE FROM t;",
        f"{WAL} BEGIN; DELETE FROM t;",
        f"PRAGMA locking_mode = EXCLUSIVE; {WAL}",
    ],
)
def test_the_callers_own_connection_keeps_its_locks(tmp_path, read, script):
    with closing(sqlite3.connect(path := tmp_path / "a.db")) as own:
        own.executescript(script)
        assert read(path) == COMMITTED
        assert b"locked" in in_another_process(path, "BEGIN IMMEDIATE").stderr


def test_a_write_under_a_reader_without_locks_is_noticed(tmp_path):
    in_another_process(path := tmp_path / "a.db", ROWS)
    version, db = files.version_of(path), files.connect_read_only(path)
    in_another_process(path, "INSERT INTO t VALUES (zeroblob(9000))")
    assert files.version_of(path) != version
    with pytest.raises(files.SourceChanged, match=r"a\.db: another program"):
        db.close()


def test_only_listed_words_are_common():
    assert all(map(is_common_word, ["INFO", "failed", "Assistant", "in-progress"]))
    assert not any(map(is_common_word, ["smith", "hunter2", "", "info ", "error: x", "o\u212a"]))
