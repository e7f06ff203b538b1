"""A watch for a Python that hides SQLite's symbols. It counts VM steps by a progress handler."""

import sqlite3
import sys
from collections.abc import Sequence
from itertools import repeat
from operator import length_hint
from weakref import WeakKeyDictionary

from workbench.probes.sqlite.cpython import callback_field
from workbench.probes.sqlite.run import UNCOUNTED, Run
from workbench.probes.sqlite.sink import Sink
from workbench.probes.sqlite.statements import split_script
from workbench.probes.sqlite.watch import Watch

HIDDEN = "this Python hides SQLite's symbols"
_runs = WeakKeyDictionary[sqlite3.Cursor, Run]()


class PortableWatch(Watch):
    """Made anew for each call of a method, and so it leaves nothing on the connection."""

    def __init__(self, connection: sqlite3.Connection, sinks: Sequence[Sink]) -> None:
        super().__init__(sinks)
        self._connection, self._run = connection, UNCOUNTED
        self._ticks: repeat[bool] | None = None

    def enter(self, run: Run | None) -> None:
        if run is not None and run is not UNCOUNTED:
            self._count_for(run)

    def assign(self, cursor: sqlite3.Cursor, run: Run) -> None:
        _runs[cursor] = run
        self._count_for(run)

    def run_of(self, cursor: sqlite3.Cursor) -> Run:
        return _runs.get(cursor) or _runs.setdefault(cursor, Run("(a statement begun earlier)"))

    def _count_for(self, run: Run) -> None:
        self._run = run
        if (field := callback_field("set_progress_handler", 1)) is None:
            self.miss(["vm_steps"], HIDDEN)
        elif (handler := field.read(id(self._connection))) is None:
            # `repeat` knows how many items are left, so no step has to enter Python.
            self._ticks = repeat(False, sys.maxsize)
            self._connection.set_progress_handler(self._ticks.__next__, 1)
        elif not isinstance(getattr(handler, "__self__", None), repeat):
            self.miss(["vm_steps"], f"{HIDDEN}, and the connection has its own progress handler")

    def expect_script(self, cursor: sqlite3.Cursor, script: str) -> None:
        """Its steps cannot be told apart, and all go to its last statement."""
        runs = [self.begin(cursor.connection, sql, ()) for sql in split_script(script)]
        self._count_for(next((run for run in reversed(runs) if run.shape), UNCOUNTED))

    def leave(self) -> None:
        if self._ticks is not None:
            self._connection.set_progress_handler(None, 0)
            self.charge(self._run, 0, 0, sys.maxsize - length_hint(self._ticks), 0)
            self._ticks = None
