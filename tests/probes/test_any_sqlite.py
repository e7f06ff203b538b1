"""The SQL probe sees `sqlite3` however it is used, and leaves the application as it was."""

import _thread
import asyncio
import gc
import os
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial

import pytest
from sqlalchemy import create_engine, event, text

from workbench import InputError, record_sql
from workbench.probes.python import installation

SCAN = "SELECT max(name) FROM item"


def shop(rows=100, path=":memory:", **options):
    connection = sqlite3.connect(path, **options)
    connection.execute("CREATE TABLE item (id INTEGER PRIMARY KEY, name TEXT)")
    connection.executemany("INSERT INTO item VALUES (?, ?)", ((n, "x" * 200) for n in range(rows)))
    connection.commit()
    return connection


@pytest.fixture
def db():
    with closing(shop(check_same_thread=False)) as connection:
        yield connection


@pytest.fixture
def hidden_symbols(monkeypatch):
    monkeypatch.setattr(installation, "library", lambda: None)


@pytest.fixture(params=["with symbols", "without"])
def either_python(request):
    if request.param == "without":
        request.getfixturevalue("hidden_symbols")


def steps_by_progress_handler(connection, work):
    """An independent count."""
    work()  # a newer SQLite calls the handler while it prepares, too
    ticks = []
    connection.set_progress_handler(lambda: ticks.append(1), 1)
    work()
    connection.set_progress_handler(None, 0)
    return len(ticks)


@pytest.mark.usefixtures("either_python")
@pytest.mark.parametrize(
    ("read", "rows"),
    [
        (lambda cursor: cursor.fetchall(), 100),
        (lambda cursor: list(cursor), 100),
        (lambda cursor: cursor.fetchmany(size=7), 7),
        (lambda cursor: cursor.fetchone(), 1),
        (lambda cursor: None, 0),
    ],
)
def test_a_connection_from_before_the_block_is_counted_however_it_is_read(db, read, rows):
    def work():
        read(db.cursor().execute("SELECT name FROM item"))

    expected = steps_by_progress_handler(db, work)
    with record_sql() as trace:
        work()
    assert (trace.statements, trace.rows_read, trace.bytes_read) == (1, rows, 200 * rows)
    assert trace.vm_steps == expected


@pytest.mark.usefixtures("either_python")
def test_a_script_is_its_statements_and_many_sets_of_values_are_one(db):
    with record_sql(db) as trace:
        db.executescript("BEGIN; -- a;\n DELETE FROM item; INSERT INTO item VALUES (1, ';'); END")
        db.executemany("INSERT INTO item (name) VALUES (?)", (["a"] for _ in range(50)))
        db.commit()
    assert list(trace.causes("statements").values()) == [1, 1, 1] and trace.vm_steps > 500
    assert db.execute("SELECT count(*) FROM item").fetchone() == (51,)


@pytest.mark.parametrize("cached", [0, 128])
@pytest.mark.parametrize("interrupts_at", [None, 31, 32, 33, 70])
def test_many_sets_of_values_cost_what_each_would_alone(cached, interrupts_at):
    def values(db):
        for number in range(100):
            if number == interrupts_at:
                db.execute("SELECT count(*) FROM item").fetchall()
            yield [f"{number}" * 99]

    insert, counts = "INSERT INTO item (name) VALUES (?)", []
    for at_once in (True, False):
        with closing(shop(cached_statements=cached)) as db, record_sql(db) as trace:
            if at_once:
                db.executemany(insert, values(db))
            else:
                [db.execute(insert, each) for each in values(db)]
        counts.append((trace.causes("vm_steps"), trace.causes("pages_touched")))
    assert counts[0] == counts[1] and max(counts[0][0].values()) >= 1000


def test_a_script_keeps_the_steps_of_a_cascade(db):
    db.executescript(
        """PRAGMA foreign_keys = ON; CREATE TABLE tag (item REFERENCES item ON DELETE CASCADE);
        INSERT INTO tag SELECT id FROM item"""
    )
    with record_sql(db) as trace:
        db.executescript("DELETE FROM item WHERE id = 5")
    assert trace.statements == 1 and trace.vm_steps > 300


def test_triggers_and_full_text_search_belong_to_the_statement_that_ran_them(db):
    db.executescript(
        """CREATE VIRTUAL TABLE words USING fts5(name);
        CREATE TRIGGER copy AFTER INSERT ON item BEGIN INSERT INTO words VALUES (new.name); END"""
    )
    with record_sql() as trace:
        db.execute("INSERT INTO item (name) VALUES ('a b')")
        db.commit()
        assert db.execute("SELECT * FROM words WHERE words MATCH 'b'").fetchall() == [("a b",)]
    assert (trace.statements, trace.rows_read) == (2, 1)


def test_a_method_that_was_looked_up_before_the_block_is_seen_too(db):
    run = partial(db.cursor().execute, SCAN)
    expected = steps_by_progress_handler(db, lambda: run().fetchall())
    with record_sql() as trace:
        run().fetchall()
        run().fetchall()
    assert (trace.statements, trace.rows_read, trace.vm_steps) == (2, 2, 2 * expected)
    assert trace.calls[0].statement.plan and ".test_a_method" in trace.calls[0].statement.caller


def test_an_exception_that_drops_a_stored_methods_cursor_arrives(db):
    run = db.execute
    with record_sql() as trace, pytest.raises(KeyError):
        print(run("SELECT name FROM item"), {}[0])
    assert trace.statements == 1 and trace.vm_steps > 0


def test_rows_that_cannot_be_seen_are_missing(db):
    fetch = (cursor := db.cursor()).fetchall
    with record_sql() as trace:
        cursor.execute(SCAN)
        fetch()
    assert (trace.statements, trace.rows_read) == (1, None) and "not seen" in repr(trace)


def test_a_query_that_is_under_way_at_either_end_counts_for_what_it_does_inside(db):
    cursor = db.execute("SELECT name FROM item")
    with record_sql() as idle:
        pass
    with record_sql() as trace:
        cursor.fetchmany(10)
    cursor.fetchall()
    assert (idle.statements, trace.statements, trace.rows_read) == (0, 1, 10)
    assert 30 <= trace.vm_steps < 40


def test_interleaved_queries_keep_their_own_counts(db):
    with record_sql(db) as trace:
        for _ in db.execute("SELECT id FROM item LIMIT 5"):
            db.execute(SCAN).fetchone()
    outer, inner = trace.by_statement().itertuples()
    assert (outer.calls, outer.rows_read, inner.calls, inner.rows_read) == (1, 5, 5, 5)
    assert outer.vm_steps < 50 < 1000 < inner.vm_steps and outer.pages_touched < inner.pages_touched


def test_pages_show_the_count_that_vm_steps_miss():
    def counted(rows):
        with closing(shop(rows)) as connection, record_sql(connection) as trace:
            connection.execute("SELECT count(*) FROM item").fetchone()
        return trace

    small, large = counted(10), counted(2000)
    assert small.vm_steps == large.vm_steps and large.pages_touched > 100 > 3 > small.pages_touched


def test_threads_that_share_a_connection_or_open_their_own_are_all_counted(db):
    def shared(number):
        return db.execute(f"SELECT name FROM item WHERE id >= {number}").fetchone()

    def own(_):
        with closing(sqlite3.connect(":memory:")) as connection:
            return connection.execute("SELECT 1 UNION SELECT 2").fetchall()

    with record_sql() as trace, ThreadPoolExecutor(4) as pool:
        list(pool.map(shared, range(-2000, 0)))
        list(pool.map(own, range(50)))
    assert (trace.statements, trace.rows_read) == (2050, 2100)


@pytest.mark.usefixtures("either_python")
def test_the_applications_callbacks_work_during_the_block_and_after_it(db):
    heard, allowed = [], []
    db.set_trace_callback(heard.append)
    db.set_authorizer(lambda *_: allowed.append(1) or sqlite3.SQLITE_OK)
    db.set_progress_handler(lambda: True, 50)
    db.row_factory = sqlite3.Row

    def work():
        heard.clear()
        assert db.execute("SELECT ? AS n", [7]).fetchone()["n"] == 7
        assert heard == ["SELECT 7 AS n"] and allowed
        with pytest.raises(sqlite3.OperationalError, match="interrupted"):
            db.execute(SCAN)

    with record_sql() as trace:
        work()
    work()
    assert trace.statements == 2


def test_a_trace_callback_set_inside_the_block_blinds_nothing(db):
    heard = []
    with record_sql() as trace:
        db.set_trace_callback(heard.append)
        db.execute(SCAN).fetchone()
    db.execute(SCAN).fetchone()
    assert heard == [SCAN, SCAN] and trace.vm_steps > 300


def test_another_threads_callback_survives_too():
    heard = []
    with ThreadPoolExecutor(1) as thread:
        connection = thread.submit(shop).result()
        thread.submit(connection.set_trace_callback, heard.append).result()
        with record_sql() as trace:
            thread.submit(lambda: connection.execute(SCAN).fetchall()).result()
        thread.submit(lambda: connection.execute(SCAN).fetchall()).result()
        thread.submit(connection.close).result()
    assert (heard, trace.statements) == ([SCAN, SCAN], 1)


def test_nothing_is_left_behind_and_a_dropped_connection_still_closes(tmp_path):
    before = dict(vars(sqlite3.Cursor)), sys.unraisablehook, list(sys.meta_path)
    earlier = shop(path=tmp_path / "shop.sqlite")
    earlier.execute("DELETE FROM item")
    with record_sql():
        del earlier
        gc.collect()
        with closing(sqlite3.connect(tmp_path / "shop.sqlite", timeout=0)) as later:
            later.execute("BEGIN IMMEDIATE")
    assert (dict(vars(sqlite3.Cursor)), sys.unraisablehook, sys.meta_path) == before


def test_probes_nest_and_each_sees_its_own_target(db):
    with closing(shop()) as other, record_sql() as everything:
        with record_sql(db) as one:
            db.execute(SCAN).fetchone()
            other.execute(SCAN).fetchone()
        db.execute(SCAN).fetchone()
    assert (everything.statements, one.statements, everything.vm_steps) == (3, 1, 3 * one.vm_steps)


def test_ctrl_c_during_a_query_is_not_swallowed(db):
    slow = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) DELETE FROM item "
    slow += "WHERE id = (SELECT min(i) FROM n)"
    stop = threading.Timer(0.05, lambda: (_thread.interrupt_main(), db.interrupt()))
    with pytest.raises(KeyboardInterrupt), record_sql(db):
        stop.start()
        db.execute(slow)


def test_an_engines_raw_connections_count_and_its_pools_upkeep_does_not(tmp_path):
    engine = create_engine(f"sqlite:///{tmp_path / 'a.sqlite'}", pool_pre_ping=True)
    event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA foreign_keys = ON"))
    with record_sql() as everything, record_sql(engine) as trace:
        for _ in range(2):
            with engine.connect() as connection:
                connection.execute(text("SELECT 1, 2")).all()
        with closing(engine.raw_connection()) as raw:
            raw.cursor().execute("SELECT 1, 2").fetchall()
    assert everything.statements == trace.statements == 3


def test_without_symbols_pages_are_missing_and_an_assertion_on_them_fails(
    hidden_symbols, costs, db
):
    with record_sql() as trace, costs.at_most(vm_steps=1000):
        db.execute(SCAN).fetchone()
    assert trace.pages_touched is None and trace.by_statement()["pages_touched"].isna().all()
    hidden = "pages_touched not seen: this Python hides SQLite's symbols"
    with pytest.raises(AssertionError, match=hidden), costs.at_most(pages_touched=1000):
        db.execute(SCAN).fetchone()


def test_another_driver_fails_an_assertion_instead_of_passing_it(costs, db):
    apsw = pytest.importorskip("apsw")
    other = apsw.Connection(":memory:")
    unseen = "statements not seen: SQL ran on apsw"
    with pytest.raises(AssertionError, match=unseen), costs.at_most(statements=5):
        other.execute("SELECT 1")
    with costs.at_most(db, statements=0):
        other.execute("SELECT 1")
    with pytest.raises(InputError, match="needs the sqlite3 driver"), record_sql(other):
        pass


@pytest.mark.usefixtures("either_python")
@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ('SELECT "name" FROM item WHERE "id" = "name"', None),
        ('SELECT "id" FROM item WHERE name = "my secret"', 'SELECT "id" FROM item WHERE name = ?'),
        ("SELECT \"id\" FROM item WHERE name = 'id'", 'SELECT "id" FROM item WHERE name = ?'),
        ('SELECT EXISTS (SELECT "secret")', "SELECT EXISTS (SELECT ?)"),
        (
            'INSERT INTO "tag" ("name") VALUES ("x)"), ("y")',
            'INSERT INTO "tag" ("name") VALUES (?)',
        ),
        ("SELECT * FROM item WHERE item.name = secret", "SELECT * FROM item WHERE item.name = ?"),
        ("SELECT 'O'secret secret'", "SELECT … (not valid SQL)"),
    ],
)
def test_only_what_sqlite_takes_for_a_name_is_shown(db, sql, expected):
    db.execute('CREATE TABLE "tag" (id INTEGER PRIMARY KEY AUTOINCREMENT, name)')
    with record_sql() as trace, suppress(sqlite3.Error):
        db.execute(sql)
    assert [call.statement.fingerprint for call in trace.calls] == [expected or sql]


def test_a_statement_that_is_prepared_again_after_anothers_migration_keeps_its_counts(tmp_path):
    with (
        closing(shop(path=tmp_path / "a")) as db,
        closing(sqlite3.connect(tmp_path / "a")) as other,
    ):
        with record_sql(db) as usual:
            db.execute("SELECT name FROM item").fetchall()
        other.execute("CREATE TABLE later (x)")
        with record_sql(db) as trace:
            db.execute("SELECT name FROM item").fetchall()
    assert (trace.statements, trace.rows_read, trace.bytes_read) == (1, 100, 20_000)
    assert trace.vm_steps >= usual.vm_steps and trace.pages_touched >= usual.pages_touched


def test_a_plan_that_depends_on_a_value_is_the_one_that_ran(db):
    db.execute("CREATE INDEX by_name ON item (name COLLATE NOCASE)")
    with record_sql() as trace:
        db.execute("SELECT id FROM item WHERE name LIKE ?", ["y%"]).fetchall()
    assert trace.calls[0].statement.plan[0].startswith("SEARCH")


@pytest.mark.usefixtures("either_python")
def test_each_call_belongs_to_its_own_line(db):
    def seldom():
        db.execute(SCAN)

    def often():
        db.execute(SCAN)

    with record_sql() as trace:
        seldom(), often(), often()
    (total,) = trace.totals()
    assert [part.statements for part in total.by_caller.values()] == [1, 2]
    assert ".often:" in total.statement.caller


@pytest.mark.usefixtures("either_python")
def test_a_probe_that_breaks_says_so_and_the_program_goes_on(db, monkeypatch):
    monkeypatch.setattr("workbench.probes.python.watch.describe", None)
    with record_sql() as trace:
        assert len(db.execute("SELECT id FROM item").fetchall()) == 100
        assert len(db.execute("SELECT name FROM item").fetchall()) == 100
    assert trace.statements is None and "the probe broke" in repr(trace)


@pytest.mark.parametrize(
    "start",
    [
        lambda: subprocess.run([sys.executable, "-c", ""], env={}),
        lambda: os.system("exit"),
        lambda: os.waitpid(os.fork() or os._exit(0), 0),
    ],
)
@pytest.mark.filterwarnings("ignore:.*fork")
def test_an_assertion_around_a_child_process_does_not_pass(costs, db, start):
    with pytest.raises(AssertionError, match="may have run SQL"), costs.at_most(statements=5):
        start()
    with costs.at_most(db, statements=0):
        start()


def test_a_child_that_is_known_to_run_no_sql_hides_nothing(costs):
    with costs.at_most(statements=0):
        subprocess.run(["true"], check=True)


def test_async_sqlalchemy_is_counted_with_the_coroutine_that_awaited_it(tmp_path, costs):
    from sqlalchemy.ext.asyncio import create_async_engine

    async def list_items(engine):
        async with engine.connect() as connection:
            for number in range(5):
                await connection.execute(text("SELECT :a, :a"), {"a": number})

    async def main():
        engine = create_async_engine(f"sqlite+aiosqlite:///{tmp_path / 'a.sqlite'}")
        await list_items(engine)
        with record_sql(engine) as trace:
            await asyncio.gather(list_items(engine), list_items(engine))
        with pytest.raises(AssertionError, match="statements is 5"), costs.at_most(statements=0):
            await list_items(engine)
        await engine.dispose()
        return trace

    trace = asyncio.run(main())
    assert (trace.statements, trace.rows_read) == (10, 10)
    assert ".list_items:" in trace.calls[0].statement.caller


def test_rows_are_missing_when_a_stored_method_reads_only_some(db):
    fetch = (cursor := db.cursor()).fetchone
    with record_sql() as trace:
        cursor.execute("SELECT name FROM item")
        fetch()
    assert trace.rows_read is None


def test_values_that_come_from_threads_which_use_the_connection_cause_no_deadlock(db):
    def name(number):
        return db.execute("SELECT ?", [number]).fetchone()

    with record_sql() as trace, ThreadPoolExecutor(1) as pool:
        names = (pool.submit(name, number).result(5) for number in range(20))
        db.executemany("INSERT INTO item (name) VALUES (?)", names)
    assert sorted(trace.causes("statements").values()) == [1, 20]
