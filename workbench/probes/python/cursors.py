"""Wrappers for the methods that run statements and fetch their rows.

They call none of the program's code that `sqlite3` would not, and leave whatever is odd to it.
"""

import sqlite3
import sys
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from workbench.probes.python.cpython import (
    Method,
    Patches,
    from_the_programs_line,
    leave_traceback,
    seen_through,
)
from workbench.probes.python.watch import Run, Watch, new_run
from workbench.sqlite.text import tokens

__tracebackhide__ = True

# A subclass may have put properties in their place.
_connection_of = vars(sqlite3.Cursor)["connection"].__get__
_ROW_FACTORY = vars(sqlite3.Cursor)["row_factory"]
_LONGEST_REMEMBERED = 20_000
_WARNS_OF_NAMED_VALUES = (3, 12) <= sys.version_info < (3, 14)  # that come in a sequence


class CursorWrappers:
    def __init__(self, watch_of: Callable[[sqlite3.Connection], Watch | None]) -> None:
        self._watch_of = watch_of

    def install(self, patches: Patches) -> None:
        for name in ("execute", "executemany", "executescript"):
            patches.wrap(sqlite3.Cursor, name, self._execute)
            patches.wrap(sqlite3.Connection, name, _through_a_cursor)
        for name in ("fetchone", "fetchmany", "fetchall", "__next__"):
            patches.wrap(sqlite3.Cursor, name, self._fetch)

    def _execute(self, original: Method) -> Method:
        watch_of, name = self._watch_of, original.__name__
        is_many, is_script = name == "executemany", name == "executescript"

        @seen_through
        def execute(cursor: sqlite3.Cursor, /, *given: Any, **named: Any) -> Any:
            try:
                is_usual = given and not named and issubclass(type(given[0]), str)
                if not is_usual or (watch := watch_of(_connection_of(cursor))) is None:
                    return original(cursor, *given, **named)
                try:
                    sql = str.__str__(given[0])
                    run = Run(sql, "", position=0) if is_script else new_run(sql)
                except Exception as fault:
                    watch.broke(fault)
                    return original(cursor, *given)
                method = original
                if len(given) == 2:
                    values = run.values = given[1]
                    if is_many and (watch.keeps_values or type(values) not in (list, tuple)):
                        given = given[0], _DrawnOutside(watch, run, values)
                    if _WARNS_OF_NAMED_VALUES and type(values) is not dict and _has_names(sql):
                        method = from_the_programs_line(original)
                try:
                    return watch.call(run, method, cursor, *given)
                finally:
                    run.values = ()
            except BaseException as error:
                leave_traceback(error)
                raise

        return execute

    def _fetch(self, original: Method) -> Method:
        watch_of = self._watch_of
        gives_a_list = original.__name__ in ("fetchmany", "fetchall")
        factory_of, set_factory = _ROW_FACTORY.__get__, _ROW_FACTORY.__set__

        @seen_through
        def fetch(cursor: sqlite3.Cursor, /, *given: Any, **named: Any) -> Any:
            try:
                if (watch := watch_of(_connection_of(cursor))) is None:
                    return original(cursor, *given, **named)
                method = _with_keywords(original, named) if named else original
                run = watch.run_of(cursor)
                if (make_row := factory_of(cursor)) is None:
                    found = watch.call(run, method, cursor, *given)
                else:  # rows are weighed as SQLite gave them, and only then made the program's
                    try:
                        set_factory(cursor, None)
                        found = watch.call(run, method, cursor, *given)
                    finally:
                        set_factory(cursor, make_row)
                if found is None:
                    return None
                try:
                    if gives_a_list:
                        watch.charge_rows(run, len(found), sum(map(_row_bytes, found)))
                    else:
                        watch.charge_rows(run, 1, _row_bytes(found))
                except Exception as fault:
                    watch.broke(fault)
                if make_row is None:
                    return found
                if not gives_a_list:
                    return make_row(cursor, found)
                for index, row in enumerate(found):
                    found[index] = make_row(cursor, row)
                return found
            except BaseException as error:
                leave_traceback(error)
                raise

        return fetch


class _DrawnOutside:
    """Sets of values. A generator may use the connection too, or wait for a thread that does."""

    @seen_through
    def __init__(self, watch: Watch, run: Run, sets: Any) -> None:
        self._watch, self._run = watch, run
        self._sets: Iterator[Any] = sets if hasattr(type(sets), "__next__") else iter(sets)

    def __iter__(self) -> Iterator[Any]:
        return self

    @seen_through
    def __next__(self) -> Any:
        watch, claims = self._watch, self._watch.claims
        try:
            if watch.keeps_values:
                watch.before_values(self._run)
        except Exception as fault:
            watch.broke(fault)
        try:
            watch.claims = claims[:-1]
            watch.unlock()
            self._run.values = next(self._sets)
            return self._run.values
        finally:
            watch.lock()
            watch.claims = claims


def _row_bytes(row: tuple[object, ...]) -> int:
    """Text counts as UTF-8, a number as 8 bytes and NULL as nothing."""
    size = 0
    for value in row:
        if value is None:
            continue
        if type(value) is str:
            size += len(value) if value.isascii() else len(value.encode(errors="replace"))
        else:
            size += len(value) if type(value) is bytes else 8
    return size


def _with_keywords(method: Method, named: dict[str, Any]) -> Method:
    return seen_through(lambda *given: method(*given, **named))


def _has_names(sql: str) -> bool:
    may_have = any(mark in sql for mark in (":", "@", "$", "?1"))
    return may_have and (len(sql) > _LONGEST_REMEMBERED or _has_named_parameter(sql))


@lru_cache(maxsize=512)
def _has_named_parameter(sql: str) -> bool:
    return any(each.kind == "parameter" and each.text != "?" for each in tokens(sql))


def _through_a_cursor(original: Method) -> Method:
    """A connection's shortcuts do the same, but in C, where no wrapper is called."""
    name, new_cursor = original.__name__, sqlite3.Connection.cursor

    @seen_through
    def shortcut(connection: sqlite3.Connection, /, *given: Any, **named: Any) -> Any:
        try:
            if named or not given or not issubclass(type(given[0]), str):
                return original(connection, *given, **named)
            return getattr(new_cursor(connection), name)(*given)
        except BaseException as error:
            leave_traceback(error)
            raise

    return shortcut
