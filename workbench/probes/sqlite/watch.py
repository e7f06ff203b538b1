"""One watched connection: which call its work belongs to, and the sinks that hear of it."""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Sequence
from time import perf_counter_ns
from typing import Any

from workbench.probes.sqlite.callers import caller, is_pool_upkeep
from workbench.probes.sqlite.fingerprint import without_quoted
from workbench.probes.sqlite.journal import Diary
from workbench.probes.sqlite.run import UNCOUNTED, Run
from workbench.probes.sqlite.sink import Sink
from workbench.probes.sqlite.statements import StatementInfo, describe, shape_of

_MAY_BE_UPKEEP = ("PRAGMA", "pragma", "ATTACH", "attach")


class Watch(ABC):
    def __init__(self, sinks: Sequence[Sink]) -> None:
        self.sinks = sinks
        self.diary: Diary | None = None  # if a recording is being kept

    @abstractmethod
    def enter(self, run: Run | None) -> None:
        """A cursor's method starts to work for this run, or for whichever statements it finds."""

    @abstractmethod
    def assign(self, cursor: sqlite3.Cursor, run: Run) -> None:
        """The method's further work is this run's."""

    @abstractmethod
    def run_of(self, cursor: sqlite3.Cursor) -> Run:
        """The one whose rows it is fetching."""

    @abstractmethod
    def leave(self) -> None: ...

    def expect_script(self, cursor: sqlite3.Cursor, script: str) -> None:  # noqa: B027
        """For a watch that cannot see the statements inside one."""

    def begin(self, connection: sqlite3.Connection, sql: str, arguments: Any) -> Run:
        if self.diary is not None:
            self.diary.open(connection)
            self.diary.values = arguments
        shape = shape_of(sql)
        may_be_upkeep = shape.startswith(_MAY_BE_UPKEEP) or shape == "SELECT ?"
        if not shape or (may_be_upkeep and is_pool_upkeep()):
            return UNCOUNTED
        run = Run(shape)
        for sink in self.sinks:
            if (statement := sink.known.get(shape)) is None:
                sink.learn(shape, statement := describe(connection, sql, arguments, caller()))
            run.tallies[sink] = sink.begin(statement)
        return run

    def charge(self, run: Run, rows: int, size: int, steps: int, pages: int) -> None:
        if not run.shape or not (rows or steps or pages):
            return
        run.rows += rows
        for sink in self.sinks:
            if (tally := run.tallies.get(sink)) is None:  # it began before this sink did
                tally = run.tallies[sink] = sink.begin(
                    StatementInfo(without_quoted(run.shape, bool), (), caller())
                )
            if rows:
                tally.rows_read += rows
                tally.bytes_read += size
            else:
                tally.vm_steps += steps
                tally.pages_touched += pages
            tally.ended_ns = perf_counter_ns()

    def miss(self, metrics: Sequence[str], reason: str) -> None:
        for sink in self.sinks:
            sink.miss(metrics, reason)
