"""Choosing the rows whose content is looked at, each with a chance in proportion to its size.

This is priority sampling: a row's priority is its size over a random fraction, and the highest are
kept. A kept row stands for `threshold / size` rows, or for itself alone if it is larger.
"""

import heapq
import math
from dataclasses import dataclass
from typing import NamedTuple

ROW_BYTES = 256  # added to every size, so that small rows have a fair chance too
_PRIME, _GOLDEN = 1_000_003, 618_036
_FEWEST_ROWS = 30

# The same fraction as `_priority` uses, so that SQLite can pass over the rows that have no chance.
FRACTION_SQL = f"(abs(id % {_PRIME}) * {_GOLDEN} % {_PRIME} + 1.0) / {_PRIME}"


class Quota(NamedTuple):
    rows: float
    bytes: float


EVERYTHING = Quota(math.inf, math.inf)


@dataclass(frozen=True)
class Sample:
    threshold: float = 0  # at 0, every row is taken
    rowids: list[int] | None = None  # None if they are to be chosen as the table is read

    def weight(self, size: int) -> float:
        return max(self.threshold / (size + ROW_BYTES), 1)


class Reservoir:
    def __init__(self, most_rows: int) -> None:
        self.threshold = 0.0
        self._most_rows = most_rows
        self._kept: list[tuple[float, int, int]] = []

    def offer(self, rowid: int, size: int) -> None:
        heapq.heappush(self._kept, (_priority(rowid, size), rowid, size))
        if len(self._kept) > self._most_rows:
            self.threshold = max(self.threshold, heapq.heappop(self._kept)[0])

    def within(self, quota: Quota, table_bytes: int) -> Sample:
        """Very large rows may exceed the quota, up to a fifth of their table."""
        rowids: list[int] = []
        spent = 0
        for priority, rowid, size in sorted(self._kept, reverse=True):
            is_few = len(rowids) < _FEWEST_ROWS and spent < table_bytes / 5
            if (len(rowids) >= quota.rows or spent >= quota.bytes) and not is_few:
                return Sample(priority, sorted(rowids))
            rowids.append(rowid)
            spent += size
        return Sample(self.threshold, sorted(rowids))


def while_reading(quota: Quota, rows: int, table_bytes: int) -> Sample:
    """For a table whose rows cannot be fetched again by number."""
    if rows <= quota.rows and table_bytes <= quota.bytes:
        return Sample()
    wanted = min(quota.rows, max(quota.bytes * rows / (table_bytes or 1), _FEWEST_ROWS))
    return Sample((table_bytes + ROW_BYTES * rows) / wanted)


def _priority(rowid: int, size: int) -> float:
    return (size + ROW_BYTES) * _PRIME / (abs(rowid) % _PRIME * _GOLDEN % _PRIME + 1)
