"""Runs the steps of a tape on scratch databases. It is the inner loop, and written to be quick."""

import marshal
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from workbench.probes.sqlite.library import Library
from workbench.programs.lock_order import Locked, LockOrder
from workbench.programs.replica import FAULTS, Replica, cause_of, is_locked
from workbench.space import OutOfSpace, is_out_of_space
from workbench.tuning.digest import BATCH, EQUAL_IF_EQUAL, Digest
from workbench.tuning.making import Maker
from workbench.tuning.meter import Meter, Tally
from workbench.tuning.safety import Schema
from workbench.tuning.stage import Stage
from workbench.tuning.stand_ins import StandIns
from workbench.tuning.stopping import Stopper
from workbench.tuning.tape import BUILD, UNCOUNTED, Do, Step, Tape, ask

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
