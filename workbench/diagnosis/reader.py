"""Reads a database that may be damaged, forked or in use, in reads that are all short."""

import sqlite3
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

from workbench.pipeline.store import log
from workbench.workloads.source.database import connect_read_only, is_in_use

EVENTS = log.events.name
_LONGEST_LIVE_READ_SECONDS, _PAUSE_SECONDS = 0.25, 0.002
FIRST_ROWID, _LAST_ROWID = -1, 2**63 - 1

Rows = list[tuple[Any, ...]]


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def as_text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _is_damage(error: sqlite3.Error) -> bool:
    return error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


class Reader:
    """Text comes back as bytes: their length is what is stored, and bad UTF-8 stops nothing."""

    def __init__(self, path: Path) -> None:
        self.path, self.in_use = path.resolve(), is_in_use(path)
        self.lost_rows: Counter[str] = Counter()  # on damaged pages, by table
        self._is_cancelled = False
        self._connection = connect_read_only(path)
        self._connection.text_factory = bytes
        # Nothing can be written. This only lets SQLite open a file that was cut short.
        self._connection.execute("PRAGMA writable_schema = ON")

    def close(self) -> None:
        self._connection.close()

    def cancel(self) -> None:
        """From another thread: make whatever is reading fail, and so stop."""
        self._is_cancelled = True
        self._connection.interrupt()

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        """Of each ordinary table."""
        tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
        names = [as_text(name) for (name,) in self._connection.execute(tables).fetchall()]
        query = "SELECT name FROM pragma_table_info(?)"
        return {name: [as_text(c) for (c,) in self.ask(query, name) or ()] for name in names}

    def ask(self, sql: str, *arguments: object, pause: bool = True) -> Rows | None:
        """None if this file cannot answer, or not quickly enough for one that is in use."""
        if self._is_cancelled:
            raise CancelledError
        if self.in_use:
            time.sleep(_PAUSE_SECONDS * pause)
            deadline = time.monotonic() + _LONGEST_LIVE_READ_SECONDS
            self._connection.set_progress_handler(lambda: time.monotonic() > deadline, 100)
        try:
            return self._connection.execute(sql, arguments).fetchall()
        except sqlite3.DatabaseError:
            return None
        finally:
            self._connection.set_progress_handler(None, 0)

    def number(self, sql: str, *arguments: object) -> int | None:
        rows = self.ask(sql, *arguments)
        return rows[0][0] if rows and isinstance(rows[0][0], int) else None

    def select(self, table: str, wanted: Mapping[str, str], form: str = "{}") -> str:
        """A list of columns for a query, with a stand-in for each that the table lacks."""
        has = self.columns.get(table, ())
        return ", ".join(
            form.format(name if name in has else other) for name, other in wanted.items()
        )

    def last_rowid(self, table: str) -> int | None:
        """None for a table without rowids. If its end is damaged, as much as is known."""
        if self.ask(f"SELECT _rowid_ FROM {quoted(table)} LIMIT 0") is None:
            return None
        last = self.number(f"SELECT coalesce(max(_rowid_), 0) FROM {quoted(table)}")
        if last is None:
            counted = self.number(f"SELECT count(*) FROM {quoted(table)}")  # perhaps by an index
            issued = self.number("SELECT seq FROM sqlite_sequence WHERE name = ?", table)
            return issued or counted or _LAST_ROWID
        return last

    def pages(
        self, table: str, columns: str, last: int, after: int = FIRST_ROWID
    ) -> Iterator[Rows]:
        """Each row's rowid and these columns, in pages bounded by rows and by the last column."""
        select = f"SELECT _rowid_, {columns} FROM {quoted(table)} WHERE _rowid_"
        misses = 0
        while after < last:
            rows, failed = self._page(f"{select} > ? AND _rowid_ <= ? ORDER BY 1", after, last)
            if failed and not rows:
                # Step over the damage row by row, and faster where it goes on and on.
                after = min(after + 1 + misses // 1000, last)
                rows, failed = self._page(f"{select} = ?", after)
                misses = misses + 1 + misses // 1000 if failed else 0
                self.lost_rows[table] += failed and after > 0
            elif not rows:
                return
            if rows:
                after = rows[-1][0]
                yield rows
                rows.clear()

    def _page(self, sql: str, *arguments: int) -> tuple[Rows, bool]:
        rows: Rows = []
        size = 0
        if self.in_use:
            time.sleep(_PAUSE_SECONDS)  # a checkpoint needs a moment with no reader
        try:
            query = f"{sql} LIMIT {log.PAGE_ROWS}"
            with closing(self._connection.execute(query, arguments)) as cursor:
                for row in cursor:
                    rows.append(row)
                    size += row[-1] if type(row[-1]) is int else len(row[-1])
                    if size >= log.PAGE_BYTES:
                        break
        except sqlite3.DatabaseError as error:
            if not _is_damage(error):
                raise
            return rows, True
        return rows, False
