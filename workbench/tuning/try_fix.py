"""Trying an index or a rewritten query on a copy of someone's database."""

import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median, quantiles

from workbench.base.disk_space import OutOfSpace, is_out_of_space
from workbench.base.errors import InputError, checked
from workbench.base.files import scratch_directory
from workbench.base.place import Place
from workbench.base.subjects import FileSubject, first_subject
from workbench.base.text import counted, show, show_change
from workbench.display.blocks import Block, Bullets, Item
from workbench.display.displayed import Displayed
from workbench.display.text import Name
from workbench.probes.sql import record_sql
from workbench.probes.timing import Timer
from workbench.recording.replay import Digest
from workbench.recording.replica import stay_in_the_copy
from workbench.sqlite.files import (
    copy_database,
    database_in,
    explaining_sql,
    is_database,
    use_node_defaults,
)
from workbench.sqlite.plan import QueryPlan
from workbench.sqlite.statements import indexes_named_by, is_empty, require_text
from workbench.sqlite.stopping import Stopper, stoppable
from workbench.sqlite.text import tokens, verb_of
from workbench.tuning.masking import Masker
from workbench.tuning.safety import Schema, risks_of

_LEAST_RUNS, _MOST_RUNS, _PATIENCE_SECONDS = 3, 30, 2
_READING, _REACHING_OUT = ("SELECT", "WITH", "VALUES"), ("ATTACH", "PRAGMA", "EXPLAIN")
_INTEGERS = range(-(2**63), 2**63)


@dataclass(frozen=True)
class Run:
    plan: tuple[str, ...]
    rows: int
    vm_steps: int
    elapsed_ns: float  # the median
    samples_ns: tuple[int, ...]

    def item(self, title: str) -> Item:
        low, _, high = quantiles(self.samples_ns, method="inclusive")
        elapsed = f"{show(self.elapsed_ns, 'ns')} ±{(high - low) / 2 / self.elapsed_ns:.0%}"
        summary = f"{self.vm_steps:,} VM steps, {counted(self.rows, 'row')}, {elapsed}"
        return Item(f"{title}: {summary} over {len(self.samples_ns)} runs", [*map(Name, self.plan)])


@dataclass(frozen=True, repr=False)
class Trial(Displayed):
    before: Run
    after: Run
    same_rows: bool  # in any order
    identical: bool  # in the same order, and under the same column names
    same_columns: bool
    risks: tuple[str, ...]  # what an index could break in other statements

    def blocks(self) -> list[Block]:
        if self.identical:
            verdict = "identical"
        elif not self.same_rows:
            verdict = "DIFFERENT"
        elif self.same_columns:
            verdict = "the same, but in another order"
        else:
            verdict = "DIFFERENT: a column has another name, which AS can give back"
        empty = (
            " There are none, so that proves little."
            if self.identical and not self.after.rows
            else ""
        )
        steps = show_change(self.before.vm_steps, self.after.vm_steps)
        unchanged = " The plan did not change." if self.before.plan == self.after.plan else ""
        lines: list[str | Item] = [
            self.before.item("Before"),
            self.after.item("After"),
            f"VM steps: {steps}.{unchanged}",
            f"The rows are {verdict}.{empty}",
            *(f"Not recommended: {risk}" for risk in self.risks),
        ]
        return [Bullets(lines)]


@dataclass(frozen=True)
class Attempt:
    """What a user asks to have tried. It is checked before anything is copied."""

    query: str
    indexes: Sequence[str]
    rewrite: str | None
    values: dict[str, object]

    def __post_init__(self) -> None:
        if not self.indexes and self.rewrite is None:
            raise InputError("give an index or a rewritten query to try")
        given = [("the query", self.query), *(("the index", sql) for sql in self.indexes)]
        for what, sql in given if self.rewrite is None else [*given, ("the rewrite", self.rewrite)]:
            require_text(what, sql)
            if is_empty(sql):
                raise InputError(f"{what} holds no SQL")
        for name, value in self.values.items():
            if isinstance(value, int) and value not in _INTEGERS:
                raise InputError(f"the value of {name} is too large for SQLite's 64-bit integers")
            if isinstance(value, str) and value.encode(errors="replace").decode() != value:
                raise InputError(f"the value of {name} is not UTF-8 text")


@checked
def try_fix(
    source: str | Path,
    query: str,
    *,
    index: str | Sequence[str] = (),
    rewrite: str | None = None,
    params: Mapping[str, object] | None = None,
    show_values: bool = False,
) -> Trial:
    """Run a query on a copy of the source; then create each index, and run it or its rewrite."""
    for sql in filter(None, (query, rewrite)):
        if any(token.text.startswith("?") for token in tokens(sql)):
            raise InputError("name each parameter, as in `WHERE id = :id`, and give it a value")
    indexes = [index] if isinstance(index, str) else list(index)
    attempt = Attempt(query, indexes, rewrite, dict(params or {}))
    with scratch_directory() as scratch:
        _copy(Path(source).expanduser(), copy := scratch / "copy.sqlite")
        return run_trial(copy, attempt, show_values=show_values)


def _copy(source: Path, copy: Path) -> None:
    with ExitStack() as stack, explaining_sql(place := Place(source)):
        with place.explaining():
            database = database_in(source, stack) if is_database(source) else None
        if database:
            copy_database(database, copy)
        else:
            first_subject(FileSubject).write_database(source, copy)


def run_trial(copy: Path, attempt: Attempt, *, show_values: bool) -> Trial:
    """`copy` is changed, and must be one that can be thrown away."""
    return stoppable(partial(_trial, copy, attempt, Masker(show_values)))


def _trial(copy: Path, attempt: Attempt, masker: Masker, stopper: Stopper) -> Trial:
    driver = stopper.watch(sqlite3.connect(copy, isolation_level=None))
    query, rewrite, schemas = attempt.query, attempt.rewrite, (Schema(), Schema())
    try:
        use_node_defaults(driver)
        driver.text_factory = partial(bytes.decode, errors="surrogateescape")
        driver.set_authorizer(stay_in_the_copy)
        schemas[0].read("", driver)
        masker.names |= schemas[0].names()
        with _reading(driver), _explained("the query", query, masker, reads_only=True):
            before, old, old_names = _run(driver, query, attempt.values)
        for statement in attempt.indexes:
            with _explained("the index", statement, masker, reads_only=False):
                driver.execute(statement)
        schemas[1].read("", driver)
        what, query = ("the rewrite", rewrite) if rewrite else ("the query", query)
        with _reading(driver), _explained(what, query, masker, reads_only=True):
            after, new, new_names = _run(driver, query, attempt.values)
    finally:
        stopper.close(driver)
    same_columns, risks = old_names == new_names, risks_of(*schemas, indexes_named_by(query))
    identical = same_columns and old.ordered == new.ordered
    same_rows = old.unordered == new.unordered
    return Trial(before, after, same_rows, identical, same_columns, tuple(risks))


@contextmanager
def _reading(driver: sqlite3.Connection) -> Iterator[None]:
    """An authorizer cannot tell a write: to open a virtual table, SQLite prepares some."""

    def set_query_only(value: str) -> None:
        driver.set_authorizer(None)
        driver.execute(f"PRAGMA query_only = {value}")
        driver.set_authorizer(stay_in_the_copy)

    set_query_only("ON")
    yield
    set_query_only("OFF")


@contextmanager
def _explained(what: str, sql: str, masker: Masker, *, reads_only: bool) -> Iterator[None]:
    rule = "it may only read" if reads_only else "it may only change the copy's tables"
    verb = verb_of(sql)
    if verb in _REACHING_OUT or (reads_only and verb and verb not in _READING):
        raise InputError(f"{what}: {rule}")
    try:
        yield
    except sqlite3.Error as error:
        if is_out_of_space(error):
            raise OutOfSpace from None
        is_refused = "authoriz" in str(error) or "readonly database" in str(error)
        raise InputError(f"{what}: {rule if is_refused else masker.message(error, sql)}") from None


def _run(
    driver: sqlite3.Connection, query: str, values: dict[str, object]
) -> tuple[Run, Digest, object]:
    """Also its answer, and the names of its columns."""
    answer = Digest().read(cursor := driver.execute(query, values))
    plan = QueryPlan.explain(driver, query, values).lines
    with record_sql(driver) as trace:
        for _ in driver.execute(query, values):
            pass
    timer, deadline = Timer(), time.monotonic() + _PATIENCE_SECONDS
    samples = timer.samples_ns
    while len(samples) < (_MOST_RUNS if time.monotonic() < deadline else _LEAST_RUNS):
        with timer.sample():
            for _ in driver.execute(query, values):
                pass
    run = Run(plan, answer.rows, trace.vm_steps or 0, median(samples), tuple(samples))
    return run, answer, cursor.description
