"""Spans as columns of numbers: 64 bytes each, and never more than a fixed count of them."""

from array import array
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from workbench.t3.traces.span import Span

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

MOST_SPANS = 1_000_000  # four times what T3's eleven files hold
MOST_NAMES, OTHER = 5000, "(other)"
_WIDTH = len(Span._fields)


class Numbering(dict[str, int]):
    """Gives each text a number. The empty one is 0, and those past the limit share one."""

    def __init__(self) -> None:
        super().__init__({"": 0})

    def __missing__(self, text: str) -> int:
        return self.setdefault(text if len(self) <= MOST_NAMES else OTHER, len(self))


@dataclass(frozen=True)
class Spans:
    """In order of their starts; of two that start together, the longer is first."""

    id: Ints
    parent_id: Ints
    start: Ints
    end: Ints
    has_failed: Ints
    operation: Ints  # these three are places in the lists below
    statement: Ints
    thread: Ints
    operations: list[str]
    statements: list[str]
    threads: list[str]

    def __len__(self) -> int:
        return len(self.id)

    def named(self, *names: str) -> Flags:
        flags: Flags = np.array([each in names for each in self.operations])[self.operation]
        return flags


class Collector:
    def __init__(self) -> None:
        self.dropped = self.repeated = 0
        self._cells = array("q")
        self._operations, self._statements, self._threads = Numbering(), Numbering(), Numbering()

    def add(self, span: Span) -> None:
        if len(self._cells) >= MOST_SPANS * _WIDTH:
            self.dropped += MOST_SPANS // 10
            del self._cells[: MOST_SPANS // 10 * _WIDTH]
        self._cells.extend(span[:5])
        self._cells.append(self._operations[span.operation])
        self._cells.append(self._statements[span.statement])
        self._cells.append(self._threads[span.thread])

    def finish(self) -> Spans:
        rows = np.frombuffer(self._cells, np.int64).reshape(-1, _WIDTH)
        id, start, end = rows[:, 0], rows[:, 2], rows[:, 3]
        by_id = np.lexsort((start, id))
        is_first = np.ones(len(rows), bool)  # a file may be there twice, once gzipped
        is_first[by_id[1:]] = (np.diff(id[by_id]) != 0) | (np.diff(start[by_id]) != 0)
        order = np.lexsort((-end, start))
        order = order[is_first[order]]
        self.repeated, self._cells = len(rows) - len(order), array("q")
        columns = {name: rows[order, place] for place, name in enumerate(Span._fields)}
        return Spans(
            **columns,
            operations=list(self._operations),
            statements=list(self._statements),
            threads=list(self._threads),
        )
