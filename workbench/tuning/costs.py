"""What a replay costs and what it answered, in numbers by which two can be compared."""

import marshal
import sqlite3
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

# What a replay costs, and the one number by which two replays are ranked.

# About what each takes in time, in VM steps, where the disk is no bottleneck.
STEPS_PER_PAGE, _WAL_BYTES_PER_STEP = 20, 10
LEAST_GAIN = 0.01  # of the overall cost, for a change to be worth making


@dataclass(frozen=True)
class Costs:
    statements: int = 0
    rows_read: int = 0
    vm_steps: int = 0
    pages_touched: int = 0
    wal_bytes: int = 0

    @property
    def overall(self) -> int:
        pages, written = self.pages_touched * STEPS_PER_PAGE, self.wal_bytes // _WAL_BYTES_PER_STEP
        return self.vm_steps + pages + written

    def beats(self, other: "Costs") -> bool:
        return self.overall < other.overall * (1 - LEAST_GAIN)


@dataclass(frozen=True)
class Totals(Costs):
    file_bytes: int = 0  # of the databases at the end, less their free pages


def total_of(parts: Iterable[Costs], file_bytes: int) -> Totals:
    sums = Counter(file_bytes=file_bytes)
    for part in parts:
        sums.update(vars(part))
    return Totals(**sums)


# What a query answered, in two numbers: one that minds the rows' order and one that does not.

BATCH = 256
EQUAL_IF_EQUAL = 2  # later versions of marshal also record which objects are shared


class Digest:
    """It is only good within one process, which salts its hashes."""

    __slots__ = ("ordered", "rows", "unordered")

    def __init__(self) -> None:
        self.rows = self.ordered = self.unordered = 0

    def add(self, rows: Sequence[Any]) -> None:
        hashes = tuple(map(hash, map(marshal.dumps, rows, repeat(EQUAL_IF_EQUAL))))
        self.rows += len(hashes)
        self.ordered = hash((self.ordered, hashes))
        self.unordered += sum(hashes)

    def read(self, cursor: sqlite3.Cursor, most: int | None = None) -> "Digest":
        wanted = float("inf") if most is None else self.rows + most
        while self.rows < wanted and (
            rows := cursor.fetchmany(int(min(BATCH, wanted - self.rows)))
        ):
            self.add(rows)
        return self
