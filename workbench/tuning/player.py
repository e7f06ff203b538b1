"""Plays a recording's steps on scratch databases, and counts what they cost."""

import ctypes
import marshal
import shutil
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_void_p
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from pathlib import Path
from random import Random
from threading import local
from typing import Any

from workbench.base.disk_space import OutOfSpace, is_out_of_space
from workbench.probes.python import library as c
from workbench.probes.python.cpython import handle_of, statement_of
from workbench.probes.python.library import Library
from workbench.recording.replay import (
    FAULTS,
    Locked,
    LockOrder,
    Replica,
    cause_of,
    is_locked,
    stay_in_the_copy,
)
from workbench.sqlite.stopping import Stopper
from workbench.sqlite.text import folded, identifier, tokens
from workbench.tuning.change import Maker
from workbench.tuning.costs import BATCH, EQUAL_IF_EQUAL, Costs, Digest
from workbench.tuning.safety import Schema
from workbench.tuning.steps import (
    BUILD,
    CACHED_STATEMENTS,
    UNCOUNTED,
    Do,
    Step,
    Tape,
    ask,
    number_of,
)

# The scratch databases of one replay: copied when first opened, and summed up when last closed.

_WRITES = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
_SUFFIXES = ("", "-wal", "-shm", "-journal")
_TABLES = """SELECT name, rootpage, sql FROM sqlite_master
    WHERE type = 'table' AND name NOT LIKE 'sqlite_stat_'"""
# The tables in which a module keeps its index, whose bytes depend on how it came to be filled.
_INTERNALS = {
    "FTS5": ("data", "idx", "config"),
    **dict.fromkeys(("FTS3", "FTS4"), ("segments", "segdir", "stat")),
    **dict.fromkeys(("RTREE", "RTREE_I32"), ("node", "parent", "rowid")),
}


class Stage:
    def __init__(
        self, tape: Tape, folder: Path, vfs: str, stopper: Stopper, *, compares_everything: bool
    ) -> None:
        self._tape, self._folder, self._vfs, self._stopper = tape, folder, vfs, stopper
        # Or else only rows, and the tables that were written: an index alters nothing more.
        self.compares_everything = compares_everything
        self._opened, self._closed = Counter[str](), Counter[str]()
        self._written: set[str] = set()
        self.contents: dict[str, int] = {}  # a digest of each table, as it was left
        self.unreadable: set[str] = set()
        self.file_bytes = 0

    def open(self, database: str, *, foreign_keys: bool) -> Replica:
        is_first = not self._opened[database]
        self._opened[database] += 1
        for name in (database + suffix for suffix in _SUFFIXES if is_first):
            if name in self._tape.recording.manifest["files"]:
                shutil.copyfile(self._tape.recording.folder / name, self._folder / name)
        uri = f"{(self._folder / database).as_uri()}?vfs={self._vfs}"
        replica = Replica(uri, foreign_keys=foreign_keys, cached_statements=CACHED_STATEMENTS)
        db = self._stopper.watch(replica.db)
        db.set_authorizer(self._authorize)
        with suppress(sqlite3.Error):
            if is_first:  # a WAL would fix the page size, which the program may yet set
                db.execute("PRAGMA journal_mode = MEMORY").fetchall()
            if database not in self._tape.shared:  # which saves two system calls a statement
                db.execute("PRAGMA locking_mode = EXCLUSIVE").fetchall()
        return replica

    def close(self, database: str, db: sqlite3.Connection) -> None:
        self._closed[database] += 1
        is_last = self._closed[database] == self._tape.opens[database]
        if is_last:
            with suppress(sqlite3.Error):
                db.rollback()
                self._sum_up(db)
        self._stopper.close(db)
        for suffix in _SUFFIXES if is_last else ():
            (self._folder / (database + suffix)).unlink(missing_ok=True)

    def _authorize(self, action: int, first: str | None, second: str | None, *_: object) -> int:
        if action == sqlite3.SQLITE_READ:
            return sqlite3.SQLITE_OK
        if action in _WRITES:
            self._written.add(str(first))
        return stay_in_the_copy(action, first, second)

    def _sum_up(self, db: sqlite3.Connection) -> None:
        pages, free, size = (
            db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        self.file_bytes += (pages - free) * size
        tables = db.execute(_TABLES).fetchall()
        modules = {name: _module_in(sql) for name, root, sql in tables if not root}
        owners = {
            f"{name}_{suffix}": name
            for name, module in modules.items()
            for suffix in _INTERNALS.get(module, ())
        }
        written = {owners.get(name, name) for name in self._written}
        for table in dict.fromkeys(owners.get(name, name) for name, root, _ in tables if root):
            if self.compares_everything or table in written:
                try:
                    held = _digest(db, table, modules.get(table, ""))
                    self.contents[table] = hash((self.contents.get(table), held))
                except sqlite3.Error:
                    self._stopper.check()
                    self.unreadable.add(table)


def _module_in(sql: str) -> str:
    names = (after.name for token, after in pairwise(tokens(sql)) if token.syntax == "USING")
    return folded(next(names, ""))


def _digest(db: sqlite3.Connection, table: str, module: str) -> tuple[int, ...]:
    db.text_factory = str
    queries = _what_it_holds(db, table, module)
    db.text_factory = bytes
    return tuple(Digest().read(db.execute(query)).unordered for query in queries)


def _what_it_holds(db: sqlite3.Connection, table: str, module: str) -> list[str]:
    """A full-text index holds terms. Its text, if it keeps any, is in an ordinary table."""
    name, terms = identifier(table), "temp.workbench_terms"
    if not module.startswith("FTS"):
        # Only the stored columns, so that a change may add a generated one.
        columns = [identifier(row[1]) for row in db.execute(f"PRAGMA main.table_info({name})")]
        return [f"SELECT {', '.join(columns)} FROM main.{name} NOT INDEXED"]
    reader = f"fts5vocab(main, {name}, instance)" if module == "FTS5" else f"fts4aux(main, {name})"
    db.execute(f"DROP TABLE IF EXISTS {terms}")
    db.execute(f"CREATE VIRTUAL TABLE {terms} USING {reader}")
    if module == "FTS5":
        ranking = f"SELECT v FROM main.{identifier(f'{table}_config')} WHERE k = 'rank'"
        return [f"SELECT * FROM {terms}", ranking]
    # `fts4aux` only counts each term, so a search has to say which rows have it.
    rows = f"""SELECT t.term, f.docid, matchinfo(f.{name}, 'y')
        FROM {terms} AS t CROSS JOIN main.{name} AS f
        WHERE t.col = '*' AND f.{name} MATCH '"' || t.term || '"'"""
    return [f"SELECT * FROM {terms}", rows]


# SQLite's clock, set to the time of the recording, so that `now` is the same in every replay.

_NAME = b"workbench-replay"
_JULIAN_MS_AT_1970 = 210_866_760_000_000
_CurrentTime = ctypes.CFUNCTYPE(c_int, c_void_p, POINTER(c_int64))
_this_thread = local()


class _Vfs(ctypes.Structure):
    """`sqlite3_vfs`, version 3."""

    _fields_ = (
        ("sizes", c_int * 3),
        ("next", c_void_p),
        ("name", c_char_p),
        ("data_and_file_methods", c_void_p * 13),
        ("current_time", _CurrentTime),
        ("system_call_methods", c_void_p * 3),
    )


def vfs_with_clock(library: Library, now_ms: Callable[[], int]) -> str:
    """The name of a file system in which this thread's connections ask `now_ms` for the time."""
    _this_thread.now_ms = now_ms
    _registered(library)
    return _NAME.decode()


def _current_time(_vfs: int, answer: "ctypes._Pointer[c_int64]") -> int:
    answer[0] = _JULIAN_MS_AT_1970 + _this_thread.now_ms()
    return 0


@cache
def _registered(library: Library) -> _Vfs:
    vfs = _Vfs.from_buffer_copy(_Vfs.from_address(library.find_vfs(None)))
    vfs.name, vfs.current_time = _NAME, _CurrentTime(_current_time)
    library.register_vfs(ctypes.byref(vfs), 0)
    return vfs


# SQLite's counters for one connection, read as seldom as will still tell statements apart.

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


# What answers in a replay for the clock, for chance and for the program's own functions.


class StandIns:
    """Each notes itself on the statement that is running."""

    def __init__(self, running: Callable[[], Tally]) -> None:
        self._running = running
        self._chance: dict[int, Random] = {}
        self.recorded_ms = 0

    def install(self, replica: Replica) -> None:
        replica.db.create_function("random", 0, self._random)
        replica.db.create_function("randomblob", 1, self._random_blob)
        replica.called = self._called

    def now_ms(self) -> int:
        self._running().stand_ins.add("the recorded time for the clock")
        return self.recorded_ms

    def _called(self, name: str, is_known: bool) -> None:
        tally = self._running()
        tally.stand_ins.add(f"recorded answers for {name}()")
        tally.is_guessed |= not is_known

    def _random(self) -> int:
        return self._seeded("random").getrandbits(64) - 2**63

    def _random_blob(self, size: object) -> bytes:
        wanted = int(size) if isinstance(size, int | float) else 1
        return self._seeded("randomblob").randbytes(max(wanted, 1))

    def _seeded(self, name: str) -> Random:
        """A stream for each statement, so that one whose plan changes disturbs no other."""
        tally = self._running()
        tally.stand_ins.add(f"seeded values for {name}()")
        tally.is_random = True
        if tally.number not in self._chance:
            self._chance[tally.number] = Random(tally.number)
        return self._chance[tally.number]


# Runs the steps of a tape on scratch databases. It is the inner loop, and written to be quick.

# Is shown each statement once: its number, its connection, its SQL and its values.
Visitor = Callable[[int, sqlite3.Connection, str, Any], None]


@dataclass(slots=True)
class _Seat:
    """One connection of the program's."""

    database: str
    replica: Replica
    db: sqlite3.Connection
    meter: Meter
    queries: dict[int, tuple[sqlite3.Cursor, Digest]] = field(default_factory=dict)
    has_failed: bool = False  # in the script under way


class Player:
    def __init__(
        self, tape: Tape, library: Library, maker: Maker, stopper: Stopper, visit: Visitor | None
    ) -> None:
        self._tape, self._library, self._maker = tape, library, maker
        self._stopper, self._visit = stopper, visit
        self.tallies = [Tally(number) for number in range(len(tape.statements))]
        self._running = self.tallies[UNCOUNTED]
        self.stand_ins = StandIns(lambda: self._running)
        self._seats: dict[str, _Seat] = {}
        self._handlers = [getattr(self, f"_{do.name.lower()}") for do in Do]
        self._order: LockOrder[Step] = LockOrder(lambda step: self._handlers[step[0]](*step[1:]))
        self.last_error: Exception | None = None  # of a replaced statement

    def play(self, stage: Stage, schema: Schema, chunks: Iterable[list[Step]]) -> None:
        self._stage, self._schema, self._reads_names = stage, schema, stage.compares_everything
        handlers, waiting = self._handlers, self._order.waiting
        try:
            for steps in chunks:
                self._stopper.check()
                for do, name, number, sql, values, more in steps:
                    if not waiting:
                        try:
                            handlers[do](name, number, sql, values, more)
                            continue
                        except Locked:
                            pass
                    self._order.add(name, (do, name, number, sql, values, more))
            self._order.finish()
        finally:
            for seat in self._seats.values():
                self._stopper.close(seat.db)

    def _turn(self, name: str, number: int) -> tuple[_Seat, Tally]:
        seat = self._seats[name]
        tally = self._running = self.tallies[number]
        if seat.meter.tally is not tally:
            seat.meter.turn_to(tally)
        return seat, tally

    def _failed(self, tally: Tally, fault: Exception, *, was_expected: bool = False) -> None:
        self._stopper.check()
        if is_out_of_space(fault) and not was_expected:
            raise OutOfSpace from None
        if is_locked(fault) and self._order.may_wait:
            raise Locked from None
        tally.ordered, tally.unordered = hash((tally.ordered, "!")), hash((tally.unordered, "!"))
        if not was_expected:
            tally.failures, tally.error = tally.failures + 1, cause_of(fault)
            self.last_error = fault if tally.is_replaced else self.last_error

    def _read_all(self, name: str, number: int, sql: str, values: Any, has_failed: bool) -> None:
        seat, tally = self._turn(name, number)
        try:
            cursor = seat.db.execute(sql, values)
            if self._reads_names:
                tally.named(cursor)
            rows = cursor.fetchmany(BATCH)
            if len(rows) > 1:
                (digest := Digest()).add(rows)
                tally.answered(digest.read(cursor) if len(rows) == BATCH else digest)
                tally.rows += digest.rows
            else:
                answer = marshal.dumps(rows, EQUAL_IF_EQUAL) if rows else cursor.rowcount
                tally.unordered = hash((tally.unordered, answer))
                tally.rows += len(rows)
        except FAULTS as fault:
            self._failed(tally, fault, was_expected=has_failed)
        tally.calls += 1

    def _read_some(self, name: str, number: int, sql: str, values: Any, more: Any) -> None:
        (seat, tally), (wanted, is_nodes), digest = self._turn(name, number), more, Digest()
        try:
            cursor = seat.db.execute(sql, values)
            if self._reads_names:
                tally.named(cursor)
            digest.read(cursor, wanted - is_nodes)
            if is_nodes and wanted:
                seat.meter.read_without_looking_ahead(cursor, digest)
            digest.unordered += cursor.rowcount
            cursor.close()
        except FAULTS as fault:
            self._failed(tally, fault)
        tally.answered(digest)
        tally.rows += digest.rows
        tally.calls += 1

    def _repeat(self, name: str, number: int, sql: str, sets: Any, has_failed: bool) -> None:
        seat, tally = self._turn(name, number)
        try:
            tally.unordered = hash((tally.unordered, seat.db.executemany(sql, sets).rowcount))
        except FAULTS as fault:
            self._failed(tally, fault, was_expected=has_failed)

    def _discard(self, name: str, number: int, sql: str, values: Any, more: Any) -> None:
        (seat, tally), (has_failed, piece) = self._turn(name, number), more
        if not (piece and has_failed and seat.has_failed):
            seat.has_failed = False
            try:
                tally.answered(Digest().read(seat.db.execute(sql, values)))
            except FAULTS as fault:
                self._failed(tally, fault, was_expected=has_failed)
                seat.has_failed = True
            tally.calls += 1

    def _skip(self, _name: str, number: int, *_: object) -> None:
        self.tallies[number].calls += 1

    def _start(self, name: str, number: int, sql: str, values: Any, key: int) -> None:
        seat, tally = self._turn(name, number)
        try:
            seat.queries[key] = (cursor := seat.db.execute(sql, values)), Digest()
            if self._reads_names:
                tally.named(cursor)
        except FAULTS as fault:
            self._failed(tally, fault)
        tally.calls += 1

    def _fetch(self, name: str, number: int, _sql: str, _values: object, more: Any) -> None:
        (seat, tally), (key, wanted, ends) = self._turn(name, number), more
        if key in seat.queries:
            cursor, digest = seat.queries[key]
            try:
                digest.read(cursor, wanted)
            except FAULTS as fault:
                self._failed(tally, fault)
            if ends:
                seat.queries.pop(key)[0].close()
                tally.answered(digest)
                tally.rows += digest.rows

    def _explain(self, name: str, number: int, sql: str, values: Any, serial: int) -> None:
        if serial == self._tape.statements[number].last_explained:
            seat, _ = self._turn(name, UNCOUNTED)
            with suppress(*FAULTS):
                plan = ask(seat.db, f"EXPLAIN QUERY PLAN {sql}", values)
                self.tallies[number].plan = tuple(row[3] for row in plan)
                if self._visit:
                    self._visit(number, seat.db, sql, values)

    def _open(self, name: str, _number: int, database: str, _values: object, more: bool) -> None:
        replica = self._stage.open(database, foreign_keys=more)
        self.stand_ins.install(replica)
        meter = Meter(replica.db, self._library, self.tallies)
        self._seats[name] = _Seat(database, replica, replica.db, meter)

    def _ready(self, name: str, *_: object) -> None:
        seat, _tally = self._turn(name, BUILD)
        self._maker.ready(seat.database, seat.db)
        self._read_schema(name)
        with suppress(sqlite3.Error):
            ask(seat.db, "PRAGMA journal_mode = WAL")
            ask(seat.db, "SELECT 1 FROM sqlite_master LIMIT 0")
            [(seat.meter.page_bytes,)] = ask(seat.db, "PRAGMA page_size")

    def _settle(self, name: str, *_: object) -> None:
        seat, _tally = self._turn(name, BUILD)
        self._maker.settle(seat.database, seat.db)
        self._read_schema(name)

    def _read_schema(self, name: str) -> None:
        seat, _tally = self._turn(name, UNCOUNTED)
        self._schema.read(seat.database, seat.db)

    def _close(self, name: str, *_: object) -> None:
        seat, _tally = self._turn(name, UNCOUNTED)
        seat.meter.harvest()
        self._read_schema(name)
        self._stage.close(seat.database, seat.db)
        del self._seats[name]

    def _harvest(self, name: str, *_: object) -> None:
        self._seats[name].meter.harvest()

    def _set_clock(self, _name: str, _number: int, _sql: str, _values: object, ms: int) -> None:
        self.stand_ins.recorded_ms = ms

    def _define(self, name: str, _number: int, function: str, _values: object, more: bool) -> None:
        with suppress(sqlite3.Error):  # it is there already, and in use
            self._seats[name].replica.define(function, is_deterministic=more)

    def _expect(self, name: str, _number: int, function: str, given: Any, answer: Any) -> None:
        self._seats[name].replica.expect(function, given, answer)

    def _forget(self, name: str, *_: object) -> None:
        self._seats[name].replica.answers.clear()
