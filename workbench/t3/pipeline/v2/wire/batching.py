"""Holding values back for a moment, so that only the last for each key is passed on."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from workbench.t3.pipeline.clock import Cancel, Timer

T = TypeVar("T")


class Batcher(Generic[T]):
    def __init__(
        self, timer: Timer, seconds: float, most: int, deliver: Callable[[list[T]], object]
    ) -> None:
        self._timer, self._seconds, self._most, self._deliver = timer, seconds, most, deliver
        self._held: dict[Hashable, T] = {}
        self._added = 0
        self._cancel: Cancel | None = None

    def add(self, key: Hashable, value: T) -> None:
        self._held.pop(key, None)  # survivors keep the order of their own arrival
        self._held[key] = value
        self._added += 1
        if self._added >= self._most:
            self.flush()
        elif self._cancel is None:
            self._cancel = self._timer(self._seconds, self.flush)

    def flush(self) -> None:
        if held := self.discard():
            self._deliver(held)

    def discard(self) -> list[T]:
        if self._cancel:
            self._cancel()
        held = list(self._held.values())
        self._held, self._added, self._cancel = {}, 0, None
        return held
