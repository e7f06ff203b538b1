"""A watch for a Python that hides SQLite's symbols. It counts VM steps by a progress handler."""

import sqlite3
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import count, repeat
from operator import length_hint
from weakref import WeakKeyDictionary

from workbench.probes.python.cpython import callback_field
from workbench.probes.python.sink import Sink
from workbench.probes.python.watch import UNCOUNTED, Run, Watch, new_run
from workbench.sqlite.text import replaced, split_script, tokens, verb_of

HIDDEN = "this Python hides SQLite's symbols"
_execute, _fetchall = sqlite3.Cursor.execute, sqlite3.Cursor.fetchall  # before any is wrapped
_set_progress_handler = sqlite3.Connection.set_progress_handler
_runs = WeakKeyDictionary[sqlite3.Cursor, Run]()
_serial = count()


class PortableWatch(Watch):
    """Made anew for each call of a method, and so it leaves nothing on the connection."""

    def __init__(self, connection: sqlite3.Connection, sinks: Sequence[Sink]) -> None:
        super().__init__(id(connection), sinks)
        self._connection, self._run = connection, UNCOUNTED
        self._ticks: repeat[bool] | None = None

    def entered(self, run: Run, cursor: sqlite3.Cursor) -> None:
        if run.position is not None:  # a script's steps cannot be told apart, and go to its last
            for piece in map(new_run, split_script(run.sql)):
                self.begin(piece)
                run = piece if piece.shape else run
        elif not run.has_begun:
            _runs[cursor] = run
            is_known = all(run.shape in sink.known for sink in self.sinks)
            if run.shape and (is_known or self._is_valid(run)):
                self.begin(run)
        if run.shape:
            self._count_for(run)

    def left(self, run: Run, cursor: sqlite3.Cursor, error: BaseException | None) -> None:
        if self._ticks is not None:
            with suppress(sqlite3.ProgrammingError):  # it is closed
                _set_progress_handler(self._connection, None, 0)
            self.charge(self._run, 0, 0, sys.maxsize - length_hint(self._ticks), 0)
            self._ticks = None

    def run_of(self, cursor: sqlite3.Cursor) -> Run:
        if (run := _runs.get(cursor)) is None:
            run = _runs[cursor] = Run("", "(a statement begun earlier)")
            run.has_begun = True
        return run

    def ask(self, sql: str) -> list[list[str]] | None:
        parameters = [(each, "?1") for each in tokens(sql) if each.kind == "parameter"]
        # A number keeps it out of the statement cache, where it could outlive its index.
        query = f"/* {next(_serial)} */ {replaced(sql, parameters)}"
        connection, values = self._connection, [None] if parameters else []
        factory, connection.text_factory = connection.text_factory, str
        try:
            with suppress(sqlite3.Error, ValueError):
                cursor = sqlite3.Cursor(connection)
                rows = self.unnoticed(lambda: _fetchall(_execute(cursor, query, values)))
                return [list(map(str, row)) for row in rows]
            return None
        finally:
            connection.text_factory = factory

    def _is_valid(self, run: Run) -> bool:
        """Explaining a pragma would carry it out."""
        if verb_of(run.sql) == "PRAGMA":
            return True
        return self.ask(f"EXPLAIN QUERY PLAN {run.sql}") is not None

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
