"""A watch for a Python that hides SQLite's symbols. It counts VM steps by a progress handler."""

import os
import sqlite3
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import count, repeat
from operator import length_hint
from typing import Any
from weakref import ref

from workbench.probes.python.collector import Collector
from workbench.probes.python.cpython import callback_field
from workbench.probes.python.signs import COSTLY_STEPS, is_costliest, offset_in, schema_by
from workbench.probes.python.watch import UNCOUNTED, Run, Watch, new_run, unnoticed
from workbench.sqlite.text import mentions, replaced, split_script, tokens, verb_of

HIDDEN = "this Python hides SQLite's symbols"
_execute, _fetchall = sqlite3.Cursor.execute, sqlite3.Cursor.fetchall  # before any is wrapped
_set_progress_handler = sqlite3.Connection.set_progress_handler
_rows_changed, _description = (vars(sqlite3.Cursor)[n].__get__ for n in ("rowcount", "description"))
_runs: dict[int, tuple[Run, object]] = {}  # by the `id` of each one's cursor
_serial = count()


def _remember(cursor: sqlite3.Cursor, run: Run) -> None:
    """A weak dictionary's callback is Python code, where a signal's exception would be lost."""
    _runs[id(cursor)] = run, ref(cursor, partial(_runs.pop, id(cursor)))


def ask_unnoticed(connection: sqlite3.Connection, sql: str) -> list[list[str]] | None:
    parameters = [(each, "?") for each in tokens(sql) if each.kind == "parameter"]
    # A number keeps it out of the statement cache, where it could outlive its index.
    query = f"/* {next(_serial)} */ {replaced(sql, parameters)}"
    values = [None] * len(parameters)

    def rows() -> list[Any]:
        return _fetchall(_execute(sqlite3.Cursor(connection), query, values))

    factory, connection.text_factory = connection.text_factory, os.fsdecode
    try:
        with suppress(sqlite3.Error, ValueError):
            return [list(map(str, row)) for row in unnoticed(id(connection), rows)]
        return None
    finally:
        connection.text_factory = factory


class PortableWatch(Watch):
    """Made anew for each call of a method, and so it leaves nothing on the connection."""

    def __init__(self, connection: sqlite3.Connection, collectors: Sequence[Collector]) -> None:
        super().__init__(id(connection), collectors)
        self._connection, self._run = connection, UNCOUNTED
        self._ticks: repeat[bool] | None = None

    def entered(self, run: Run, cursor: sqlite3.Cursor) -> None:
        if run.position is not None:  # a script's steps cannot be told apart, and go to its last
            for piece in map(new_run, split_script(run.sql)):
                self.begin(piece)
                run = piece if piece.shape else run
        elif not run.has_begun:
            _remember(cursor, run)
            is_known = all(run.shape in collector.known for collector in self.collectors)
            if run.shape and (is_known or self._is_valid(run)):
                self.begin(run)
        if run.shape:
            self._count_for(run)

    def left(self, run: Run, cursor: sqlite3.Cursor, error: BaseException | None) -> None:
        steps = self._stop_counting()
        if run.shape and not run.has_begun and error is None:
            self.begin(run)
        if self._run.has_begun:
            self.charge(self._run, steps, 0)
            if error is None and run is self._run:
                self._give_signs(run, cursor, steps)

    def interrupted(self, cursor: sqlite3.Cursor) -> None:
        self._stop_counting()

    def run_of(self, cursor: sqlite3.Cursor) -> Run:
        if id(cursor) not in _runs:
            _remember(cursor, run := Run("", "(a statement begun earlier)"))
            run.has_begun = True
        return _runs[id(cursor)][0]

    def ask(self, sql: str) -> list[list[str]] | None:
        return ask_unnoticed(self._connection, sql)

    def _give_signs(self, run: Run, cursor: sqlite3.Cursor, steps: int) -> None:
        """Those of them that can be had without SQLite's counters."""
        for collector in (each for each in self.collectors if each.wants_signs):
            statement = run.statement_for(collector)
            if (changed := _rows_changed(cursor)) > 0 and _description(cursor) is None:
                collector.add(statement, "rows_changed", changed)
            if steps >= COSTLY_STEPS and is_costliest(run, steps, collector):
                last = run.values[-1:] if type(run.values) in (tuple, list) else ()
                sql = run.sql.rstrip("; \n")
                if sql.endswith("?") and last and type(last[0]) is int:
                    sql = f"{sql[:-1]}{last[0]}"
                collector.costly(statement, steps, offset_in(sql), schema_by(self.ask))

    def _is_valid(self, run: Run) -> bool:
        """False too if only running it can tell."""
        if (verb := verb_of(run.sql)) == "PRAGMA":  # which explaining would carry out
            return True
        if verb != "SELECT" and mentions(run.sql, "changes"):  # which explaining would set to 0
            return False
        return self.ask(f"EXPLAIN QUERY PLAN {run.sql}") is not None

    def _stop_counting(self) -> int:
        if self._ticks is None:
            return 0
        with suppress(sqlite3.ProgrammingError):  # it is closed
            _set_progress_handler(self._connection, None, 0)
        steps, self._ticks = sys.maxsize - length_hint(self._ticks), None
        return steps

    def _count_for(self, run: Run) -> None:
        self._run = run
        if (field := callback_field("set_progress_handler", 1)) is None:
            self.miss(["vm_steps"], HIDDEN)
        elif (handler := field.read(self.address)) is None:
            # `repeat` knows how many items are left, so no step has to enter Python.
            self._ticks = repeat(False, sys.maxsize)
            with suppress(sqlite3.ProgrammingError):  # which the program is about to get itself
                _set_progress_handler(self._connection, self._ticks.__next__, 1)
        elif not isinstance(getattr(handler, "__self__", None), repeat):
            self.miss(["vm_steps"], f"{HIDDEN}, and the connection has its own progress handler")
