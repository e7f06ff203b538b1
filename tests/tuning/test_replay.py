"""An unchanged replay is the program's own run, or says where it is not."""

import json
import signal
import stat
import subprocess
import time

import pytest

from tests.support import ROOT, command, needs_node
from workbench import record, tune
from workbench.base.errors import InputError

INDEX = "CREATE INDEX by_owner ON notes(owner)"
FOR_HOURS = """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1e13)
    SELECT count(*) FROM n"""
PROGRAMS = {
    "every kind of value": """
        values = [None, -2**63, 1.5, float("inf"), "é\\0'", b"\\xff", True]
        db.executemany("INSERT INTO notes (body) VALUES (?)", [[v] for v in values])
        for v in values:
            db.execute("SELECT id FROM notes WHERE body IS :v", {"v": v}).fetchall()
    """,
    "rollbacks and errors": """
        db.execute("BEGIN"); db.execute("DELETE FROM notes WHERE owner = 1")
        db.execute("SAVEPOINT s"); db.execute("DELETE FROM notes"); db.execute("ROLLBACK TO s")
        db.commit()
        db.execute("BEGIN"); db.execute("DELETE FROM notes WHERE owner = 2"); db.rollback()
        try: db.execute("INSERT INTO notes (id) VALUES (2)")
        except sqlite3.IntegrityError: pass
        db.execute("SELECT * FROM notes WHERE owner < 3").fetchall()
    """,
    "a reader keeps its snapshot": """
        db.execute("PRAGMA journal_mode = WAL")
        other = sqlite3.connect(sys.argv[1])
        db.execute("BEGIN"); db.execute("SELECT * FROM notes WHERE owner = 1").fetchall()
        with other: other.execute("DELETE FROM notes WHERE owner = 1")
        db.execute("SELECT * FROM notes WHERE owner = 1").fetchall(); db.commit()
        db.execute("SELECT id FROM notes WHERE owner = 1").fetchall()
    """,
    "cursors left half read": """
        outer = db.execute("SELECT id, body FROM notes")
        for id, _ in outer.fetchmany(5):
            db.execute("SELECT * FROM notes WHERE owner = ?", [id]).fetchone()
        outer.fetchone()
    """,
    "threads that compete": """
        import threading
        def work(n):
            mine = sqlite3.connect(sys.argv[1], timeout=60)
            mine.execute("PRAGMA synchronous = OFF")
            for _ in range(25):
                with mine:
                    mine.execute("INSERT INTO notes (owner) VALUES (-1)")
                    mine.execute("SELECT id FROM notes WHERE owner = -1").fetchall()
        threads = [threading.Thread(target=work, args=[n]) for n in range(3)]
        [t.start() for t in threads]; [t.join() for t in threads]
    """,
    "a delete that cascades, and would delete more if it ran again": """
        db.execute("PRAGMA foreign_keys = ON")
        db.execute("CREATE TABLE tags (note REFERENCES notes ON DELETE CASCADE)")
        db.execute("INSERT INTO tags SELECT id FROM notes")
        db.execute("DELETE FROM notes WHERE id < (SELECT min(id) + 3 FROM notes)")
        db.execute("SELECT * FROM tags").fetchall()
    """,
    "a schema made and altered in memory": """
        db = sqlite3.connect(":memory:")
        db.executescript("CREATE TABLE notes (owner); CREATE TABLE t (a); INSERT INTO t VALUES (1)")
        db.execute("INSERT INTO notes SELECT a FROM t")
        db.executescript("DROP TABLE t; ALTER TABLE notes ADD b DEFAULT 2")
        db.execute("SELECT * FROM notes").fetchall()
    """,
}


def assert_repeats(live, folder, change=INDEX):
    found = tune(folder, change)
    totals = live.by_statement().sum(numeric_only=True)
    assert found.not_replayed == ()
    assert found.unchanged.statements == totals["calls"] > 0
    assert found.unchanged.rows_read == totals["rows_read"] > 0
    assert found.changes[0].identical


@pytest.mark.parametrize("name", PROGRAMS)
def test_repeats_a_python_program(name, keep, folder):
    assert_repeats(keep(PROGRAMS[name]), folder)


@pytest.mark.parametrize("module", ["node:sqlite", "better-sqlite3"])
def test_repeats_a_node_program(module, database, folder):
    needs_node(module)
    program = f"""
        const found = require(require.resolve({module!r}, {{ paths: [{str(ROOT)!r}] }}));
        const db = new (found.DatabaseSync ?? found)(process.argv[1]);
        db.exec("BEGIN");
        db.prepare("INSERT INTO notes VALUES (NULL, :o, 1.5, :b)").run({{ o: 3n, b: "é" }});
        db.exec("COMMIT");
        db.prepare("SELECT * FROM notes WHERE owner = ?").all(3);
        db.prepare("SELECT id FROM notes WHERE owner = ?").get(4);
        for (const row of db.prepare("SELECT * FROM notes").iterate()) if (row.id > 4) break;
    """
    assert_repeats(record(["node", "-e", program, database], keep=folder), folder)


def test_node_pays_as_in_record_for_a_loop_left_early_and_a_query_that_fails(database, folder):
    needs_node("node:sqlite")
    program = """
        const db = new (require("node:sqlite").DatabaseSync)(process.argv[1]);
        db.function("small", (n) => { if (n > 500) throw Error(); return n; });
        for (const row of db.prepare("SELECT id FROM notes WHERE id % 900 = 1").iterate()) {
          try { db.prepare("SELECT small(id) FROM notes").all(); } catch {}
          break;
        }
    """
    live = record(["node", "-e", program, database], keep=folder)
    [proof] = tune(folder, "CREATE INDEX by_score ON notes(score)").changes
    assert 2000 < live.value("vm_steps") == pytest.approx(proof.before.vm_steps, abs=100)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("db.create_function('mine', 1, abs); q = 'mine(score)'", "mine"),
        ("q = 'random()'", "random"),
        ("q = 'CURRENT_TIMESTAMP'", "clock"),
        ("q = \"strftime('%f', 'now')\"", "clock"),
    ],
)
def test_names_what_it_cannot_repeat(code, cause, keep, folder):
    keep(
        f"{code}\nfor _ in 'ab': db.execute(f'SELECT {{q}} FROM notes WHERE owner = 1').fetchall()"
    )
    found = tune(folder, INDEX)
    [inexact] = found.not_replayed
    assert (inexact.calls, cause in inexact.reason) == (2, True), inexact
    assert "Not replayed as it ran" in str(found)


def test_a_function_that_the_replay_lacks_is_named_and_left_unchecked(keep, folder):
    """An aggregate is not recorded, and so is as absent as an extension's function."""
    keep("""
        class Seven:
            def step(self, _): pass
            def finalize(self): return 7
        db.create_aggregate("seven", 1, Seven)
        for column in ("seven(id)", "seven(id)", "id"):
            db.execute(f"SELECT {column} FROM notes WHERE owner = 1").fetchall()
    """)
    found = tune(folder, INDEX)
    [inexact] = found.not_replayed
    assert (inexact.calls, inexact.reason) == (2, "failed 2 times: no such function: seven")
    assert found.changes[0].unchecked == (inexact.statement,)


def test_a_rewrite_of_what_cannot_be_checked_is_not_recommended(keep, folder):
    keep("db.create_function('mine', 1, abs)\ndb.execute('SELECT mine(id) FROM notes').fetchall()")
    [proof] = tune(folder, rewrites={"FROM notes": "FROM notes WHERE id < 9"}).changes
    assert not proof.identical and not proof.recommended


def test_writes_only_to_its_copies(keep, folder, database, tmp_path):
    attached, vacuumed, asked = (tmp_path / f"{name}.db" for name in ("side", "backup", "asked"))
    keep(f"""
        db.execute("ATTACH ? AS side", [{str(attached)!r}])
        db.execute("CREATE TABLE side.t AS SELECT * FROM notes")
        db.execute("VACUUM INTO '{vacuumed}'")
        db.execute("SELECT * FROM side.t WHERE owner = 1").fetchall()
    """)
    attached.unlink(), vacuumed.unlink()
    files = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert tune(folder, INDEX).unchanged.rows_read == 20
    for change in (f"VACUUM INTO '{asked}'", f"ATTACH '{database}' AS x; DELETE FROM x.notes"):
        with pytest.raises(InputError):
            tune(folder, change)
    assert files == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_a_recording_is_private_and_says_so(cli, database, folder):
    code = f"import sqlite3; sqlite3.connect({str(database)!r}).execute('SELECT * FROM notes')"
    arguments = "record", "--keep", folder, "--", command()[0], "-c", code
    assert "only you can read it" in cli(*arguments).err
    assert {stat.S_IMODE(p.stat().st_mode) & 0o077 for p in (folder, *folder.iterdir())} == {0}
    assert "exists" in cli(*arguments).refusal()


def test_a_cut_off_recording_is_refused(cli, lookups):
    for name in json.loads((lookups / "recording.json").read_text())["files"] | {
        "recording.json": 0
    }:
        whole = (lookups / name).read_bytes()
        (lookups / name).write_bytes(whole[: len(whole) // 2])
        assert name in cli("tune", lookups).refusal()
        (lookups / name).write_bytes(whole)


def test_a_newer_recording_is_refused(cli, lookups):
    (lookups / "recording.json").write_text('{"format": 2}')
    assert "format" in cli("tune", lookups).refusal()


def test_a_recording_of_no_work_is_refused(cli, keep, folder):
    keep("db.execute('PRAGMA user_version')")
    assert "nothing in it can be replayed" in cli("tune", folder).refusal()


@pytest.mark.parametrize("name", ["tune", "try-fix"])
def test_ctrl_c_stops_a_query_that_would_run_for_hours(name, lookups, database, tmp_path):
    arguments = {
        "tune": [lookups, "--change", FOR_HOURS],
        "try-fix": [database, "--query", FOR_HOURS, "--index", INDEX],
    }[name]
    (scratch := tmp_path / "scratch").mkdir()
    with subprocess.Popen(
        command(name, *arguments),
        env={"TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not any(scratch.iterdir()):
            time.sleep(0.05)
        time.sleep(1.5)
        process.send_signal(signal.SIGINT)
        try:
            assert b"Traceback" not in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert (process.returncode, list(scratch.iterdir())) == (130, [])
