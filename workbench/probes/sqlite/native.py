"""A watch that reads SQLite's own counters, as its trace reports each statement's start and end."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from ctypes import byref, c_char, c_int, c_void_p, py_object, pythonapi

from workbench.probes.sqlite import interrupts
from workbench.probes.sqlite import library as c
from workbench.probes.sqlite.cpython import (
    CallbackField,
    connection_at,
    handle_of,
    statement_of,
    stored_methods,
)
from workbench.probes.sqlite.journal import Diary, Journal
from workbench.probes.sqlite.run import UNCOUNTED, Run
from workbench.probes.sqlite.sink import Sink
from workbench.probes.sqlite.statements import shape_of
from workbench.probes.sqlite.watch import Watch

_EVENTS = c.TRACE_STATEMENT | c.TRACE_PROFILE | c.TRACE_CLOSE
_set_trace_callback = sqlite3.Connection.set_trace_callback  # before it is wrapped

WATCHES: dict[int, "NativeWatch"] = {}  # by the `id` of each one's connection


class NativeWatch(Watch):
    """Every method holds the connection's own mutex. That also prevents a deadlock: otherwise one
    thread could wait for the mutex with Python's lock, while the trace waited the other way round.
    """

    def __init__(
        self,
        connection: sqlite3.Connection,
        library: c.Library,
        own_trace: CallbackField,
        journal: Journal | None,
    ) -> None:
        super().__init__(())
        self._address, self._handle = id(connection), c_void_p(handle_of(connection))
        self._library, self._own_trace = library, own_trace
        self._mutex = c_void_p(library.mutex_of(self._handle))
        self._count = c_int()
        self._outputs = byref(self._count), byref(c_int())
        self._running: dict[int, Run] = {}  # by statement
        self._outermost = 0  # the statement that began last, other than inside another
        self._current = UNCOUNTED  # whose pages are being touched
        self._claims: list[Run | None] = []  # of the methods under way, outermost first
        self._application = own_trace.read(self._address)
        self.diary = Diary(journal, library, self._handle) if journal else None

    def report_to(self, sinks: Sequence[Sink]) -> None:
        self._library.lock(self._mutex)
        try:
            self._turn_to(UNCOUNTED)
            for statement in self._statements():
                steps = self._library.statement_status(statement, c.VM_STEPS, 1)
                self.charge(self._running.get(statement, UNCOUNTED), 0, 0, steps, 0)
                if steps and statement in self._running:
                    self._check_for_unseen_rows(statement)
                if not self.sinks and self._library.is_busy(statement):
                    shape = shape_of(c.text_at(self._library.sql(statement)))
                    self._running[statement] = Run(shape)
            self.sinks = sinks
            if self.diary is not None and not sinks:
                self.diary.close()
            self.take_trace() if sinks else self._release_trace()
        finally:
            self._library.unlock(self._mutex)

    def take_trace(self) -> None:
        """A connection has one trace, so ours passes each statement on to the application's."""
        WATCHES[self._address] = self
        self._application = self._own_trace.read(self._address)
        self._library.trace(self._handle, _EVENTS, _CALLBACK, self._address)

    def _release_trace(self) -> None:
        # Only its own thread may set a connection's callback. Otherwise ours goes on passing on.
        with suppress(sqlite3.ProgrammingError):
            if self._application is None:
                self._library.trace(self._handle, 0, None, None)
            else:
                _set_trace_callback(connection_at(self._address), self._application)
            WATCHES.pop(self._address, None)

    def enter(self, run: Run | None) -> None:
        self._library.lock(self._mutex)
        self._claims.append(run)
        if run is not self._current:
            self._turn_to(run or UNCOUNTED)

    def assign(self, cursor: sqlite3.Cursor, run: Run) -> None:
        self._claims[-1] = run

    def expect_script(self, cursor: sqlite3.Cursor, script: str) -> None:
        if self.diary is not None:
            self.diary.open(cursor.connection)

    def run_of(self, cursor: sqlite3.Cursor) -> Run:
        return self._running.get(statement_of(cursor), UNCOUNTED)

    def leave(self) -> None:
        self._claims.pop()
        if self.diary is not None and not self._claims:
            self.diary.flush()
        if self._claims:  # a user-defined function ran this inside another statement
            self._turn_to(self._claims[-1] or UNCOUNTED)
        self._library.unlock(self._mutex)
        if interrupts.swallowed:
            interrupts.raise_again()

    def started(self, statement: int, text: int) -> None:
        if self._application is not None:
            with suppress(Exception):  # as `sqlite3` does
                self._application(self._library.sql_with_values(statement))
        if text != self._library.sql(statement):
            # A trigger, or a statement that SQLite runs for another, as full-text search does.
            self._running.setdefault(statement, self._current)
            return
        run = self._claims[-1] if self._claims else None
        if run is None:
            self._turn_to(UNCOUNTED)
            run = self._begin_unclaimed(statement)
        elif c_char.from_address(text).value == b"B":  # the BEGIN that `sqlite3` adds to a write
            run = UNCOUNTED
        self._turn_to(run)
        self._running[statement], self._outermost = run, statement
        if self.diary is not None and len(self._claims) <= 1:  # or one of its functions ran it
            self.diary.started(statement, run)

    def ended(self, statement: int) -> None:
        steps = self._library.statement_status(statement, c.VM_STEPS, 1)
        run = self._running.pop(statement, UNCOUNTED)
        if self.diary is not None:
            self.diary.ended(statement, was_read_out=run in self._claims)
            if not self._claims:
                self.diary.flush()
        if run is not self._current:
            self.charge(run, 0, 0, steps, 0)
            return
        self.charge(run, 0, 0, steps, self._pages())
        if statement == self._outermost:
            self._current = UNCOUNTED
        if run.shape and not self._claims:
            self._check_for_unseen_rows(statement)

    def closed(self) -> None:
        self.report_to(())
        WATCHES.pop(self._address, None)

    def _begin_unclaimed(self, statement: int) -> Run:
        """One of a script, or one run by a method that was looked up before we wrapped it."""
        if not self.sinks or not shape_of(c.text_at(self._library.sql(statement))):
            return UNCOUNTED
        self._claims.append(UNCOUNTED)
        try:
            sql = self._library.sql_with_values(statement)
            return self.begin(connection_at(self._address), sql, ())
        finally:
            self._claims.pop()

    def _check_for_unseen_rows(self, statement: int) -> None:
        stored = {(self._address, name) for name in ("fetchone", "fetchmany", "fetchall")}
        if self.sinks and self._library.column_count(statement) and stored & stored_methods():
            reason = "rows may be fetched by a method that was stored before the probe began"
            self.miss(("rows_read", "bytes_read"), reason)

    def _turn_to(self, run: Run) -> None:
        if (pages := self._pages()) and self._current.shape:
            self.charge(self._current, 0, 0, 0, pages)
        self._current = run

    def _pages(self) -> int:
        """Since the last call. Hits plus misses, so that what is cached makes no difference."""
        status, handle, count = self._library.connection_status, self._handle, self._count
        now, highest = self._outputs
        status(handle, c.CACHE_HITS, now, highest, 1)
        hits = count.value
        status(handle, c.CACHE_MISSES, now, highest, 1)
        return hits + count.value

    def _statements(self) -> Iterator[int]:
        statement = None
        while statement := self._library.next_statement(self._handle, statement):
            yield statement


@interrupts.called_from_c
def _on_trace(event: int, address: int, statement: int, detail: int) -> int:
    if (watch := WATCHES.get(address)) is not None:
        if event == c.TRACE_STATEMENT:
            watch.started(statement, detail)
        elif event == c.TRACE_PROFILE:
            watch.ended(statement)
        else:
            watch.closed()
    return 0


_CALLBACK = c.TraceCallback(_on_trace)
pythonapi.Py_IncRef(py_object(_CALLBACK))  # a connection may call it while Python shuts down
