"""Everything that was counted in one source, for the rules and the tables to read."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from workbench.diagnosis.finding import Saving
from workbench.diagnosis.reader import Reader, as_text
from workbench.diagnosis.storage import Storage, survey
from workbench.t3.diagnosis import backlog, schema
from workbench.t3.diagnosis.census import Census
from workbench.t3.diagnosis.contents import Contents
from workbench.t3.diagnosis.excerpts import Excerpts, self_contained
from workbench.t3.diagnosis.ledger import Entry, Total, entries_of, total, totals
from workbench.t3.diagnosis.names import Names
from workbench.t3.diagnosis.opening import Opened
from workbench.t3.diagnosis.schema import EVENTS
from workbench.t3.measuring.fixes import Fix

_WHOLE_UP_TO_BYTES, _SAMPLES, _LONGEST_STRIDE = 64 * 2**20, 6000, 1_000_000
T = TypeVar("T")


@dataclass
class Facts:
    opened: Opened
    names: Names
    storage: Storage
    census: Census
    entries: list[Entry]
    backlogs: list[backlog.Backlog]
    missing_indexes: list[schema.MissingIndex]
    excerpts: Excerpts
    unexamined: list[str] = field(default_factory=list)

    @cached_property
    def total(self) -> Total:
        return total(self.entries)

    @cached_property
    def threads(self) -> dict[str, Total]:
        return totals((each for each in self.entries if each.thread), lambda each: each.thread)

    @cached_property
    def served(self) -> list[Entry]:
        """Those of open threads, in the generation that clients are sent."""
        return [each for each in self.entries if each.state == "open" and not each.is_legacy]

    def share(self, size: float) -> float:
        return size / (self.total.bytes or 1)

    def thread(self, id: str | bytes) -> str:
        return self.names.thread(as_text(id)) if id else ""

    def tree(self, name: str) -> str:
        return self.names.in_schema(name, schema.expected().names, "table")

    def attempt(self, what: str, measure: Callable[[], T]) -> T | None:
        """A log that our pipeline cannot replay still gets the rest of its diagnosis."""
        try:
            return measure()
        except Exception as error:  # whose text could quote the log
            self.unexamined.append(f"{what} could not be replayed ({type(error).__name__}).")
            return None

    def saving(self, fix: Fix, thread: str | bytes, last: int, first: int = 0) -> Saving | None:
        def measure() -> Saving | None:
            events = self.excerpts.of_thread(as_text(thread), last, first)
            replayed, designs = self_contained(events), (fix.before, fix.after)
            before, after = (fix.measure(replayed, each) if events else 0 for each in designs)
            on = f"{len(events):,} of these events"
            saving = Saving(fix.counter, fix.before.name, before, fix.after.name, after, on)
            return saving if saving.is_worth_telling else None

        return self.attempt("The events behind a finding", measure)


def gather(opened: Opened, names: Names, *, full: bool) -> Facts:
    reader = opened.reader
    # The head before the cursors: a live server's cursors are then never behind by accident.
    head, positions = reader.last_rowid(EVENTS), backlog.read_cursors(reader)
    used_pages = (reader.number("PRAGMA page_count") or 0) - (
        reader.number("PRAGMA freelist_count") or 0
    )
    used_bytes = used_pages * (reader.number("PRAGMA page_size") or 0)
    stride = 0 if full or used_bytes <= _WHOLE_UP_TO_BYTES else used_bytes // _SAMPLES
    census = Census(Contents(names, min(stride, _LONGEST_STRIDE)), list(positions.values()))
    with _surveying(reader) as surveyed:
        if head and "payload_json" in reader.columns[EVENTS]:
            census.take(reader, head)
        storage = surveyed.result()
    entries = entries_of(census, reader)
    facts = Facts(
        *(opened, names, storage, census, entries),
        list(backlog.backlogs(positions, entries)),
        schema.missing_indexes(reader) if opened.is_database else [],
        Excerpts(reader, -1, math.inf) if full else _excerpts(reader, total(entries), bool(stride)),
    )
    for id in facts.threads:  # so that anonymous threads are numbered by size
        names.thread(id)
    return facts


def _excerpts(reader: Reader, log: Total, is_large: bool) -> Excerpts:
    """Replaying an event takes twenty times as long as counting it, so excerpts stay small."""
    events, size = (1000, 2e6) if is_large else (3000, 5e6)
    return Excerpts(reader, max(events, log.events // 400), max(size, log.bytes / 400))


@contextmanager
def _surveying(reader: Reader) -> Iterator[Future[Storage]]:
    """SQLite does this work without Python's lock, so it can run beside the census."""
    with closing(Reader(reader.path)) as second, ThreadPoolExecutor(1) as pool:
        try:
            surveyed = pool.submit(survey, second, schema.json_columns())
            if reader.in_use:  # where two readers would leave the server's checkpoints no gap
                surveyed.result()
            yield surveyed
        finally:
            second.cancel()
