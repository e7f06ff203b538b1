"""Counts what a replay's statements cost: by SQLite's own counters, or else from outside it."""

import os
import sqlite3
import struct
import sys
from abc import ABC, abstractmethod
from contextlib import suppress
from ctypes import byref, c_char_p, c_int, c_void_p
from dataclasses import dataclass, field
from itertools import repeat
from operator import length_hint
from pathlib import Path
from typing import Literal

from workbench.probes.python import library as c
from workbench.probes.python.cpython import handle_of, statement_of
from workbench.recording.replay import Answers, Digest
from workbench.recording.replica import ask
from workbench.recording.steps import UNCOUNTED
from workbench.tuning.costs import Costs
from workbench.tuning.prepared import INNER, number_of

PageCounter = Literal["pages_touched", "page_reads", None]

# With no cache, each page that is asked for is a read. SQLite takes a size of 0 for "not set".
OUTSIDE_PRAGMAS = {"cache_size": -1, "cache_spill": 1, "mmap_size": 0, "wal_autocheckpoint": 0}
_THREAD_IO = "/proc/thread-self/io"
_WAL_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24
_MOST_FRAMES = 1000  # before a checkpoint, as SQLite has it


@dataclass(slots=True, kw_only=True)
class Tally(Answers):
    """What all the calls of one statement cost and answered, in one replay."""

    number: int
    page_counter: PageCounter
    steps: int = 0
    pages: int = 0
    wal_bytes: int = 0
    stand_ins: set[str] = field(default_factory=set)
    is_guessed: bool = False  # whether a function was asked what the program never asked it
    is_random: bool = False
    is_replaced: bool = False
    is_left_out: bool = False
    is_priced: bool = True
    plan: tuple[str, ...] = ()

    def costs(self) -> Costs:
        touched = self.pages if self.page_counter == "pages_touched" else None
        read = self.pages if self.page_counter == "page_reads" else None
        return Costs(self.calls, self.rows, self.steps, touched, self.wal_bytes, read)


class CostMeter(ABC):
    """Of one connection."""

    def __init__(self, uncounted: Tally) -> None:
        self._tally = self._uncounted = uncounted

    @abstractmethod
    def turn_to(self, tally: Tally) -> None:
        """What was done until now belongs to the statement before."""

    def read_last(self, cursor: sqlite3.Cursor, digest: Digest) -> None:
        tally, uncounted = self._tally, self._uncounted
        self.turn_to(uncounted)
        written = uncounted.wal_bytes
        try:
            digest.read(cursor, 1)
            cursor.close()
        finally:
            self.turn_to(tally)
        tally.wal_bytes += uncounted.wal_bytes - written  # its end may have been a commit


class NativeMeter(CostMeter):
    """It reads SQLite's counters as seldom as will still tell statements apart."""

    def __init__(
        self, db: sqlite3.Connection, library: c.Library, tallies: list[Tally], *, has_wal: bool
    ) -> None:
        super().__init__(tallies[UNCOUNTED])
        self._handle, self._library, self._tallies = c_void_p(handle_of(db)), library, tallies
        self._count = c_int()
        self._outputs = byref(self._count), byref(c_int())
        self.page_bytes, self._has_wal = 4096, has_wal
        self.is_setting_up = False

    def turn_to(self, tally: Tally) -> None:
        if tally is self._tally:
            return
        status, handle, count = self._library.connection_status, self._handle, self._count
        (current, highest), before, self._tally = self._outputs, self._tally, tally
        status(handle, c.CACHE_HITS, current, highest, 1)
        before.pages += count.value
        status(handle, c.CACHE_MISSES, current, highest, 1)
        before.pages += count.value
        status(handle, c.CACHE_WRITES, current, highest, 1)
        if count.value and self._has_wal:
            before.wal_bytes += count.value * (self.page_bytes + _FRAME_HEADER_BYTES)

    def collect_steps(self) -> None:
        """Steps add up in each prepared statement, for as long as it stays in the cache."""
        library, statement = self._library, None
        while statement := library.next_statement(self._handle, statement):
            if steps := library.statement_status(statement, c.VM_STEPS, 1):
                sql = c_char_p(library.sql(statement)).value or b""
                number = number_of(sql)
                is_left_out = number == INNER and self.is_setting_up
                self._tallies[UNCOUNTED if is_left_out else number].steps += steps

    def read_last(self, cursor: sqlite3.Cursor, digest: Digest) -> None:
        if statement := statement_of(cursor):
            self._tally.steps += self._library.statement_status(statement, c.VM_STEPS, 1)
            super().read_last(cursor, digest)
            self._library.statement_status(statement, c.VM_STEPS, 1)


class _Wal:
    """The frames that are committed to one database's log, read from the file."""

    def __init__(self, database: Path, *, is_charged: bool) -> None:
        self.is_charged = is_charged
        self._path, self._salts, self._frames = f"{database}-wal", b"", 0
        self.wants_emptying = False

    def new_bytes(self) -> int:
        with suppress(FileNotFoundError), open(self._path, "rb", buffering=0) as file:  # noqa: PTH123
            if len(header := file.read(_WAL_HEADER_BYTES)) < _WAL_HEADER_BYTES:
                return 0
            page_bytes, salts = struct.unpack_from(">I4x8s", header, 8)
            if salts != self._salts:  # it was begun again, over its older frames
                self._salts, self._frames = salts, 0
            size, known, place = _FRAME_HEADER_BYTES + page_bytes, self._frames, self._frames
            while True:
                file.seek(_WAL_HEADER_BYTES + place * size)
                if (frame := file.read(_FRAME_HEADER_BYTES))[8:16] != salts:
                    break
                place += 1
                if any(frame[4:8]):  # only a commit's last frame carries the database's size
                    self._frames = place
            # Frames that were rolled back would be read again at every turn.
            self.wants_emptying = place > min(self._frames, _MOST_FRAMES)
            return int((self._frames - known) * size)
        return 0


def _thread_reads() -> int | None:
    """How many times this thread has read from any file, this time excepted. Only Linux says."""
    with suppress(OSError, ValueError, IndexError):
        descriptor = os.open(_THREAD_IO, os.O_RDONLY)
        try:
            words = os.read(descriptor, 512).split()
        finally:
            os.close(descriptor)
        return int(words[words.index(b"syscr:") + 1])
    return None


def outside_page_counter() -> PageCounter:
    """Some sandboxes have the file, and leave it at zero."""
    return None if _thread_reads() == _thread_reads() else "page_reads"


class OutsideCounters:
    """For a Python that hides SQLite's symbols. They run for one connection at a time.

    Steps come from a progress handler, written bytes from the log's file, and pages from the
    system's count of reads.
    """

    def __init__(self) -> None:
        self._ticks = repeat(False, sys.maxsize)  # it knows how many are left, with no Python code
        self._logs: dict[Path, _Wal] = {}
        self._running: tuple[Tally, sqlite3.Connection, _Wal] | None = None
        self._ticks_left = self._reads = 0

    def meter(
        self, db: sqlite3.Connection, path: Path, uncounted: Tally, *, has_wal: bool
    ) -> CostMeter:
        db.set_progress_handler(self._ticks.__next__, 1)
        wal = self._logs.setdefault(path, _Wal(path, is_charged=has_wal))
        return _OutsideMeter(self, db, wal, uncounted)

    def start(self, tally: Tally, db: sqlite3.Connection, wal: _Wal) -> None:
        self.stop()
        self._running = tally, db, wal
        self._ticks_left, self._reads = length_hint(self._ticks), _thread_reads() or 0

    def stop(self) -> None:
        if self._running is None:
            return
        (tally, db, wal), self._running = self._running, None
        tally.steps += self._ticks_left - length_hint(self._ticks)
        tally.pages += max((_thread_reads() or 0) - self._reads - 1, 0)
        if not db.in_transaction:
            written = wal.new_bytes()
            tally.wal_bytes += written if wal.is_charged else 0
            if wal.wants_emptying:
                wal.wants_emptying = False
                with suppress(sqlite3.Error):  # a query is open
                    ask(db, "PRAGMA main.wal_checkpoint(TRUNCATE)")


class _OutsideMeter(CostMeter):
    def __init__(
        self, counters: OutsideCounters, db: sqlite3.Connection, wal: _Wal, uncounted: Tally
    ) -> None:
        super().__init__(uncounted)
        self._counters, self._db, self._wal = counters, db, wal

    def turn_to(self, tally: Tally) -> None:
        self._tally = tally
        self._counters.start(tally, self._db, self._wal)
