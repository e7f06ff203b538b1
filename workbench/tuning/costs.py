"""What a replay costs, and the one number by which two replays are ranked."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

# About what each takes in time, in VM steps, where the disk is no bottleneck.
STEPS_PER_PAGE, WAL_BYTES_PER_STEP = 20, 10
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
        pages, written = self.pages_touched * STEPS_PER_PAGE, self.wal_bytes // WAL_BYTES_PER_STEP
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
