import sqlite3
from contextlib import closing

import pytest

from workbench.sqlite.plan import QueryPlan
from workbench.sqlite.text import identifier


@pytest.fixture
def db():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript("""
            CREATE TABLE t (id INTEGER PRIMARY KEY, a, b, c); CREATE INDEX by_a ON t (a, b);
            CREATE TABLE u (x, y); CREATE VIRTUAL TABLE words USING fts5 (body);
        """)
        yield connection


def test_a_search_has_its_alias_index_and_constraints(db):
    sql = "SELECT b FROM u LEFT JOIN t AS mine ON a = x AND b > y"
    scan, search = QueryPlan.explain(db, sql).steps
    assert (scan.kind, scan.name, scan.index) == ("scan", "u", "")
    assert (search.kind, search.name, search.index) == ("search", "mine", "by_a")
    assert (search.constraints, search.is_covering) == (("a=?", "b>?"), True)


def test_a_key_and_an_automatic_index_have_no_name(db):
    [key] = QueryPlan.explain(db, "SELECT * FROM t WHERE id = ?", [1]).steps
    assert (key.index, key.constraints, key.is_automatic) == ("", ("rowid=?",), False)
    _, built = QueryPlan.explain(db, "SELECT * FROM t CROSS JOIN u WHERE x = c").steps
    assert (built.index, built.constraints, built.is_automatic) == ("", ("x=?",), True)


@pytest.mark.parametrize(
    ("sql", "scanned"),
    [
        ("SELECT 1", []),
        ("INSERT INTO u VALUES (1, 2), (3, 4), (5, 6)", []),
        ("SELECT * FROM words WHERE words MATCH 'a'", []),
        ("WITH m AS MATERIALIZED (SELECT * FROM u) SELECT * FROM m", ["u"]),
        ("SELECT * FROM (SELECT x FROM u LIMIT 5) ORDER BY x", ["u"]),
        ("SELECT a FROM t ORDER BY a", ["t"]),
    ],
)
def test_only_a_stored_table_is_scanned(db, sql, scanned):
    assert [step.name for step in QueryPlan.explain(db, sql).scans] == scanned


def test_reads_what_other_versions_write():
    plan = QueryPlan.of(
        [b"SCAN 200-ROW VALUES CLAUSE", "USE TEMP B-TREE FOR LAST TERM OF ORDER BY"]
    )
    assert not plan.scans and plan.sorts[0].is_partial_sort


def test_a_sort_is_whole_or_partial(db):
    for order, expected in (("a", []), ("c", [False]), ("a, c", [True])):
        plan = QueryPlan.explain(db, f"SELECT * FROM t WHERE a > 0 ORDER BY {order}")
        assert [step.is_partial_sort for step in plan.sorts] == expected


@pytest.mark.parametrize(
    "name", ["two words", "USE TEMP B-TREE", "AUTOMATIC", "a USING INDEX b", "(a=?)", "é\n?"]
)
def test_a_name_is_never_read_as_a_keyword(db, name):
    table = identifier(name)
    db.executescript(f'CREATE TABLE {table} (a, b); CREATE INDEX "COVERING one" ON {table} (a)')
    plan = QueryPlan.explain(db, f"SELECT * FROM {table} WHERE a = 1")
    [step] = plan.steps
    assert (step.name, step.index, step.constraints) == (name, "COVERING one", ("a=?",))
    assert not (plan.scans or plan.sorts or step.is_covering or step.is_automatic)
