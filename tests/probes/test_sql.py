"""The SQL and disk probes, on an engine that is not the pipeline's."""

from functools import partial

import pytest
from sqlalchemy import create_engine, text

from workbench import record_disk, record_sql
from workbench.sqlite.fingerprint import fingerprint


@pytest.fixture
def connection(tmp_path):
    engine = create_engine(f"sqlite:///{tmp_path / 'shop.sqlite'}")
    with engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        connection.exec_driver_sql("CREATE TABLE item (id INTEGER PRIMARY KEY, name TEXT)")
        yield connection
    engine.dispose()


def stock(connection, count, name="é"):
    connection.execute(text("INSERT INTO item (name) VALUES (:name)"), [{"name": name}] * count)
    connection.commit()


def traced(connection, sql):
    with record_sql(connection.engine) as trace:
        connection.exec_driver_sql(sql).all()
    return trace


def test_rows_and_utf8_bytes_are_counted_as_they_are_fetched(connection):
    stock(connection, 3)
    trace = traced(connection, "SELECT name FROM item")
    assert (trace.statements, trace.rows_read, trace.bytes_read) == (1, 3, 6)


def test_vm_steps_show_a_scan_that_returns_one_row(connection):
    stock(connection, 100)
    small = traced(connection, "SELECT max(name) FROM item")
    stock(connection, 900)
    large = traced(connection, "SELECT max(name) FROM item")
    assert small.rows_read == large.rows_read == 1
    assert large.vm_steps > 9 * small.vm_steps


def test_a_statement_has_its_plan_and_caller(connection):
    (row,) = traced(connection, "SELECT * FROM item WHERE name = 'x'").by_statement().itertuples()
    assert (row.fingerprint, row.plan) == ("SELECT * FROM item WHERE name = ?", "SCAN item")
    assert ".traced:" in row.caller


def test_the_probe_lets_go_after_a_failure(connection):
    with pytest.raises(Exception, match="no such table"), record_sql(connection.engine) as trace:
        connection.exec_driver_sql("SELECT * FROM absent")
    assert traced(connection, "SELECT 1").statements == trace.statements == 1


def test_a_fingerprint_holds_no_values():
    sql = "SELECT a1 FROM t /* why */ WHERE b = 'it''s' AND c IN (1, 2.5, :x) LIMIT 10"
    assert fingerprint(sql) == "SELECT a1 FROM t WHERE b = ? AND c IN (?) LIMIT ?"


def test_the_disk_probe_counts_commits_and_what_they_wrote(connection, tmp_path):
    with record_disk(connection) as disk:
        stock(connection, 1)
        stock(connection, 1, "x" * 100_000)
    assert disk.commits == 2
    assert 100_000 < disk.wal_bytes == (tmp_path / "shop.sqlite-wal").stat().st_size - 32
    assert connection.exec_driver_sql("PRAGMA wal_autocheckpoint").scalar() == 1000


def test_without_dbstat_the_causes_say_so(connection, monkeypatch):
    monkeypatch.setattr("workbench.probes.disk._OWNERS", "SELECT * FROM dbstat_left_out")
    with record_disk(connection, causes=True) as disk:
        stock(connection, 1)
    missing = "not seen: this SQLite was built without dbstat"
    assert disk.wal_bytes_by_owner == {missing: disk.wal_bytes}
    assert disk.commits_by_tables == {missing: 1}


@pytest.mark.parametrize("is_set_before", [True, False])
def test_pages_are_unseen_where_the_file_is_mapped_into_memory(connection, is_set_before):
    stock(connection, 3)
    mapping = partial(connection.exec_driver_sql, "PRAGMA mmap_size = 1000000")
    if is_set_before:
        mapping().all()
    with record_sql(connection.engine) as trace:
        connection.exec_driver_sql("SELECT name FROM item").all()
        if not is_set_before:
            mapping().all()
        connection.exec_driver_sql("SELECT name FROM item").all()
    assert trace.pages_touched is None and "mmap_size" in trace.unseen["pages_touched"]
    assert trace.vm_steps
    connection.exec_driver_sql("PRAGMA mmap_size = 0").all()
    assert traced(connection, "SELECT name FROM item").pages_touched
