"""Writes what a recording needs: each call with its values, and each database as it was."""

import os
import re
import sqlite3
import sys
import time
from binascii import b2a_base64
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from ctypes import byref, c_void_p
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from json import dumps, loads
from pathlib import Path
from time import time_ns
from typing import Any, NamedTuple

from workbench.probes.python import library as c
from workbench.probes.python.callers import is_the_programs
from workbench.probes.python.counts_file import append_line
from workbench.probes.python.cpython import seen_through
from workbench.probes.python.sink import Ask
from workbench.probes.python.watch import UNCOUNTED, Run
from workbench.sqlite.text import tokens

# The copy of a database on which a connection's calls can be replayed.
#
# Connections to one file share a copy, across processes too, unless something that is not recorded
# has changed the file in between. `node/call_log.cjs` keeps the same records in the same folder.

_connect, _execute, _backup = sqlite3.connect, sqlite3.Cursor.execute, sqlite3.Connection.backup
_PATIENCE_SECONDS, _POLL_SECONDS = 120, 0.002


class Copy(NamedTuple):
    name: str  # of a file in the folder, which is absent if the database was empty
    release: Callable[[], object]
    is_last: Callable[[], bool] = bool  # of the recorded connections to its file


def _unique_name() -> str:
    return os.urandom(7).hex()  # not `random`, which the program may have seeded


def _new_name() -> str:
    return f"{_unique_name()}.sqlite"


def _copy_unless_locked(connection: sqlite3.Connection, path: Path) -> bool:
    """By the backup API: closing any other descriptor of a file drops the locks on it."""

    def give_up_if_locked(status: int, *_: int) -> None:
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            raise BlockingIOError

    try:
        with closing(_connect(path)) as copy:
            _execute(sqlite3.Cursor(copy), "PRAGMA synchronous = OFF")
            _backup(connection, copy, progress=give_up_if_locked)
    except BlockingIOError:
        return False
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorname", "") not in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
            raise  # whereas with those two, the program is about to fail too
    # A backup gives even an empty database its first page, and with it a page size.
    with suppress(OSError):
        with path.open("rb") as file:
            header = file.read(108)
        if not any(header[60:64] + header[68:72] + header[103:105]) and header[100:101] != b"\5":
            path.unlink()  # no version, application or table
    return True


def acquire(file: str, folder: Path, make_copy: Callable[[], str], *, anew: bool) -> Copy:
    file = os.path.realpath(file)
    home = folder / sha256(os.fsencode(file)).hexdigest()[:24]
    home.mkdir(exist_ok=True)
    record, marker = home / "latest.json", home / f"{os.getpid()}.{_unique_name()}.open"
    with _alone_in(home):
        latest = loads(record.read_bytes() or "{}") if record.exists() else {}
        is_open = _connections_in(home) > 0
        version = _version(file)
        is_same = latest.get("file") == version["file"] and version["wal"] in (
            [],
            latest.get("wal"),
        )
        is_known = not anew and latest and (is_same or is_open)
        name = latest["copy"] if is_known else make_copy()
        marker.touch()
        record.write_text(dumps({"copy": name}))

    def release() -> None:
        with suppress(OSError), _alone_in(home):
            marker.unlink()
            record.write_text(dumps({"copy": name} | _version(file)))

    return Copy(name, release, lambda: _connections_in(home) == 1)


def _connections_in(home: Path) -> int:
    markers = (name for name in os.listdir(home) if name.endswith(".open"))  # noqa: PTH208
    return sum(_is_alive(int(name.split(".")[0])) for name in markers)


def _version(file: str) -> dict[str, list[int]]:
    return {"file": _stamp(file), "wal": _stamp(f"{file}-wal")}


def _stamp(file: str) -> list[int]:
    with suppress(OSError):
        status = Path(file).stat()
        return [status.st_ino, status.st_size, status.st_mtime_ns] if status.st_size else []
    return []


def _is_alive(pid: int) -> bool:
    with suppress(OSError):
        return os.name == "nt" or not os.kill(pid, 0)  # type: ignore[func-returns-value]
    return False


@contextmanager
def _alone_in(home: Path) -> Iterator[None]:
    """Workers that start together must not each make a copy. A killed one is not waited for."""
    lock, deadline = home / "lock", time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(FileExistsError):
            lock.mkdir()
            break
        time.sleep(_POLL_SECONDS)
    try:
        yield
    finally:
        with suppress(OSError):
            lock.rmdir()


# Writes each statement that Python runs, with its values, to the call log of a recording.
#
# `recording/call_log.py` describes the entries.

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
        self.in_memory: dict[int, list[str]] = {}  # a copy's name for each open connection to it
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


class ConnectionLog:
    """One connection's entries. A statement is written once it has run, and so after any other
    whose lock it waited for. Every method is called with the connection's mutex held.
    """

    def __init__(self, call_log: CallLog, library: c.Library, handle: c_void_p, ask: Ask) -> None:
        self._call_log, self._library, self._handle, self._ask = call_log, library, handle, ask
        self._id, self._pid = _unique_name(), os.getpid()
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

    def started(self, run: Run, *, is_in_script: bool) -> None:
        self.flush()
        self._tell_of_rows()
        entry = _entry(c.text_at(self._library.sql(run.statement)))
        if self._library.parameter_count(run.statement):
            printed = partial(self._library.sql_with_values, run.statement)
            entry |= _bound_values(entry["sql"], run.values, printed)
        if is_in_script:
            entry["piece"] = 0  # its own, since the ones after a failure never start
        if not run.shape:
            entry["uncounted"] = True
        elif run is self._last_run:
            entry["again"] = True
        self._pending, self._last_run, self._is_running = (entry, run), run, True

    def ended(self, run: Run, *, was_read_out: bool) -> None:
        if self._pending and self._pending[1] is run:
            self._is_running = False
        if (reading := self._readings.get(run.statement)) and reading.ending is None:
            reading.ending = {"finished": True} if was_read_out else {"dropped": True}

    def resumed(self) -> None:
        """The pending statement had not ended after all."""
        self._is_running = True

    def returned(self, run: Run, error: BaseException | None) -> None:
        """From a cursor's method."""
        if self._pending and (code := getattr(error, "sqlite_errorname", "")):
            entry, pending = self._pending
            # In a script, a plain error is more likely the next statement's, as it was prepared.
            if pending is run or (run.position is not None and code != "SQLITE_ERROR"):
                entry.update(failed=True, constraint=isinstance(error, sqlite3.IntegrityError))
        self.flush()
        if run.shape and not run.has_begun:
            self._write("run", **_entry(run.sql), failed=True)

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
        self._id, self._is_replaced = _unique_name(), True

    def gap(self, what: str) -> None:
        self._call_log.write({"op": "gap", "name": what})

    def close(self, *, is_closing: bool) -> None:
        if self._copy is not None and self._pid == os.getpid() and not self._call_log.is_stopped:
            self.flush()
            self._tell_of_rows()
            self._write("close")
            try:
                # Closing is about to do this, and the file must not seem to have changed later.
                if is_closing and self._copy.is_last():
                    self._library.checkpoint(self._handle, None)
                self._copy.release()
            except OSError as fault:
                self._call_log.stop(fault)
        self._copy, self._owed_copy = None, ""

    def _open(self, connection: sqlite3.Connection) -> None:
        def make_copy() -> str:
            self._copy_as(name := _new_name(), connection)
            return name

        if file := self._library.file_name(self._handle, b"main"):
            folder = self._call_log.folder
            self._copy = acquire(os.fsdecode(file), folder, make_copy, anew=self._is_replaced)
        else:  # connections with a shared cache are told by their having one file object
            pointer = c_void_p()
            self._library.file_control(self._handle, b"main", c.FILE_POINTER, byref(pointer))
            users = self._call_log.in_memory.setdefault(pointer.value or 0, [])
            users.append(users[-1] if users and not self._is_replaced else make_copy())
            self._copy = Copy(users[-1], users.pop)
        self._write("open", copy=self._copy.name, foreignKeys=False, **VERSIONS)
        if self._owed_copy:
            self.gap("the first state of a database, which was locked when it was first used")
        for name, is_deterministic in self._functions.items():
            self._write("function", name=name, deterministic=is_deterministic)
        if connection.in_transaction:  # as it is from the start, without autocommit
            self._write("run", **_entry("BEGIN"))

    def _copy_as(self, name: str, connection: sqlite3.Connection) -> None:
        """It never waits for a lock. How long to wait is for the program's statement to say."""
        ((timeout,),) = self._ask("PRAGMA busy_timeout") or [["0"]]
        try:
            self._ask("PRAGMA busy_timeout = 0")
            is_copied = _copy_unless_locked(connection, self._call_log.folder / name)
        finally:
            self._ask(f"PRAGMA busy_timeout = {timeout}")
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
