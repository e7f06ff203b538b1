"""Everything that was counted in one source, for the rules and the tables to read."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from workbench.diagnosis.facts import FileFacts, look_inside
from workbench.diagnosis.finding import Saving
from workbench.diagnosis.names import Names
from workbench.diagnosis.reader import Reader, as_text, beside
from workbench.diagnosis.storage import Storage, list_trees, measure_pages, used_bytes
from workbench.diagnosis.weighing import SMALL_FILE_BYTES, Plan, weigh_tables
from workbench.t3.diagnosis import backlog, schema
from workbench.t3.diagnosis.census import Census
from workbench.t3.diagnosis.contents import Contents
from workbench.t3.diagnosis.excerpts import Excerpts, self_contained
from workbench.t3.diagnosis.ledger import Entry, Total, entries_of, total, totals
from workbench.t3.diagnosis.opening import Opened
from workbench.t3.diagnosis.pruning import Pruned, pruned_threads
from workbench.t3.diagnosis.schema import EVENTS
from workbench.t3.measuring.fixes import Fix

_SAMPLES, _LONGEST_STRIDE = 6000, 1_000_000
T = TypeVar("T")


@dataclass
class Facts:
    opened: Opened
    file: FileFacts
    census: Census
    entries: list[Entry]
    backlogs: list[backlog.Backlog]
    missing_indexes: list[schema.MissingIndex]
    excerpts: Excerpts
    pruned: dict[str, Pruned]
    unexamined: list[str] = field(default_factory=list)

    @property
    def names(self) -> Names:
        return self.file.names

    @property
    def storage(self) -> Storage:
        return self.file.storage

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

    def is_v2(self, id: str) -> bool:
        in_log = (each.is_v2 for each in self.entries if each.thread == id)
        return self.pruned[id].is_v2 if id in self.pruned else any(in_log)

    def share(self, size: float) -> float:
        return size / (self.total.bytes or 1)

    def thread(self, id: str | bytes) -> str:
        return self.names.thread(as_text(id)) if id else ""

    def tree(self, name: str) -> str:
        return self.file.tree(name)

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
    used, covered = used_bytes(reader), schema.expected().covered
    stride = 0 if full or used <= SMALL_FILE_BYTES else used // _SAMPLES
    census = Census(Contents(names, min(stride, _LONGEST_STRIDE)), list(positions.values()))

    def survey(second: Reader) -> Storage:
        weigh_tables(
            second, trees := list_trees(second), Plan(full, covered, schema.json_columns())
        )
        return measure_pages(second, trees)

    with beside(reader, survey) as surveyed:
        if head and "payload_json" in reader.columns[EVENTS]:
            census.take(reader, head)
        storage = surveyed.result()
    entries = entries_of(census, reader)
    facts = Facts(
        *(opened, look_inside(reader, names, storage, covered, skipped=[EVENTS]), census, entries),
        list(backlog.backlogs(positions, entries)),
        schema.missing_indexes(reader) if opened.is_database else [],
        Excerpts(reader, -1, math.inf) if full else _excerpts(reader, total(entries), bool(stride)),
        pruned_threads(reader, entries, head or 0) if opened.is_database else {},
    )
    for id in facts.threads:  # so that anonymous threads are numbered by size
        names.thread(id)
    return facts


def _excerpts(reader: Reader, log: Total, is_large: bool) -> Excerpts:
    """Replaying an event takes twenty times as long as counting it, so excerpts stay small."""
    events, size = (1000, 2e6) if is_large else (3000, 5e6)
    return Excerpts(reader, max(events, log.events // 400), max(size, log.bytes / 400))
