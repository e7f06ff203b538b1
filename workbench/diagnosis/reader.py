"""Reads a database that may be damaged, forked or in use, in reads that are all short."""

import random
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from workbench.base.text import quoted
from workbench.sqlite.files import connect_read_only, is_in_use
from workbench.sqlite.schema import Schema, read_schema
from workbench.sqlite.stopping import Stopper, checking

_PAGE_ROWS, _PAGE_BYTES, _COUNTED_RUNS = 500, 8 * 2**20, 5
_LONGEST_LIVE_READ_SECONDS, _PAUSE_SECONDS = 0.25, 0.002
FIRST_ROWID, _LAST_ROWID = -1, 2**63 - 1

Rows = list[tuple[Any, ...]]
T = TypeVar("T")


def as_text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _is_damage(error: sqlite3.Error) -> bool:
    return error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


class Reader:
    """Text comes back as bytes: their length is what is stored, and bad UTF-8 stops nothing."""

    def __init__(self, path: Path, source: Path | None = None) -> None:
        """With a `source`, `path` is a recovered copy of that."""
        self.path, self.in_use = path.resolve(), is_in_use(path)
        self.source = (source or path).resolve()
        self.damaged: set[str] = set()  # tables in which rows had to be skipped
        self.stopper = Stopper()
        self._connection = connect_read_only(path)
        self.stopper.watch(self._connection)
        self._connection.text_factory = bytes
        # Nothing can be written. This only lets SQLite open a file that was cut short.
        self._connection.execute("PRAGMA writable_schema = ON")

    def close(self) -> None:
        self._connection.abandon()

    def has_changed(self) -> bool:
        """An idle file is read without locks, so a program that starts meanwhile goes unnoticed."""
        return self._connection.has_changed()

    @cached_property
    def schema(self) -> Schema:
        return read_schema(self._connection)

    @property
    def columns(self) -> dict[str, list[str]]:
        """Of each ordinary table."""
        return self.schema.stored_columns

    def ask(self, sql: str, *arguments: object, pause: bool = True) -> Rows | None:
        """None if this file cannot answer, or not quickly enough for one that is in use."""
        self.stopper.check()
        with self._briefly(pause=pause), suppress(sqlite3.DatabaseError):
            return self._connection.execute(sql, arguments).fetchall()
        return None

    def _briefly(self, *, pause: bool) -> AbstractContextManager[None]:
        if not self.in_use:
            return nullcontext()
        time.sleep(_PAUSE_SECONDS * pause)
        deadline = time.monotonic() + _LONGEST_LIVE_READ_SECONDS
        return checking(self._connection, lambda: time.monotonic() > deadline, steps=100)

    def number(self, sql: str, *arguments: object) -> int | None:
        rows = self.ask(sql, *arguments)
        return rows[0][0] if rows and isinstance(rows[0][0], int) else None

    def passes_check(self) -> bool | None:
        """None if this SQLite cannot say, for want of a module or a collation."""
        try:
            return self._connection.execute("PRAGMA quick_check(1)").fetchall() == [(b"ok",)]
        except sqlite3.DatabaseError as error:
            return False if _is_damage(error) else None

    def stream(self, sql: str, *arguments: object) -> Iterator[tuple[Any, ...]]:
        """One long read, in which `fraction()` is a seeded random number. Damage ends it."""
        self._connection.create_function("fraction", 0, random.Random(0).random)
        try:
            with closing(self._connection.execute(sql, arguments)) as cursor:
                yield from cursor
        except sqlite3.DatabaseError as error:
            if not _is_damage(error):
                raise

    def spread(
        self, table: str, columns: str, rows: int, wanted: int, runs: int
    ) -> Iterator[tuple[Any, ...]]:
        """About `wanted` of its `rows`, in `runs` of neighbours from all over the table."""
        name, key, chance = quoted(table), self.key(table), random.Random(table).random
        if (last := self.last_rowid(table)) is None:  # it can only be counted through
            runs = min(runs, _COUNTED_RUNS) if wanted < rows else 1
            for run in range(runs):
                limit = f"LIMIT {wanted // runs + 1} OFFSET {rows * run // runs}"
                yield from self.ask(f"SELECT {columns} FROM {name} {limit}") or ()
            return
        after = first = self.before_first_rowid(table)
        query = f"SELECT {key}, {columns} FROM {name} WHERE {key} > ? ORDER BY 1 LIMIT ?"
        if wanted < rows:
            first = self.number(f"SELECT min({key}) FROM {name}") or 0
        for run in range(runs := min(runs, wanted)):
            if wanted < rows:
                start = run + chance() * (1 - wanted / rows)
                after = max(after, min(first - 1 + int(start * (last - first) / runs), last))
            found = self.ask(query, after, -(-wanted // runs), pause=not run % 100) or []
            after = found[-1][0] if found else after
            yield from (row[1:] for row in found)

    def select(self, table: str, wanted: Mapping[str, str], form: str = "{}") -> str:
        """A list of columns for a query, with a stand-in for each that the table lacks."""
        has = self.columns.get(table, ())
        return ", ".join(
            form.format(name if name in has else other) for name, other in wanted.items()
        )

    def key(self, table: str) -> str:
        """What its rows are paged by. A table with an integer key need not have rowids."""
        found = self.schema.find(table)
        if found and not found.has_rowids and len(primary := found.primary_key) == 1:
            return quoted(primary[0].name) if "INT" in primary[0].type.upper() else "_rowid_"
        return "_rowid_"

    def rowid_column(self, table: str) -> str | None:
        """The column that is another name for the rowid."""
        return self.schema.tables[table].rowid_alias

    def has_hidden_rowids(self, table: str) -> bool:
        """Then SQLite chose them, counting up from 1."""
        return self.key(table) == "_rowid_" and self.rowid_column(table) is None

    def before_first_rowid(self, table: str) -> int:
        """A key may be negative, such as a hash."""
        first = self.number(f"SELECT min({self.key(table)}) FROM {quoted(table)}") or 0
        return max(min(first - 1, FIRST_ROWID), -_LAST_ROWID - 1)

    def last_rowid(self, table: str) -> int | None:
        """None for a table that cannot be paged. If its end is damaged, as much as is known."""
        key, name = self.key(table), quoted(table)
        if self.ask(f"SELECT {key} FROM {name} LIMIT 0") is None:
            return None
        last = self.number(f"SELECT coalesce(max({key}), 0) FROM {name}")
        if last is None:
            return (
                self.number("SELECT seq FROM sqlite_sequence WHERE name = ?", table) or _LAST_ROWID
            )
        return last

    def pages(
        self, table: str, columns: str, last: int, after: int = FIRST_ROWID
    ) -> Iterator[Rows]:
        """Each row's key and these columns, in pages bounded by rows and by the last column."""
        key, name, misses = self.key(table), quoted(table), 0
        select = f"SELECT {key}, {columns} FROM {name} WHERE {key}"
        while after < last:
            rows, failed = self._page(f"{select} > ? AND {key} <= ? ORDER BY 1", after, last)
            if not rows:
                # A garbled key ends a scan early, and with no error.
                end = self.number(f"SELECT max({key}) FROM {name} WHERE {key} <= ?", last)
                if not failed and (end or after) <= after:
                    return
                # Step over the damage row by row, and faster where it goes on and on.
                self.damaged.add(table)
                after = min(after + 1 + misses // 1000, last)
                rows, _ = self._page(f"{select} = ?", after)
                misses = 0 if rows else misses + 1 + misses // 1000
            if rows:
                after = max(after + (rows[-1][0] < after), rows[-1][0])
                yield rows
                rows.clear()

    def _page(self, sql: str, *arguments: int) -> tuple[Rows, bool]:
        rows: Rows = []
        size = 0
        if self.in_use:
            time.sleep(_PAUSE_SECONDS)  # a checkpoint needs a moment with no reader
        try:
            query = f"{sql} LIMIT {_PAGE_ROWS}"
            with closing(self._connection.execute(query, arguments)) as cursor:
                for row in cursor:
                    rows.append(row)
                    size += row[-1] if type(row[-1]) is int else len(row[-1])
                    if size >= _PAGE_BYTES:
                        break
        except sqlite3.DatabaseError as error:
            if not _is_damage(error):
                raise
            return rows, True
        return rows, False


@contextmanager
def beside(reader: Reader, work: Callable[[Reader], T]) -> Iterator[Future[T]]:
    """On a second connection and core: SQLite works without Python's lock."""
    with closing(Reader(reader.path, reader.source)) as second, ThreadPoolExecutor(1) as pool:
        try:
            future = pool.submit(work, second)
            if reader.in_use:  # where two readers would leave the server's checkpoints no gap
                future.result()
            yield future
        finally:
            second.stopper.stop()
