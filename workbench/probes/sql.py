"""The SQL probe, for any SQLAlchemy engine on Python's `sqlite3`.

One indexed statement that returns one row can still hide a scan, so the probe also counts the
steps of SQLite's virtual machine. It watches one thread of work at a time.
"""

import sqlite3
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import repeat
from operator import length_hint
from time import perf_counter_ns
from typing import Any

from sqlalchemy import Connection, Engine, event

from workbench.probes.callers import caller
from workbench.probes.fingerprint import fingerprint
from workbench.probes.trace import Call, SqlTrace, StatementInfo

_CONTROL = ("BEGIN", "COMMIT", "END", "ROLLBACK", "SAVEPOINT", "RELEASE")
_PLANNED = ("SELECT", "WITH", "INSERT", "REPLACE", "UPDATE", "DELETE")
_recorders: list["_Recorder"] = []


class _StepCounter:
    """Counts progress callbacks without entering Python: `repeat` knows how many items are left."""

    def __init__(self) -> None:
        self._ticks = repeat(False, sys.maxsize)
        self.tick = self._ticks.__next__
        self._left = sys.maxsize

    def lap(self) -> int:
        before, self._left = self._left, length_hint(self._ticks)
        return before - self._left


@contextmanager
def record_sql(engine: Engine | None = None, *, vm_steps: bool = True) -> Iterator[SqlTrace]:
    """Record the statements of one engine, or of every SQLite engine in the process.

    SQLite has one progress handler per connection and no way to read it, so one that the
    application set is cleared on the way out. Pass `vm_steps=False` to leave it alone.
    """
    if engine is not None and engine.dialect.driver != "pysqlite":
        raise ValueError(f"the SQL probe needs the sqlite3 driver, not {engine.dialect.driver}")
    recorder = _Recorder(engine, vm_steps)
    if any(recorder.overlaps(other) for other in _recorders):
        raise RuntimeError("another SQL probe is already watching this engine")
    with ExitStack() as cleanup:
        _recorders.append(recorder)
        cleanup.callback(_recorders.remove, recorder)
        cleanup.callback(recorder.release)
        for name, listener in (("before", recorder.before), ("after", recorder.after)):
            # With `retval` SQLAlchemy calls a `before` listener directly, without a wrapper.
            event.listen(
                engine or Engine, f"{name}_cursor_execute", listener, retval=name == "before"
            )
            cleanup.callback(event.remove, engine or Engine, f"{name}_cursor_execute", listener)
        yield recorder.trace


class _Recorder:
    def __init__(self, engine: Engine | None, vm_steps: bool) -> None:
        self.trace = SqlTrace(counts_vm_steps=vm_steps)
        self._engine, self._steps = engine, _StepCounter()
        self._connections: set[sqlite3.Connection] = set()
        self._known: dict[str, StatementInfo | None] = {}
        self._running: Call | None = None
        self._recording = True

    def overlaps(self, other: "_Recorder") -> bool:
        return None in (self._engine, other._engine) or self._engine is other._engine

    def before(
        self, _: Connection, cursor: Any, sql: str, arguments: Any, context: object, many: bool
    ) -> tuple[str, Any]:
        self._running = None
        if isinstance(cursor, sqlite3.Cursor):
            if sql not in self._known:
                first = arguments[0] if many and isinstance(arguments, list) else arguments
                self._known[sql] = _describe(cursor.connection, sql, first)
            if info := self._known[sql]:
                self._watch(cursor, info)
        return sql, arguments

    def after(self, *_: object) -> None:
        if call := self._running:
            call.vm_steps += self._steps.lap()
            call.ended_ns = perf_counter_ns()

    def release(self) -> None:
        self._recording = False
        for connection in self._connections:
            with suppress(sqlite3.ProgrammingError):  # closed in the meantime
                connection.set_progress_handler(None, 0)

    def _watch(self, cursor: sqlite3.Cursor, info: StatementInfo) -> None:
        if self.trace.counts_vm_steps and cursor.connection not in self._connections:
            self._connections.add(cursor.connection)
            cursor.connection.set_progress_handler(self._steps.tick, 1)
        call = self._running = Call(info, perf_counter_ns())
        self.trace.calls.append(call)
        make_row, lap = cursor.row_factory, self._steps.lap

        # SQLite runs a query as its rows are fetched, which SQLAlchemy's events do not see.
        def count_row(cursor: sqlite3.Cursor, row: Any) -> object:
            if self._recording:
                call.rows_read += 1
                call.bytes_read += _size(row)
                call.vm_steps += lap()
                call.ended_ns = perf_counter_ns()
            return row if make_row is None else make_row(cursor, row)

        cursor.row_factory = count_row
        lap()  # what came before was transaction control, or our own EXPLAIN


def _size(row: tuple[object, ...]) -> int:
    """Text counts as UTF-8, a number as 8 bytes and NULL as nothing."""
    size = 0
    for value in row:
        if isinstance(value, str):
            size += len(value) if value.isascii() else len(value.encode())
        elif value is not None:
            size += len(value) if isinstance(value, bytes) else 8
    return size


def _describe(connection: sqlite3.Connection, sql: str, arguments: Any) -> StatementInfo | None:
    statement = fingerprint(sql)
    if statement.upper().startswith(_CONTROL):
        return None
    plan: tuple[str, ...] = ()
    if statement.upper().startswith(_PLANNED):
        cursor = connection.cursor()
        cursor.row_factory = None
        with suppress(sqlite3.Error):  # the statement itself is about to fail, with a better error
            plan = tuple(row[3] for row in cursor.execute(f"EXPLAIN QUERY PLAN {sql}", arguments))
    return StatementInfo(statement, plan, caller())
