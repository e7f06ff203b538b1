"""Around a read, a server starts, a disk fills or a terminal closes; or the file is wrong."""

import errno
import gzip
import os
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import PureWindowsPath

import pytest

from tests.support import command, run_process
from workbench import InputError, open_source
from workbench.base.files import new_file, read_toml, scratch_directory, sqlite_uri
from workbench.base.place import Place
from workbench.sqlite.files import connect_read_only, explaining_sql
from workbench.t3.pipeline.store import log


def start_a_server(path):
    """It moves every page, as migrations and a checkpoint can."""
    server = sqlite3.connect(path, isolation_level=None)
    server.executescript("DROP TABLE projection_thread_activities; VACUUM; PRAGMA wal_checkpoint")
    return closing(server)


def test_reading_carries_on_when_a_server_starts(healthy, altered, monkeypatch):
    monkeypatch.setattr(log, "PAGE_BYTES", 1000)
    with open_source(path := altered("v1", "")) as source:
        events = source.events()
        first = next(events)
        with start_a_server(path):
            assert [first, *events] == healthy["v1"][1]


def test_any_other_reader_is_told_that_the_file_changed(altered):
    path = altered("v1", "")
    with (
        pytest.raises(InputError, match=r"altered\.sqlite: another program started"),
        explaining_sql(Place(path)),
        closing(connect_read_only(path)) as connection,
    ):
        connection.execute("SELECT 1 FROM sqlite_master").fetchall()
        with start_a_server(path):
            connection.execute("SELECT * FROM orchestration_events").fetchall()


def fill_sqlite(path):
    with explaining_sql(Place(path)), closing(sqlite3.connect(path)) as db:
        db.executescript("PRAGMA max_page_count = 2; CREATE TABLE t AS SELECT zeroblob(99999)")


def fill_file(path):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("fill", [fill_sqlite, fill_file])
def test_the_folder_that_is_full_is_the_one_named(tmp_path, monkeypatch, fill):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    with (
        pytest.raises(InputError, match="temporary: the temporary folder is full"),
        Place(tmp_path / "source").explaining(),
        scratch_directory() as scratch,
        new_file(scratch / "copy") as draft,
    ):
        fill(draft)
    with (
        pytest.raises(InputError, match=f"{tmp_path.name}: no space is left"),
        scratch_directory(),
        new_file(tmp_path / "output") as draft,
    ):
        fill(draft)
    assert list(tmp_path.rglob("*")) == [temporary]


@pytest.mark.slow
def test_a_sweep_that_fills_the_temporary_folder_is_refused(tmp_path):
    resource = pytest.importorskip("resource")
    done = run_process(
        *("run", "delta-cost", "--jobs", 2, "--fresh"),
        env=os.environ | {"TMPDIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )
    assert (done.returncode, done.stderr.count("\n"), list(tmp_path.iterdir())) == (2, 1, [])
    assert f"{tmp_path}: the temporary folder is full" in done.stderr


@pytest.mark.slow
def test_a_closed_terminal_leaves_nothing_of_a_sweep_or_its_workers(tmp_path):
    termios, fcntl = pytest.importorskip("termios"), pytest.importorskip("fcntl")
    (tmp_path / "mine.py").write_text(
        "import time\nfrom workbench import Parameter, Routed, Study\n"
        "from workbench.base.files import scratch_directory\n"
        "def measure(point):\n"
        "    with scratch_directory() as scratch:\n"
        "        (scratch / 'private').touch()\n"
        "        time.sleep(60)\n"
        "STUDY = Study(name='slow', question='?', parameters=[Parameter('n', [1])],\n"
        "    variants=[Routed()], measure=measure)\n"
    )
    (temporary := tmp_path / "temporary").mkdir()
    window, terminal = os.openpty()
    with subprocess.Popen(
        command("run", "mine:STUDY", "--jobs", 2),
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(temporary)},
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY),
    ) as process:
        os.close(terminal)
        while not list(temporary.rglob("private")):
            assert process.poll() is None
            time.sleep(0.05)
        os.close(window)
    assert list(temporary.iterdir()) == []


def test_a_second_interrupt_does_not_stop_the_cleaning(monkeypatch):
    def interrupted(*_, **__):
        monkeypatch.undo()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), scratch_directory() as scratch:
        (scratch / "private").touch()
        monkeypatch.setattr(os, "unlink", interrupted)
    assert not scratch.exists()


@pytest.mark.parametrize("pack", [str.encode, lambda text: gzip.compress(text.encode("utf-16"))])
@pytest.mark.parametrize(
    ("text", "looks"),
    [
        ('[{"sequence":1,"event_id":"secret"},\n{"sequence":2}]\n', "one JSON array"),
        ('{"sequence":1,"event_id":"secret"}\n' * 3, "a table's rows"),
        ("PRAGMA foreign_keys=OFF;\nBEGIN TRANSACTION;\n", "SQL"),
        ("-- by a GUI\nINSERT INTO t VALUES('secret');\n", "SQL"),
        ("sequence,event_id\r\n1,secret\r\n", "CSV"),
        ('"sequence";"event_id"\n1;secret\n', "CSV"),
        ("1|secret|thread\n", "CSV"),
        ("sequence  event_id\n--------  --------\n1         secret\n", "a table as"),
    ],
)
def test_an_export_is_named_for_what_it_is(cli, tmp_path, pack, text, looks):
    (tmp_path / "export").write_bytes(pack(text))
    refusal = cli("snapshot", "export", "--shell").refusal()
    assert f"export: this looks like {looks}" in refusal and "secret" not in refusal
    assert "the SQLite file itself, or a JSON Lines log" in refusal


def test_the_stale_database_is_warned_of(cli, altered):
    old, _ = altered("v1", "", "state.sqlite"), altered("v2", "", "statev2.sqlite")
    assert "stale copy" in cli("snapshot", old, "--shell").err
    assert (
        "stale copy"
        in cli("run", "snapshot-size", "--source", old, "--variant", "paged", "--jobs", 1).out
    )


def test_sqlite_takes_a_network_shares_path(tmp_path):
    assert sqlite_uri(PureWindowsPath(r"\\nas\home\a #1.db")) == "file:////nas/home/a%20%231.db"
    if os.name == "posix":  # where a share's form is another way to write a local path
        sqlite3.connect(sqlite_uri(PureWindowsPath(f"/{tmp_path}/a.db")), uri=True).close()
        assert (tmp_path / "a.db").exists()


@pytest.mark.parametrize(
    "text",
    [
        "a = " + "[" * 5000,
        "a = " + "[" * 201 + "]" * 201,
        "a." * 99_999 + "a = 1",
        f"[{'a.' * 300}a]",
    ],
    ids=["open lists", "closed lists", "key", "table"],
)
def test_deep_toml_is_refused(tmp_path, text):
    (path := tmp_path / "deep.toml").write_text(text)
    with pytest.raises(InputError, match=r"deep\.toml: invalid TOML: nested more than 200 deep"):
        read_toml(path)
