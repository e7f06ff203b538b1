"""Trying an index or a rewritten query on a copy of someone's database."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median, quantiles

from workbench.errors import InputError
from workbench.probes.sql import record_sql
from workbench.probes.sqlite.settings import use_node_defaults
from workbench.probes.timing import Timer
from workbench.results.metrics import show, show_change
from workbench.space import OutOfSpace, is_out_of_space
from workbench.text import counted, printable
from workbench.tuning.digest import Digest
from workbench.tuning.stopping import Stopper, stoppable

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
        empty = (
            " There are none, so that proves little."
            if self.identical and not self.after.rows
            else ""
        )
        steps = show_change(self.before.vm_steps, self.after.vm_steps)
        unchanged = " The plan did not change." if self.before.plan == self.after.plan else ""
        return (
            f"Before: {self.before}\nAfter: {self.after}\n"
            f"VM steps: {steps}.{unchanged}\nThe rows are {verdict}.{empty}"
        )


def run_trial(
    copy: Path, query: str, indexes: Sequence[str], rewrite: str | None, values: dict[str, object]
) -> Trial:
    """`copy` is changed, and must be one that can be thrown away."""
    return stoppable(partial(_trial, copy, query, indexes, rewrite, values))


def _trial(
    copy: Path,
    query: str,
    indexes: Sequence[str],
    rewrite: str | None,
    values: dict[str, object],
    stopper: Stopper,
) -> Trial:
    driver = stopper.watch(sqlite3.connect(copy, isolation_level=None))
    try:
        use_node_defaults(driver)
        driver.text_factory = partial(bytes.decode, errors="surrogateescape")
        with _user_sql("the query", driver, reads_only=True):
            before, old = _run(driver, query, values)
        with _user_sql("the index", driver, reads_only=False):
            for statement in indexes:
                driver.execute(statement)
        with _user_sql("the rewrite" if rewrite else "the query", driver, reads_only=True):
            after, new = _run(driver, rewrite or query, values)
    finally:
        stopper.close(driver)
    return Trial(before, after, old.unordered == new.unordered, old.ordered == new.ordered)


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
        if is_out_of_space(error):
            raise OutOfSpace from None
        cause = str(error)
        rule = "it may only read" if reads_only else "it may only change the copy's tables"
        raise InputError(f"{what}: {rule if 'authoriz' in cause else cause}") from None


def _run(driver: sqlite3.Connection, query: str, values: dict[str, object]) -> tuple[Run, Digest]:
    answer = Digest().read(driver.execute(query, values))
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
    return Run(plan, answer.rows, trace.vm_steps or 0, median(samples), tuple(samples)), answer
