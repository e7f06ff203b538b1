"""SQLite's C functions, from the very library that `sqlite3` uses."""

import _sqlite3
import ctypes
import sqlite3
import sys
from contextlib import closing
from ctypes import byref, c_char_p, c_int, c_uint, c_void_p
from functools import cache
from typing import Any

from workbench.probes.python.cpython import handle_of, statement_of

TRACE_STATEMENT, TRACE_PROFILE, TRACE_CLOSE = 1, 2, 8
SCAN_STEPS, VM_STEPS, TIMES_PREPARED_AGAIN = 1, 4, 5
CACHE_HITS, CACHE_MISSES, CACHE_WRITES, BROKEN_DEFERRED_KEYS = 7, 8, 9, 10
FILE_POINTER, MMAP_SIZE, DATA_VERSION = 7, 18, 35
READING, WRITING = 1, 2

TraceCallback = ctypes.CFUNCTYPE(c_int, c_uint, c_void_p, c_void_p, c_void_p)
_AutoExtension = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)


class Library:
    def __init__(self, path: str | None) -> None:
        # `PyDLL` keeps Python's lock, which is quicker. Only a call that may wait lets go of it.
        quick, waiting = ctypes.PyDLL(path), ctypes.CDLL(path)

        def function(name: str, result: Any, *arguments: Any, library: Any = quick) -> Any:
            found = library[f"sqlite3_{name}"]
            found.restype, found.argtypes = result, arguments or None
            return found

        self.lock = function("mutex_enter", None, library=waiting)
        self.unlock = function("mutex_leave", None)
        self.mutex_of = function("db_mutex", c_void_p)
        self.trace = function("trace_v2", c_int, c_void_p, c_uint, c_void_p, c_void_p)
        self.connection_status = function("db_status", c_int)
        self.next_statement = function("next_stmt", c_void_p, c_void_p, c_void_p)
        self.statement_status = function("stmt_status", c_uint, c_void_p, c_int, c_int)
        self.reset = function("reset", c_int, c_void_p, library=waiting)
        self.is_busy = function("stmt_busy", c_int, c_void_p)
        self.is_read_only = function("stmt_readonly", c_int, c_void_p)
        self.is_autocommit = function("get_autocommit", c_int)
        self.changes = function("total_changes", c_int)
        self.knows_transactions = hasattr(quick, "sqlite3_txn_state")  # from SQLite 3.34
        self.state: Any = function("txn_state", c_int) if self.knows_transactions else None
        self.column_count = function("column_count", c_int, c_void_p)
        self.parameter_count = function("bind_parameter_count", c_int, c_void_p)
        self.file_name = function("db_filename", c_char_p, c_void_p, c_char_p)
        self.file_control = function("file_control", c_int)
        self.checkpoint = function("wal_checkpoint", c_int, library=waiting)
        self.find_vfs = function("vfs_find", c_void_p, c_char_p)
        self.register_vfs = function("vfs_register", c_int)
        self.sql = function("sql", c_void_p, c_void_p)
        self._prepare = function("prepare_v2", c_int)
        self._step = function("step", c_int)
        self._text = function("column_text", c_void_p)
        self._finalize = function("finalize", c_int)
        self._expanded_sql = function("expanded_sql", c_void_p, c_void_p)
        self._free = function("free", None, c_void_p)
        self._add_extension = function("auto_extension", c_int)
        self._cancel_extension = function("cancel_auto_extension", c_int)

    def take(self, handle: c_void_p, counter: int) -> int:
        """One of a connection's counters, since the last time."""
        self.connection_status(handle, counter, byref(count := c_int()), byref(c_int()), 1)
        return count.value

    def sql_with_values(self, statement: int) -> str:
        pointer = self._expanded_sql(statement)
        try:
            return text_at(pointer or self.sql(statement))
        finally:
            self._free(pointer)

    def rows(self, handle: c_void_p, sql: str) -> list[list[str]] | None:
        """None if it fails. Python's statement cache, converters and text factory have no part."""
        statement, rows = c_void_p(), []
        try:
            self._prepare(handle, sql.encode(errors="replace"), -1, byref(statement), None)
            columns = range(self.column_count(statement))
            while statement and (status := self._step(statement)) == sqlite3.SQLITE_ROW:
                rows.append([text_at(self._text(statement, column)) for column in columns])
            return rows if statement and status == sqlite3.SQLITE_DONE else None
        finally:
            self._finalize(statement)

    def is_pythons(self) -> bool:
        """Whether it opens `sqlite3`'s connections, whose pointers are where we look for them."""
        opened: list[int] = []

        def note(handle: int, *_: object) -> int:
            opened.append(handle)
            return sqlite3.SQLITE_OK

        self._add_extension(callback := _AutoExtension(note))
        try:
            with closing(sqlite3.connect(":memory:")) as scratch:
                cursor = scratch.execute("SELECT 1")
                return handle_of(scratch) in opened and statement_of(cursor) == self.next_statement(
                    handle_of(scratch), None
                )
        finally:
            self._cancel_extension(callback)


def text_at(pointer: int) -> str:
    return (c_char_p(pointer).value or b"").decode(errors="replace")


@cache
def library() -> Library | None:
    """None in a Python that links SQLite into itself and hides its symbols."""
    path = "sqlite3" if sys.platform == "win32" else getattr(_sqlite3, "__file__", None)
    try:
        found = Library(path)
    except (OSError, AttributeError):
        return None
    return found if found.is_pythons() else None
