"""The time probe. Other probes slow the work down, so never attach one at the same time."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter_ns


class Timer:
    def __init__(self) -> None:
        self.samples_ns: list[int] = []

    @contextmanager
    def sample(self, operations: int = 1) -> Iterator[None]:
        """Add one sample: the block's time, divided among its operations."""
        started = perf_counter_ns()
        yield
        self.samples_ns.append((perf_counter_ns() - started) // operations)
