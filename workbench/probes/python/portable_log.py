"""Keeps a call log in a Python that hides SQLite's symbols, by `sqlite3`'s own trace callback."""

import os
import sqlite3
from _thread import RLock
from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext, suppress
from functools import lru_cache, partial
from itertools import count, takewhile
from typing import Any
from weakref import ref

from workbench.probes.python.call_log import CallLog, ConnectionLog
from workbench.probes.python.collector import Collector
from workbench.probes.python.copies import checkpoint
from workbench.probes.python.cpython import (
    Method,
    Patches,
    called_from_c,
    connection_at,
    from_the_programs_line,
    leave_traceback,
    seen_through,
    statement_of,
)
from workbench.probes.python.portable import PortableWatch, ask_unnoticed
from workbench.probes.python.watch import Run, new_run
from workbench.sqlite.text import split_script, tokens, verb_of

_set_trace_callback = sqlite3.Connection.set_trace_callback  # before it is wrapped
_ADDED = ("BEGIN", "COMMIT", "ROLLBACK")  # what `sqlite3` runs of its own accord
_LONGEST_REMEMBERED = 20_000

# Hears of a method of a connection, its arguments, and what it raised.
_Hook = Callable[[sqlite3.Connection, Sequence[Any], BaseException | None], None]

_traces: "dict[int, ref[_Trace]]" = {}  # by the `id` of each one's connection
_shared_names: dict[int, str] = {}  # likewise, of those that may share a database in memory
_starting, _serial = RLock(), count(1)


class _Source:
    def __init__(self, address: int) -> None:
        self._address, self._file = address, ""
        self._memory = _shared_names.get(address) or next(_serial)

    def ask(self, sql: str) -> list[list[str]] | None:
        return ask_unnoticed(connection_at(self._address), sql)

    def file(self) -> str:
        if (databases := self.ask("PRAGMA database_list")) is None:
            raise sqlite3.OperationalError
        self._file = databases[0][2]
        return self._file

    def memory(self) -> Hashable:
        return self._memory

    def checkpoint(self) -> None:
        checkpoint(self._file)


class _Trace(dict[str, None]):
    """The statements that have started, with their values in them. A trigger repeats its own.

    `setdefault` is the callback, since `sqlite3` would swallow a Ctrl-C that landed in Python code.
    Only the connection holds this, so its log closes when it is collected.
    """

    def __init__(self, connection: sqlite3.Connection, call_log: CallLog) -> None:
        self.log, self.lock = ConnectionLog(call_log, _Source(id(connection))), RLock()
        self.watches: set[LoggingWatch] = set()  # of the methods under way
        self.queries: dict[Run, ref[sqlite3.Cursor]] = {}  # that have rows left
        self._address, self._is_closed = id(connection), False

    @called_from_c
    def __del__(self) -> None:
        self.close(is_closing=True)

    def close(self, *, is_closing: bool) -> None:
        if not self._is_closed:
            self._is_closed = True
            _traces.pop(self._address, None)
            self.log_added(self.take())
            self.log.close(is_closing=is_closing)

    def attach(
        self, connection: sqlite3.Connection, theirs: Callable[[str], object] | None
    ) -> None:
        @seen_through
        def both(sql: str) -> None:
            self.setdefault(sql)
            if theirs is not None:
                theirs(sql)

        _set_trace_callback(connection, self.setdefault if theirs is None else both)

    def take(self) -> list[str]:
        texts = list(self)
        self.clear()
        return texts

    def log_added(self, texts: Sequence[str], error: BaseException | None = None) -> None:
        """Anything else among them is a virtual table's."""
        for text in texts:
            if text.startswith(_ADDED):
                self.log.started(run := Run(text, ""), text, None, is_in_script=False)
                self.log.returned(run, error, has_started=True)


def _known(connection: sqlite3.Connection) -> _Trace | None:
    reference = _traces.get(id(connection))
    return reference() if reference else None


def _trace_of(connection: sqlite3.Connection, call_log: CallLog) -> _Trace:
    with _starting:
        if (trace := _known(connection)) is None:
            trace = _Trace(connection, call_log)
            with suppress(sqlite3.ProgrammingError):  # which the program is about to get itself
                trace.attach(connection, None)
                _traces[id(connection)] = ref(trace)
        return trace


class LoggingWatch(PortableWatch):
    def __init__(
        self, connection: sqlite3.Connection, collectors: Sequence[Collector], call_log: CallLog
    ) -> None:
        super().__init__(connection, collectors)
        self._trace = _trace_of(connection, call_log)
        self.call_log, self.keeps_values = self._trace.log, True
        self.lock, self.unlock = self._trace.lock.acquire, self._trace.lock.release
        self._is_logged = self._is_fetching = self._has_started = False

    def entered(self, run: Run, cursor: sqlite3.Cursor) -> None:
        trace = self._trace
        self._is_fetching = run.position is None and self.run_of(cursor) is run
        # A function of the program's may run SQL. A replay has its answer instead.
        is_nested = any(watch.claims for watch in trace.watches)
        self._is_logged = not is_nested and _is_usable(self._connection)
        trace.watches.add(self)
        if self._is_logged and not self._is_fetching:
            self._end_dropped(cursor)
            trace.log_added(trace.take())
            self.call_log.open(self._connection)
            self.call_log.catch_up()
        super().entered(run, cursor)

    def before_values(self, run: Run) -> None:
        if self._is_logged:
            self._log_statement(run)
            self.call_log.ended(run, was_read_out=True)

    def left(self, run: Run, cursor: sqlite3.Cursor, error: BaseException | None) -> None:
        super().left(run, cursor, error)
        trace = self._trace
        trace.watches.discard(self)
        if not self._is_logged:
            return
        if run.position is not None:
            self._log_script(run, error)
        elif not self._is_fetching:
            self._log_statement(run)
        if self._has_started and run.shape and error is None and statement_of(cursor):
            trace.queries[run] = ref(cursor)
        elif not (self._is_fetching and statement_of(cursor)):
            trace.queries.pop(run, None)
            self.call_log.ended(run, was_read_out=True)
        self.call_log.returned(run, error, has_started=self._has_started or self._is_fetching)

    def interrupted(self, cursor: sqlite3.Cursor) -> None:
        self._trace.watches.discard(self)
        super().interrupted(cursor)

    def _end_dropped(self, reused: sqlite3.Cursor) -> None:
        for run, reference in list(self._trace.queries.items()):
            cursor = reference()
            if cursor is None or cursor is reused or not statement_of(cursor):
                del self._trace.queries[run]
                self.call_log.ended(run, was_read_out=False)

    def _log_statement(self, run: Run) -> None:
        if not (texts := self._trace.take()):
            return
        cut = _remembered if len(run.sql) <= _LONGEST_REMEMBERED else _first_statement
        sql, opening = cut(run.sql)
        before = list(takewhile(lambda text: not text.startswith(opening), texts))
        self._trace.log_added(before)
        if len(before) < len(texts):
            printed = partial(str, texts[len(before)]) if opening != sql else None
            run.statement, self._has_started = run.statement or next(_serial), True
            self.call_log.started(run, sql, printed, is_in_script=False)

    def _log_script(self, script: Run, error: BaseException | None) -> None:
        texts = self._trace.take()
        if texts[:1] == ["COMMIT"] and script.sql != "COMMIT":
            self._trace.log_added(texts[:1])
        pieces = [piece for piece in split_script(script.sql) if verb_of(piece)]
        if error is not None:
            started = {text.lstrip("; \t\r\n") for text in texts}
            pieces = list(takewhile(lambda piece: piece.lstrip() in started, pieces))
        for piece in pieces:
            self.call_log.started(run := new_run(piece), piece, None, is_in_script=True)
            self.call_log.ended(run, was_read_out=True)


def _is_usable(connection: sqlite3.Connection) -> bool:
    """It is open, and this thread may use it."""
    with suppress(sqlite3.ProgrammingError):
        return bool(sqlite3.Connection.getlimit(connection, sqlite3.SQLITE_LIMIT_LENGTH))
    return False


def _first_statement(text: str) -> tuple[str, str]:
    """Also as much of it as SQLite prints unchanged, which is up to its first parameter."""
    sql = next((piece for piece in split_script(text) if verb_of(piece)), text)
    sql = text[: text.index(sql) + len(sql)]
    return sql, sql[: next((t.start for t in tokens(sql) if t.kind == "parameter"), len(sql))]


_remembered = lru_cache(maxsize=512)(_first_statement)


def install(call_log: CallLog, patches: Patches) -> None:
    """Wrap what SQLite's own trace would have told of."""

    def opened(connection: sqlite3.Connection, given: Sequence[Any], _: object) -> None:
        if (earlier := _known(connection)) is not None:
            earlier.close(is_closing=True)
        name = os.fsdecode(given[0]) if given and type(given[0]) in (str, bytes) else ""
        _shared_names.pop(id(connection), None)
        if name.startswith("file:") and "cache=shared" in name:
            _shared_names[id(connection)] = name.partition("?")[0]

    def ended_transaction(
        connection: sqlite3.Connection, _: object, error: BaseException | None
    ) -> None:
        trace = _known(connection)
        if trace is not None and not any(watch.claims for watch in trace.watches):
            trace.log_added(trace.take(), error)

    def closed(connection: sqlite3.Connection, _: object, error: BaseException | None) -> None:
        if error is None and (trace := _known(connection)) is not None:
            trace.close(is_closing=True)

    def traced(
        connection: sqlite3.Connection, given: Sequence[Any], error: BaseException | None
    ) -> None:
        if error is None:
            _trace_of(connection, call_log).attach(connection, given[0])

    def close_all() -> None:
        for reference in list(_traces.values()):
            if (trace := reference()) is not None:
                trace.close(is_closing=False)

    hooks: dict[str, _Hook] = {"__init__": opened, "close": closed, "set_trace_callback": traced}
    for name, hook in (
        hooks | dict.fromkeys(("commit", "rollback", "__exit__"), ended_transaction)
    ).items():
        patches.wrap(sqlite3.Connection, name, partial(_followed_by, hook, call_log))
    patches.callback(close_all)


def _followed_by(hook: _Hook, call_log: CallLog, original: Method) -> Method:
    @seen_through
    def method(connection: sqlite3.Connection, /, *given: Any, **named: Any) -> Any:
        trace, error = _known(connection), None  # it must outlive a change of callback
        with nullcontext() if trace is None else trace.lock:
            try:
                return from_the_programs_line(original)(connection, *given, **named)
            except BaseException as caught:
                leave_traceback(error := caught)
                raise
            finally:
                try:
                    hook(connection, (*given, *named.values()), error)
                except Exception as fault:
                    call_log.stop(fault)
                del error

    return method
