"""A read-only connection to a T3 database, which outlasts a server that starts meanwhile."""

import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from workbench.base.place import Place
from workbench.sqlite.files import CHANGED, connect_read_only, explaining_sql
from workbench.sqlite.schema import read_entries, read_schema
from workbench.t3.files.known_schema import EVENTS
from workbench.t3.files.tables import T3Tables
from workbench.t3.pipeline.transport.javascript import stringify

T = TypeVar("T")

_MOST_ATTEMPTS = 5


class T3Connection(T3Tables):
    def __init__(self, path: Path, place: Place) -> None:
        self._path, self._name = path, place.path
        with explaining_sql(place):
            self._connect()
            try:
                super().__init__(self._steadily(lambda: read_schema(self._driver)).stored_columns)
                if self.log_fault:
                    raise place.error(self.log_fault)
                (newest,) = self.ask(f"SELECT coalesce(max(sequence), 0) AS head FROM {EVENTS}")
                self.size = int(newest["head"])
            except BaseException:
                self.close()
                raise

    def _connect(self) -> None:
        self._driver = connect_read_only(self._path)
        try:
            read_entries(self._driver)
        except sqlite3.DatabaseError as error:
            if "malformed database schema" not in str(error):
                self._driver.abandon()
                raise
            # Nothing can be written. This lets SQLite skip a definition in syntax newer than it.
            self._driver.execute("PRAGMA writable_schema = ON")

    def close(self) -> None:
        self._driver.abandon()

    def _steadily(self, read: Callable[[], T]) -> T:
        """If a server starts and changes the file meanwhile, read again, now under its locks."""
        for _ in range(_MOST_ATTEMPTS):
            try:
                found = read()
            except Exception:
                if not self._driver.has_changed():
                    raise
            else:
                if not self._driver.has_changed():
                    return found
            if self._driver.in_transaction:
                break
            self.close()
            self._connect()
        raise Place(self._name).error(CHANGED)

    def ask(self, query: str, **values: object) -> list[dict[str, Any]]:
        """A list among the values arrives as JSON, for `json_each`."""
        bound = {k: stringify(v) if isinstance(v, list) else v for k, v in values.items()}

        def read() -> list[dict[str, Any]]:
            rows = self._driver.execute(query, bound)
            names = [name for name, *_ in rows.description]
            return [dict(zip(names, row, strict=True)) for row in rows]

        with explaining_sql(Place(self._name)):
            return self._steadily(read)
