"""What a replay costs, and the one number by which two replays are ranked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

# About what each takes in time, in VM steps, where the disk is no bottleneck.
STEPS_PER_PAGE, _WAL_BYTES_PER_STEP = 20, 10
LEAST_GAIN = 0.01  # of the overall cost, for a change to be worth making
ENOUGH = 0.95  # of a fix's gain, for a cheaper or safer one to be advised in its place


@dataclass(frozen=True)
class Costs:
    """None is for what was not counted."""

    statements: int
    rows_read: int
    vm_steps: int
    pages_touched: int | None
    wal_bytes: int | None
    page_reads: int | None  # with the cache off, where `pages_touched` cannot be had

    @property
    def overall(self) -> int:
        pages, written = self.pages_touched or self.page_reads or 0, self.wal_bytes or 0
        return self.vm_steps + pages * STEPS_PER_PAGE + written // _WAL_BYTES_PER_STEP

    def beats(self, other: "Costs") -> bool:
        return self.overall < other.overall * (1 - LEAST_GAIN)


@dataclass(frozen=True)
class Totals(Costs):
    file_bytes: int  # of the databases at the end, less their free pages


def total_of(parts: Sequence[Costs], file_bytes: int) -> Totals:
    sums: dict[str, Any] = {
        name: None if first is None else sum(getattr(part, name) for part in parts)
        for name, first in vars(parts[0]).items()
    }
    return Totals(**sums, file_bytes=file_bytes)
