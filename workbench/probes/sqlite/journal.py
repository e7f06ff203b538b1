"""Writes each statement that Python runs, with its values, to the journal of a recording.

`programs/journal.py` describes the entries. Every method of a `Diary` is called with its
connection's mutex held.
"""

import os
import platform
import sqlite3
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from ctypes import byref, c_void_p
from dataclasses import dataclass
from json import dumps
from pathlib import Path
from time import time_ns
from typing import Any

from workbench.probes.sqlite import library as c
from workbench.probes.sqlite.copies import Copy, acquire, copy_of, unique_name
from workbench.probes.sqlite.run import UNCOUNTED, Run

_write = os.write  # taken now, like `dumps`, since the program's tests may mock anything


class Journal:
    """One file, to which all of a command's processes append."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._file = os.open(folder / "journal.jsonl", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        self.in_memory: dict[int, list[str]] = {}  # a copy's name for each open connection to it

    def write(self, entry: Mapping[str, object]) -> None:
        _write(self._file, f"{dumps(entry)}\n".encode())


@dataclass(slots=True)
class _Reading:
    """A query whose rows are still being fetched."""

    run: Run
    told: int = 0  # rows
    ending: dict[str, bool] | None = None


class Diary:
    """One connection's entries. A statement is written once it has run, and so after any other
    whose lock it waited for.
    """

    def __init__(self, journal: Journal, library: c.Library, handle: c_void_p) -> None:
        self._journal, self._library, self._handle = journal, library, handle
        self._id, self._pid = unique_name(), os.getpid()
        self._copy: Copy | None = None
        self._is_replaced = False
        self._functions: dict[str, bool] = {}
        self._pending: tuple[dict[str, Any], int, Run] | None = None
        self._readings: dict[int, _Reading] = {}  # by statement
        self._last_run = UNCOUNTED
        self._is_running = False  # the pending statement
        self._is_in_script = False
        self.values: Any = ()  # of the statement that is about to start

    def open(self, connection: sqlite3.Connection) -> None:
        """Before each statement. Only the first does anything."""
        if self._copy is not None or not self._journal.folder.exists():
            return
        file = self._library.file_name(self._handle, b"main")
        folder, anew = self._journal.folder, self._is_replaced
        self._copy = (
            acquire(connection, os.fsdecode(file), folder, anew=anew)
            if file
            else self._in_memory(connection)
        )
        versions = {"python": platform.python_version(), "sqlite": sqlite3.sqlite_version}
        self._write("open", copy=self._copy.name, foreignKeys=False, **versions)
        for name, is_deterministic in self._functions.items():
            self._write("function", name=name, deterministic=is_deterministic)
        if connection.in_transaction:  # as it is from the start, without autocommit
            self._write("run", **_entry("BEGIN", ()))

    def started(self, statement: int, run: Run) -> None:
        self.flush()
        self._tell_of_rows()
        sql = c.text_at(self._library.sql(statement))
        entry = _entry(sql, self.values if self._library.parameter_count(statement) else ())
        if self._is_in_script:
            entry["piece"] = 0  # its own, since the ones after a failure never start
        if run is UNCOUNTED:
            entry["uncounted"] = True
        elif run is self._last_run:
            entry["again"] = True
        self._pending, self._last_run, self._is_running = (entry, statement, run), run, True

    def ended(self, statement: int, *, was_read_out: bool) -> None:
        if self._pending and self._pending[1] == statement:
            self._is_running = False
        if (reading := self._readings.get(statement)) and reading.ending is None:
            reading.ending = {"finished": True} if was_read_out else {"dropped": True}

    @contextmanager
    def executing(self, sql: str, run: Run, *, is_script: bool = False) -> Iterator[None]:
        was_in_script, self._is_in_script = self._is_in_script, is_script
        try:
            yield
        except sqlite3.Error as error:
            if self._pending and _is_of_running(error):
                is_constraint = isinstance(error, sqlite3.IntegrityError)
                self._pending[0].update(failed=True, constraint=is_constraint)
            raise
        finally:
            self._is_in_script = was_in_script
            if run is not self._last_run and run is not UNCOUNTED:  # it never started
                self.flush()
                self._write("run", **_entry(sql, ()), failed=True)

    def flush(self) -> None:
        if self._pending is not None:
            (entry, statement, run), self._pending = self._pending, None
            if self._is_running and run is not UNCOUNTED:
                entry.update(cursor=statement, finished=False)
                self._readings[statement] = _Reading(run)
            self._write("run", **entry)

    def noting(self, name: str, compute: Callable[..., Any], *, is_deterministic: bool) -> Any:
        """A function of the program's cannot run in a replay, so its answers are noted instead."""

        def noted(*given: Any) -> Any:
            answer = compute(*given)
            self._write("answer", name=name, given=[*map(_stored, given)], values=[_stored(answer)])
            return answer

        self._functions[name] = is_deterministic
        self._write("function", name=name, deterministic=is_deterministic)
        return noted

    def replaced(self) -> None:
        """Its whole database was overwritten, so the next statement needs a new copy."""
        self.close()
        self._id, self._is_replaced = unique_name(), True

    def gap(self, what: str) -> None:
        self._journal.write({"op": "gap", "name": what})

    def close(self) -> None:
        if self._copy is not None and self._pid == os.getpid():
            self.flush()
            self._tell_of_rows()
            self._write("close")
            # Closing is about to do this, and the file must not seem to have changed afterwards.
            self._library.checkpoint(self._handle, None)
            self._copy.release()
        self._copy = None

    def _in_memory(self, connection: sqlite3.Connection) -> Copy:
        """Connections with a shared cache are told by their having one file object."""
        pointer = c_void_p()
        self._library.file_control(self._handle, b"main", c.FILE_POINTER, byref(pointer))
        users = self._journal.in_memory.setdefault(pointer.value or 0, [])
        is_known = users and not self._is_replaced
        users.append(users[-1] if is_known else copy_of(connection, self._journal.folder))
        return Copy(users[-1], users.pop)

    def _tell_of_rows(self) -> None:
        for statement, reading in list(self._readings.items()):
            if (rows := reading.run.rows - reading.told) or reading.ending:
                self._write("fetch", cursor=statement, rows=rows, **reading.ending or {})
            reading.told += rows
            if reading.ending:
                del self._readings[statement]

    def _write(self, op: str, **fields: object) -> None:
        if self._copy is not None:
            self._journal.write({"op": op, "connection": self._id, **fields})


def _entry(sql: str, values: Any) -> dict[str, Any]:
    entry = {"sql": sql, "values": [], "named": {}, "rows": 0, "finished": True}
    if isinstance(values, dict):  # which may hold other things too
        wanted = {name: each for name, each in values.items() if str(name) in sql}
        entry["named"] = {str(name): _stored(each) for name, each in wanted.items()}
    else:
        entry["values"] = [_stored(each) for each in values]
    return entry | {"at": time_ns() // 10**6}


def _stored(value: Any) -> object:
    """As SQLite gets it. A bare number in the journal is a float, as it is in JavaScript."""
    if value is not None:
        with suppress(Exception):  # then the statement fails too, or does not use it
            value = sqlite3.adapt(value, sqlite3.PrepareProtocol, value)
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, int):
        return {"integer": int.__repr__(value + 0)}
    if isinstance(value, float):
        return {"real": float.__repr__(value)}
    with suppress(TypeError):
        return {"blob": b64encode(value).decode()}
    return None


def _is_of_running(error: sqlite3.Error) -> bool:
    """Rather than of preparing or binding whatever came after the statement that ran last."""
    return getattr(error, "sqlite_errorname", "SQLITE_ERROR") != "SQLITE_ERROR"
