"""Ctrl-C for SQL that would run for hours. Python hears no signal until a statement returns."""

import sqlite3
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from threading import Lock
from typing import TypeVar

T = TypeVar("T")
_POLL_SECONDS = 0.05


class Stopper:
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
