"""Commits, bytes written and failures. The WAL file itself is the referee."""

import sqlite3
import struct
from contextlib import closing, suppress

import pytest

from workbench import record_sql

INSERT = "INSERT INTO t VALUES (?)"


def failing(db, sql):
    with suppress(sqlite3.Error):
        db.executescript(sql) if ";" in sql else db.execute(sql)


def in_a_block(db):
    db.isolation_level = "IMMEDIATE"
    with db:
        db.executemany(INSERT, [[n] for n in range(1, 99)])


WORK = {
    "one": (lambda db: db.execute(INSERT, [1]), 1, 0),
    "many": (lambda db: db.executemany(INSERT, [[n] for n in range(1, 99)]), 98, 0),
    "a block": (in_a_block, 1, 0),
    "returning": (lambda db: db.execute(f"{INSERT} RETURNING a", [1]).fetchall(), 1, 0),
    "never read": (lambda db: [db.execute(f"{INSERT} RETURNING a", [n]) and 0 for n in "ab"], 2, 0),
    "or fail": (lambda db: failing(db, "INSERT OR FAIL INTO t VALUES (5), (0)"), 1, 1),
    "a script": (lambda db: db.executescript("DELETE FROM t; CREATE TABLE u (b)"), 2, 0),
    "savepoints": (lambda db: db.executescript("SAVEPOINT s; DELETE FROM t; RELEASE s"), 1, 0),
    "rolled back": (lambda db: db.executescript("BEGIN; DELETE FROM t; ROLLBACK"), 0, 0),
    "only locked": (lambda db: db.executescript("BEGIN IMMEDIATE; SELECT * FROM t; END"), 0, 0),
    "no change": (lambda db: db.execute("UPDATE t SET a = 9 WHERE a = 8"), 0, 0),
    "is there": (lambda db: db.execute("CREATE TABLE IF NOT EXISTS t (a)"), 0, 0),
    "refused": (lambda db: failing(db, "INSERT INTO t VALUES (5), (0)"), 0, 1),
    "no table": (lambda db: failing(db, "SELECT * FROM absent"), 0, 1),
    "half a script": (lambda db: failing(db, "DELETE FROM t; SELECT * FROM absent"), 1, 1),
}


@pytest.fixture
def db(tmp_path):
    with closing(sqlite3.connect(tmp_path / "t.sqlite", isolation_level=None)) as db:
        db.executescript(
            """PRAGMA page_size = 1024; PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
            CREATE TABLE t (a UNIQUE); INSERT INTO t VALUES (0); PRAGMA wal_checkpoint(TRUNCATE)"""
        )
        yield db


@pytest.mark.parametrize("name", WORK)
def test_commits_and_bytes_are_those_in_the_wal(db, tmp_path, name):
    work, commits, failures = WORK[name]
    with record_sql(db) as trace:
        work(db)
    frames = (tmp_path / "t.sqlite-wal").read_bytes()[32:]
    ends = sum(
        struct.unpack_from(">I", frames, at + 4)[0] > 0 for at in range(0, len(frames), 1048)
    )
    assert (trace.commits, trace.wal_bytes) == (ends, len(frames))
    assert (trace.commits, trace.failed_statements) == (commits, failures)


def test_a_transaction_from_before_the_block_counts_if_it_commits_inside(db):
    db.executescript("BEGIN; DELETE FROM t")
    with record_sql(db) as trace:
        db.commit()
    assert trace.commits == 1


def test_a_write_whose_rows_are_read_late_is_the_one_that_committed(db):
    with record_sql(db) as trace:
        cursor = db.execute(f"{INSERT} RETURNING a", [1])
        db.execute("VALUES (1)").fetchall()
        cursor.fetchall()
    assert trace.causes("commits") == {f"{INSERT} RETURNING a": 1}


def test_a_database_in_memory_commits_and_writes_nothing():
    with closing(sqlite3.connect(":memory:")) as db, record_sql(db) as trace:
        db.executescript("CREATE TABLE t (a); INSERT INTO t VALUES (1)")
    assert (trace.commits, trace.wal_bytes) == (2, 0)


def test_limits_name_the_statement_and_its_line(db, costs):
    for limit in ("commits", "wal_bytes", "longest_hold_ns"):
        message = rf"{limit} is .*\n.*: INSERT INTO t VALUES \(\?\)  \(from .*test_limits"
        with pytest.raises(AssertionError, match=message), costs.at_most(**{limit: 0}):
            db.execute(INSERT, [limit])
