"""Runs a program's calls again, on copies of its databases. It is written to be quick.

`record` counts Node's calls by it, and `tune` prices a change. Each brings its own copies and
meter, and a few steps of its own.
"""

import marshal
import sqlite3
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, Generic, Protocol, TypeVar

from workbench.recording.call_log import Entry
from workbench.recording.replica import FAULTS, Replica, cause_of, is_locked
from workbench.recording.steps import UNCOUNTED, Step

_BATCH = 256
_EQUAL_IF_EQUAL = 2  # later versions of marshal also record which objects are shared


class Digest:
    """A query's rows in two numbers: one that minds their order and one that does not.

    It is only good within one process, which salts its hashes.
    """

    __slots__ = ("ordered", "rows", "unordered")

    def __init__(self) -> None:
        self.rows = self.ordered = self.unordered = 0

    def add(self, rows: Sequence[Any]) -> None:
        hashes = tuple(map(hash, map(marshal.dumps, rows, repeat(_EQUAL_IF_EQUAL))))
        self.rows += len(hashes)
        self.ordered = hash((self.ordered, hashes))
        self.unordered += sum(hashes)

    def read(self, cursor: sqlite3.Cursor, most: int | None = None) -> "Digest":
        wanted = float("inf") if most is None else self.rows + most
        while self.rows < wanted and (
            rows := cursor.fetchmany(int(min(_BATCH, wanted - self.rows)))
        ):
            self.add(rows)
        return self


@dataclass(slots=True)
class Answers:
    """What the calls with one number gave."""

    calls: int = 0
    rows: int = 0
    ordered: int = 0
    unordered: int = 0
    columns: int = 0  # a digest of their names
    failures: int = 0  # that the program did not have
    error: str = ""

    def add(self, digest: Digest) -> None:
        self.ordered = hash((self.ordered, digest.ordered))
        self.unordered = hash((self.unordered, digest.unordered))


A = TypeVar("A", bound=Answers)
A_contra = TypeVar("A_contra", bound=Answers, contravariant=True)


class Meter(Protocol[A_contra]):
    def turn_to(self, tally: A_contra) -> None:
        """What its connection does next is that one's cost."""

    def read_last(self, cursor: sqlite3.Cursor, digest: Digest) -> None:
        """Python looks for the row after the one that it hands over. Node did not pay for that."""


@dataclass(slots=True)
class _Query(Generic[A]):
    tally: A
    cursor: sqlite3.Cursor
    digest: Digest = field(default_factory=Digest)
    wanted: int = 0  # rows that the program has read


@dataclass(slots=True)
class Connection(Generic[A]):
    db: sqlite3.Connection
    replica: Replica
    meter: Meter[A]
    is_nodes: bool
    queries: dict[int, _Query[A]] = field(default_factory=dict)  # that are open
    has_failed: bool = False  # in the script under way


class _Locked(Exception):
    """Another connection's commit came first, but was written to the call log later."""


class Replay(ABC, Generic[A]):
    """Runs each connection's steps in order. One that meets a lock waits for the others."""

    def __init__(self, tallies: Sequence[A] | Mapping[int, A], *, reads_names: bool) -> None:
        self._tallies, self._reads_names = tallies, reads_names
        self._running = tallies[UNCOUNTED]
        self._connections: dict[str, Connection[A]] = {}
        self._waiting: dict[str, deque[Step]] = {}
        self._may_wait = True
        self._handlers: dict[str, Callable[[str, int, str, Any, Any], None]] = {
            "read_all": self._read_all,
            "read_some": self._read_some,
            "repeat": self._repeat,
            "run_piece": self._run_piece,
            "skip": self._skip,
            "start": self._start,
            "fetch": self._fetch,
            "open": self._open,
            "close": self._close,
            "define": self._define,
            "expect": self._expect,
            "forget": self._forget,
        }

    def run(self, steps: Iterable[Step]) -> None:
        handlers, waiting = self._handlers, self._waiting
        for action, name, number, sql, values, more in steps:
            if not waiting:
                try:
                    handlers[action](name, number, sql, values, more)
                    continue
                except _Locked:
                    pass
            waiting.setdefault(name, deque()).append((action, name, number, sql, values, more))
            self._catch_up()

    def stop_waiting(self) -> None:
        """Run whatever still waits for a lock, whose holder must have been killed."""
        self._may_wait = False
        self._catch_up()

    @abstractmethod
    def _connect(self, name: str, opening: Entry) -> tuple[Replica, Meter[A]]: ...

    @abstractmethod
    def _disconnect(self, name: str, closing: Entry) -> None: ...

    def _catch_up(self) -> None:
        has_moved = True
        while has_moved:
            has_moved = False
            for name, steps in list(self._waiting.items()):
                try:
                    self._handlers[steps[0][0]](*steps[0][1:])
                except _Locked:
                    continue
                steps.popleft()
                has_moved = True
                if not steps:
                    del self._waiting[name]

    def _turn(self, name: str, number: int) -> tuple[Connection[A], A]:
        connection = self._connections[name]
        tally = self._running = self._tallies[number]
        connection.meter.turn_to(tally)
        return connection, tally

    def _failed(self, tally: A, fault: Exception, *, was_expected: bool) -> None:
        if is_locked(fault) and self._may_wait and not was_expected:
            raise _Locked from None
        tally.ordered, tally.unordered = hash((tally.ordered, "!")), hash((tally.unordered, "!"))
        if not was_expected:
            tally.failures, tally.error = tally.failures + 1, cause_of(fault)

    def _read_all(self, name: str, number: int, sql: str, values: Any, has_failed: bool) -> None:
        connection, tally = self._turn(name, number)
        try:
            cursor = connection.db.execute(sql, values)
            if self._reads_names:
                tally.columns = hash((tally.columns, cursor.description))
            rows = cursor.fetchmany(_BATCH)
            if len(rows) > 1:
                (digest := Digest()).add(rows)
                tally.add(digest.read(cursor) if len(rows) == _BATCH else digest)
                tally.rows += digest.rows
            else:
                answer = marshal.dumps(rows, _EQUAL_IF_EQUAL) if rows else cursor.rowcount
                tally.unordered = hash((tally.unordered, answer))
                tally.rows += len(rows)
        except FAULTS as fault:
            self._failed(tally, fault, was_expected=has_failed)
        tally.calls += 1

    def _read_some(self, name: str, number: int, sql: str, values: Any, rows: int) -> None:
        connection, tally = self._turn(name, number)
        if query := self._query(connection, tally, sql, values):
            self._read(connection, query, rows, ends=True, has_failed=False)

    def _start(self, name: str, number: int, sql: str, values: Any, key: int) -> None:
        connection, tally = self._turn(name, number)
        if query := self._query(connection, tally, sql, values):
            connection.queries[key] = query

    def _fetch(self, name: str, number: int, _sql: str, _values: object, more: Any) -> None:
        (connection, _), (key, rows, ends, has_failed) = self._turn(name, number), more
        if query := connection.queries.get(key):
            self._read(connection, query, rows, ends=ends, has_failed=has_failed)
            if ends:
                del connection.queries[key]

    def _query(
        self, connection: Connection[A], tally: A, sql: str, values: Any
    ) -> _Query[A] | None:
        query = None
        try:
            query = _Query(tally, connection.db.execute(sql, values))
            if self._reads_names:
                tally.columns = hash((tally.columns, query.cursor.description))
        except FAULTS as fault:
            self._failed(tally, fault, was_expected=False)
        tally.calls += 1
        return query

    def _read(
        self,
        connection: Connection[A],
        query: _Query[A],
        rows: int | None,
        *,
        ends: bool,
        has_failed: bool,
    ) -> None:
        """So many more rows, or all."""
        cursor, digest = query.cursor, query.digest
        try:
            if rows is None:
                digest.read(cursor)
            else:
                query.wanted += rows
                digest.read(cursor, query.wanted - digest.rows - connection.is_nodes)
                if ends and connection.is_nodes and query.wanted:
                    connection.meter.read_last(cursor, digest)
        except FAULTS as fault:
            self._failed(query.tally, fault, was_expected=has_failed)
        if ends:
            digest.unordered += cursor.rowcount
            cursor.close()
            query.tally.add(digest)
            query.tally.rows += digest.rows

    def _repeat(self, name: str, number: int, sql: str, sets: Any, has_failed: bool) -> None:
        connection, tally = self._turn(name, number)
        try:
            tally.unordered = hash((tally.unordered, connection.db.executemany(sql, sets).rowcount))
        except FAULTS as fault:
            self._failed(tally, fault, was_expected=has_failed)

    def _run_piece(self, name: str, number: int, sql: str, values: Any, more: Any) -> None:
        """Of a script, which drops its rows and ends at its first failure."""
        (connection, tally), (has_failed, piece) = self._turn(name, number), more
        if not (piece and has_failed and connection.has_failed):
            connection.has_failed = False
            try:
                tally.add(Digest().read(connection.db.execute(sql, values)))
            except FAULTS as fault:
                self._failed(tally, fault, was_expected=has_failed)
                connection.has_failed = True
            tally.calls += 1

    def _skip(self, _name: str, number: int, *_: object) -> None:
        self._tallies[number].calls += 1

    def _open(self, name: str, _number: int, _sql: str, _values: object, opening: Entry) -> None:
        replica, meter = self._connect(name, opening)
        self._connections[name] = Connection(replica.db, replica, meter, "node" in opening)

    def _close(self, name: str, _number: int, _sql: str, _values: object, closing: Entry) -> None:
        self._turn(name, UNCOUNTED)
        self._disconnect(name, closing)
        del self._connections[name]

    def _define(self, name: str, _number: int, function: str, _values: object, more: bool) -> None:
        with suppress(sqlite3.Error):  # it is there already, and in use
            self._connections[name].replica.define(function, is_deterministic=more)

    def _expect(self, name: str, _number: int, function: str, given: Any, more: Any) -> None:
        answer, has_failed = more
        replica = self._connections[name].replica
        replica.expect(function, given, RuntimeError() if has_failed else answer)

    def _forget(self, name: str, *_: object) -> None:
        self._connections[name].replica.answers.clear()
