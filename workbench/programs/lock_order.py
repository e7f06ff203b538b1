"""Two processes may reach the journal in another order than they reached the database."""

from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Locked(Exception):
    """Another connection's commit came first, but was written to the journal later."""


class LockOrder(Generic[T]):
    """Runs each connection's steps in order. One that meets a lock waits for the others."""

    def __init__(self, run: Callable[[T], object]) -> None:
        self._run = run
        self.waiting: dict[object, deque[T]] = {}
        self.may_wait = True  # `run` raises `Locked` only while this is so

    def add(self, connection: object, step: T) -> None:
        self.waiting.setdefault(connection, deque()).append(step)
        self._catch_up()

    def finish(self) -> None:
        """Run whatever still waits for a lock, whose holder must have been killed."""
        self.may_wait = False
        self._catch_up()

    def _catch_up(self) -> None:
        has_moved = True
        while has_moved:
            has_moved = False
            for connection, steps in list(self.waiting.items()):
                try:
                    self._run(steps[0])
                except Locked:
                    continue
                steps.popleft()
                has_moved = True
                if not steps:
                    del self.waiting[connection]
