"""A watch that reads SQLite's own counters, as its trace reports each statement's start and end."""

import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from ctypes import byref, c_int, c_int64, c_void_p, py_object, pythonapi
from functools import partial
from weakref import ref

from workbench.probes.python import library as c
from workbench.probes.python.call_log import CallLog, ConnectionLog
from workbench.probes.python.collector import WRITE_METRICS, Collector, Locked
from workbench.probes.python.cpython import (
    CallbackField,
    called_from_c,
    connection_at,
    cursors_of,
    handle_of,
    seen_through,
    statement_held_by,
    statement_of,
    stored_methods,
)
from workbench.probes.python.signs import Signs
from workbench.probes.python.statement_info import shape_of
from workbench.probes.python.transactions import Transactions
from workbench.probes.python.watch import UNCOUNTED, Run, Watch, new_run, unnoticed

_EVENTS = c.TRACE_STATEMENT | c.TRACE_PROFILE | c.TRACE_CLOSE
_MANY = 32  # sets of values, after which the rest are counted as one
_MAPPED = "SQLite counts no page that it maps into memory; PRAGMA mmap_size = 0 turns that off"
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
        call_log: CallLog | None,
    ) -> None:
        super().__init__(id(connection), ())
        self._handle = c_void_p(handle_of(connection))
        self._library, self._own_trace = library, own_trace
        mutex = c_void_p(library.mutex_of(self._handle))
        self.lock, self.unlock = partial(library.lock, mutex), partial(library.unlock, mutex)
        self._count = c_int()
        self._outputs = byref(self._count), byref(c_int())
        self._running: dict[int, Run] = {}  # by statement
        self._on_drop: dict[int, Callable[[], object]] = {}  # weak references to their cursors
        self._ended = UNCOUNTED  # last. If the schema had changed, SQLite runs it again unannounced
        self._current = UNCOUNTED  # whose pages are being touched
        self._is_asking = self._is_closed = False
        self._repeating = 0  # the statement of an `executemany`, whose counters are read at its end
        self._held: object = None  # by which it lives until then
        self._cursor: Callable[[], object] = int  # a weak reference to that of the steady run
        self._application = own_trace.read(self.address)
        self.call_log = ConnectionLog(call_log, self) if call_log else None
        self.keeps_values = call_log is not None
        self._writes: Transactions | None = None
        self._signs: Signs | None = None
        self._may_be_mapped = True

    def report_to(self, collectors: Sequence[Collector]) -> None:
        try:
            self.lock()
            self._unsettle()
            self._turn_to(UNCOUNTED)
            for statement in self._statements():
                steps = self._library.statement_status(statement, c.VM_STEPS, 1)
                self.charge(self._running.get(statement, UNCOUNTED), steps, 0)
                if steps and statement in self._running:
                    self._check_for_unseen_rows(statement)
                if not self.collectors and self._library.is_busy(statement):
                    sql = c.text_at(self._library.sql(statement))
                    run = self._running[statement] = Run(sql, shape_of(sql))
                    run.has_begun, run.statement = True, statement
            self._follow_writes_for(collectors)
            self._may_be_mapped = True
            if self.call_log and not collectors:
                self.call_log.close(is_closing=self._is_closed)
            self.take_trace() if collectors else self._release_trace()
        finally:
            self.unlock()

    def _follow_writes_for(self, collectors: Sequence[Collector]) -> None:
        library, handle = self._library, self._handle
        if self._writes and not collectors:
            self._describe()
            self._writes.abandon()
            self._writes = None
        self.collectors = collectors
        if not library.knows_transactions:
            self.miss(WRITE_METRICS, "SQLite before 3.34 does not tell of its transactions")
        elif collectors and not self._writes:
            self._writes = Transactions(self, library, handle, self.file)
        wanting = next((each for each in collectors if each.wants_signs and self._writes), None)
        if wanting is not (self._signs and self._signs.collector):
            self._signs = Signs(self, library, handle, wanting) if wanting else None

    def _describe(self) -> None:
        if self._signs and self._signs.costly:
            self._turn_to(self._current)
            self._signs.describe()
            self._pages()  # which were ours

    def take_trace(self) -> None:
        """A connection has one trace, so ours passes each statement on to the application's."""
        WATCHES[self.address] = self
        self._unsettle()
        self._application = self._own_trace.read(self.address)
        self._library.trace(self._handle, _EVENTS, _CALLBACK, self.address)

    def _release_trace(self) -> None:
        # Only its own thread may set a connection's callback. Otherwise ours goes on passing on.
        with suppress(sqlite3.ProgrammingError):
            if self._application is None or self._is_closed:
                self._library.trace(self._handle, 0, None, None)
            else:
                _set_trace_callback(connection_at(self.address), self._application)
            WATCHES.pop(self.address, None)
            self._running.clear()
            self._on_drop.clear()

    def entered(self, run: Run, cursor: sqlite3.Cursor) -> None:
        self._unsettle()
        if self.call_log and not run.has_begun:
            self.call_log.open(connection_at(self.address))
        # What it takes to prepare a statement depends on a cache, and is not counted.
        worker = run if run.has_begun else UNCOUNTED
        if worker is not self._current:
            self._turn_to(worker)

    def left(self, run: Run, cursor: sqlite3.Cursor, error: BaseException | None) -> None:
        if self._is_closed:
            return
        self._unsettle()
        if self._running.get(run.statement) is run:
            if self._on_drop.get(run.statement, int)() is not cursor:
                self._end_when_dropped(run.statement, cursor)
            if run is self._current and not self.claims:
                self.steady, self._cursor = run, self._on_drop[run.statement]
        elif run is self._ended and run.statement:
            self._ended = UNCOUNTED
            if not run.rows and self._library.is_busy(statement_of(cursor)):
                self._running[run.statement] = run
                self._end_when_dropped(run.statement, cursor)
                if self.call_log:
                    self.call_log.resumed()
            else:
                self._current = UNCOUNTED
        if self._writes and self._writes.closed:
            code = getattr(error, "sqlite_errorname", "")
            self._writes.settle(has_failed=bool(code) and not _is_of_the_next(run, code))
        if self._signs and self._signs.costly and error is None and not self.claims:
            self._describe()
        if self.claims:  # a user-defined function ran this inside another statement
            self._turn_to(self._running.get(self.claims[-1].statement, UNCOUNTED))
        elif self.call_log:
            self.call_log.returned(run, error, has_started=run.has_begun)

    def failing(self, run: Run, error: sqlite3.Error) -> Run | None:
        code = getattr(error, "sqlite_errorname", "")
        if run.position and code and not _is_of_the_next(run, code):
            run = self._ended
        return super().failing(run, error)

    def locked(self) -> Locked:
        return Locked(self.file(), bool(self._writes and self._writes.was_reading))

    def interrupted(self, cursor: sqlite3.Cursor) -> None:
        if not self._is_closed and self._library.is_busy(statement := statement_of(cursor)):
            self._end_when_dropped(statement, cursor)

    def run_of(self, cursor: sqlite3.Cursor) -> Run:
        steady = self.steady
        return steady if steady and self._cursor() is cursor else self._run_of(statement_of(cursor))

    def ask(self, sql: str) -> list[list[str]] | None:
        try:
            self._is_asking = True
            return unnoticed(self.address, partial(self._library.rows, self._handle, sql))
        finally:
            self._is_asking = False

    def file(self) -> str:
        return os.fsdecode(self._library.file_name(self._handle, b"main") or b"")

    def memory(self) -> int:
        """Connections with a shared cache have one file object."""
        pointer = c_void_p()
        self._library.file_control(self._handle, b"main", c.FILE_POINTER, byref(pointer))
        return pointer.value or 0

    def checkpoint(self) -> None:
        self._library.checkpoint(self._handle, None)

    @seen_through
    def tell_the_application(self, statement: int) -> None:
        if self._application is not None:
            sql = self._library.sql_with_values(statement)
            with suppress(Exception):  # as `sqlite3` does
                self._application(sql)

    def started(self, statement: int, text: int) -> None:
        if text != self._library.sql(statement):
            # A trigger, or a statement that SQLite runs for another, as full-text search does.
            run = self._running.setdefault(statement, self._current)
            if self._signs and run.shape and run.statement == statement:
                self._turn_to(self._current)
                self._signs.announced(run, c.text_at(text))
            return
        claim = self.claims[-1] if self.claims else None
        is_claimed = claim is not None and claim.statement == statement
        if is_claimed and self._running.get(statement, UNCOUNTED).starts:
            return  # a foreign key's action, which SQLite announces under its statement's text
        is_in_script = claim is not None and claim.position is not None
        if claim is None or is_in_script or not is_claimed:
            run = self._recognised(claim, statement, c.text_at(text))
        else:
            run = claim
        self._running[statement] = run
        run.starts += run is not UNCOUNTED
        if not run.has_begun:
            run.statement = statement
            self.begin(run, partial(self._as_planned, statement, run.sql))
        elif run.starts == _MANY and self._may_repeat():
            for cursor in cursors_of(connection_at(self.address)):
                if statement_of(cursor) == statement:
                    self._repeating, self._held = statement, statement_held_by(cursor)
        is_a_read = (verb := run.shape[:6].upper()) == "SELECT"
        if verb == "PRAGMA":
            self._may_be_mapped = True
        elif self._may_be_mapped and verb:
            self._check_for_mapped_pages()
        if self._writes and run is not UNCOUNTED and (self._writes.open or not is_a_read):
            self._writes.started(run, statement)
        if self._signs and is_a_read and run is claim:
            self._signs.reading(run)
        elif self._signs and self._writes and (self._writes.starting or not run.shape):
            self._signs.writing()
        self._turn_to(run)
        if self.call_log and run is not UNCOUNTED and len(self.claims) <= 1:
            sql, printed = c.text_at(text), partial(self._library.sql_with_values, statement)
            has_values = self._library.parameter_count(statement)
            self.call_log.started(
                run, sql, printed if has_values else None, is_in_script=is_in_script
            )

    def ended(self, statement: int) -> None:
        self._on_drop.pop(statement, None)
        steps = self._library.statement_status(statement, c.VM_STEPS, 1)
        run = self._run_of(statement)
        if self._running.pop(statement, None) is None and run.shape:
            self._current = run  # it ran again
        self.charge(run, steps, self._pages() if run is self._current else 0)
        if statement != run.statement:
            if self._signs and run.shape:
                self._signs.inner_ended(run, statement, steps)
            return
        self._ended, writes = run, self._writes
        rows = writes.ended(run, steps) if writes and (writes.open or writes.starting) else 0
        if self._signs and run.shape:
            self._signs.ended(run, steps, rows)
        if self.call_log:
            self.call_log.ended(run, was_read_out=run in self.claims)
        if run is self._current and run not in self.claims:
            self._current = UNCOUNTED
        if not self.claims:
            if run.shape:
                self._check_for_unseen_rows(statement)
            if self.call_log:
                self.call_log.flush()

    def closed(self) -> None:
        self._is_closed = True
        try:
            self.report_to(())
        finally:
            WATCHES.pop(self.address, None)
            for _ in self.claims:  # the program's own callback closed it, and its mutex will go
                self.unlock()
            self.lock = self.unlock = int

    def _may_repeat(self) -> bool:
        """Outside a transaction, each set of values is a commit."""
        is_in_one = not self._library.is_autocommit(self._handle)
        return is_in_one and self._application is None and not self.call_log

    def _unsettle(self) -> None:
        """Something else is about to happen than one more row of the same statement."""
        self.steady, statement, self._repeating = None, self._repeating, 0
        if statement:
            if not self._library.is_busy(statement):
                self.ended(statement)
            self._held = None

    def _end_when_dropped(self, statement: int, cursor: sqlite3.Cursor) -> None:
        """A cursor may be dropped while an exception is on its way up. Calling our trace then would
        lose the exception, and crash Python. A weak reference's callback comes first, and is safe.
        """
        self._on_drop[statement] = ref(cursor, partial(self._dropped, statement))

    @called_from_c
    def _dropped(self, statement: int, reference: object) -> None:
        if WATCHES.get(self.address) is not self:
            return
        try:
            self.lock()
            if self._on_drop.get(statement) is reference and statement in self._statements():
                self._library.reset(statement)
        finally:
            self.unlock()

    def _run_of(self, statement: int) -> Run:
        again = self._ended if statement and statement == self._ended.statement else UNCOUNTED
        return self._running.get(statement, again)

    def _recognised(self, claim: Run | None, statement: int, sql: str) -> Run:
        """The run of a statement that starts, which need not be the one that was asked for."""
        if claim is None:  # `commit`, or a method that was looked up before we wrapped it
            run = new_run(sql)
            for cursor in cursors_of(connection_at(self.address)) if run.shape else ():
                if statement_of(cursor) == statement:
                    self._end_when_dropped(statement, cursor)
            return run
        if claim.position is None:
            if claim.sql.startswith(sql) and not claim.has_begun:
                return claim
        elif (found := claim.sql.find(sql, claim.position)) >= 0:
            claim.position, claim.statement = found + len(sql), statement
            return new_run(sql)
        # `sqlite3` adds a BEGIN or a COMMIT. Anything else is a virtual table's, as it connects.
        return UNCOUNTED if shape_of(sql) else Run(sql, "")

    def _as_planned(self, statement: int, sql: str) -> str:
        """SQLite prepares a statement again when its plan depends on the values, as for `LIKE`."""
        if self._library.statement_status(statement, c.TIMES_PREPARED_AGAIN, 0):
            return self._library.sql_with_values(statement)
        return sql

    def _check_for_unseen_rows(self, statement: int) -> None:
        stored = {(self.address, name) for name in ("fetchone", "fetchmany", "fetchall")}
        if self.collectors and self._library.column_count(statement) and stored & stored_methods():
            reason = "rows may be fetched by a method that was stored before the probe began"
            self.miss(("rows_read", "bytes_read"), reason)

    def _check_for_mapped_pages(self) -> None:
        self._may_be_mapped, limit = False, c_int64(-1)  # which asks, and sets nothing
        self._library.file_control(self._handle, b"main", c.MMAP_SIZE, byref(limit))
        if limit.value > 0:
            self.miss(("pages_touched",), _MAPPED)

    def _turn_to(self, run: Run) -> None:
        if (pages := self._pages()) and self._current.shape:
            self.charge(self._current, 0, pages)
        self._current = run

    def _pages(self) -> int:
        """Since the last call. Hits plus misses, so that what is cached makes no difference."""
        status, handle, count = self._library.connection_status, self._handle, self._count
        now, highest = self._outputs
        status(handle, c.CACHE_HITS, now, highest, 1)
        hits = count.value
        status(handle, c.CACHE_MISSES, now, highest, 1)
        if self._signs:
            self._signs.work[0] += hits + count.value
        return hits + count.value

    def _statements(self) -> Iterator[int]:
        statement = None
        while statement := self._library.next_statement(self._handle, statement):
            yield statement


def _is_of_the_next(run: Run, code: str) -> bool:
    """In a script, a plain error is more likely the next statement's, as it was prepared."""
    return run.position is not None and code == "SQLITE_ERROR"


@called_from_c
@seen_through
def _on_trace(event: int, address: int, statement: int, detail: int) -> int:
    if (watch := WATCHES.get(address)) is None or watch._is_asking:
        return 0
    if statement == watch._repeating:
        return 0
    try:
        watch.steady = None
        if watch._repeating:
            watch._unsettle()
        if event == c.TRACE_STATEMENT:
            if watch._application is not None:
                watch.tell_the_application(statement)
            if watch.collectors:
                watch.started(statement, detail)
        elif event == c.TRACE_PROFILE:
            watch.ended(statement)
        else:
            watch.closed()
    except Exception as fault:
        watch.broke(fault)
    return 0


_CALLBACK = c.TraceCallback(_on_trace)
pythonapi.Py_IncRef(py_object(_CALLBACK))  # a connection may call it while Python shuts down
