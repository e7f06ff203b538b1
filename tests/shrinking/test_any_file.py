"""Without --drop, any file comes along whole."""

import gzip
import json
import os
import shlex
import shutil
import signal
import sqlite3
from collections import namedtuple
from contextlib import closing
from unittest.mock import Mock

import pytest

from tests.shrinking.sql import ask, change
from tests.support import run_process
from workbench import VerificationFailed, shrink
from workbench.shrinking import connections, copying

SWOLLEN = """CREATE TABLE note (text); CREATE INDEX by_text ON note (text);
    WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 400)
    INSERT INTO note SELECT 'secret ' || i || hex(zeroblob(300)) FROM n;
    DELETE FROM note WHERE rowid % 50;"""


@pytest.fixture
def source(tmp_path):
    return change(tmp_path / "l'été $HOME <b>?.db", SWOLLEN)


def files(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def test_the_copy_is_smaller_and_a_dry_run_knows_by_how_much(cli, source, tmp_path):
    before = files(tmp_path)
    dry = json.loads(cli("shrink", source, "--dry-run", "--json").out)
    assert files(tmp_path) == before
    done = json.loads(cli("shrink", source, "--into", "new.db", "--json").out)
    size = (tmp_path / "new.db").stat().st_size
    assert dry["after_bytes"] == done["after_bytes"] == size < len(before[source.name]) / 10
    assert [each["saved_bytes"] for each in dry["savings"]] == [done["saved_bytes"]]
    assert "8 rows in 1 table" in done["verified"][1] and not dry["verified"]
    assert files(tmp_path) == before | {"new.db": (tmp_path / "new.db").read_bytes()}


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_rowids_sequences_settings_and_odd_tables_come_along(tmp_path, journal):
    settings = {"page_size": 1024, "encoding": "UTF-16le", "auto_vacuum": 2, "user_version": 7}
    settings |= {"application_id": 9, "journal_mode": journal}
    source = change(
        tmp_path / "odd.db",
        "".join(f"PRAGMA {name} = '{value}';" for name, value in settings.items())
        + """CREATE TABLE "a ""b" (rowid, x CHECK (x > 0), y AS (x + 1));
        INSERT INTO "a ""b" (oid, rowid, x) VALUES (40, 'mine', 1);
        CREATE TABLE counter (id INTEGER PRIMARY KEY AUTOINCREMENT);
        INSERT INTO counter VALUES (99); DELETE FROM counter;
        CREATE TABLE pair (a, b, PRIMARY KEY (b, a)) WITHOUT ROWID; INSERT INTO pair VALUES (1, 2);
        CREATE VIRTUAL TABLE words USING fts5 (text); INSERT INTO words VALUES ('found it');
        CREATE VIEW broken AS SELECT * FROM absent; ANALYZE;
        CREATE TABLE vectors_data (block); INSERT INTO vectors_data VALUES (x'ff');
        PRAGMA writable_schema = ON; INSERT INTO sqlite_master VALUES
            ('table', 'vectors', 'vectors', 0, 'CREATE VIRTUAL TABLE vectors USING absent (x)');""",
    )
    shrink(source, copy := tmp_path / "new.db")
    assert sorted(files(tmp_path)) == ["new.db", "odd.db"]
    assert {name: ask(copy, f"PRAGMA {name}")[0][0] for name in settings} == settings
    assert ask(copy, 'SELECT oid, * FROM "a ""b"') == [(40, "mine", 1, 2)]
    assert ask(copy, "SELECT * FROM sqlite_sequence") == [("counter", 99)]
    assert ask(copy, "SELECT rowid FROM words ('found')") == [(1,)]
    assert ask(copy, "SELECT * FROM vectors_data, pair") == [(b"\xff", 1, 2)]


def as_its_application(path):
    db = sqlite3.connect(path)
    db.create_function("twice", 1, lambda text: text * 2, deterministic=True)
    db.create_collation("backwards", lambda a, b: (a[::-1] > b[::-1]) - (a[::-1] < b[::-1]))
    return closing(db)


@pytest.mark.parametrize("index", ["(twice(a))", "(a, b)", "(b, a)", "(a DESC)", "(a) WHERE b"])
def test_an_applications_own_functions_and_collations_are_kept_or_refused(cli, tmp_path, index):
    with as_its_application(tmp_path / "own.db") as db, db:
        db.execute("CREATE TABLE t (a COLLATE backwards, b CHECK (twice(b) >= 0), c AS (twice(b)))")
        db.execute(f"CREATE INDEX i ON t {index}")
        db.executemany("INSERT INTO t VALUES (?, ?)", [(str(n * 37), n % 3) for n in range(900)])
    done = cli("shrink", "own.db", "--into", "new.db")
    if "DESC" in index or "WHERE" in index:
        assert "collation backwards" in done.refusal()
        return
    assert "only the application has twice, backwards" in done.out
    with as_its_application(tmp_path / "new.db") as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_what_is_committed_comes_along_from_a_live_or_a_crashed_program(source, tmp_path, journal):
    (crashed := tmp_path / "crashed").mkdir()
    with closing(sqlite3.connect(source, isolation_level=None)) as live:
        live.executescript(f"""PRAGMA journal_mode = {journal}; INSERT INTO note VALUES ('in');
            BEGIN; INSERT INTO note VALUES ('out')""")
        result = shrink(source, tmp_path / "live.db")
        live.executescript("PRAGMA cache_size = 1; BEGIN; UPDATE note SET text = zeroblob(9e5)")
        for end in ("", "-wal" if journal == "wal" else "-journal"):
            shutil.copy(f"{source}{end}", crashed / f"left.db{end}")
    assert ask(tmp_path / "live.db", "SELECT text FROM note WHERE rowid > 400") == [("in",)]
    assert "shrink again" in result.notes[0]
    before = files(crashed)
    shrink(crashed / "left.db", tmp_path / "new.db")
    assert ask(tmp_path / "new.db", "SELECT count(*), max(text) < x'' FROM note") == [(10, 1)]
    assert files(crashed) == before


def after_each_copy(monkeypatch, act):
    def compact(source, target, original=copying.compact, **options):
        written = original(source, target, **options)
        act(target)
        return written

    monkeypatch.setattr(copying, "compact", compact)


def test_a_source_that_changes_meanwhile_is_read_again(source, tmp_path, monkeypatch):
    after_each_copy(
        monkeypatch, lambda _: change(source, "INSERT INTO note VALUES (zeroblob(9e5))")
    )
    result = shrink(source, tmp_path / "new.db")
    assert ask(tmp_path / "new.db", "SELECT count(*) FROM note") == [(9,)] and result.notes


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ("DELETE FROM note WHERE rowid = 50", "table note"),
        ("UPDATE note SET rowid = 1 WHERE rowid = 50", "table note"),
        ("UPDATE note SET text = CAST(text AS BLOB)", "table note"),
        ("DROP INDEX by_text", "the schema"),
        ("PRAGMA user_version = 1", "user_version"),
        ("PRAGMA writable_schema = ON; DELETE FROM sqlite_master WHERE rowid = 2", "integrity"),
    ],
)
def test_a_wrong_copy_never_appears(cli, source, tmp_path, monkeypatch, fault, named):
    after_each_copy(monkeypatch, lambda copy: change(copy, fault))
    done = cli("shrink", source, "--into", "new.db", "--json")
    assert (done.status, done.out, list(files(tmp_path))) == (1, "", [source.name])
    assert named in done.err and "secret" not in done.err


def test_a_gzipped_source_is_copied_and_never_swapped(source, tmp_path):
    (packed := tmp_path / "old.gz").write_bytes(gzip.compress(source.read_bytes()))
    result = shrink(packed, tmp_path / "new.db")
    assert result.before_bytes == source.stat().st_size and result.swap.command is None
    assert ask(tmp_path / "new.db", "SELECT * FROM note") == ask(source, "SELECT * FROM note")


@pytest.mark.parametrize(("mode", "wanted"), [(0o600, 0o600), (0o640, 0o640), (0o400, 0o600)])
def test_the_copy_is_as_private_as_its_source(source, tmp_path, mode, wanted):
    source.chmod(mode)
    shrink(source, tmp_path / "new.db")
    assert (tmp_path / "new.db").stat().st_mode & 0o777 == wanted


def test_the_printed_command_swaps_the_copy_in(cli, source, tmp_path):
    result = shrink(source, copy := tmp_path / "-new `one`.db")
    assert "<b>" not in result._repr_html_() and "secret" not in f"{result}{result.to_json()}"
    old, new = source.read_bytes(), copy.read_bytes()
    program, *arguments = shlex.split(str(result).rpartition("\n\n")[2])
    assert program == "workbench" and cli(*arguments).status == 0
    assert files(tmp_path) == {source.name: new, f"{source.name}.before-swap": old}


@pytest.mark.parametrize("key", ["", ", PRIMARY KEY (c0)) WITHOUT ROWID --"])
def test_the_widest_table_is_compared_to_its_last_column(tmp_path, monkeypatch, key):
    columns = ", ".join(f"c{n}" for n in range(2000))
    wide = change(tmp_path / "wide.db", f"CREATE TABLE t ({columns}{key})")
    shrink(change(wide, "INSERT INTO t (c0, c1999) VALUES (1, 2)"), tmp_path / "new.db")
    assert ask(tmp_path / "new.db", "SELECT c0, c1999 FROM t") == [(1, 2)]
    after_each_copy(monkeypatch, lambda copy: change(copy, "UPDATE t SET c1999 = 3"))
    with pytest.raises(VerificationFailed, match="table t"):
        shrink(wide, tmp_path / "wrong.db")


@pytest.mark.parametrize(
    ("table", "copies"),
    [
        ("checkpoint (x)", 0),
        ("t (\"check\" DEFAULT 'CHECK (1)', y /* CHECK (y) */, z VARCHAR(9))", 0),
        ("t (x check/**/(x))", 1),
    ],
)
def test_only_a_real_check_costs_a_copy_of_the_whole_file(source, monkeypatch, table, copies):
    spy = Mock(wraps=shutil.copyfile)
    monkeypatch.setattr(shutil, "copyfile", spy)
    shrink(change(source, f"CREATE TABLE {table}"), dry_run=True)
    assert spy.call_count == copies


@pytest.mark.parametrize("left", [("-wal",), ("-journal",), ("-shm",), ("-shm", "-journal")])
def test_no_file_is_left_beside_the_source(source, tmp_path, left):
    change(source, "PRAGMA journal_mode = WAL")
    for suffix in left:
        source.with_name(source.name + suffix).touch()
    before = files(tmp_path)
    shrink(source, dry_run=True)
    assert files(tmp_path) == before


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: whole[:-100],
        lambda whole: whole[: len(whole) // 2],
        lambda whole: whole[:4096] + bytes(4096) + whole[8192:],
        lambda whole: whole.replace(b"ON note (text)", b"ON note (1+23)"),  # unlike its table
        lambda whole: whole.replace(b"CREATE INDEX", b"CREATE secre"),
    ],
)
def test_a_damaged_file_is_refused(cli, source, tmp_path, damage):
    change(source, "VACUUM")
    source.write_bytes(damage(source.read_bytes()))
    assert "cut off or damaged" in cli("shrink", source, "--into", "new.db").refusal()
    assert list(files(tmp_path)) == [source.name]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.db", "give --into"),
        ("a.db --into a.db", "already exists"),
        ("a.db --into a.db-wal", "keeps that name"),
        ("a.db --into stale.db", "stale.db-wal: already exists"),
        ("a.db --into b.gz", "not gzipped"),
        ("a.db --into absent/b.db", "cannot write there"),
        ("a.db --dry-run --drop deleted", "a.db: --drop is for a database of T3"),
        ("a.db --dry-run --drop old", "choose from: deleted, archived, superseded"),
        ("absent.db --dry-run", "absent.db: No such file"),
        ("stale.db-wal --dry-run", "not a SQLite database"),
        (". --dry-run", "not a regular file"),
    ],
)
def test_bad_usage_is_refused(cli, source, tmp_path, arguments, cause):
    source.rename("a.db")
    (tmp_path / "stale.db-wal").write_text("{}")
    assert cause in cli("shrink", *arguments.split(), "--json").refusal()
    assert len(files(tmp_path)) == 2


def test_room_is_asked_for_and_a_full_disk_is_named(cli, source, tmp_path, monkeypatch):
    resource = pytest.importorskip("resource")

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))

    quiet = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    full = run_process(
        "shrink", source, "--into", tmp_path / "new.db", preexec_fn=limit_files, env=quiet
    )
    assert full.returncode == 2 and f"{tmp_path}: no space is left" in full.stderr
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "total free")(9, 9))
    assert f"{tmp_path}: not enough room" in cli("shrink", source, "--into", "new.db").refusal()
    assert list(files(tmp_path)) == [source.name]


def test_ctrl_c_inside_a_statement_leaves_nothing(source, tmp_path, monkeypatch):
    def compact(original, target, **_):
        target.touch()
        with connections.reading(original, "") as db:
            signal.setitimer(signal.ITIMER_REAL, 0.01)
            db.execute("WITH n (i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT max(i) FROM n")

    monkeypatch.setattr(copying, "compact", compact)
    earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        shrink(source, tmp_path / "new.db")
    signal.signal(signal.SIGALRM, earlier)
    assert list(files(tmp_path)) == [source.name]
