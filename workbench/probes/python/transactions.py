"""Follows one connection's write transactions: who opened each, what it wrote, and how long for."""

from collections.abc import Callable
from ctypes import c_void_p
from dataclasses import dataclass

from workbench.probes.python import library as c
from workbench.probes.python.collector import Transaction
from workbench.probes.python.watch import Run, Watch
from workbench.sqlite.text import verb_of

_FRAME_HEADER_BYTES = 24
_IDLE_SCHEMA_STEPS = 10  # which `CREATE … IF NOT EXISTS` stays below, if it does


@dataclass(slots=True)
class _Open:
    opener: Run
    since_ns: int
    first_ns: int  # that its first statement took, which may have been waiting for the lock
    first_steps: int
    writer: Run | None = None
    closer: Run | None = None
    writes: int = 0
    rows: int = 0
    idle_ns: int = 0
    is_committed: bool = False
    wal_bytes: int = 0


class Transactions:
    """It hears of outermost statements only, and of no read while no transaction is writing."""

    def __init__(
        self, watch: Watch, library: c.Library, handle: c_void_p, file: Callable[[], str]
    ) -> None:
        self._watch, self._library, self._handle, self._file = watch, library, handle, file
        self.open: _Open | None = None
        self.starting: Run | None = None  # a statement that may open one
        self.was_reading = False  # when the last such started
        self.closed: _Open | None = None  # until it is known whether its last statement failed
        self._started_ns = self._ended_ns = self._closed_ns = self._changes = 0
        self._page_bytes, self._ends_unseen = 0, False
        library.take(handle, c.CACHE_WRITES)

    def started(self, run: Run, statement: int) -> None:
        library, handle = self._library, self._handle
        self._catch_up()
        self.settle(has_failed=False)
        now, writes = self._watch.clock(False), not library.is_read_only(statement)
        if self.open:
            self.open.idle_ns = max(self.open.idle_ns, now - self._ended_ns)
        elif (state := library.state(handle, None)) == c.WRITING:
            # By a write whose rows are still being read, or since before it was watched.
            first = self.starting or run
            self.open = _Open(first, now, 0, 0, writer=first)
        else:
            self.was_reading = state == c.READING
        if writes:
            self.starting, self._started_ns, self._changes = run, now, library.changes(handle)
            if not run.statements:
                self._watch.name(run)
        may_resize = run.shape[:6].upper() in ("PRAGMA", "VACUUM")
        if (self.open or writes) and (may_resize or not self._page_bytes):
            self._page_bytes = int((self._watch.ask("PRAGMA page_size") or [["0"]])[0][0])

    def ended(self, run: Run, steps: int) -> int:
        """Gives the rows that it changed."""
        library, handle, rows = self._library, self._handle, 0
        now = self._ended_ns = self._watch.clock(True)
        is_writing = library.state(handle, None) == c.WRITING
        if run is self.starting:
            self.starting, rows = None, library.changes(handle) - self._changes
            since = now if is_writing else self._started_ns
            own = self.open = self.open or _Open(run, since, now - self._started_ns, steps)
            own.writes, own.rows = own.writes + 1, own.rows + rows
            if not own.writer and (rows or _changes_the_schema(run, steps)):
                own.writer = run
        if self.open and not is_writing:
            self._close(self.open, run, is_committed=verb_of(run.sql[:200]) != "ROLLBACK")
        elif self.open and library.is_autocommit(handle):
            self._ends_unseen = True  # SQLite tells of a dropped cursor before it commits
        elif self.open and not self._watch.claims and run.sql == "COMMIT":  # of `commit()`
            is_locked = not library.take(handle, c.BROKEN_DEFERRED_KEYS)
            self._watch.failed(run, is_locked=is_locked)
        return rows

    def abandon(self) -> None:
        """The connection is closing, or is no longer watched."""
        self._catch_up()
        if self.open:
            self._ended_ns = self._watch.clock(True)
            self._close(self.open, None, is_committed=False)
        self.settle(has_failed=False)

    def settle(self, *, has_failed: bool) -> None:
        """The method that ran its last statement has returned."""
        if (own := self.closed) is None:
            return
        self.closed = None
        if has_failed and own.closer is own.opener and own.rows and own.wal_bytes:
            has_failed = False  # `OR FAIL` keeps the rows before
        if has_failed and own.closer is own.opener:  # it never had the lock, or it kept nothing
            return
        writer = own.writer or (own.opener if own.wal_bytes else None)
        found = Transaction(
            is_committed=own.is_committed and writer is not None and not has_failed,
            wal_bytes=own.wal_bytes,
            writes=own.writes,
            rows=own.rows,
            held_ns=self._ended_ns - own.since_ns,
            idle_ns=own.idle_ns,
            first_ns=own.first_ns,
            first_steps=own.first_steps,
            pause_ns=own.since_ns - self._closed_ns,
            file=self._file(),
        )
        self._closed_ns = self._ended_ns
        for collector in self._watch.collectors:
            opener = own.opener.statement_for(collector)
            collector.transaction(opener, (writer or own.opener).statement_for(collector), found)

    def _catch_up(self) -> None:
        if not self._ends_unseen:
            return
        if self.open and self._library.state(self._handle, None) != c.WRITING:
            self.open.rows = self._library.changes(self._handle) - self._changes
            self.open.writer = self.open.writer or (self.open.opener if self.open.rows else None)
            self._close(self.open, None, is_committed=True)
        self._ends_unseen = self.open is not None and self._library.is_autocommit(self._handle)

    def _close(self, own: _Open, closer: Run | None, *, is_committed: bool) -> None:
        pages = self._library.take(self._handle, c.CACHE_WRITES)
        own.wal_bytes = pages * (self._page_bytes + _FRAME_HEADER_BYTES)
        own.closer, own.is_committed = closer, is_committed
        self.open, self.closed = None, own
        if not self._watch.claims:
            self.settle(has_failed=False)


def _changes_the_schema(run: Run, steps: int) -> bool:
    is_ddl = run.shape[:4].upper() in ("CREA", "DROP", "ALTE")
    return is_ddl and steps > _IDLE_SCHEMA_STEPS
