"""The census as rows that can be added up by any of their columns."""

from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple, TypeVar

from workbench.diagnosis.reader import Reader, as_text
from workbench.t3.diagnosis.census import Census
from workbench.t3.diagnosis.subjects import Subject
from workbench.t3.pipeline.v1.tables import threads
from workbench.t3.pipeline.v2.store.entities import THREADS

Key = TypeVar("Key", bound=Hashable)


class Entry(NamedTuple):
    thread: str  # empty for a project's events
    state: str  # open, archived, deleted or project
    subject: Subject
    age_days: int | None  # before the newest event
    is_v2: bool
    is_legacy: bool  # a v1 event of a thread that v2 has taken over
    epoch: int
    events: int
    bytes: int
    last: int


@dataclass
class Total:
    events: int = 0
    bytes: int = 0
    last: int = 0


def total(entries: Iterable[Entry]) -> Total:
    return totals(entries, lambda _: None).get(None, Total())


def totals(entries: Iterable[Entry], key: Callable[[Entry], Key]) -> dict[Key, Total]:
    """Largest first."""
    sums: dict[Key, Total] = {}
    for entry in entries:
        each = sums.setdefault(key(entry), Total())
        each.events += entry.events
        each.bytes += entry.bytes
        each.last = max(each.last, entry.last)
    return dict(sorted(sums.items(), key=lambda item: -item[1].bytes))


def heaviest(entries: Iterable[Entry], key: Callable[[Entry], Key]) -> Key:
    return next(iter(totals(entries, key)))


def entries_of(census: Census, reader: Reader) -> list[Entry]:
    cells = [cell for cell, _ in census.cells]
    days = {cell.day: _day(cell.day) for cell in cells}
    newest = max(filter(None, days.values()), default=0)
    in_v2 = {cell.thread for cell in cells if cell.is_v2}
    # The tables may lag behind the log, or the log may have been pruned. Either can close a thread.
    closed = closed_in_tables(reader, in_v2) | {
        thread: state for thread, state in census.states.items() if state != "open"
    }
    return [
        Entry(
            as_text(cell.thread),
            closed.get(cell.thread, "open") if cell.thread else "project",
            cell.subject,
            (day := days[cell.day]) and newest - day,
            cell.is_v2,
            cell.thread in in_v2 and not cell.is_v2,
            cell.epoch,
            *counts,
        )
        for cell, counts in census.cells
    ]


def _day(text: bytes) -> int | None:
    with suppress(ValueError):
        return date.fromisoformat(as_text(text)).toordinal()
    return None


def closed_in_tables(reader: Reader, in_v2: set[bytes]) -> dict[bytes, str]:
    closed = {}
    for table in (threads.name, THREADS.name):
        columns = reader.select(table, dict.fromkeys(("deleted_at", "archived_at"), "NULL"))
        for id, deleted, archived in reader.ask(f"SELECT thread_id, {columns} FROM {table}") or ():
            if (deleted or archived) and (id in in_v2) == (table == THREADS.name):
                closed[id] = "deleted" if deleted else "archived"
    return closed
