"""The `costs` fixture and the cell magic, on a shop that knows nothing of T3."""

import json
import sqlite3
import subprocess
import sys
from contextlib import nullcontext

import pytest
from IPython.core.interactiveshell import InteractiveShell
from sqlalchemy import create_engine

from workbench import record_sql


@pytest.fixture
def shop():
    engine = create_engine("sqlite://")
    with engine.connect() as connection:
        connection.exec_driver_sql("CREATE TABLE item (id INTEGER PRIMARY KEY, name TEXT)")
        yield connection.exec_driver_sql
    engine.dispose()


def finder(shop):
    def prepare(size):
        shop("REPLACE INTO item VALUES (?, ?)", [(n, f"item {n}") for n in range(size)])
        return lambda: shop("SELECT id FROM item WHERE name = 'item 3'").all()

    return prepare


def test_too_many_statements_fail_with_the_one_that_repeats(costs, shop):
    message = r"statements is 5, over.*\n  5: SELECT name FROM item"
    with pytest.raises(AssertionError, match=message), costs.at_most(statements=4):
        for number in range(5):
            shop(f"SELECT name FROM item WHERE id = {number}")


def test_growth_fails_with_its_shape_and_cause_until_an_index_cures_it(costs, shop):
    with pytest.raises(AssertionError, match=r"vm_steps.*linear.*\n100% of the growth: SELECT id"):
        costs.does_not_grow(finder(shop))
    shop("CREATE INDEX by_name ON item (name)")
    costs.does_not_grow(finder(shop))


@pytest.mark.parametrize("width", [1, 200, 3000])
@pytest.mark.parametrize(
    ("sql", "grows"),
    [
        ("SELECT count(*) FROM item", True),
        ("SELECT * FROM item WHERE name = '3'", False),
        ("SELECT * FROM item ORDER BY name LIMIT 10", False),
        ("INSERT INTO item (name) VALUES ('55')", False),
        ("UPDATE item SET name = 'z' || name WHERE id = 5", False),
    ],
)
def test_counting_a_table_is_growth_and_a_deeper_tree_is_not(costs, sql, grows, width):
    def prepare(size):
        db = sqlite3.connect(":memory:", isolation_level=None)
        db.execute("CREATE TABLE item (id INTEGER PRIMARY KEY, name TEXT UNIQUE, body TEXT)")
        rows = [(f"{n:x}.{n}" if n != 3 else "3", "x" * width) for n in range(size)]
        db.executemany("INSERT INTO item (name, body) VALUES (?, ?)", rows)
        return lambda: db.execute(sql).fetchall()

    for sizes in ((10, 100, 1000), (10, 1000, 10_000)):
        with pytest.raises(AssertionError, match="pages_touched") if grows else nullcontext():
            costs.does_not_grow(prepare, sizes)


def test_work_that_the_probe_cannot_see_does_not_pass(costs):
    with pytest.raises(AssertionError, match="cost nothing"):
        costs.does_not_grow(lambda size: list)


def test_retained_memory_fails_with_its_site(costs):
    def hoard():
        return bytes(500_000)

    with costs.at_most(retained_bytes=100_000):
        hoard()
    with pytest.raises(AssertionError, match="hoard"), costs.at_most(retained_bytes=100_000):
        _kept = hoard()


def test_the_plugin_imports_nothing_heavy():
    code = "import sys, workbench.pytest_plugin; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sqlalchemy", "pandas", "numpy", "matplotlib", "workbench.guard"} & set(loaded)


BENCHMARK = """
import pytest, sqlalchemy

@pytest.mark.parametrize("n", [1, 10, 100])
def test_listing(benchmark, costs, n):
    connection = sqlalchemy.create_engine("sqlite://").connect()
    def work():
        for _ in range({queries}):
            connection.exec_driver_sql("SELECT 1").all()
    with costs.recorded_in(benchmark):
        work()
    benchmark.pedantic(work, rounds=2)
"""


@pytest.mark.slow
def test_counters_in_pytest_benchmarks_json_are_gated(pytester, cli, monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # or no benchmark would run
    for name, queries in (("base", "1"), ("new", "n")):
        path = pytester.makepyfile(test_shop=BENCHMARK.format(queries=queries))
        pytester.runpytest_subprocess(
            path, f"--benchmark-json={pytester.path / name}", "-p", "no:hypothesispytest"
        )
    finished = cli("compare", pytester.path / "base", pytester.path / "new")
    assert finished.status == 1 and "statements: was flat, now linear" in finished.out
    assert "cause: +99 of added growth  SELECT ?" in finished.out


def test_the_cell_magic_shows_and_keeps_a_cells_sql(shop):
    shell = InteractiveShell(user_ns={"shop": shop})
    shell.run_line_magic("load_ext", "workbench")
    shown = shell.run_cell_magic("sql_cost", "trace", "rows = shop('SELECT 1').all()")
    assert shown is shell.user_ns["trace"] and shown.statements == len(shell.user_ns["rows"]) == 1


def test_the_cell_magic_leaves_out_the_history_that_ipython_saves_meanwhile(shop, tmp_path):
    shell = InteractiveShell.instance(ipython_dir=str(tmp_path), user_ns={"shop": shop})
    try:
        shell.run_line_magic("load_ext", "workbench")
        history = shell.history_manager
        cell = """
history = get_ipython().history_manager
history.db_input_cache += [(900, "a", "a"), (901, "b", "b")]
history.writeout_cache()
shop('SELECT 1').all()
"""
        assert shell.run_cell_magic("sql_cost", "", cell).statements == 1
        assert history.db.execute("SELECT count(*) FROM history").fetchone() == (2,)
    finally:
        InteractiveShell.clear_instance()


def test_the_cell_magic_takes_a_cell_that_awaits(shop):
    shell = InteractiveShell(user_ns={"shop": shop})
    shell.run_line_magic("load_ext", "workbench")
    cell = "%%sql_cost trace\nimport asyncio\nawait asyncio.sleep(0)\nshop('SELECT 1').all()"
    assert shell.run_cell(cell).success and shell.user_ns["trace"].statements == 1


def test_a_chrome_trace_has_a_span_for_each_statement(shop):
    with record_sql() as trace:
        shop("SELECT 1").all()
        shop("SELECT 'secret'").all()
    first, second = json.loads(trace.chrome_trace())["traceEvents"]
    assert first["ph"] == "X" and first["ts"] + first["dur"] <= second["ts"]
    assert second["args"]["rows_read"] == 1 and "secret" not in trace.chrome_trace()


def is_same(one, other):
    return one == other


def test_calls_are_held_to_a_limit_and_to_a_shape_where_no_sql_runs(costs):
    def prepare(n):
        return lambda: [is_same(a, b) for a in range(n) for b in range(n)]

    line = rf"test_guard.py:{is_same.__code__.co_firstlineno}"
    with costs.at_most(calls=5, statements=0):
        for number in range(5):
            is_same(number, 0)
    with pytest.raises(AssertionError, match=rf"\n  100: .*{line}"), costs.at_most(calls=99):
        prepare(10)()
    with pytest.raises(AssertionError, match=rf"quadratic.*\n.*growth: .*{line}"):
        costs.does_not_grow(prepare, [10, 30, 90], beyond="linear", metrics=["calls"])


@pytest.mark.skipif(hasattr(sys, "monitoring"), reason="each tool has hooks of its own there")
def test_calls_are_unseen_beside_a_profiler(costs):
    sys.setprofile(lambda *_: None)
    try:
        with pytest.raises(AssertionError, match="a profiler took"), costs.at_most(calls=9):
            is_same(1, 2)
    finally:
        sys.setprofile(None)
