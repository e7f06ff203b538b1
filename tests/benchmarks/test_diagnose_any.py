"""The command on files that are not T3's, start-up included. With LARGE=1, on 1 GB of each."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.benchmarks.conftest import seconds
from tests.benchmarks.test_diagnose import peak_resident_bytes
from tests.support import command

ROWS = {  # each with how many make 100 MB
    "documents": (
        "i % 5, json_object('n', i, 'body', json_object('text', hex(randomblob(450))))",
        10**5,
    ),
    "readings": ("i % 97, 1.7e9 + i * 0.1", 5 * 10**6),
    "texts": ("i, hex(randomblob(5000))", 10**4),
    "blobs": ("i, randomblob(100000)", 1000),
}
VALUES = {  # of 60 MB
    "string": ("json_object('a', hex(randomblob(3e7)))", 1),
    "numbers": ("json_object('a', json_group_array(i % 99991))", 10**7),
}


def generate(path, columns, rows):
    series = f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})"
    with closing(sqlite3.connect(path)) as db:
        db.executescript(f"""PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
            CREATE TABLE t (a, b); {series} INSERT INTO t SELECT {columns} FROM n""")
    return path


def scan(path):
    """The floor: every row, with each value that is JSON parsed."""
    with closing(sqlite3.connect(path)) as db:
        for row in db.execute("SELECT * FROM t"):
            for value in row:
                if type(value) is str and value[:1] in "{[":
                    json.loads(value)


def run(path):
    return json.loads(subprocess.check_output(command("diagnose", path, "--json")))


@pytest.mark.parametrize("kind", ROWS)
def test_a_gigabyte(benchmark, beside, tmp_path, kind):
    if not os.environ.get("LARGE"):
        pytest.skip("set LARGE=1 to generate files of 1 GB")
    columns, rows = ROWS[kind]
    tenth = peak_resident_bytes("diagnose", generate(tmp_path / "tenth.db", columns, rows))
    path = generate(tmp_path / "whole.db", columns, 10 * rows)
    floor = seconds(lambda: scan(path), 1 if kind == "readings" else 3)
    found = benchmark.pedantic(run, (path,), rounds=3)
    beside(floor, "scan_floors", 3)
    peak = peak_resident_bytes("diagnose", path)
    benchmark.extra_info.update(resident_peak_bytes=peak, tenth_resident_peak_bytes=tenth)
    path.unlink()
    assert found["totals"]["rows"] == 10 * rows and peak < 1.2 * tenth


@pytest.mark.parametrize("kind", VALUES)
def test_one_huge_value(benchmark, beside, tmp_path, kind):
    value, rows = VALUES[kind]
    path = generate(tmp_path / "one.db", f"1, {value}", rows)
    found = benchmark.pedantic(run, (path,))
    beside(seconds(lambda: scan(path), 1), "scan_floors")
    peak = benchmark.extra_info["resident_peak_bytes"] = peak_resident_bytes("diagnose", path)
    assert found["findings"][0]["evidence"]["path"] == "a"
    assert peak < 100e6 + 3 * found["totals"]["content_bytes"]
