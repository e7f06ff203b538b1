"""`swap` puts a copy in place only if nothing is lost, and otherwise changes nothing."""

import errno
import itertools
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import namedtuple
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from tests.shrinking.sql import ask, change
from workbench import InputError, shrink, swap
from workbench.shrinking import swap as swapping

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses links, modes and signals")
with_leases = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has leases")

ROWS = "SELECT rowid, text FROM note"
SWOLLEN = """CREATE TABLE note (text); CREATE INDEX by_text ON note (text);
    WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100)
    INSERT INTO note SELECT 'secret ' || i || hex(zeroblob(300)) FROM n;
    DELETE FROM note WHERE rowid % 20;"""
ONLY_IN_THE_WAL = "PRAGMA journal_mode = WAL; INSERT INTO note VALUES ('committed')"
HALF_WRITTEN = "PRAGMA cache_size = 1; BEGIN; UPDATE note SET text = zeroblob(99999)"
PROGRAM = """import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None); db.executescript(sys.argv[2])
print(flush=True); sys.stdin.read(); os._exit(0)"""


@pytest.fixture
def file(tmp_path):
    return change(tmp_path / "app.db", SWOLLEN)


@pytest.fixture
def copy(file):
    return shrunk(file)


def shrunk(file):
    shrink(file, copy := file.with_name("small.db"))
    return copy


def start(path, script):
    command = [sys.executable, "-S", "-c", PROGRAM, path, script]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


@contextmanager
def running(path, script):
    """A program that ends without closing its database."""
    with start(path, script) as program:
        assert program.stdout.readline()
        yield program


def crash(path, script):
    with running(path, script):
        pass


def files(folder):
    return {each.name: (each.read_bytes(), each.stat().st_mode) for each in folder.iterdir()}


def refusal(file, copy):
    before = files(file.parent)
    with pytest.raises(InputError) as raised:
        swap(file, copy)
    assert files(file.parent) == before and "secret" not in str(raised.value)
    return str(raised.value)


def test_the_old_file_is_kept_and_the_new_one_has_its_owner_and_mode(cli, file, copy):
    file.chmod(0o751)
    if os.getuid() == 0:
        os.chown(file, 1234, 5678)
    (earlier := Path(f"{file}.before-swap")).write_text("earlier")
    old, new, status = file.read_bytes(), copy.read_bytes(), file.stat()
    assert "app.db.before-swap-2" in cli("swap", file, copy).out
    assert files(file.parent) == {
        "app.db": (new, status.st_mode),
        "app.db.before-swap-2": (old, status.st_mode),
        earlier.name: (b"earlier", earlier.stat().st_mode),
    }
    assert (file.stat().st_uid, file.stat().st_gid) == (status.st_uid, status.st_gid)
    assert ask(file, "PRAGMA integrity_check") == [("ok",)]


@pytest.mark.parametrize(
    ("write", "script"),
    [
        (change, "INSERT INTO note VALUES (1)"),
        (change, "UPDATE note SET text = replace(text, 'secret', 'public')"),
        (change, "PRAGMA user_version = 2"),
        (change, "PRAGMA journal_mode = WAL"),
        (crash, ONLY_IN_THE_WAL),
        (crash, f"DELETE FROM note WHERE rowid = 20; {HALF_WRITTEN}"),
    ],
)
def test_a_changed_source_is_refused_whatever_its_size_and_time(file, copy, write, script):
    status = file.stat()
    write(file, script)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert file.stat().st_size >= status.st_size and "has changed since" in refusal(file, copy)


@pytest.mark.parametrize("has_index", [True, False])
def test_a_commit_that_only_the_wal_holds_is_a_change(file, has_index):
    copy = shrunk(change(file, "PRAGMA journal_mode = WAL"))
    crash(file, ONLY_IN_THE_WAL)
    if not has_index:
        Path(f"{file}-shm").unlink()
    assert "has changed since" in refusal(file, copy)


@pytest.mark.parametrize(
    ("before", "since"),
    [
        (ONLY_IN_THE_WAL, ""),
        (ONLY_IN_THE_WAL, "PRAGMA wal_checkpoint(TRUNCATE)"),
        (ONLY_IN_THE_WAL, HALF_WRITTEN),
        (HALF_WRITTEN, ""),
        (HALF_WRITTEN, ROWS),
        ("", HALF_WRITTEN),
        ("PRAGMA journal_mode = PERSIST; INSERT INTO note VALUES ('committed')", ROWS),
    ],
)
def test_what_commits_nothing_is_no_change_and_no_journal_stays(file, before, since):
    crash(file, before)
    wanted = ask(copy := shrunk(file), ROWS)
    crash(file, since)
    kept = swap(file, copy).kept
    assert sorted(files(file.parent)) == [file.name, kept.name]
    assert ask(file, ROWS) == ask(kept, ROWS) == wanted
    assert len(wanted) == 5 + ("committed" in before)


@pytest.mark.parametrize("has_leases", [True, False])
@pytest.mark.parametrize("script", ["", ROWS, "BEGIN IMMEDIATE"])
@pytest.mark.parametrize("name", ["app.db", "small.db"])
def test_a_file_that_is_open_is_refused_even_with_no_lock(
    file, copy, monkeypatch, name, script, has_leases
):
    if not has_leases:
        monkeypatch.setattr(swapping, "_lease", lambda _: False)
    with running(file.with_name(name), script) as program:
        assert f"{name}: it is open in process {program.pid}" in refusal(file, copy)


@with_leases
def test_a_process_that_we_cannot_look_into_is_noticed(file, copy, monkeypatch):
    monkeypatch.setattr(swapping.psutil, "process_iter", list)
    with running(file, ROWS):
        assert "a program has it open" in refusal(file, copy)


def test_the_callers_own_connection_is_refused_and_keeps_its_lock(file, copy):
    with closing(sqlite3.connect(file)) as db:
        db.execute("BEGIN EXCLUSIVE")
        with pytest.raises(InputError, match="this process has it open"):
            swap(file, copy)
        with start(file, f"PRAGMA busy_timeout = 0; {ROWS}") as reader:
            assert not reader.stdout.readline()


def held_up(file):
    """A program that is about to write, once the kernel has made it wait."""
    inode, program = f":{file.stat().st_ino} ", start(file, "INSERT INTO note VALUES ('late')")
    locks = Path("/proc/locks")
    while not any("BREAKING" in line and inode in line for line in locks.read_text().split("\n")):
        time.sleep(0.01)
    return program


@with_leases
@pytest.mark.parametrize("journal", ["delete", "wal"])
@pytest.mark.parametrize("comers", [1, 2], ids=["before", "before and after"])
def test_programs_that_come_around_the_rename_lose_nothing(file, monkeypatch, journal, comers):
    copy, programs = shrunk(change(file, f"PRAGMA journal_mode = {journal}")), []
    new = copy.read_bytes()

    def replace(source, target, original=Path.replace):
        monkeypatch.undo()
        programs.append(held_up(file))
        original(source, target)
        if comers == 2:
            programs.append(held_up(file))

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(InputError, match="opened it during the swap"):
        swap(file, copy)
    commits = sum(bool(program.communicate()[0]) for program in programs)
    assert len(ask(file, ROWS)) - 5 == commits >= 1
    assert ask(file, "PRAGMA integrity_check") == [("ok",)]
    assert comers == 2 or copy.read_bytes() == new


@pytest.mark.parametrize("step", ["_require_source", "_merge_journal", "_sync"])
def test_a_program_that_comes_and_goes_during_the_swap_loses_nothing(file, monkeypatch, step):
    crash(file, ONLY_IN_THE_WAL)
    copy, original = shrunk(file), getattr(swapping, step)

    def then_write(*arguments):
        original(*arguments)
        monkeypatch.setattr(swapping, step, original)
        change(file, "INSERT INTO note VALUES ('late')")

    monkeypatch.setattr(swapping, step, then_write)
    with pytest.raises(InputError):
        swap(file, copy)
    assert ask(file, ROWS)[-1] == (102, "late")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda copy: change(copy, "DELETE FROM note WHERE rowid = 20"),
        lambda copy: change(copy, "DELETE FROM note WHERE rowid = 20; VACUUM"),
        lambda copy: crash(copy, ONLY_IN_THE_WAL),
        lambda copy: os.truncate(copy, copy.stat().st_size - 100),
        lambda copy: copy.write_bytes(copy.read_bytes()[:-9] + b"x" * 9),
        lambda copy: copy.write_bytes(b""),
        lambda copy: shrink(change(copy.rename(f"{copy}2"), "DROP INDEX by_text"), copy),
    ],
)
def test_a_spoiled_copy_or_another_files_is_refused(file, copy, spoil):
    spoil(copy)
    assert "small.db" in refusal(file, copy)


def test_a_copy_with_no_seal_must_hold_every_row(file, tmp_path, monkeypatch):
    monkeypatch.setattr(swapping, "_MARK", b"none of ours")
    copy = shrunk(file)
    monkeypatch.undo()
    lacking = change(shutil.copy(copy, tmp_path / "lacking.db"), "DELETE FROM note")
    assert "not that copy's source" in refusal(file, lacking)
    assert "name the source first" in refusal(copy, file)
    assert swap(file, copy).kept.stat().st_size > file.stat().st_size


def test_a_link_is_followed_and_one_file_is_not_swapped_with_itself(file, copy, tmp_path):
    (link := tmp_path / "link").symlink_to(file)
    (hard := tmp_path / "hard").hardlink_to(file)
    assert all("the same file" in refusal(file, each) for each in (file, link, hard))
    assert "another hard link" in refusal(file, copy)
    hard.unlink()
    hard.hardlink_to(copy)
    swap(link, copy)
    assert link.is_symlink() and link.read_bytes() == hard.read_bytes()
    assert file.stat().st_nlink == 1


@pytest.fixture
def other_disk(tmp_path):
    if not os.access("/dev/shm", os.W_OK) or Path("/dev/shm").stat()[2] == tmp_path.stat()[2]:
        pytest.skip("needs a second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


def test_only_a_copy_on_another_disk_needs_room(file, copy, other_disk, monkeypatch):
    moved = Path(shutil.copy(copy, other_disk / "renamed"))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "total free")(9, 9))
    assert "not enough room" in refusal(file, moved)
    assert swap(file, copy).file.read_bytes() == moved.read_bytes()


def test_a_disk_that_fills_meanwhile_changes_nothing(file, copy, other_disk, monkeypatch):
    def fill(_, target):
        target.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "full")

    moved = Path(shutil.move(copy, other_disk))
    monkeypatch.setattr(shutil, "copyfile", fill)
    assert "no space is left" in refusal(file, moved)


def test_a_disk_without_links_keeps_a_copy_of_the_old_file(file, copy, monkeypatch):
    def refuse(*_):
        raise PermissionError

    old, new = file.read_bytes(), copy.read_bytes()
    monkeypatch.setattr(os, "link", refuse)
    assert (swap(file, copy).kept.read_bytes(), file.read_bytes()) == (old, new)


def swap_killed_at(step, file, copy):
    """Whether it was killed. A step is anything that Python audits as touching a file."""
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return status != 0
    steps = itertools.count()

    def count(event, _):
        if event.startswith(("os.", "fcntl.", "shutil.", "sqlite3.")) and next(steps) == step:
            signal.raise_signal(signal.SIGKILL)

    try:
        sys.addaudithook(count)
        swap(file, copy)
        os._exit(0)
    finally:
        os._exit(1)


@pytest.mark.slow
@pytest.mark.parametrize("is_far", [False, True], ids=["one disk", "two disks"])
@pytest.mark.parametrize("script", [ONLY_IN_THE_WAL, HALF_WRITTEN], ids=["wal", "hot journal"])
def test_a_kill_at_any_step_leaves_a_whole_database(request, tmp_path, script, is_far):
    (first := tmp_path / "first").mkdir()
    crash(change(first / "app.db", SWOLLEN), script)
    wanted, replaced = ask(shrunk(first / "app.db"), ROWS), set()
    for step in itertools.count():
        folder = shutil.copytree(first, tmp_path / str(step))
        file, copy = folder / "app.db", folder / "small.db"
        if is_far:
            copy = Path(shutil.move(copy, request.getfixturevalue("other_disk") / str(step)))
        old = file.stat()
        if not swap_killed_at(step, file, copy):
            break
        seen = shutil.copytree(folder, tmp_path / f"{step} seen") / "app.db"
        assert ask(seen, ROWS) == wanted and ask(seen, "PRAGMA integrity_check") == [("ok",)]
        replaced.add(is_replaced := not os.path.samestat(file.stat(), old))
        if not is_replaced:
            swap(file, copy)
            assert sorted(files(folder)) == ["app.db", "app.db.before-swap"]
        assert ask(file, ROWS) == ask(f"{file}.before-swap", ROWS) == wanted
    assert replaced == {False, True}
