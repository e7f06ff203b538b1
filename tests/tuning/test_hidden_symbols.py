"""`record --keep` and `tune` where SQLite's own counters cannot be read. Those are the referee."""

import json
import shutil
import sys
from unittest.mock import patch

import pytest

from tests.tuning import planted
from tests.tuning.advisors import recorded
from tests.tuning.test_replay import INDEX, PROGRAMS
from workbench import record, tune
from workbench.base.errors import InputError
from workbench.recording.folder import open_recording

MORE_PROGRAMS = {
    "transactions that sqlite3 begins and ends": """
        db.isolation_level = "IMMEDIATE"
        db.create_function("twice", 1, lambda n: 2 * n)
        with db: db.execute("UPDATE notes SET score = twice(id) WHERE owner = 1")
        db.execute("DELETE FROM notes WHERE owner = 2"); db.rollback()
        db.execute("DELETE FROM notes WHERE owner = 3"); db.executescript("SELECT 1")
        db.execute("DELETE FROM notes WHERE owner = 4"); db.isolation_level = None
        db.set_trace_callback(len)
        db.execute("BEGIN"); db.execute("DELETE FROM notes WHERE owner = 5"); db.close()
        sqlite3.connect(sys.argv[1]).execute("SELECT * FROM notes WHERE owner < 9").fetchall()
    """,
    "triggers, and scripts that fail": """
        db.executescript('''CREATE TABLE log (a); CREATE TRIGGER t AFTER UPDATE ON notes
            BEGIN INSERT INTO log VALUES (new.id); END; UPDATE notes SET score = 1 WHERE id < 4;''')
        for middle in ("INSERT INTO notes (id) VALUES (1)", "SELECT absent"):
            try: db.executescript(f"DELETE FROM log WHERE a = 1; {middle}; DELETE FROM log")
            except sqlite3.Error: pass
        db.executemany("UPDATE notes SET score = ? WHERE id < 3", [[1], [1]])
        db.execute("SELECT * FROM log; -- all").fetchall()
    """,
    "connections that are dropped": """
        db.execute("PRAGMA journal_mode = WAL"); del db
        for n in range(3):
            with (db := sqlite3.connect(sys.argv[1])): db.execute("DELETE FROM notes WHERE id = 1")
            db.execute("INSERT INTO notes (id) VALUES (1)"); db.commit()
            db.execute("SELECT * FROM notes WHERE owner = ?", [n]).fetchall(); del db
    """,
    "a database shared in memory": """
        one, two = (sqlite3.connect("file:m?mode=memory&cache=shared", uri=True) for _ in "12")
        one.execute("CREATE TABLE notes (owner)"); two.execute("SELECT * FROM notes").fetchall()
        with one: one.execute("INSERT INTO notes VALUES (1)")
        two.execute("SELECT * FROM notes").fetchall()
    """,
}
REPEATABLE = {name: code for name, code in PROGRAMS.items() if "threads" not in name}


def tune_without_symbols(*given):
    with patch("workbench.tuning.replays.library", lambda: None):
        return tune(*given)


@pytest.mark.parametrize("name", REPEATABLE | MORE_PROGRAMS)
def test_a_recording_is_the_same(name, keep, folder, database, python_without_symbols):
    def replayed(python):
        shutil.rmtree(folder, ignore_errors=True)
        database.write_bytes(start)
        live = keep((REPEATABLE | MORE_PROGRAMS)[name], python=python)
        copies = {entry["copy"] for entry in open_recording(folder).entries() if "copy" in entry}
        return live.value("pages_touched"), len(copies), tune(folder, INDEX).to_json()

    start = database.read_bytes()
    (pages, *expected), (unseen, *found) = map(replayed, (sys.executable, python_without_symbols))
    assert (pages > 0, unseen) == (True, None)
    assert found == expected


def test_they_are_not_blamed_for_a_program_with_no_sql(python_without_symbols):
    with pytest.raises(InputError, match="It sees the sqlite3 module"):
        record([python_without_symbols, "-c", "pass"])


def test_threads_that_compete_are_replayed_in_their_order(keep, folder, python_without_symbols):
    live = keep(PROGRAMS["threads that compete"], python=python_without_symbols)
    found = tune_without_symbols(folder, INDEX)
    assert (found.not_replayed, found.unchanged.rows_read) == ((), live.value("rows_read"))


@pytest.mark.parametrize("name", planted.PLANTED)
def test_the_advice_is_the_same(name, tmp_path):
    recorded(name, tmp_path)
    expected, found = tune(tmp_path / name), tune_without_symbols(tmp_path / name)
    assert [each.sql for each in found.advice] == [each.sql for each in expected.advice]
    assert [each.index for each in found.unread] == [each.index for each in expected.unread]
    assert found.unchanged.wal_bytes == expected.unchanged.wal_bytes
    assert found.unchanged.vm_steps == pytest.approx(expected.unchanged.vm_steps, rel=0.05)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts a thread's reads")
def test_an_index_that_saves_steps_and_costs_more_in_pages_is_not_recommended(keep, folder):
    keep("db.execute('SELECT max(body) FROM notes WHERE score < 300').fetchall()")
    index = "CREATE INDEX by_score ON notes(score)"
    [expected], [found] = tune(folder, index).changes, tune_without_symbols(folder, index).changes
    assert found.after.vm_steps < found.before.vm_steps
    assert not found.recommended and not expected.recommended
    assert found.after.page_reads == pytest.approx(expected.after.pages_touched, rel=0.01)


def test_what_was_not_counted_is_missing_and_is_said_to_be(lookups, monkeypatch):
    found = tune_without_symbols(lookups, INDEX)
    assert json.loads(found.to_json())["unchanged"]["pages_touched"] is None
    assert "Pages touched were not seen" in str(found) and "pages touched" not in found.sql
    monkeypatch.setattr("workbench.tuning.meters._THREAD_IO", str(lookups / "absent"))
    found = tune_without_symbols(lookups, INDEX)
    assert (found.unchanged.page_reads, found.changes[0].recommended) == (None, True)
    assert "leaves pages out" in str(found)
    assert set(found.to_frame().metric) == {"vm_steps", "wal_bytes", "file_bytes"}


def test_written_bytes_outlast_checkpoints_and_rollbacks(keep, folder):
    keep("""
        db.execute("PRAGMA synchronous = OFF")
        add = "INSERT INTO notes (owner) VALUES (?)"
        db.execute("BEGIN"); db.execute("UPDATE notes SET score = 0"); db.rollback()
        db.executemany(add, [[n] for n in range(1200)])
        for n in range(30): db.execute(add, [n]); db.execute("PRAGMA wal_checkpoint")
    """)
    expected, found = tune(folder, INDEX), tune_without_symbols(folder, INDEX)
    assert found.unchanged.wal_bytes == expected.unchanged.wal_bytes > 1230 * 4096


def test_the_clock_is_the_recorded_one(keep, folder):
    schema = """CREATE TABLE log (at DEFAULT CURRENT_TIMESTAMP, exact);
        CREATE INDEX by_day ON log(date(at))"""
    code = """
        db.execute("PRAGMA trusted_schema = OFF")
        db.execute("INSERT INTO log (exact) VALUES (julianday())")
        db.execute("SELECT strftime('%f'), * FROM log WHERE date(at) = date('NOW')").fetchall()
    """
    keep(code, schema)
    expected, found = tune(folder, "ANALYZE"), tune_without_symbols(folder, "ANALYZE")
    assert found.not_replayed == expected.not_replayed and len(found.not_replayed) == 2
    assert (found.unchanged.rows_read, found.changes[0].identical) == (1, True)
