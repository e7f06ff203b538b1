"""Assertions about cost, for any code on SQLite. None passes on what the probe did not see."""

import math
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

from workbench.base.errors import InputError, needs_the_full_package, unknown
from workbench.base.text import printable
from workbench.probes.memory import record_memory
from workbench.probes.python.code_counts import CODE_METRICS, code_counter
from workbench.probes.python.collector import METRICS
from workbench.probes.python.cpython import Patches
from workbench.probes.sql import record_sql
from workbench.probes.sql_trace import SqlTrace, gaps
from workbench.recording.code import CodeCounts
from workbench.results.change import leading
from workbench.results.growth import SHAPES, Growth
from workbench.results.metrics import recorded_metric
from workbench.results.row import Row
from workbench.sqlite.fingerprint import abbreviate

__tracebackhide__ = True  # a failure should point at the test

_HEAP_METRICS = ("retained_bytes", "peak_bytes")
_HOLD = "longest_hold_ns"
_KNOWN = (*METRICS, _HOLD, *CODE_METRICS, *_HEAP_METRICS)
_FAN_OUT = 32  # or more, unless keys are hundreds of bytes long
_STEPS_PER_DESCENT = 2  # at the least: one loads the key, and one seeks it
_PAGES_PER_SPLIT = 8  # a write that fills a page also touches its neighbours and its parent


def _beyond_tree_depth(traces: Mapping[int, SqlTrace]) -> bool:
    """Whether more pages are touched than deeper B-trees explain, by any one statement.

    `traces` are of the same work, by the size of its data.
    """
    (small, first), *larger = sorted(traces.items())
    before = {each.statement.fingerprint: each.pages_touched for each in first.totals()}
    for size, trace in larger:
        levels = math.ceil(math.log(max(size, 2) / max(small, 1), _FAN_OUT))
        for each in trace.totals():
            allowed = levels * each.vm_steps / _STEPS_PER_DESCENT
            allowed += _PAGES_PER_SPLIT * each.statements
            if each.statement.counts_a_table:  # no depth excuses it, however small the table
                allowed = each.statements
            if each.pages_touched - before.get(each.statement.fingerprint, 0) > allowed:
                return True
    return False


@dataclass
class _Measured:
    values: dict[str, tuple[int, Mapping[str, int]]] = field(default_factory=dict)  # with causes
    trace: SqlTrace = field(default_factory=SqlTrace)

    def require(self, metrics: Collection[str]) -> None:
        unseen = {name: why for name, why in self.trace.unseen.items() if name in metrics}
        of_sql = ", or pass the one connection to watch" if unseen.keys() & set(METRICS) else ""
        advice = [f"Assert on other metrics{of_sql}."]
        _fail_with([*(f"{gap}." for gap in gaps(unseen)), *advice] if unseen else [])

    def row(self, metric: str, size: int) -> Row:
        return Row.of("", "the work", {"n": size}, recorded_metric(metric), *self.values[metric])


class Costs:
    """Each method watches every use of `sqlite3` in the process, or one engine or connection."""

    @contextmanager
    def at_most(self, engine: object = None, **limits: int) -> Iterator[None]:
        """Fail if the block passes a limit, such as `statements=3` or `retained_bytes=10_000`."""
        with _measuring(limits, engine) as measured:
            yield
        measured.require(limits)
        lines = []
        for metric, (value, causes) in measured.values.items():
            if value > limits[metric]:
                lines.append(f"{metric} is {value:,}, over the limit of {limits[metric]:,}.")
                lines += [
                    f"  {part:,}: {name}{_called_from(measured.trace, name)}"
                    for name, part in leading(causes)
                ]
        _fail_with(lines)

    def does_not_grow(
        self,
        prepare: Callable[[int], Callable[[], object]],
        sizes: Sequence[int] = (10, 100, 1000),
        *,
        beyond: str = "flat",
        metrics: Sequence[str] = ("statements", "rows_read", "vm_steps", "pages_touched"),
        engine: object = None,
    ) -> None:
        """`prepare(n)` builds data of size n, unmeasured, and returns the work to measure."""
        if beyond not in SHAPES:
            raise unknown("shape", beyond, SHAPES)
        if len(set(sizes)) < 2:
            raise InputError("growth needs two or more sizes")
        points: dict[int, _Measured] = {}
        for size in sorted(set(sizes)):
            work = prepare(size)
            with _measuring(metrics, engine) as points[size]:
                kept = work()  # what it returns counts as retained
            del kept
            points[size].require(metrics)
        series = [Growth("n", tuple(at.row(m, n) for n, at in points.items())) for m in metrics]
        if not any(value for each in series for value in each.values):
            _fail_with(["The work cost nothing at any size. Does it run in this process?"])
        traces = {size: measured.trace for size, measured in points.items()}
        growing = [
            each
            for each in series
            if not each.is_within(beyond)
            and (each.rows[0].metric != "pages_touched" or _beyond_tree_depth(traces))
        ]
        _fail_with([line for each in growing for line in repr(each).split("\n")])

    @contextmanager
    def recorded_in(self, benchmark: Any, engine: object = None) -> Iterator[None]:
        """Put the block's counts in pytest-benchmark's `extra_info`, for `workbench compare`."""
        with _measuring(METRICS, engine) as measured:
            yield
        measured.require(["statements"])
        for metric, (value, causes) in measured.values.items():
            benchmark.extra_info.update({metric: value, f"{metric}_causes": causes})


@contextmanager
def _measuring(metrics: Collection[str], engine: object) -> Iterator[_Measured]:
    for metric in metrics or ["none"]:
        if metric not in _KNOWN:
            raise unknown("metric", metric, _KNOWN)
    measured = _Measured()
    if not set(metrics) & set(_HEAP_METRICS):
        counts_calls = not set(metrics).isdisjoint(CODE_METRICS)
        with record_sql(engine) as trace, _calls() if counts_calls else nullcontext() as code:
            yield measured
        measured.trace = trace
        for name in metrics:
            if code and name in CODE_METRICS:
                measured.values[name] = code.total[name].total(), dict(code.total[name])
                trace.unseen |= code.unseen
            elif name == _HOLD:
                measured.values[name] = _longest_holds(trace)
            else:
                measured.values[name] = getattr(trace, name), trace.causes(name)
        return
    if not set(metrics) <= set(_HEAP_METRICS):
        raise InputError("assert counts and memory apart: a probe's records would count as memory")
    if sys.platform != "win32":  # where the full package has no memray either
        with needs_the_full_package("a limit on memory"):
            import memray  # noqa: F401
    with record_memory() as heap:
        yield measured
    if heap.retained_bytes is None:
        pytest.skip("memray does not run on Windows, so memory was not measured")
    for name in metrics:
        measured.values[name] = getattr(heap, name), getattr(heap, name.replace("bytes", "by_site"))


def _longest_holds(trace: SqlTrace) -> tuple[int, dict[str, int]]:
    if "commits" in trace.unseen:
        trace.unseen[_HOLD] = trace.unseen["commits"]
    ranked = sorted(trace.transactions, key=lambda each: each.held_ns)
    longest = {abbreviate(each.opener.fingerprint): each.held_ns for each in ranked}
    return max(longest.values(), default=0), longest


@contextmanager
def _calls() -> Iterator[CodeCounts]:
    counter, code = code_counter(), CodeCounts(Path.cwd().resolve())
    with Patches() as patches:
        counter.start(patches)
        yield code
        calls = counter.take()
    code.add({**calls._asdict(), "unseen": counter.unseen})


def _called_from(trace: SqlTrace, cause: str) -> str:
    statements = [each.statement for each in trace.totals()]
    statements += [*trace.failures, *(each.opener for each in trace.transactions)]
    callers = (each.caller for each in statements if abbreviate(each.fingerprint) == cause)
    return f"  (from {caller})" if (caller := next(callers, "")) else ""


def _fail_with(lines: list[str]) -> None:
    if lines:
        raise AssertionError("\n".join(map(printable, lines)))
