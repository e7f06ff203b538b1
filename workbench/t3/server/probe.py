"""Our end of the script that is preloaded into the server."""

import time
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Event
from typing import Any

import psutil

from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.server.faults import ServerFault, patience_seconds
from workbench.t3.server.switchboard import Line

TIMER_TABLE = "scheduled_tasks"  # which v2 polls every five seconds, whatever else it does
_POLL_SECONDS, _QUIET_POLLS, _MOST_BUSY = 0.1, 3, 0.1


class Probe:
    def __init__(self) -> None:
        self.blocked_hosts: list[str] = []
        self._line: Line | None = None
        self._answers: SimpleQueue[Json | None] = SimpleQueue()
        self._has_called = Event()

    def serve(self, line: Line) -> None:
        self._line = line
        self._has_called.set()
        try:
            for answer in line:
                self._answers.put(answer)
        finally:
            self._answers.put(None)

    def ask(self, question: str, given: object = None, *, patience: float = 1) -> Any:
        if not self._has_called.wait(2) or self._line is None:
            raise ServerFault("opened no database through Node's SQLite, so nothing can be counted")
        self._line.send({"question": question, "given": given})
        try:
            answer = self._answers.get(timeout=patience * patience_seconds())
        except Empty:
            raise TimeoutError from None
        if answer is None:
            raise ConnectionError
        return answer.get("answer")

    def wait_until_idle(self, pid: int) -> None:
        """The last event is not the last work: reactors, Git and file writes may follow it."""
        deadline, quiet, before = time.monotonic() + patience_seconds(), 0, self.ask("activity")
        while quiet < _QUIET_POLLS:
            if time.monotonic() > deadline:
                raise ServerFault(
                    f"was still busy after {patience_seconds():g} s with nothing to do"
                )
            time.sleep(_POLL_SECONDS)
            now = self.ask("activity")
            is_quiet = now["statements"] == before["statements"] and now["busy"] < _MOST_BUSY
            is_quiet = is_quiet and not now["fileRequests"] and not _waits_for_a_child(pid)
            quiet, before = quiet + 1 if is_quiet else 0, now
        self.blocked_hosts = before["blocked"]


def _waits_for_a_child(pid: int) -> bool:
    """The stand-in, and any other helper that stays, is no sign of work."""
    with suppress(psutil.Error):
        return any(
            time.time() - child.create_time() < 5
            and child.status() != psutil.STATUS_ZOMBIE
            and not any(word.endswith("relay.py") for word in child.cmdline())
            for child in psutil.Process(pid).children()
        )
    return True  # one ended while we looked
