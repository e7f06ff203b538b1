"""Stopping SQL that would run for hours. Python hears no signal until a statement returns.

A `Stopper` does it from another thread, and adds nothing to a statement, so measured SQL can use
it. `checking` does it from within, for work that must stay in its own thread.
"""

import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from threading import Lock
from typing import TypeVar

T = TypeVar("T")
_POLL_SECONDS = 0.05


class Stopper:
    """`stop` interrupts each connection that it watches, and makes `check` raise."""

    def __init__(self) -> None:
        self._connections: set[sqlite3.Connection] = set()
        self._lock = Lock()  # interrupting a connection while it closes would crash
        self._is_stopping = False

    def watch(self, connection: sqlite3.Connection) -> sqlite3.Connection:
        with self._lock:
            self._connections.add(connection)
        return connection

    def close(self, connection: sqlite3.Connection) -> None:
        with self._lock:
            self._connections.discard(connection)
        connection.close()

    def check(self) -> None:
        if self._is_stopping:
            raise CancelledError

    def stop(self) -> None:
        self._is_stopping = True
        with self._lock:
            for connection in self._connections:
                connection.interrupt()


def stoppable(work: Callable[[Stopper], T]) -> T:
    """Do the work in another thread, which leaves this one free to hear Ctrl-C."""
    stopper = Stopper()
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work, stopper)
        try:
            while not wait([future], _POLL_SECONDS).done:
                pass
        finally:
            while not future.done():
                stopper.stop()
                wait([future], _POLL_SECONDS)
        return future.result()


@contextmanager
def checking(
    db: sqlite3.Connection, should_stop: Callable[[], bool], steps: int = 20_000
) -> Iterator[None]:
    """Asks every so many VM steps, which also lets Python hear a signal.

    sqlite3 swallows what the signal raises. Either way the statement fails, as `is_interrupted`.
    """
    db.set_progress_handler(should_stop, steps)
    try:
        yield
    finally:
        with suppress(sqlite3.ProgrammingError):  # the block closed it
            db.set_progress_handler(None, 0)


def is_interrupted(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorname", None) == "SQLITE_INTERRUPT"
