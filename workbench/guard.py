"""Assertions about cost, for anyone's SQLAlchemy code on SQLite."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import pytest
from sqlalchemy import Engine

from workbench.errors import InputError, unknown
from workbench.probes.memory import record_memory
from workbench.probes.sql import record_sql
from workbench.results.change import leading
from workbench.results.fit import SHAPES
from workbench.results.growth import Growth
from workbench.results.metrics import PROBED
from workbench.results.row import Row
from workbench.text import printable

__tracebackhide__ = True  # a failure should point at the test

SQL_METRICS = ("statements", "rows_read", "bytes_read", "vm_steps")
HEAP_METRICS = ("retained_bytes", "peak_bytes")

_PROBED = {each.name: each for each in PROBED}

Measured = dict[str, tuple[int, Mapping[str, int]]]  # each metric's value and causes


class Costs:
    """Each method watches one `engine` if given, and else every SQLite engine in the process."""

    @contextmanager
    def at_most(self, engine: Engine | None = None, **limits: int) -> Iterator[None]:
        """Fail if the block passes a limit, such as `statements=3` or `retained_bytes=10_000`."""
        with _measuring(limits, engine) as measured:
            yield
        lines = []
        for metric, (value, causes) in measured.items():
            if value > limits[metric]:
                lines.append(f"{metric} is {value:,}, over the limit of {limits[metric]:,}.")
                lines += [f"  {part:,}: {name}" for name, part in leading(causes)]
        _fail_with(lines)

    def does_not_grow(
        self,
        prepare: Callable[[int], Callable[[], object]],
        sizes: Sequence[int] = (10, 100, 1000),
        *,
        beyond: str = "flat",
        metrics: Sequence[str] = ("statements", "rows_read", "vm_steps"),
        engine: Engine | None = None,
    ) -> None:
        """`prepare(n)` builds data of size n, unmeasured, and returns the work to measure."""
        if beyond not in SHAPES:
            raise unknown("shape", beyond, SHAPES)
        if len(set(sizes)) < 2:
            raise InputError("growth needs two or more sizes")
        series: dict[str, list[Row]] = {metric: [] for metric in metrics}
        for size in sorted(set(sizes)):
            work = prepare(size)
            with _measuring(metrics, engine) as measured:
                kept = work()  # what it returns counts as retained
            del kept
            for metric, (value, causes) in measured.items():
                unit, kind = _PROBED[metric].unit, _PROBED[metric].kind
                row = Row("", "the work", {"n": size}, metric, value, unit, (), causes, kind=kind)
                series[metric].append(row)
        if not any(row.value for rows in series.values() for row in rows):
            _fail_with(["The work cost nothing at any size. Does it run SQL through SQLAlchemy?"])
        found = [Growth("n", tuple(rows)) for rows in series.values()]
        _fail_with(
            [
                line
                for each in found
                if not each.is_within(beyond)
                for line in repr(each).split("\n")
            ]
        )

    @contextmanager
    def recorded_in(self, benchmark: Any, engine: Engine | None = None) -> Iterator[None]:
        """Put the block's counts in pytest-benchmark's `extra_info`, for `workbench compare`."""
        with _measuring(SQL_METRICS, engine) as measured:
            yield
        for metric, (value, causes) in measured.items():
            benchmark.extra_info.update({metric: value, f"{metric}_causes": causes})


@contextmanager
def _measuring(metrics: Collection[str], engine: Engine | None) -> Iterator[Measured]:
    for metric in metrics or ["none"]:
        if metric not in SQL_METRICS + HEAP_METRICS:
            raise unknown("metric", metric, SQL_METRICS + HEAP_METRICS)
    measured: Measured = {}
    if set(metrics) <= set(SQL_METRICS):
        with record_sql(engine, vm_steps="vm_steps" in metrics) as trace:
            yield measured
        measured |= {metric: (getattr(trace, metric), trace.causes(metric)) for metric in metrics}
        return
    if not set(metrics) <= set(HEAP_METRICS):
        raise InputError(
            "assert SQL and memory apart: the SQL probe's records would count as memory"
        )
    with record_memory() as heap:
        yield measured
    if heap.retained_bytes is None:
        pytest.skip("memray does not run here, so memory was not measured")
    for metric in metrics:
        measured[metric] = getattr(heap, metric), getattr(heap, metric.replace("bytes", "by_site"))


def _fail_with(lines: list[str]) -> None:

    if lines:
        raise AssertionError("\n".join(map(printable, lines)))
