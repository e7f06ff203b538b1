"""Each kind of waste is named first, and following its advice leaves nothing to find."""

import json
import sqlite3
import sys
from contextlib import closing
from textwrap import dedent

import pytest

from tests.support import needs_node
from workbench import Results, compare, record

SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE author (id INTEGER PRIMARY KEY, email TEXT, team INT);
CREATE TABLE book (id INTEGER PRIMARY KEY, author INT REFERENCES author ON DELETE CASCADE,
    state, year, title, views DEFAULT 0);
CREATE INDEX book_by_author ON book (author);
CREATE INDEX book_by_state ON book (state);
CREATE TABLE review (id INTEGER PRIMARY KEY, book INT REFERENCES book ON DELETE CASCADE);
CREATE VIEW titles AS SELECT b.title, b.year FROM book AS b;
CREATE TABLE rate_limit (name, most);
CREATE TABLE tag (name);
WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 2000)
INSERT INTO author SELECT i, 'reader' || i || '@example.com', i % 100 FROM n;
INSERT INTO book SELECT id, id, 'sold', id, 'title ' || id, 0 FROM author;
INSERT INTO review SELECT id, id FROM book;
INSERT INTO rate_limit SELECT email, id FROM author;
INSERT INTO tag SELECT email FROM author LIMIT 12;
"""
OPENING = """import sqlite3, sys, threading, time
def connect(**options):
    db = sqlite3.connect(sys.argv[1], isolation_level=None, **options)
    db.executescript("PRAGMA synchronous = OFF; PRAGMA foreign_keys = ON")
    return db
db = connect()
def each(sql, times=20):
    for n in range(times):
        db.execute(sql, [n + 1] * sql.count("?")).fetchall()
"""
WORDS = """CREATE VIRTUAL TABLE words USING fts5 (title, content = book);
INSERT INTO words (words) VALUES ('rebuild');"""
REINDEX = """CREATE TRIGGER reindex_book AFTER UPDATE {} ON book BEGIN
    INSERT INTO words (words, rowid, title) VALUES ('delete', old.id, old.title);
    INSERT INTO words (rowid, title) VALUES (new.id, new.title); END"""


@pytest.fixture
def library(tmp_path):
    def change(script):
        with closing(sqlite3.connect(tmp_path / "é books.sqlite")) as db:
            db.executescript(f"PRAGMA synchronous = OFF; {script}")

    def run(code, schema=""):
        change(schema)
        return record([sys.executable, "-c", OPENING + dedent(code), tmp_path / "é books.sqlite"])

    change(SCHEMA)
    return run


def causes(results):
    return [each.cause for each in results.findings]


@pytest.mark.parametrize(
    ("sql", "cause", "table"),
    [
        ("SELECT a.id FROM author AS a WHERE a.email = ?", "missing-index", "author"),
        ("SELECT most FROM rate_limit WHERE name = ?", "missing-index", "rate_limit"),
        ("SELECT title FROM titles WHERE year = ?", "missing-index", "book"),
        ("SELECT title FROM book ORDER BY year DESC LIMIT 5 OFFSET 0", "missing-index", "book"),
        ("SELECT id FROM author WHERE lower(email) = ?", "missing-index", "author"),
        ("SELECT count(*) FROM author WHERE team = ?", "missing-index", "author"),
        ("UPDATE book SET views = 1 WHERE year = ?", "missing-index", "book"),
        ("SELECT title FROM book WHERE state = 'sold' AND year = ?", "wrong-index", "book"),
        ("DELETE FROM book WHERE id = ?", "foreign-key-scan", "review"),
        ("DELETE FROM author WHERE id = ? + 100", "foreign-key-scan", "review"),
    ],
)
def test_rows_that_are_visited_in_vain_name_their_table_and_an_index(library, sql, cause, table):
    (found,) = library(f"each({sql!r})").findings
    assert (found.cause, found.evidence["table"]) == (cause, table)
    assert library(f"each({sql.replace('100', '200')!r})", found.evidence["index"]).findings == ()


@pytest.mark.parametrize(
    ("cause", "wasteful", "mended"),
    [
        (
            "offset-paging",
            "each('SELECT * FROM book ORDER BY id LIMIT 1900, 20')",
            "each('SELECT * FROM book WHERE id > 1900 + ? ORDER BY id LIMIT 20')",
        ),
        (
            "lookups-in-a-loop",
            """for (id,) in db.execute("SELECT id FROM book WHERE id <= 40"):
                id % 4 and db.execute("SELECT * FROM author WHERE id = ?", [id]).fetchall()""",
            "each('SELECT * FROM book JOIN author ON author.id = author WHERE book.id <= 40', 1)",
        ),
        (
            "lookups-in-a-loop",
            "each('SELECT * FROM author WHERE id = ?', 300)",
            "each('SELECT * FROM author WHERE id <= 300', 1)",
        ),
        (
            "commit-per-row",
            "db.executemany('INSERT INTO tag VALUES (?)', [[n] for n in range(40)])",
            "each('BEGIN', 1); each('INSERT INTO tag VALUES (?)', 99); db.commit()",
        ),
        (
            "commit-per-row",
            """for n in range(200):
                each("BEGIN", 1); each("INSERT INTO tag VALUES (?)", 2); db.commit()""",
            """for n in range(200):
                db.execute("SELECT * FROM book WHERE id > ? LIMIT 9", [n]).fetchall()
                each("INSERT INTO tag VALUES (?)", 1)""",
        ),
        (
            "repeated-read",
            "each('SELECT * FROM tag', 80)",
            """other = connect()
            for n in range(80):
                other.execute("INSERT INTO review VALUES (NULL, 1)")
                each("SELECT * FROM tag", 1)""",
        ),
        (
            "full-scan",
            """each("SELECT id FROM book WHERE title LIKE '%x' || ?")""",
            "each('SELECT state, count(*) FROM book GROUP BY 1', 1); each('SELECT * FROM book', 3)",
        ),
        (
            "read-then-write",
            """each("BEGIN", 1); each("SELECT * FROM tag", 1); connect().execute("DELETE FROM tag")
            try: db.execute("INSERT INTO tag VALUES (1)")
            except sqlite3.OperationalError: pass""",
            """each("BEGIN IMMEDIATE", 1); each("SELECT * FROM tag", 1)
            db.execute("INSERT INTO tag VALUES (1)"); db.commit()""",
        ),
    ],
)
def test_a_habit_is_named_and_its_cure_is_not(library, cause, wasteful, mended):
    def program(code):
        return code.replace("\n" + " " * 12, "\n")

    assert causes(library(program(wasteful))) == [cause]
    assert causes(library(program(mended))) == []


def test_a_foreign_key_whose_index_has_another_type_is_not_told_to_get_one(library):
    schema = """CREATE TABLE lamp (shelf INT REFERENCES shelf);
        CREATE TABLE shelf (id INTEGER PRIMARY KEY); INSERT INTO shelf SELECT id FROM book;
        CREATE TABLE box (shelf TEXT REFERENCES shelf); CREATE INDEX by_shelf ON box (shelf);
        INSERT INTO box SELECT 999 FROM book"""
    (found,) = library("each('DELETE FROM shelf WHERE id = ?')", schema).findings
    assert found.cause == "foreign-key-scan" and "with the type" in found.advice
    assert found.evidence["index"] == "CREATE INDEX lamp_by_shelf ON lamp(shelf)"


def test_one_index_is_advised_where_it_serves_two_statements(library):
    sql = "SELECT id FROM book WHERE year = ?"
    (found,) = library(f"each('{sql}', 40); each('{sql} AND title = ?')").findings
    assert "ON book(year, title)" in found.advice and found.evidence["other_statements"] == [sql]


def test_small_tables_and_lists_of_values_are_no_finding(library):
    code = """
        each("SELECT * FROM tag WHERE name > ? ORDER BY name", 49)
        db.execute("BEGIN")
        db.execute("INSERT INTO tag VALUES " + ",".join(["(1)"] * 3000))
    """
    assert causes(library(code)) == []


def test_a_trigger_that_copies_unchanged_columns_is_named(library):
    views = "each('UPDATE book SET views = views + 1 WHERE id = ?', 40)"
    (found,) = library(views, WORDS + REINDEX.format("")).findings
    assert found.evidence["trigger"] == "reindex_book" and "UPDATE OF id, title" in found.advice
    assert causes(library("each('UPDATE book SET title = ? WHERE id = ?', 40)")) == []
    assert causes(library(views, f"DROP TRIGGER reindex_book; {REINDEX.format('OF title')}")) == []


def test_a_trigger_that_scans_is_named_and_a_log_of_changes_is_not(library):
    log = "CREATE TRIGGER log AFTER UPDATE ON book BEGIN INSERT INTO tag VALUES (old.title); END"
    views = "each('UPDATE book SET views = 1 WHERE id = ?', 40)"
    assert causes(library(views, log)) == []
    recount = """CREATE TRIGGER recount AFTER UPDATE ON book BEGIN
        UPDATE author SET team = (SELECT count(*) FROM review WHERE book = new.id)
        WHERE id = 1; END"""
    (found,) = library(views, recount).findings
    assert (found.cause, found.evidence["trigger"]) == ("trigger-work", "recount")
    assert "ON review(book)" in found.advice


def test_a_full_text_table_that_is_searched_by_a_column_is_named(library):
    schema = "CREATE VIRTUAL TABLE words USING fts5 (id, title);"
    schema += "INSERT INTO words SELECT id, 1 FROM book"
    (found,) = library("each('DELETE FROM words WHERE id = ?')", schema).findings
    assert (found.cause, found.evidence["table"]) == ("full-scan", "words")
    trigger = """CREATE TRIGGER forget AFTER DELETE ON review BEGIN
        DELETE FROM words WHERE id = old.book; END"""
    (found,) = library("each('DELETE FROM review WHERE id = ?')", trigger).findings
    assert found.evidence["trigger"] == "forget" and "rowid" in found.advice


def test_a_queue_that_locks_for_each_item_is_not_told_to_batch(library):
    code = "for n in range(99): each('BEGIN IMMEDIATE', 1); each('{}', 1); db.commit()"
    assert causes(library(code.format("INSERT INTO tag VALUES (?)"))) == []


def test_a_lock_that_is_held_across_slow_work_names_its_holder_and_its_victim(library):
    results = library("""
        def write(): db.execute("INSERT INTO tag VALUES (1)")
        def suffer():
            try: connect(timeout=0).execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError: pass
        db.execute("BEGIN"); write(); time.sleep(0.05); suffer(); db.commit()
    """)
    (found,) = results.findings
    (victim,) = found.evidence["victims"]
    assert (found.cause, victim["statement"], victim["failed"]) == (
        "lock-held",
        "BEGIN IMMEDIATE",
        1,
    )
    assert ".write:" in found.evidence["caller"] and ".suffer:" in victim["caller"]
    assert results.value("failed_statements") == results.value("commits") == 1
    assert [each.transactions for each in results.transactions] == [1]


def test_findings_are_in_the_json_with_no_value_and_open_again(library, tmp_path):
    schema = "CREATE TABLE keys (key DEFAULT 'hunter2')"
    results = library("""each("SELECT id FROM author WHERE email = 'hunter2' || ?")""", schema)
    results.save(tmp_path / "saved.json")
    assert Results.load(tmp_path / "saved.json").findings == results.findings
    (found,) = json.loads(text := results.to_json())["findings"]
    assert found.keys() == {"cause", "summary", "advice", "evidence"} and "hunter2" not in text


NODE = """
const { DatabaseSync } = require("node:sqlite");
const [db, other] = [0, 1].map(() => new DatabaseSync(process.argv[1]));
const sleep = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
const attempt = (work) => { try { work(); } catch {} };
db.exec("PRAGMA synchronous = OFF");
"""


@pytest.mark.parametrize(
    ("cause", "code"),
    [
        ("commit-per-row", "for (let n = 0; n < 99; n++) db.exec('INSERT INTO tag VALUES (1)')"),
        ("missing-index", "db.prepare('SELECT id FROM author WHERE email = ?').get('x')"),
        ("repeated-read", "for (let n = 0; n < 99; n++) db.prepare('SELECT * FROM tag').all()"),
        (
            "offset-paging",
            "db.prepare('SELECT * FROM book ORDER BY id LIMIT ? OFFSET ?').all(5, 1990)",
        ),
        (
            "lock-held",
            """db.exec("BEGIN IMMEDIATE; DELETE FROM tag"); sleep(50);
            attempt(() => other.prepare("DELETE FROM review").run()); db.exec("COMMIT")""",
        ),
        (
            "read-then-write",
            """db.exec("BEGIN; SELECT * FROM tag"); other.exec("DELETE FROM tag");
            attempt(() => db.prepare("DELETE FROM review").run()); db.exec("ROLLBACK")""",
        ),
    ],
)
def test_node_gets_the_same_findings(library, tmp_path, cause, code):
    needs_node("node:sqlite")
    results = record(["node", "--no-warnings", "-e", NODE + code, tmp_path / "é books.sqlite"])
    assert causes(results) == [cause] and results.findings[0].evidence["caller"]


def test_a_statement_that_cannot_be_replayed_leaves_the_rest_counted_and_no_pass():
    needs_node("node:sqlite")
    code = """const db = new (require("node:sqlite").DatabaseSync)(":memory:");
        db.aggregate("most", { start: 0, step: Math.max.bind(0, 0) });
        db.exec("CREATE TABLE t (a)"); db.prepare("SELECT most() FROM t").get()"""
    results = record(["node", "--no-warnings", "-e", code])
    steps = results.row("vm_steps")
    assert steps.partial and steps.value > 10 and not results.row("statements").partial
    assert compare(results, results).headline.startswith("Not checked")
