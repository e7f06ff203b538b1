"""SQLite's counters for one connection, read as seldom as will still tell statements apart."""

import sqlite3
from ctypes import byref, c_char_p, c_int, c_void_p
from dataclasses import dataclass, field

from workbench.probes.sqlite import library as c
from workbench.probes.sqlite.cpython import handle_of, statement_of
from workbench.tuning.costs import Costs
from workbench.tuning.digest import Digest
from workbench.tuning.tape import UNCOUNTED, number_of

_FRAME_HEADER_BYTES = 24


@dataclass(slots=True)
class Tally:
    """What all the calls of one statement cost and answered, in one replay."""

    number: int
    calls: int = 0
    rows: int = 0
    steps: int = 0
    pages: int = 0
    wal_bytes: int = 0
    ordered: int = 0
    unordered: int = 0
    columns: int = 0  # a digest of their names
    failures: int = 0  # that the program did not have
    error: str = ""
    stand_ins: set[str] = field(default_factory=set)
    is_guessed: bool = False  # whether a function was asked what the program never asked it
    is_random: bool = False
    is_replaced: bool = False
    is_left_out: bool = False
    plan: tuple[str, ...] = ()

    def answered(self, digest: Digest) -> None:
        self.ordered = hash((self.ordered, digest.ordered))
        self.unordered = hash((self.unordered, digest.unordered))

    def named(self, cursor: sqlite3.Cursor) -> None:
        self.columns = hash((self.columns, cursor.description))

    def costs(self) -> Costs:
        return Costs(self.calls, self.rows, self.steps, self.pages, self.wal_bytes)


class Meter:
    def __init__(self, db: sqlite3.Connection, library: c.Library, tallies: list[Tally]) -> None:
        self._handle, self._library, self._tallies = c_void_p(handle_of(db)), library, tallies
        self._count = c_int()
        self._outputs = byref(self._count), byref(c_int())
        self.tally = tallies[UNCOUNTED]
        self.page_bytes = 4096

    def turn_to(self, tally: Tally) -> None:
        """Pages that were touched and written until now belong to the statement before."""
        status, handle, count = self._library.connection_status, self._handle, self._count
        (current, highest), before, self.tally = self._outputs, self.tally, tally
        status(handle, c.CACHE_HITS, current, highest, 1)
        before.pages += count.value
        status(handle, c.CACHE_MISSES, current, highest, 1)
        before.pages += count.value
        status(handle, c.CACHE_WRITES, current, highest, 1)
        if count.value:
            before.wal_bytes += count.value * (self.page_bytes + _FRAME_HEADER_BYTES)

    def harvest(self) -> None:
        """Steps add up in each prepared statement, for as long as it stays in the cache."""
        library, statement = self._library, None
        while statement := library.next_statement(self._handle, statement):
            if steps := library.statement_status(statement, c.VM_STEPS, 1):
                sql = c_char_p(library.sql(statement)).value or b""
                self._tallies[number_of(sql)].steps += steps

    def read_without_looking_ahead(self, cursor: sqlite3.Cursor, digest: Digest) -> None:
        """Python looks for the row after the one that it hands over. Node does not."""
        if statement := statement_of(cursor):
            tally, uncounted = self.tally, self._tallies[UNCOUNTED]
            tally.steps += self._library.statement_status(statement, c.VM_STEPS, 1)
            self.turn_to(uncounted)
            written = uncounted.wal_bytes
            digest.read(cursor, 1)
            cursor.close()
            self._library.statement_status(statement, c.VM_STEPS, 1)
            self.turn_to(tally)
            tally.wal_bytes += uncounted.wal_bytes - written  # its end may have been a commit
