"""Reads the event log of a T3 database without writing to it, or beside it."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from sqlalchemy import column, select, text

from workbench.base.place import Place
from workbench.sqlite.files import (
    CHANGED,
    DAMAGED,
    explaining_sql,
    is_in_use,
)
from workbench.t3.files.connection import T3Connection
from workbench.t3.files.known_schema import PROJECTS
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database, Row, Statement, select_by
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import parse, stringify
from workbench.t3.pipeline.v1.projection import lowest_cursor
from workbench.t3.pipeline.v2.sequences import high_water
from workbench.t3.pipeline.v2.upkeep import projected_through


class Entry(NamedTuple):
    event: Event
    characters: int  # as stored, which is enough to rank threads by
    unknown_envelope_fields: frozenset[str] = frozenset()
    stored: tuple[str, str] | None = None  # a database's own text of the payload and metadata


T = TypeVar("T")

_NEXT_SEQUENCES = log.paged(select(log.events.c.sequence))
_ONE_ROW: Statement = select_by(log.events, "sequence")
_AMONG = text("sequence IN (SELECT value FROM json_each(:sequences))")
_OPTIONAL_COLUMNS = ("command_id", "causation_event_id", "correlation_id")
_TEXT_COLUMNS = (
    *("event_id", "aggregate_kind", "stream_id", "event_type", "occurred_at"),
    *("payload_json", "metadata_json", *_OPTIONAL_COLUMNS),
)


class T3Database(T3Connection):
    unit = "events"

    def _connect(self) -> None:
        super()._connect()
        self.db = Database(lambda: self._driver)

    def steadily(self, read: Callable[[Database], T]) -> T:
        """It is read again if a server starts and changes the file meanwhile."""
        return self._steadily(lambda: read(self.db))

    def v1_is_current(self) -> bool:
        """Whether the file's own tables can answer: all there, and caught up with its log."""
        return self.is_whole("v1") and self.steadily(
            lambda db: max(1, log.v1_head(db)) <= lowest_cursor(db)
        )

    def v2_is_current(self) -> bool:
        return (
            self.is_whole("v2")
            and PROJECTS in self.columns
            and self.steadily(lambda db: max(1, high_water(db)) <= projected_through(db)[1])
        )

    @contextmanager
    def held(self) -> Iterator[Database]:
        """One state of the file, for reads that cannot be repeated."""
        place = Place(self._name)
        with explaining_sql(place):
            self.steadily(log.head)
            try:
                with self.db.transaction():
                    yield self.db
            finally:
                if self._driver.has_changed():
                    raise place.error(CHANGED) from None

    def read(
        self, place: Place, reached: Callable[[int], object], only: Sequence[int] | None = None
    ) -> Iterator[Entry]:
        """The whole log, or `only` some sequences of it, which must be in order."""
        query = select(log.events, *([column(log.GENERATION)] if self.is_shared else []))
        # A live server keeps appending. Stopping at the head makes every pass read the same log.
        query = query.where(log.events.c.sequence <= self.size)
        place.unit, place.number = "sequence", 0
        if only is None:
            yield from self._entries(log.paged(query), {}, place, reached)
            self._check_the_end(place)
            return
        page = log.paged(query.where(_AMONG))
        for start in range(0, len(only), log.PAGE_ROWS):
            some = stringify(only[start : start + log.PAGE_ROWS])
            yield from self._entries(page, {"sequences": some}, place, reached)

    def _entries(
        self, page: Statement, values: Row, place: Place, reached: Callable[[int], object]
    ) -> Iterator[Entry]:
        def next_page(db: Database) -> list[Row]:
            return next(log.read_pages(db, page, place.number, **values), [])

        with explaining_sql(place):
            try:
                while rows := self.steadily(next_page):
                    for row in rows:
                        place.number = row["sequence"]
                        stored = row["payload_json"], row["metadata_json"]
                        yield Entry(event_of(row), len(stored[0]), stored=stored)
                    rows.clear()
                    reached(place.number)
            except sqlite3.Error:
                self._seek_unreadable_row(place)
                raise

    def _check_the_end(self, place: Place) -> None:
        """A garbled key ends a scan early, and with no error. So does a server that prunes."""
        newest = f"SELECT 1 FROM {log.events.name} WHERE sequence = :head"
        if place.number < self.size and (
            not is_in_use(self._path) or self.ask(newest, head=self.size)
        ):
            place.unit = "after sequence"
            raise place.error(DAMAGED)

    def _seek_unreadable_row(self, place: Place) -> None:
        """A whole page failed. Read its rows one by one, so that the error names the right one."""
        after, place.unit = place.number, "after sequence"
        for row in self.db.all(_NEXT_SEQUENCES, {"after": after}):
            place.unit, place.number = "sequence", row["sequence"]
            self.db.one(_ONE_ROW, row)


def event_of(row: Row) -> Event:
    for name in _TEXT_COLUMNS:
        if type(row[name]) is not str and (row[name] is not None or name not in _OPTIONAL_COLUMNS):
            raise ValueError(f"{name} must be text")
    if row.get(log.GENERATION, 1) not in (1, 2):
        raise ValueError(f"{log.GENERATION} is neither 1 nor 2; it needs a newer workbench")
    parsed = []
    for name in ("payload_json", "metadata_json"):
        try:
            parsed.append({} if row[name] == "{}" else parse(row[name]))
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        if not isinstance(parsed[-1], dict):
            raise ValueError(f"{name} must hold an object")
    return log.from_row(row, *parsed)
