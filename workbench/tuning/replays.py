"""Replays of a prepared recording, with a change or without: what each cost and answered."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from workbench.base.disk_space import OutOfSpace, is_out_of_space
from workbench.base.files import scratch_directory
from workbench.probes.python.library import library
from workbench.recording.call_log import Entry
from workbench.recording.replay import Replay
from workbench.recording.replica import FAULTS, Replica, ask, numbered
from workbench.recording.steps import UNCOUNTED, Step
from workbench.sqlite.plan import QueryPlan
from workbench.sqlite.statements import is_empty
from workbench.sqlite.stopping import Stopper
from workbench.sqlite.text import verb_of
from workbench.tuning.change import Change, Maker, Unusable, quoted
from workbench.tuning.copies import Copies
from workbench.tuning.costs import Costs, Totals, total_of
from workbench.tuning.masking import Masker
from workbench.tuning.meters import (
    OUTSIDE_PRAGMAS,
    CostMeter,
    NativeMeter,
    OutsideCounters,
    PageCounter,
    Tally,
    outside_page_counter,
)
from workbench.tuning.paging import Walk
from workbench.tuning.prepared import BUILD, INNER, PreparedRecording, database_of
from workbench.tuning.safety import Schema
from workbench.tuning.stand_ins import DATE_PRAGMAS, DateFunctions, StandIns, vfs_with_clock

# Is shown each statement once: its number, its connection, its SQL and its values.
Visitor = Callable[[int, sqlite3.Connection, str, Any], None]

_WITH_SQL = ("read_all", "read_some", "repeat", "run_piece", "start", "explain")


@dataclass(frozen=True)
class Outcome:
    change: Change
    tallies: list[Tally]  # by statement number
    contents: dict[str, int]
    unreadable: set[str]  # tables
    indexed: set[str]  # the tables of the indexes that the change makes or drops
    file_bytes: int
    schema: Schema
    jumps: int  # pages that a cursor could not reach
    met_no_rows: bool  # a DELETE or UPDATE in the change, which so was not put to the test

    @cached_property
    def priced(self) -> list[Tally]:
        return [tally for tally in self.tallies[INNER:] if tally.is_priced]

    @cached_property
    def totals(self) -> Totals:
        return total_of([tally.costs() for tally in self.priced], self.file_bytes)

    @property
    def build(self) -> Costs:
        costs = self.tallies[BUILD].costs()
        # It may be made before there is a WAL, and only SQLite's own counter sees other writes.
        return replace(costs, wal_bytes=None) if costs.pages_touched is None else costs


class Replays:
    def __init__(
        self,
        prepared: PreparedRecording,
        stopper: Stopper,
        bar: Any,
        masker: Masker,
        *,
        compares_everything: bool,
    ) -> None:
        self.prepared, self._stopper, self._bar = prepared, stopper, bar
        self._masker, self._compares_everything = masker, compares_everything
        self._described = Schema().known
        self._known: dict[Change, Outcome] = {}
        self._written = defaultdict[str, set[str]](set)

    @property
    def count(self) -> int:
        return len(self._known)

    def has_run(self, change: Change) -> bool:
        return change in self._known

    def expect(self, replays: int) -> None:
        """So many more are to come, for all that is known."""
        self._bar.total = self._bar.n + replays * self.prepared.steps

    def of(self, change: Change, visit: Visitor | None = None) -> Outcome:
        if visit or change not in self._known:
            self._bar.total = max(self._bar.total or 0, self._bar.n + self.prepared.steps)
            outcome = self._replay(change, visit)
            self._known.setdefault(change, outcome)
        return self._known[change]

    def _replay(self, change: Change, visit: Visitor | None) -> Outcome:
        maker, schema = Maker(change), Schema(self._described)
        pragmas = {} if library() else OUTSIDE_PRAGMAS | DATE_PRAGMAS
        with scratch_directory() as folder:
            copies = Copies(
                self.prepared,
                folder,
                self._stopper,
                pragmas,
                self._written,
                compares_everything=self._compares_everything,
            )
            replay = _ChangedReplay(self.prepared, copies, schema, maker, self._stopper, visit)
            replay.walks = {cursor.number: Walk(cursor) for cursor in change.cursors}
            editor = _Editor(self.prepared, change, maker, replay.tallies)
            replay.run_all(map(editor.edited, self._chunks()))
        self._stopper.check()
        self._masker.names |= schema.names()
        maker.require_made(self._masker)
        editor.require_used(replay.last_error, self._masker)
        _charge_commits(self.prepared, replay.tallies)
        return Outcome(
            change,
            replay.tallies,
            copies.contents,
            copies.unreadable,
            maker.tables,
            copies.file_bytes,
            schema,
            sum(walk.jumps for walk in replay.walks.values()),
            bool(maker.met_no_rows),
        )

    def _chunks(self) -> Iterator[list[Step]]:
        for steps in self.prepared.chunks():
            yield steps
            self._bar.update(len(steps))


class _ChangedReplay(Replay[Tally]):
    def __init__(
        self,
        prepared: PreparedRecording,
        copies: Copies,
        schema: Schema,
        maker: Maker,
        stopper: Stopper,
        visit: Visitor | None,
    ) -> None:
        self._library = library()
        pages: PageCounter = "pages_touched" if self._library else outside_page_counter()
        self.tallies = [
            Tally(number=n, page_counter=pages, is_priced=statement.is_priced)
            for n, statement in enumerate(prepared.statements)
        ]
        super().__init__(self.tallies, reads_names=copies.compares_everything)
        self._handlers |= {
            "explain": self._explain,
            "ready": self._ready,  # the program has set its pragmas
            "settle": self._settle,  # the schema has changed, or the tables have grown
            "collect_steps": self._collect_steps,
            "set_clock": self._set_clock,
            "set_phase": self._set_phase,
            "page": self._page,
        }
        self.walks: dict[int, Walk] = {}
        self._prepared, self._copies, self._schema, self._maker = prepared, copies, schema, maker
        self._stopper, self._visit = stopper, visit
        self._databases: dict[str, str] = {}  # by connection
        self._stand_ins = StandIns(lambda: self._running)
        self._dates, self._outside = DateFunctions(self._stand_ins.now_ms), OutsideCounters()
        self.last_error: Exception | None = None  # of a replaced statement

    def run_all(self, chunks: Iterable[list[Step]]) -> None:
        try:
            for steps in chunks:
                self._stopper.check()
                self.run(steps)
                self._outside.stop()  # reading the next chunk is no statement's cost
            self.stop_waiting()
        finally:
            self._dates.close()
            for connection in self._connections.values():
                self._stopper.close(connection.db)

    def _connect(self, name: str, opening: Entry) -> tuple[Replica, CostMeter]:
        self._outside.stop()
        database = self._databases[name] = database_of(opening)
        vfs = vfs_with_clock(self._library, self._stand_ins.now_ms) if self._library else ""
        replica = self._copies.open(database, vfs, foreign_keys=opening["foreignKeys"])
        self._stand_ins.install(replica)
        has_wal = database not in self._prepared.in_memory
        if self._library:
            return replica, NativeMeter(replica.db, self._library, self.tallies, has_wal=has_wal)
        self._dates.install(replica.db)
        path = self._copies.folder / database
        return replica, self._outside.meter(
            replica.db, path, self.tallies[UNCOUNTED], has_wal=has_wal
        )

    def _disconnect(self, name: str, closing: Entry) -> None:
        self._collect_steps(name)
        self._read_schema(name)
        self._outside.stop()
        self._copies.close(self._databases.pop(name), self._connections[name].db)

    def _failed(self, tally: Tally, fault: Exception, *, was_expected: bool) -> None:
        self._stopper.check()
        if is_out_of_space(fault) and not was_expected:
            raise OutOfSpace from None
        super()._failed(tally, fault, was_expected=was_expected)
        if tally.is_replaced and not was_expected:
            self.last_error = fault

    def _explain(self, name: str, number: int, sql: str, values: Any, serial: int) -> None:
        if serial == self._prepared.statements[number].last_explained:
            connection, _ = self._turn(name, UNCOUNTED)
            with suppress(*FAULTS):
                rows = ask(connection.db, f"EXPLAIN QUERY PLAN {sql}", values)
                self.tallies[number].plan = QueryPlan.of(row[-1] for row in rows).lines
                if self._visit:
                    self._visit(number, connection.db, sql, values)

    def _ready(self, name: str, *_: object) -> None:
        connection, _tally = self._turn(name, BUILD)
        self._maker.ready(self._databases[name], connection.db)
        self._read_schema(name)
        with suppress(sqlite3.Error):
            ask(connection.db, "PRAGMA journal_mode = WAL")
            ask(connection.db, "SELECT 1 FROM sqlite_master LIMIT 0")
            if isinstance(connection.meter, NativeMeter):
                [(connection.meter.page_bytes,)] = ask(connection.db, "PRAGMA page_size")

    def _settle(self, name: str, *_: object) -> None:
        connection, _tally = self._turn(name, BUILD)
        self._maker.settle(self._databases[name], connection.db)
        self._read_schema(name)

    def _read_schema(self, name: str) -> None:
        connection, _tally = self._turn(name, UNCOUNTED)
        self._schema.read(self._databases[name], connection.db)

    def _collect_steps(self, name: str, *_: object) -> None:
        if isinstance(meter := self._connections[name].meter, NativeMeter):
            meter.collect_steps()

    def _set_phase(self, name: str, _number: int, _sql: str, _values: object, more: bool) -> None:
        if isinstance(meter := self._connections[name].meter, NativeMeter):
            meter.collect_steps()
            meter.is_setting_up = more

    def _page(self, name: str, number: int, sql: str, values: Any, more: tuple[str, Any]) -> None:
        (connection, _), (action, argument) = self._turn(name, UNCOUNTED), more
        self._collect_steps(name)  # these statements may push others out of the cache
        start, walk = sql.index("*/") + 2, self.walks[number]
        try:
            text, values = walk.page(
                connection.db, sql[start:], values, only_plans=action == "explain"
            )
        except (*FAULTS, TypeError) as fault:
            self._failed(self.tallies[number], fault, was_expected=False)
        else:
            self._handlers[action](name, number, sql[:start] + text, values, argument)

    def _set_clock(self, _name: str, _number: int, _sql: str, _values: object, ms: int) -> None:
        self._stand_ins.recorded_ms = ms


class _Editor:
    """Replaces the statements that a change rewrites, and leaves out those that would undo it."""

    def __init__(
        self, prepared: PreparedRecording, change: Change, maker: Maker, tallies: list[Tally]
    ) -> None:
        self._rewrites, self._tallies = change.rewrites, tallies
        self._statements, self._unused = prepared.statements, set(change.rewrites)
        self._rewritten = lru_cache(maxsize=2048)(self._rewrite)
        self._left_out: set[int] = set()
        self._paged, self._place = {cursor.number for cursor in change.cursors}, -1
        self._firsts = {run.first: (run.last, b.commit) for b in change.batches for run in b.runs}
        self._batching: dict[str, tuple[int, int]] = {}  # by connection
        for number, statement in enumerate(prepared.statements):
            if change.overrules(statement.shape):
                self._left_out.add(number)
                tallies[number].is_left_out = True
                maker.left_out(statement.shape)

    def edited(self, steps: list[Step]) -> list[Step]:
        steps = list(self._batched(steps)) if self._firsts else steps
        edits = self._rewrites or self._left_out or self._paged
        return list(map(self._edit, steps)) if edits else steps

    def _batched(self, steps: list[Step]) -> Iterator[Step]:
        for step in steps:
            self._place += 1
            _, name, _, sql, _, _ = step
            if self._place in self._firsts:
                self._batching[name] = self._firsts[self._place]
                yield "read_all", name, UNCOUNTED, numbered(UNCOUNTED, "BEGIN IMMEDIATE"), (), False
            last, commit = self._batching.get(name, (-1, 0))
            if self._place > last or verb_of(sql) not in ("BEGIN", "COMMIT", "END"):
                yield step
            if self._place == last:
                yield "read_all", name, commit, numbered(commit, "COMMIT"), (), False

    def require_used(self, error: Exception | None, masker: Masker) -> None:
        for rewrite in self._unused:
            shown = quoted(masker.fragment(rewrite.old))
            raise Unusable(f"no statement in the recording is or contains `{shown}`")
        if error and any(t.is_replaced and t.failures >= max(t.calls, 1) for t in self._tallies):
            cause = masker.message(error, ";".join(each.new for each in self._rewrites))
            advice = "It must take the same values: a list that is shown as (?) may hold several"
            is_about_values = "values for" in cause or "bindings" in cause
            raise Unusable(f"the rewrite: {cause}" + (f". {advice}" if is_about_values else ""))

    def _edit(self, step: Step) -> Step:
        action, name, number, sql, values, more = step
        if number in self._left_out:
            return "skip", name, number, "", (), None
        if number in self._paged and action in _WITH_SQL:
            self._tallies[number].is_replaced = True
            return "page", name, number, sql, values, (action, more)
        if self._rewrites and number > INNER and action in _WITH_SQL:
            if sql := self._rewritten(number, sql):
                return action, name, number, sql, values, more
            return "skip", name, UNCOUNTED, "", (), None
        return step

    def _rewrite(self, number: int, sql: str) -> str:
        """Nothing, if the whole statement is removed."""
        start = sql.index("*/") + 2  # after its number
        text = sql[start:]
        for rewrite in self._rewrites:
            if (new := rewrite.of(text, self._statements[number])) is not None:
                text, self._tallies[number].is_replaced = new, True
                self._unused.discard(rewrite)
        return "" if is_empty(text) else sql[:start] + text


def _charge_commits(prepared: PreparedRecording, tallies: list[Tally]) -> None:
    """As in the live probe, transaction control is no statement. Only what it writes counts."""
    for number, statement in enumerate(prepared.statements):
        if statement.commits_for is not None:
            commit = tallies[number]
            written, commit.wal_bytes = commit.wal_bytes, 0
            commit.calls = commit.steps = commit.pages = 0
            tallies[statement.commits_for].wal_bytes += written
