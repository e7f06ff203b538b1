"""Writes each statement that Python runs, with its values, to the call log of a recording.

`recording/call_log.py` describes the entries.
"""

import os
import re
import sqlite3
import sys
from binascii import b2a_base64
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from json import dumps
from pathlib import Path
from time import time_ns
from typing import Any, Protocol

from workbench.probes.python.callers import is_the_programs
from workbench.probes.python.copies import Copy, acquire, copy_unless_locked, new_name, unique_name
from workbench.probes.python.counts_file import append_line
from workbench.probes.python.cpython import seen_through
from workbench.probes.python.watch import UNCOUNTED, Run
from workbench.sqlite.text import tokens

VERSIONS = {"python": sys.version.split()[0], "sqlite": sqlite3.sqlite_version}
_PLAIN = (type(None), int, bool, float, str, bytes)
_ADAPTERS = sqlite3.adapters
# How SQLite prints a bound value.
_PRINTED = re.compile(
    r"(?P<null>NULL)|x'(?P<blob>[0-9a-f]*+)'|'(?P<text>[^']*+(?:''[^']*+)*+)'"
    r"|(?P<real>-?(?:Inf|\d++\.\d++(?:e[+-]\d++)?))|(?P<integer>-?\d++)"
)


class CallLog:
    """One file, to which all of a command's processes append."""

    def __init__(self, folder: Path, tell_of_fault: Callable[[Exception], None]) -> None:
        self.folder, self._tell_of_fault = folder, tell_of_fault
        self._path = str(folder / "journal.jsonl")
        self.in_memory: dict[
            Hashable, list[str]
        ] = {}  # a copy's name for each open connection to it
        self.is_stopped = False

    def write(self, entry: Mapping[str, object]) -> None:
        try:
            if not self.is_stopped:
                append_line(self._path, dumps(entry))
        except Exception as fault:
            self.stop(fault)

    def stop(self, fault: Exception) -> None:
        """The counts go on without it."""
        if is_the_programs(fault):
            raise fault
        self.is_stopped = True
        self._tell_of_fault(fault)


@dataclass(slots=True)
class _Reading:
    """A query whose rows are still being fetched."""

    run: Run
    told: int = 0  # rows
    ending: dict[str, bool] | None = None


class Source(Protocol):
    """What a connection's log asks of whoever watches it."""

    def ask(self, sql: str) -> list[list[str]] | None: ...

    def file(self) -> str:
        """Empty for a database in memory."""

    def memory(self) -> Hashable:
        """The same for connections that share a database in memory."""

    def checkpoint(self) -> None: ...


class ConnectionLog:
    """One connection's entries. A statement is written once it has run, and so after any other
    whose lock it waited for. Every method is called with the connection locked.
    """

    def __init__(self, call_log: CallLog, source: Source) -> None:
        self._call_log, self._source = call_log, source
        self._id, self._pid = unique_name(), os.getpid()
        self._copy: Copy | None = None
        self._owed_copy = ""  # its name, while a lock prevents it
        self._is_replaced = False
        self._functions: dict[str, bool] = {}
        self._pending: tuple[dict[str, Any], Run] | None = None
        self._readings: dict[int, _Reading] = {}  # by statement
        self._last_run = UNCOUNTED
        self._is_running = False  # the pending statement

    def open(self, connection: sqlite3.Connection) -> None:
        """Before each statement. Usually only the first does anything."""
        try:
            if self._owed_copy and not self._call_log.is_stopped:
                self._copy_as(self._owed_copy, connection)
            if self._copy is None and not self._call_log.is_stopped:
                self._open(connection)
        except (OSError, sqlite3.Error) as fault:
            self._call_log.stop(fault)

    def started(
        self, run: Run, sql: str, printed: Callable[[], str] | None, *, is_in_script: bool
    ) -> None:
        """`printed` gives the statement with its values in it, if it takes any."""
        self.catch_up()
        entry = _entry(sql)
        if printed:
            entry |= _bound_values(sql, run.values, printed)
        if is_in_script:
            entry["piece"] = 0  # its own, since the ones after a failure never start
        if not run.shape:
            entry["uncounted"] = True
        elif run is self._last_run:
            entry["again"] = True
        self._pending, self._last_run, self._is_running = (entry, run), run, True

    def ended(self, run: Run, *, was_read_out: bool) -> None:
        if self._pending and self._pending[1] is run:
            self._is_running, entry = False, self._pending[0]
            if took := time_ns() // 10**6 - entry["at"]:
                entry["took"] = took
        if (reading := self._readings.get(run.statement)) and reading.ending is None:
            reading.ending = {"finished": True} if was_read_out else {"dropped": True}

    def resumed(self) -> None:
        """The pending statement had not ended after all."""
        self._is_running = True

    def returned(self, run: Run, error: BaseException | None, *, has_started: bool) -> None:
        """From a cursor's method."""
        if self._pending and (code := getattr(error, "sqlite_errorname", "")):
            entry, pending = self._pending
            # In a script, a plain error is more likely the next statement's, as it was prepared.
            if pending is run or (run.position is not None and code != "SQLITE_ERROR"):
                entry.update(failed=True, constraint=isinstance(error, sqlite3.IntegrityError))
        self.flush()
        if run.shape and not has_started:
            self._write("run", **_entry(run.sql), failed=True)

    def catch_up(self) -> None:
        """Write what has happened so far, ahead of the next statement."""
        self.flush()
        self._tell_of_rows()

    def flush(self) -> None:
        if self._pending is not None:
            (entry, run), self._pending = self._pending, None
            if self._is_running and run.shape:
                entry.update(cursor=run.statement, finished=False)
                self._readings[run.statement] = _Reading(run)
            self._write("run", **entry)

    def noting(self, name: str, compute: Callable[..., Any], *, is_deterministic: bool) -> Any:
        """A function of the program's cannot run in a replay, so its answers are noted instead."""

        @seen_through
        def noted(*given: Any) -> Any:
            answer = compute(*given)
            self._write("answer", name=name, given=[*map(_stored, given)], values=[_stored(answer)])
            return answer

        self._functions[name] = is_deterministic
        self._write("function", name=name, deterministic=is_deterministic)
        return noted

    def replaced(self) -> None:
        """Its whole database was overwritten, so the next statement needs a new copy."""
        self.close(is_closing=False)
        self._id, self._is_replaced = unique_name(), True

    def gap(self, what: str) -> None:
        self._call_log.write({"op": "gap", "name": what})

    def close(self, *, is_closing: bool) -> None:
        if self._copy is not None and self._pid == os.getpid() and not self._call_log.is_stopped:
            self.catch_up()
            self._write("close")
            try:
                # Closing is about to do this, and the file must not seem to have changed later.
                if is_closing and self._copy.is_last():
                    self._source.checkpoint()
                self._copy.release()
            except OSError as fault:
                self._call_log.stop(fault)
        self._copy, self._owed_copy = None, ""

    def _open(self, connection: sqlite3.Connection) -> None:
        def make_copy() -> str:
            self._copy_as(name := new_name(), connection)
            return name

        if file := self._source.file():
            folder = self._call_log.folder
            self._copy = acquire(file, folder, make_copy, anew=self._is_replaced)
        else:
            users = self._call_log.in_memory.setdefault(self._source.memory(), [])
            users.append(users[-1] if users and not self._is_replaced else make_copy())
            self._copy = Copy(users[-1], users.pop)
        self._write(
            "open",
            copy=self._copy.name,
            foreignKeys=False,
            memory=not file,
            pid=self._pid,
            **VERSIONS,
        )
        if self._owed_copy:
            self.gap("the first state of a database, which was locked when it was first used")
        for name, is_deterministic in self._functions.items():
            self._write("function", name=name, deterministic=is_deterministic)
        if connection.in_transaction:  # as it is from the start, without autocommit
            self._write("run", **_entry("BEGIN"))

    def _copy_as(self, name: str, connection: sqlite3.Connection) -> None:
        """It never waits for a lock. How long to wait is for the program's statement to say."""
        ((timeout,),) = self._source.ask("PRAGMA busy_timeout") or [["0"]]
        try:
            self._source.ask("PRAGMA busy_timeout = 0")
            is_copied = copy_unless_locked(connection, self._call_log.folder / name)
        finally:
            self._source.ask(f"PRAGMA busy_timeout = {timeout}")
        self._owed_copy = "" if is_copied else name

    def _tell_of_rows(self) -> None:
        for statement, reading in list(self._readings.items()):
            if (rows := reading.run.rows - reading.told) or reading.ending:
                self._write("fetch", cursor=statement, rows=rows, **reading.ending or {})
            reading.told += rows
            if reading.ending:
                del self._readings[statement]

    def _write(self, op: str, **fields: object) -> None:
        if self._copy is not None:
            self._call_log.write({"op": op, "connection": self._id, **fields})


def _entry(sql: str) -> dict[str, Any]:
    at = time_ns() // 10**6
    return {"sql": sql, "values": [], "named": {}, "rows": 0, "finished": True, "at": at}


def _bound_values(sql: str, given: Any, printed: Callable[[], str]) -> dict[str, Any]:
    """What SQLite got. Where the program's code had a part in that, SQLite is asked."""
    is_sequence, is_mapping = type(given) in (tuple, list), type(given) is dict
    if is_sequence and given and all(map(_is_plain, given)):
        return {"values": [*map(_stored, given)]}
    if is_mapping and all(map(_is_plain, (*given, *given.values()))):
        used = (name for name in given if type(name) is str and name in sql)
        return {"named": {name: _stored(given[name]) for name in used}}
    numbers: dict[str, int] = {}
    values: dict[int, object] = {}
    for name, value in _printed_values(sql, printed()):
        if name == "?" or name not in numbers:
            numbers[name] = (
                int(name[1:]) if name[1:].isdigit() and name[0] == "?" else len(values) + 1
            )
        number = numbers[name]
        # SQLite prints a float to 15 digits, and text up to a NUL.
        if is_sequence and number <= len(given) and _is_plain(given[number - 1]):
            value = given[number - 1]
        values |= dict.fromkeys(range(len(values) + 1, number)) | {number: _stored(value)}
    if all(name[0] != "?" for name in numbers):
        return {"named": {name[1:]: values[number] for name, number in numbers.items()}}
    return {"values": list(values.values())}


def _printed_values(sql: str, printed: str) -> Iterator[tuple[str, object]]:
    """Between its parameters, a statement is the same text with its values as without."""
    shift = 0
    for token in (each for each in tokens(sql) if each.kind == "parameter"):
        if (found := _PRINTED.match(printed, token.start + shift)) is None:
            raise ValueError("SQLite did not print a statement's values")
        shift = found.end() - token.end
        kind = found.lastgroup or ""
        read: dict[str, Callable[[str], object]] = {
            "null": lambda _: None,
            "blob": bytes.fromhex,
            "text": lambda text: text.replace("''", "'"),
            "real": float,
            "integer": int,
        }
        yield token.text, read[kind](found[kind])


def _is_plain(value: object) -> bool:
    kind = type(value)
    return kind in _PLAIN and (kind, sqlite3.PrepareProtocol) not in _ADAPTERS


def _stored(value: Any) -> object:
    """A bare number in the call log is a float, as it is in JavaScript."""
    kind = type(value)
    if issubclass(kind, str):
        return str.__str__(value)
    if issubclass(kind, int):
        return {"integer": int.__repr__(int.__int__(value))}
    if issubclass(kind, float):
        return {"real": float.__repr__(value)}
    if issubclass(kind, bytes | bytearray | memoryview):
        return {"blob": b2a_base64(memoryview(value).tobytes(), newline=False).decode()}
    return None
