"""Speed as a ratio to a floor: the least that SQLite and JSON could do for the same job."""

import json
import sqlite3
from contextlib import closing
from statistics import median
from time import perf_counter

import pytest

_ratios = []


def seconds(work, rounds):
    def once():
        started = perf_counter()
        work()
        return perf_counter() - started

    return median(once() for _ in range(rounds))


class WriteFloor:
    """One 500-byte insert and commit, into a WAL file with no secondary index.

    Sample it between a benchmark's rounds, so that both meet the same load on the machine.
    """

    def __init__(self, connection):
        self._connection, self._samples = connection, []
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; CREATE TABLE floor (body TEXT)"
        )

    def sample(self):
        body, started = ("x" * 500,), perf_counter()
        for _ in range(1000):
            self._connection.execute("INSERT INTO floor VALUES (?)", body)
        self._samples.append((perf_counter() - started) / 1000)

    @property
    def seconds(self):
        return median(self._samples)


@pytest.fixture
def write_floor(tmp_path):
    with closing(sqlite3.connect(tmp_path / "floor.sqlite", isolation_level=None)) as connection:
        yield WriteFloor(connection)


@pytest.fixture
def read_floor():
    """Selecting a log's events in order, and parsing each payload: the best of some rounds."""

    def read(path):
        with closing(sqlite3.connect(path)) as connection:
            query = "SELECT payload_json FROM orchestration_events ORDER BY sequence"
            for (payload,) in connection.execute(query):
                json.loads(payload)

    return lambda path, rounds=40: min(seconds(lambda: read(path), 1) for _ in range(rounds))


@pytest.fixture
def ratio(request):
    """Notes one for the summary."""
    return lambda value, name, target=None: _ratios.append((request.node.name, value, name, target))


@pytest.fixture
def beside(benchmark, ratio):
    """Call after the benchmark, with the floor's time, to record how many floors it took."""

    def record(floor_seconds, name, target=None):
        if not benchmark.disabled:
            benchmark.extra_info[name] = benchmark.stats.stats.median / floor_seconds
            ratio(benchmark.extra_info[name], name, target)

    return record


def pytest_terminal_summary(terminalreporter):
    for test, ratio, name, target in _ratios:
        verdict = f" (target {target}: {'met' if ratio <= target else 'MISSED'})" if target else ""
        terminalreporter.write_line(f"{test}: {ratio:.3g} {name.replace('_', ' ')}{verdict}")
