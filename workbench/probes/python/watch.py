"""One watched connection: which call its work belongs to, and the collectors that hear of it."""

import sqlite3
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile
from time import perf_counter_ns
from typing import Any

from workbench.probes.python.callers import is_the_programs, is_upkeep
from workbench.probes.python.collector import Collector, Locked, Tally
from workbench.probes.python.cpython import (
    Method,
    T,
    callback_field,
    raise_swallowed,
    seen_through,
    swallowed,
)
from workbench.probes.python.statement_info import StatementInfo, changes_plans, describe, shape_of
from workbench.sqlite.fingerprint import fingerprint, refused
from workbench.sqlite.text import opening

_MAY_BE_UPKEEP = ("PRAGMA", "pragma", "ATTACH", "attach", "SELECT QUOTE(")
_LOCKED = ("database is locked", "database table is locked")
_MOST_KNOWN = 20_000
_CALLBACKS = (("set_authorizer",), ("set_progress_handler", 1), ("set_trace_callback",))


class Run:
    """One call of a statement or a script, while it runs. With no shape, it is not counted."""

    rows = statement = 0
    starts = 0  # that SQLite's trace told of
    has_begun = False
    values: Any = ()  # that were last given for it

    def __init__(self, sql: str, shape: str, position: int | None = None) -> None:
        self.sql, self.shape = sql, shape
        self.position = position  # how much of a script has started
        self.tallies: dict[Collector, Tally] = {}
        self.statements: dict[Collector, StatementInfo] = {}

    def statement_for(self, collector: Collector) -> StatementInfo:
        return self.statements.get(collector) or StatementInfo(name_of(self), (), "")


def name_of(run: Run) -> str:
    if run.position is not None:
        return "(a statement of a script)"
    # A savepoint's name may be new each time.
    words = takewhile(str.isalpha, opening(run.sql, 2))
    return fingerprint(run.shape) if run.shape else " ".join(words)


UNCOUNTED = Run("", "")
UNCOUNTED.has_begun = True


def new_run(sql: str) -> Run:
    shape = shape_of(sql)
    may_be_upkeep = shape.startswith(_MAY_BE_UPKEEP) or shape == "SELECT ?"
    may_be_upkeep = may_be_upkeep and ("sqlalchemy" in sys.modules or "QUOTE(" in shape)
    return Run(sql, "" if may_be_upkeep and is_upkeep() else shape)


class Watch(ABC):
    def __init__(self, address: int, collectors: Sequence[Collector]) -> None:
        self.address, self.collectors = address, collectors  # the address is the connection's `id`
        self.claims: tuple[Run, ...] = ()  # of the methods under way, outermost first
        self.lock: Callable[[], object] = int
        self.unlock: Callable[[], object] = int
        self.keeps_values = False
        self.steady: Run | None = None  # for whose next row nothing needs to be entered or left

    @abstractmethod
    def entered(self, run: Run, cursor: sqlite3.Cursor) -> None:
        """A cursor's method starts to work for this run."""

    @abstractmethod
    def left(self, run: Run, cursor: sqlite3.Cursor, error: BaseException | None) -> None: ...

    def interrupted(self, cursor: sqlite3.Cursor) -> None:  # noqa: B027
        """An exception is leaving a cursor's method, and may have cut `left` short."""

    def before_values(self, run: Run) -> None:  # noqa: B027
        """`executemany` is about to ask for a set of values, and has run those before."""

    @abstractmethod
    def run_of(self, cursor: sqlite3.Cursor) -> Run:
        """The one whose rows it is fetching."""

    @abstractmethod
    def ask(self, sql: str) -> list[list[str]] | None:
        """Run SQL of our own, of which the program is to notice nothing."""

    @seen_through
    def call(self, run: Run, method: Method, cursor: sqlite3.Cursor, *given: Any) -> Any:
        """The lock and the claims are restored with no Python call, which a signal could cut."""
        try:
            self.lock()
            outer = self.claims
            try:
                self.claims = (*outer, run)
                try:
                    if self.steady is not run:
                        self.entered(run, cursor)
                except Exception as fault:
                    self.broke(fault)
                found = method(cursor, *given)
            except BaseException as error:
                self.claims = outer
                self._leave(run, cursor, error)
                raise
            self.claims = outer
            if self.steady is not run:
                self._leave(run, cursor, None)
            if swallowed:
                raise_swallowed()
            return found
        except BaseException:
            self.interrupted(cursor)
            raise_swallowed()
            raise
        finally:
            self.unlock()

    def _leave(self, run: Run, cursor: sqlite3.Cursor, error: BaseException | None) -> None:
        try:
            self.left(run, cursor, error)
            if not run.has_begun and run.shape:
                self._begin_failed(run, error)
            if isinstance(error, sqlite3.Error) and (failing := self.failing(run, error)):
                # SQLite's code for a lock also means that the connection's own query is open.
                self.failed(failing, is_locked=str(error).startswith(_LOCKED))
        except Exception as fault:
            self.broke(fault)

    def failing(self, run: Run, error: sqlite3.Error) -> Run | None:
        """The statement that an error is of. A pool's upkeep is none."""
        is_upkeep = not run.shape and run.position is None and shape_of(run.sql)
        return None if is_upkeep or run is UNCOUNTED else run

    def failed(self, run: Run, *, is_locked: bool) -> None:
        if not run.statements:
            self.name(run)
        for collector in self.collectors:
            collector.failed(run.statement_for(collector), self.locked() if is_locked else None)

    def locked(self) -> Locked:
        return Locked("", was_reading=False)

    def name(self, run: Run) -> None:
        """For one that is not counted, such as `BEGIN`, but may hold a lock or wait for one."""
        for collector in self.collectors:
            run.statements[collector] = StatementInfo(name_of(run), (), collector.caller())

    def clock(self, is_an_end: bool) -> int:
        return self.collectors[0].clock(is_an_end) if self.collectors else 0

    def broke(self, fault: Exception) -> None:
        """Nothing that goes wrong in the probe may reach the program."""
        if is_the_programs(fault):
            raise fault
        cause = getattr(fault, "strerror", None) or type(fault).__name__
        collectors, self.collectors = self.collectors, ()
        for collector in collectors:
            collector.stop(f"the probe broke, and stopped measuring ({cause})")

    def begin(self, run: Run, planned_sql: Callable[[], str] | None = None) -> None:
        """Its statement is about to take its first step."""
        run.has_begun = True
        for collector in self.collectors if run.shape else ():
            line = ""
            if (known := collector.known.get(run.shape)) is None:
                line = collector.caller(is_patient=True)
                if len(collector.known) >= _MOST_KNOWN or changes_plans(run.shape):
                    collector.known.clear()
                described = describe(planned_sql() if planned_sql else run.sql, self.ask)
                known = collector.known[run.shape] = {"": described}
            line = line or collector.caller()
            if (statement := known.get(line)) is None:
                statement = known[line] = known[""].called_by(line)
            run.statements[collector] = statement
            run.tallies[collector] = collector.begin(statement)

    def _begin_failed(self, run: Run, error: BaseException | None) -> None:
        """A call that never took a step counts too."""
        run.has_begun = True
        was_prepared = error is None or type(error) is sqlite3.ProgrammingError
        message = str(error) if isinstance(error, sqlite3.Error) else ""
        for collector in self.collectors:
            line = collector.caller()
            if known := collector.known.get(run.shape):
                statement = known[""].called_by(line)
            elif was_prepared and "one statement" not in message:
                statement = StatementInfo(fingerprint(run.sql), (), line)
            else:
                statement = StatementInfo(refused(run.sql, message), (), line)
            run.statements[collector] = statement
            run.tallies[collector] = collector.begin(statement)

    def charge(self, run: Run, steps: int, pages: int) -> None:
        if run.shape and (steps or pages):
            for collector in self.collectors:
                tally = run.tallies.get(collector) or _begin_late(run, collector)
                tally.vm_steps += steps
                tally.pages_touched += pages
                tally.ended_ns = perf_counter_ns()

    def charge_rows(self, run: Run, rows: int, size: int) -> None:
        if run.shape and rows:
            run.rows += rows
            for collector in self.collectors:
                tally = run.tallies.get(collector) or _begin_late(run, collector)
                tally.rows_read += rows
                tally.bytes_read += size

    def miss(self, metrics: Sequence[str], reason: str) -> None:
        for collector in self.collectors:
            collector.miss(metrics, reason)


def _begin_late(run: Run, collector: Collector) -> Tally:
    """It began before this collector did."""
    statement = StatementInfo(fingerprint(run.shape), (), collector.caller())
    return run.tallies.setdefault(collector, collector.begin(statement))


def unnoticed(address: int, work: Callable[[], T]) -> T:
    """None of a connection's callbacks is called for it."""
    for arguments in _CALLBACKS:
        if field := callback_field(*arguments):
            work = partial(field.muting, address, work)
    return work()


def find_callbacks() -> None:
    """Before any connection is watched, since the search opens some."""
    for each in _CALLBACKS:
        callback_field(*each)
