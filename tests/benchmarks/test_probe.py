import sqlite3
import subprocess
import sys
from contextlib import closing

from tests.benchmarks.conftest import seconds
from workbench import record_sql

# The peak of the recorder and of the program, whichever is larger, in a process of their own.
PEAK = """
import resource, sys, workbench
code = "import sqlite3; db = sqlite3.connect('')\\nfor n in range({n}): db.execute(f'SELECT {{n}}')"
assert workbench.record([sys.executable, "-c", code]).value("statements") == {n}
for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN):
    print(resource.getrusage(who).ru_maxrss)
"""


def test_probe_on_a_point_query(benchmark, beside, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.sqlite")) as db:
        db.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE item (id INTEGER PRIMARY KEY, name)"
        )
        db.executemany("INSERT INTO item VALUES (?, 'a name')", [(n,) for n in range(5000)])
        db.commit()
        bare = []

        def queries():
            for number in range(5000):
                row = db.execute("SELECT name FROM item WHERE id = ?", (number,)).fetchone()
            return row

        def probed():
            with record_sql(db) as trace:
                return queries(), trace

        row, trace = benchmark.pedantic(
            probed, setup=lambda: bare.append(seconds(queries, 1)), rounds=11
        )
    assert (row, trace.statements, trace.rows_read) == (("a name",), 5000, 5000)
    beside(sorted(bare)[len(bare) // 2], "unprobed_floors", 5)


def test_record_needs_the_same_memory_for_ten_times_the_statements():
    small, large = (
        subprocess.check_output([sys.executable, "-c", PEAK.format(n=n)], text=True).split()
        for n in (20_000, 200_000)
    )
    assert all(int(after) < 1.1 * int(before) for before, after in zip(small, large, strict=True))
