"""What one database has of T3's tables: whether it is T3's, and which threads it holds."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from workbench.t3.files.known_schema import (
    COLUMNS,
    EVENTS,
    GENERATION,
    LOG_COLUMNS,
    READ_TABLES,
    REQUIRED_COLUMNS,
    THREADS,
    V1_THREADS,
)

IDLE_DAYS = 30  # without an event, after which we call a thread idle
_EVENT_COLUMNS = "sequence event_id aggregate_kind stream_id stream_version event_type payload_json"
_CLOSED_BY = {"deleted": "deleted_at", "archived": "archived_at"}


class ThreadRow(NamedTuple):
    """A thread that v2 imported has a row in each generation."""

    id: Any  # as its connection gives text
    is_v2: bool
    states: list[str]  # any of `deleted` and `archived`, in that order


class T3Tables:
    def __init__(self, columns: Mapping[str, Collection[str]]) -> None:
        self.columns = {table: set(names) for table, names in columns.items()}

    def has(self, table: str, columns: str = "thread_id") -> bool:
        return set(columns.split()) <= self.columns.get(table, set())

    @property
    def is_shared(self) -> bool:
        """Whether the log can hold both generations."""
        return self.has(EVENTS, GENERATION)

    @property
    def log_fault(self) -> str | None:
        """Why its events cannot be read, if they cannot."""
        if EVENTS not in self.columns:
            return f"a SQLite database, but not T3's: it has no {EVENTS} table"
        missing = set(LOG_COLUMNS) - self.columns[EVENTS]
        return f"{EVENTS} has no column {min(missing)}" if missing else None

    @property
    def thread_tables(self) -> list[str]:
        """Those that say which threads are closed."""
        columns = " ".join(("thread_id", *_CLOSED_BY.values()))
        return [table for table in (V1_THREADS, THREADS.name) if self.has(table, columns)]

    @property
    def has_log_and_threads(self) -> bool:
        # If v2's threads cannot be read, v1's stale rows must not speak for them.
        lacks_v2 = THREADS.name in self.columns and THREADS.name not in self.thread_tables
        return self.has(EVENTS, _EVENT_COLUMNS) and bool(self.thread_tables) and not lacks_v2

    def is_whole(self, part: str) -> bool:
        """Whether that part's tables can be read where they are."""
        return self._has_all(part, COLUMNS)

    def can_be_copied(self, part: str) -> bool:
        """An older schema lacks some columns, which then stay null or take their defaults."""
        return self._has_all(part, REQUIRED_COLUMNS)

    def _has_all(self, part: str, wanted: Mapping[str, list[str]]) -> bool:
        return all(self.has(table, " ".join(wanted[table])) for table in READ_TABLES[part])

    def thread_rows(self, ask: Callable[[str], Iterable[Iterable[Any]]]) -> Iterator[ThreadRow]:
        """v1's, and then v2's. `ask` runs a query on the file."""
        for table in filter(self.has, (V1_THREADS, THREADS.name)):
            times = ", ".join(
                name if self.has(table, name) else f"NULL AS {name}" for name in _CLOSED_BY.values()
            )
            for id, *at in ask(f"SELECT thread_id, {times} FROM {table} WHERE thread_id NOTNULL"):
                states = [state for state, when in zip(_CLOSED_BY, at, strict=True) if when]
                yield ThreadRow(id, table == THREADS.name, states)
