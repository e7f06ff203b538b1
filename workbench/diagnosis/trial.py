"""Trying an index or a rewritten query on a copy of someone's database."""

import hashlib
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median, quantiles

from workbench.errors import InputError
from workbench.probes.sql import record_sql
from workbench.probes.sqlite.settings import use_node_defaults
from workbench.probes.timing import Timer
from workbench.results.metrics import show, show_change
from workbench.text import counted, printable

_LEAST_RUNS, _MOST_RUNS, _PATIENCE_SECONDS = 3, 30, 2
_READING = (
    *(sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ),
    *(sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE),
)


@dataclass(frozen=True)
class Run:
    plan: tuple[str, ...]
    rows: int
    vm_steps: int
    elapsed_ns: float  # the median
    samples_ns: tuple[int, ...]

    def __str__(self) -> str:
        low, _, high = quantiles(self.samples_ns, method="inclusive")
        elapsed = f"{show(self.elapsed_ns, 'ns')} ±{(high - low) / 2 / self.elapsed_ns:.0%}"
        summary = f"{self.vm_steps:,} VM steps, {counted(self.rows, 'row')}, {elapsed}"
        return "\n  ".join(
            [f"{summary} over {len(self.samples_ns)} runs", *map(printable, self.plan)]
        )


@dataclass(frozen=True, repr=False)
class Trial:
    before: Run
    after: Run
    same_rows: bool  # in any order
    identical: bool

    def __repr__(self) -> str:
        verdict = "the same, but in another order" if self.same_rows else "DIFFERENT"
        verdict = "identical" if self.identical else verdict
        empty = " There are none, so that proves little." * (self.identical and not self.after.rows)
        steps = show_change(self.before.vm_steps, self.after.vm_steps)
        unchanged = " The plan did not change." * (self.before.plan == self.after.plan)
        return (
            f"Before: {self.before}\nAfter: {self.after}\n"
            f"VM steps: {steps}.{unchanged}\nThe rows are {verdict}.{empty}"
        )


def run_trial(
    copy: Path, query: str, indexes: Sequence[str], rewrite: str | None, values: dict[str, object]
) -> Trial:
    """`copy` is changed, and must be one that can be thrown away."""
    with closing(sqlite3.connect(copy, isolation_level=None)) as driver:
        use_node_defaults(driver)
        driver.text_factory = partial(bytes.decode, errors="surrogateescape")
        with _user_sql("the query", driver, reads_only=True):
            before, rows, order = _run(driver, query, values)
        with _user_sql("the index", driver, reads_only=False):
            for statement in indexes:
                driver.execute(statement)
        with _user_sql("the rewrite" if rewrite else "the query", driver, reads_only=True):
            after, new_rows, new_order = _run(driver, rewrite or query, values)
    return Trial(before, after, rows == new_rows, order == new_order)


@contextmanager
def _user_sql(what: str, driver: sqlite3.Connection, *, reads_only: bool) -> Iterator[None]:
    """No statement can reach another file, the source included."""

    def authorize(action: int, *_: object) -> int:
        reaches_out = action in (sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_PRAGMA)
        allowed = action in _READING if reads_only else not reaches_out
        return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY

    driver.set_authorizer(authorize)
    try:
        yield
    except sqlite3.Error as error:
        cause = str(error)
        rule = "it may only read" if reads_only else "it may only change the copy's tables"
        raise InputError(f"{what}: {rule if 'authoriz' in cause else cause}") from None


def _run(
    driver: sqlite3.Connection, query: str, values: dict[str, object]
) -> tuple[Run, int, bytes]:
    """Also returns digests of the rows: one that ignores their order, and one that does not."""
    rows, unordered, ordered = 0, 0, hashlib.sha256()
    for row in driver.execute(query, values):
        digest = hashlib.sha256(ascii(row).encode()).digest()
        rows, unordered = rows + 1, unordered + int.from_bytes(digest)
        ordered.update(digest)
    plan = tuple(step[-1] for step in driver.execute(f"EXPLAIN QUERY PLAN {query}", values))
    with record_sql(driver) as trace:
        for _ in driver.execute(query, values):
            pass
    timer, deadline = Timer(), time.monotonic() + _PATIENCE_SECONDS
    samples = timer.samples_ns
    while len(samples) < (_MOST_RUNS if time.monotonic() < deadline else _LEAST_RUNS):
        with timer.sample():
            for _ in driver.execute(query, values):
                pass
    run = Run(plan, rows, trace.vm_steps or 0, median(samples), tuple(samples))
    return run, unordered, ordered.digest()
