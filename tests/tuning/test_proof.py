"""What a given change costs, and whether it is recommended."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.tuning.conftest import OPENING
from workbench import try_fix, tune
from workbench.base.errors import InputError

INDEX = "CREATE INDEX by_owner ON notes(owner)"


def test_prices_reads_and_writes_with_both_plans(lookups):
    [proof] = tune(lookups, INDEX).changes
    read, write = proof.statements
    assert proof.recommended and proof.identical
    assert read.after.vm_steps < read.before.vm_steps / 20
    assert read.plan_before == ("SCAN notes",) and "by_owner" in read.plan_after[0]
    assert write.after.wal_bytes - write.before.wal_bytes >= 20 * 4096
    assert proof.after.file_bytes > proof.before.file_bytes
    assert proof.before.rows_read == proof.after.rows_read == 400


@pytest.mark.parametrize(
    "change", ["CREATE INDEX i ON notes(body)", "ANALYZE", "PRAGMA cache_size = 9", "SELECT 1"]
)
def test_a_change_that_gains_nothing_is_not_recommended(change, lookups):
    found = tune(lookups, change)
    assert (found.changes[0].identical, found.changes[0].recommended, found.sql) == (
        True,
        False,
        "",
    )


@pytest.mark.parametrize(
    ("change", "altered"),
    [
        ("DELETE FROM notes WHERE owner = 3", "SELECT body"),
        ("DELETE FROM notes WHERE owner = 77", "the contents of"),
        ("CREATE UNIQUE INDEX one ON notes(body)", "INSERT"),
    ],
)
def test_a_change_that_alters_anything_is_never_recommended(change, altered, lookups):
    [proof] = tune(lookups, f"{change}; {INDEX}").changes
    assert proof.after.vm_steps < proof.before.vm_steps / 2
    assert (proof.identical, proof.recommended) == (False, False)
    assert any(each.startswith(altered) for each in proof.altered)


def test_an_order_that_was_not_asked_for_is_reported_apart(keep, folder):
    keep("db.execute('SELECT id FROM notes WHERE owner = 1').fetchall()")
    found = tune(folder, "CREATE INDEX i ON notes(owner, score)")
    [proof] = found.changes
    assert (proof.recommended, proof.altered, len(proof.reordered)) == (True, (), 1)
    assert "another order" in found.sql and "but for the order of some rows" in repr(found)


def test_other_rows_within_a_limit_are_an_altered_answer(keep, folder):
    keep("db.execute('SELECT id FROM notes WHERE owner = 1 LIMIT 3').fetchall()")
    assert tune(folder, "CREATE INDEX i ON notes(owner, score)").changes[0].identical is False


@pytest.mark.parametrize(
    ("rewrite", "identical"),
    [
        ("id < 30 ORDER BY id", True),
        ("id < 29 ORDER BY id", False),
        ("id < 30 ORDER BY -id", False),
    ],
)
def test_a_rewrite_has_to_keep_the_rows_and_their_order(rewrite, identical, keep, folder):
    keep("db.execute('SELECT body FROM notes WHERE id + 0 < 30 ORDER BY id').fetchall()")
    [proof] = tune(folder, rewrites={"id + 0 < 30 ORDER BY id": rewrite}).changes
    assert (proof.identical, proof.recommended) == (identical, identical)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--change", "CREATE INDEX i ON absent(a)"], "no such table"),
        (["--change", "CREAT"], "syntax error"),
        (["--change", " -- "], "no SQL"),
        (["--query", "FROM elsewhere", "--rewrite", "FROM notes"], "no statement"),
        (["--query", "FROM notes", "--rewrite", "FROM FROM"], "syntax error"),
        (["--query", "FROM notes"], "--rewrite"),
    ],
)
def test_bad_changes_are_refused(arguments, cause, cli, lookups):
    assert cause in cli("tune", lookups, *arguments).refusal()


def test_every_form_shows_the_change_as_text_and_no_values(cli, lookups):
    change = 'CREATE INDEX "<b>```$x^$\x1b" ON notes(owner)'
    found = tune(lookups, change)
    markdown = cli("tune", lookups, "--change", change, "--markdown").out
    document = cli("tune", lookups, "--change", change, "--json").out
    assert json.loads(document)["changes"][0]["after"]["vm_steps"] > 0
    assert "````sql" in markdown and "<b>" not in found._repr_html_()
    for shown in (str(found), markdown, document, found._repr_html_()):
        assert "secret" not in shown and "SCAN notes" in shown
    assert "\x1b" not in str(found) + markdown
    assert len(found.to_frame()) == 4
    found.plot().canvas.draw()


def test_try_fix_takes_any_sqlite_file(database):
    before = database.read_bytes()
    trial = try_fix(database, "SELECT id FROM notes WHERE owner = :o", index=INDEX, params={"o": 1})
    assert trial.after.vm_steps < trial.before.vm_steps / 20
    assert database.read_bytes() == before


def test_a_change_that_adds_nothing_to_the_best_is_left_out_of_the_advice(lookups):
    found = tune(lookups, ["CREATE INDEX wider ON notes(owner, id, score)", INDEX])
    assert all(each.recommended for each in found.changes)
    assert [each.sql for each in found.advice] == [INDEX]


@pytest.mark.parametrize(("old", "identical"), [("distinct", True), ("whole", False)])
def test_an_empty_rewrite_gets_a_verdict(old, identical, cli, keep, folder):
    query = "SELECT DISTINCT body FROM notes WHERE id > ?"
    keep(f"db.execute({query!r}, [0]).fetchall()")
    old = query if old == "whole" else old
    found = tune(folder, rewrites={old: ""})
    assert (found.changes[0].identical, found.changes[0].recommended) == (identical, identical)
    assert "with nothing" in cli("tune", folder, "--query", old, "--rewrite", "").out
    found.plot()


def test_a_rewrite_is_advised_as_a_comment_and_matches_whole_tokens(keep, folder):
    keep("""db.execute('''UPDATE notes SET body = 'id + 0' WHERE "id"+0 = 1''')""")
    found = tune(folder, rewrites={"ID + 0": "id -- by its key"})
    assert found.changes[0].recommended
    assert all(line.startswith("-- ") for line in found.sql.splitlines())


@pytest.mark.parametrize("sql", ["SELECT '\0'", "SELECT '\udcff'", None, " ; -- "])
def test_what_is_no_sql_is_refused(sql, lookups, database):
    for attempt in (
        lambda: tune(lookups, [sql]),
        lambda: tune(lookups, rewrites={sql: "1"}),
        lambda: try_fix(database, sql, index=INDEX),
        lambda: try_fix(database, "SELECT 1", index=[sql]),
    ):
        with pytest.raises(InputError):
            attempt()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--rewrite", ""], "holds no SQL"),
        (["--index", INDEX, "--set", f"n={2**63}"], "too large"),
        (["--index", "EXPLAIN PRAGMA query_only = 0"], "may only change"),
        (["--rewrite", "WITH n AS (SELECT 1) DELETE FROM notes"], "may only read"),
        (["--rewrite", "SELECT 1; SELECT 2"], "one statement"),
    ],
)
def test_try_fix_refuses_odd_arguments(options, cause, cli, database):
    assert cause in cli("try-fix", database, "--query", "SELECT 1", *options).refusal()


@pytest.mark.parametrize(
    "source",
    ["json_each('[1, 2]')", "five('note')", "four WHERE four MATCH 'note'", "boxes"],
)
def test_try_fix_reads_virtual_tables(source, database):
    with closing(sqlite3.connect(database)) as db:
        db.executescript("""
            CREATE VIRTUAL TABLE five USING fts5(a); INSERT INTO five VALUES ('note'), ('a note');
            CREATE VIRTUAL TABLE four USING fts4(a); INSERT INTO four SELECT a FROM five;
            CREATE VIRTUAL TABLE boxes USING rtree(id, a, b);
            INSERT INTO boxes VALUES (1, 1, 2), (2, 1, 2)""")
    trial = try_fix(database, f"SELECT * FROM {source}", index=INDEX)
    assert (trial.identical, trial.after.rows) == (True, 2)


@pytest.mark.parametrize(("mode", "rows"), [("WAL", 1000), ("DELETE", 2000)])
def test_try_fix_reads_what_a_killed_program_committed_and_leaves_no_file(mode, rows, database):
    program = f"""{OPENING}import os
db.executescript("PRAGMA journal_mode = {mode}; PRAGMA cache_size = 1; BEGIN")
db.execute("DELETE FROM notes WHERE id > 1000")
{"db.commit()" if mode == "WAL" else ""}
os._exit(0)"""
    subprocess.run([sys.executable, "-c", program, database], check=True)
    database.with_name(f"{database.name}-shm").unlink(missing_ok=True)
    files = {path: path.read_bytes() for path in database.parent.iterdir()}
    assert len(files) == 2
    assert try_fix(database, "SELECT id FROM notes ORDER BY id", index=INDEX).after.rows == rows
    assert files == {path: path.read_bytes() for path in database.parent.iterdir()}
