"""Wrappers for the methods that run statements and fetch their rows."""

import sqlite3
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

from workbench.probes.sqlite.patches import Method, Patches
from workbench.probes.sqlite.run import UNCOUNTED, Run
from workbench.probes.sqlite.statements import row_bytes
from workbench.probes.sqlite.watch import Watch

__tracebackhide__ = True


class CursorWrappers:
    def __init__(self, watch_of: Callable[[sqlite3.Connection], Watch | None]) -> None:
        self._watch_of = watch_of

    def install(self, patches: Patches) -> None:
        for name, wrapper_of in {
            "execute": self._execute,
            "executemany": self._execute,
            "executescript": self._script,
            **dict.fromkeys(("fetchone", "fetchmany", "fetchall", "__next__"), self._fetch),
        }.items():
            patches.wrap(sqlite3.Cursor, name, wrapper_of)
        for name in ("execute", "executemany", "executescript"):
            patches.wrap(sqlite3.Connection, name, _through_a_cursor)

    def _execute(self, original: Method) -> Method:
        watch_of, many = self._watch_of, original.__name__ == "executemany"

        def execute(cursor: sqlite3.Cursor, sql: str, /, *rest: Any) -> Any:
            connection = cursor.connection
            if not isinstance(sql, str) or (watch := watch_of(connection)) is None:
                return original(cursor, sql, *rest)
            arguments = rest[0] if rest else ()
            if many and rest:  # one statement, planned with the first set of values
                first = list(islice(sets := iter(arguments), 1))
                arguments = first[0] if first else ()
            watch.enter(UNCOUNTED)
            try:
                watch.assign(cursor, run := watch.begin(connection, sql, arguments))
                if many and rest and (watch.diary or not isinstance(rest[0], list | tuple)):
                    rest = chain(first, _drawn_outside(watch, run, sets)), *rest[1:]
                if watch.diary is None:
                    return original(cursor, sql, *rest)
                with watch.diary.executing(sql, run):
                    return original(cursor, sql, *rest)
            finally:
                watch.leave()

        return execute

    def _script(self, original: Method) -> Method:
        def executescript(cursor: sqlite3.Cursor, script: str, /) -> Any:
            if not isinstance(script, str) or (watch := self._watch_of(cursor.connection)) is None:
                return original(cursor, script)
            watch.enter(None)
            try:
                watch.expect_script(cursor, script)
                if watch.diary is None:
                    return original(cursor, script)
                with watch.diary.executing(script, UNCOUNTED, is_script=True):
                    return original(cursor, script)
            finally:
                watch.leave()

        return executescript

    def _fetch(self, original: Method) -> Method:
        watch_of = self._watch_of
        gives_a_list = original.__name__ in ("fetchmany", "fetchall")

        def fetch(cursor: sqlite3.Cursor, /, *arguments: Any, **named: Any) -> Any:
            if (watch := watch_of(cursor.connection)) is None:
                return original(cursor, *arguments, **named)
            # Rows are weighed as SQLite gave them, and only then made into the application's.
            run, make_row = watch.run_of(cursor), cursor.row_factory
            watch.enter(run)
            try:
                cursor.row_factory = None
                found = original(cursor, *arguments, **named)
            finally:
                cursor.row_factory = make_row
                watch.leave()
            if gives_a_list:
                watch.charge(run, len(found), sum(map(row_bytes, found)), 0, 0)
                return found if make_row is None else [make_row(cursor, row) for row in found]
            if found is None:
                return None
            watch.charge(run, 1, row_bytes(found), 0, 0)
            return found if make_row is None else make_row(cursor, found)

        return fetch


def _drawn_outside(watch: Watch, run: Run, values: Iterator[Any]) -> Iterator[Any]:
    """A generator may use the connection too, or wait for a thread that does."""
    while True:
        try:
            watch.leave()
            drawn = list(islice(values, 1))
        finally:
            watch.enter(run)
        if not drawn:
            return
        if watch.diary is not None:
            watch.diary.values = drawn[0]
        yield drawn[0]


def _through_a_cursor(original: Method) -> Method:
    """A connection's shortcuts do the same, but in C, where no wrapper is called."""
    name, new_cursor = original.__name__, sqlite3.Connection.cursor

    def shortcut(connection: sqlite3.Connection, /, *arguments: Any) -> Any:
        return getattr(new_cursor(connection), name)(*arguments)

    return shortcut
