import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.benchmarks.conftest import seconds
from tests.outside.test_projects import PROJECTS
from tests.support import command
from workbench import record, record_sql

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


LOOPS = {
    "executemany": "db.executemany('INSERT INTO t VALUES (NULL, 1)', (() for _ in range(50_000)))",
    "iterate": "sum(1 for _ in db.execute('SELECT * FROM t'))",
    "lookups": "[db.execute('SELECT a FROM t WHERE id = ?', [n]).fetchone() for n in range(9999)]",
}
TIMED = """
import pathlib, sqlite3, sys, time
db = sqlite3.connect(":memory:")
db.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, a)")
db.execute('''WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 50000)
    INSERT INTO t SELECT i, 1 FROM n''')
started = time.process_time()
{}
pathlib.Path(sys.argv[1]).write_text(str(time.process_time() - started))
"""


@pytest.mark.parametrize(("keeps", "target"), [(False, 5), (True, 12)], ids=["record", "keep"])
@pytest.mark.parametrize("loop", LOOPS)
def test_record_on_a_tight_loop(ratio, tmp_path, loop, keeps, target):
    program = [sys.executable, "-c", TIMED.format(LOOPS[loop]), took := tmp_path / "seconds"]
    bare, watched = [], []
    for round in range(3):
        subprocess.check_call(program)
        bare.append(float(took.read_text()))
        results = record(program, keep=tmp_path / str(round) if keeps else None)
        watched.append(float(took.read_text()))
    assert results.value("vm_steps") > 1_000_000
    ratio(min(watched) / min(bare), "times_its_own_cpu", target)


def cpu_seconds(words, folder):
    # With bytecode, or compiling the suite would pad the time that ours is measured against.
    variables = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    before = os.times()
    subprocess.run(words, cwd=folder, env=os.environ | variables, check=True, capture_output=True)
    return sum(os.times()[2:4]) - sum(before[2:4])


SUITES = {
    "django's admin": [*PROJECTS["django"].command[:3], "admin_views"],
    "django's orm": PROJECTS["django"].command,
    "sqlite-utils": PROJECTS["sqlite-utils"].command,
}


@pytest.mark.skipif("OUTSIDE" not in os.environ, reason="needs what `make test-outside` installs")
@pytest.mark.parametrize("name", SUITES)
def test_record_on_a_real_suite_beside_cprofile_and_coverage(ratio, tmp_path, name):
    """With the recorder's own CPU time."""
    python, *suite = SUITES[name]
    ways = {
        "record": (command("record", "--", python, *suite), 1.3),
        "calls": (command("record", "--calls", "--", python, *suite), 2),
        "cProfile": ([python, "-m", "cProfile", "-o", "profile", *suite], None),
        "coverage": ([python, "-m", "coverage", "run", *suite], None),
    }
    cpu_seconds(ways["record"][0], tmp_path)
    bare = cpu_seconds([python, *suite], tmp_path)
    for way, (words, target) in ways.items():
        ratio(cpu_seconds(words, tmp_path) / bare, f"times_its_own_cpu_under_{way}", target)
