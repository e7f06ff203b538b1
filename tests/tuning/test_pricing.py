"""What is in the price: no set-up, no WAL in memory, and reads on a real file if one is given."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.tuning.test_hidden_symbols import tune_without_symbols
from workbench import tune

INDEX = "CREATE INDEX by_owner ON notes(owner)"
SUITE = """
    db.execute("PRAGMA synchronous = OFF")
    for n in range(200): db.execute("INSERT INTO notes (owner) VALUES (?)", [n])
    db.execute("SELECT 'body'").fetchall()
    db.execute("SELECT body FROM notes WHERE owner = 1").fetchall()
    db.execute("INSERT INTO notes (owner) VALUES (?)", [1])
    db.execute("SELECT 'teardown'").fetchall()
    db.execute("SELECT score FROM notes WHERE owner = 2 LIMIT 1").fetchall()
"""
TINY = """
    db = sqlite3.connect(":memory:")
    db.execute("CREATE TABLE notes (id INTEGER PRIMARY KEY, owner INT, score INT, body TEXT)")
    db.execute("INSERT INTO notes VALUES (1, 1, 1, 'fixture')")
    for n in range(9): db.execute("SELECT body FROM notes WHERE owner = ?", [n]).fetchall()
"""


def with_phases(folder, phases):
    """Each takes the place of a statement."""
    log, manifest, lines = folder / "journal.jsonl", folder / "recording.json", []
    for entry in map(json.loads, log.read_text().splitlines()):
        if entry.get("sql") in phases:
            lines += [{"op": "phase", "pid": 7, "setup": phases[entry["sql"]]}, {"op": "later"}]
        lines.append(entry | {"pid": 7} if entry["op"] == "open" else entry)
    log.write_text("".join(json.dumps(entry) + "\n" for entry in lines))
    about = json.loads(manifest.read_text())
    about["files"][log.name] = log.stat().st_size
    manifest.write_text(json.dumps(about))
    return folder


def test_setup_is_left_out_of_the_price_and_still_checked(keep, folder):
    keep(SUITE)
    whole = tune(folder, INDEX)
    assert (whole.setup, whole.sql) == (None, "")
    with_phases(folder, {"SELECT 'body'": False, "SELECT 'teardown'": True})
    found = tune(folder)
    assert (found.unchanged.statements, found.setup.statements) == (3, 203)
    assert found.unchanged.wal_bytes + found.setup.wal_bytes == whole.unchanged.wal_bytes
    assert [each.kind for each in found.advice] == ["sql"] and "notes(owner)" in found.sql
    assert "left 203 of the tests' set-up" in str(found)
    [other] = tune(folder, "CREATE INDEX i ON notes(owner, score DESC)").changes
    assert other.altered == ("SELECT score FROM notes WHERE owner = ? LIMIT ?",)


def test_a_log_with_no_test_body_has_no_setup(keep, folder):
    keep(SUITE)
    assert tune(with_phases(folder, {"SELECT 'body'": True}), INDEX).setup is None


@pytest.mark.parametrize("tuned", [tune, tune_without_symbols])
def test_a_database_in_memory_writes_no_wal(tuned, keep, folder):
    keep(TINY + "    db.commit()")
    [proof] = tuned(folder, INDEX).changes
    assert proof.before.wal_bytes == proof.after.wal_bytes == 0


def test_reads_are_priced_on_a_copy_of_a_real_file(cli, keep, folder, database):
    keep(TINY)
    before = database.read_bytes(), sorted(database.parent.iterdir())
    assert tune(folder).sql == ""
    found = tune(folder, database=database)
    assert "notes(owner)" in found.sql and found.not_replayed == ()
    assert found.unchanged.rows_read == 9 * 20
    assert found.sql.splitlines()[-1] in cli("tune", folder, "--database", database).out
    assert (database.read_bytes(), sorted(database.parent.iterdir())) == before


def test_writes_keep_their_price_beside_a_real_file(keep, folder, database):
    keep(SUITE)
    [own], [real] = (tune(folder, INDEX, database=each).changes for each in (None, database))
    assert real.after.wal_bytes == own.after.wal_bytes > own.before.wal_bytes
    assert real.before.statements == own.before.statements


def test_a_file_that_is_not_the_programs_is_refused(cli, lookups, tmp_path):
    with closing(sqlite3.connect(tmp_path / "other")) as db:
        db.execute("CREATE TABLE other (a)")
    (tmp_path / "text").write_text("no database")
    for name, cause in {"other": "no such table", "text": "SQLite", "absent": "absent"}.items():
        assert cause in cli("tune", lookups, "--database", tmp_path / name).refusal()


def test_a_replay_counts_the_pages_that_the_program_maps_into_memory(keep, folder):
    keep("""
        db.execute("PRAGMA mmap_size = 100000000").fetchall()
        for _ in range(20):
            db.execute("SELECT count(*) FROM notes WHERE score = 7").fetchall()
    """)
    found = tune(folder, "ANALYZE")
    assert found.unchanged.pages_touched > 20 * 10 and not found.not_replayed
