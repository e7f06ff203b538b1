"""Reads the event log of a T3 database without writing to it, or beside it."""

import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path

from sqlalchemy import column, inspect, select

from workbench.diagnosis.opening import DAMAGED, connect_read_only, explaining_sql
from workbench.place import Place
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database, Row, Statement
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.store.rows import select_by
from workbench.t3.pipeline.transport import jsontext
from workbench.t3.sources.entry import Entry

_NEXT_SEQUENCES = log.paged(select(log.events.c.sequence))
_ONE_ROW: Statement = select_by(log.events, "sequence")
_OPTIONAL_COLUMNS = ("command_id", "causation_event_id", "correlation_id")
_TEXT_COLUMNS = (
    *("event_id", "aggregate_kind", "stream_id", "event_type", "occurred_at"),
    *("payload_json", "metadata_json"),
)


class T3Database:
    unit = "events"

    def __init__(self, path: Path, place: Place) -> None:
        with explaining_sql(place):
            self.db = Database(lambda: connect_read_only(path))
            try:
                self.columns = self._read_schema(place)
                self.size = log.head(self.db)
            except BaseException:
                self.db.close()
                raise

    def _read_schema(self, place: Place) -> dict[str, set[str]]:
        inspector = inspect(self.db.connection)
        columns = {
            table: {each["name"] for each in inspector.get_columns(table)}
            for table in inspector.get_table_names()
            if table.startswith(("orchestration_", "projection_"))
        }
        if log.events.name not in columns:
            raise place.error(f"a SQLite database, but not T3's: it has no {log.events.name} table")
        if missing := set(log.events.c.keys()) - columns[log.events.name]:
            raise place.error(f"{log.events.name} has no column {min(missing)}")
        return columns

    def read(self, place: Place, reached: Callable[[int], object]) -> Iterator[Entry]:
        query = select(log.events)
        if log.is_shared(self.db):
            query = query.add_columns(column(log.GENERATION))
        # A live server keeps appending. Stopping at the head makes every pass read the same log.
        page = log.paged(query.where(log.events.c.sequence <= self.size))
        place.unit, place.number = "sequence", 0
        with explaining_sql(place):
            try:
                for row in log.read_rows(self.db, page):
                    place.number = row["sequence"]
                    yield Entry(event_of(row), len(row["payload_json"]))
                    reached(place.number)
            except sqlite3.Error:
                self._seek_unreadable_row(place)
                raise
        if place.number < self.size:  # a garbled key ends a scan early, and with no error
            place.unit = "after sequence"
            raise place.error(DAMAGED)

    def _seek_unreadable_row(self, place: Place) -> None:
        """A whole page failed. Read its rows one by one, so that the error names the right one."""
        after, place.unit = place.number, "after sequence"
        for row in self.db.all(_NEXT_SEQUENCES, {"after": after}):
            place.unit, place.number = "sequence", row["sequence"]
            self.db.one(_ONE_ROW, row)


def event_of(row: Row) -> Event:
    for name in (*_TEXT_COLUMNS, *(each for each in _OPTIONAL_COLUMNS if row[each] is not None)):
        if not isinstance(row[name], str):
            raise ValueError(f"{name} must be text")
    if row.get(log.GENERATION, 1) not in (1, 2):
        raise ValueError(f"{log.GENERATION} is neither 1 nor 2; it needs a newer workbench")
    parsed = []
    for name in ("payload_json", "metadata_json"):
        try:
            parsed.append(jsontext.parse(row[name]))
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        if not isinstance(parsed[-1], dict):
            raise ValueError(f"{name} must hold an object")
    return log.from_row(row, *parsed)
