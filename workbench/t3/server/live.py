"""A server that is up: what it is, and the count of what it does in a window of time."""

import sqlite3
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Event
from typing import Any

import psutil

from workbench.probes.disk import DiskWrites, record_wal_from_outside
from workbench.probes.sql_trace import SqlTrace, gaps
from workbench.recording.call_log import CallLogReader
from workbench.recording.folder import excerpt
from workbench.recording.node_replay import NodeReplay, Replayed, diverged, unreplayed
from workbench.results.environment import REPLAY_SQLITE
from workbench.sqlite.fingerprint import abbreviate
from workbench.sqlite.text import mentions
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.server.client import LiveClient
from workbench.t3.server.codex import Codex
from workbench.t3.server.control_socket import Line
from workbench.t3.server.faults import ServerFault, patience_seconds

# Our end of the script that is preloaded into the server.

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


# A server that is up.

_MOST_CALLERS = 3


@dataclass
class Window:
    trace: SqlTrace = field(default_factory=SqlTrace)
    disk: DiskWrites | None = None
    sequences: range = range(0)  # of the events that were stored in it


class LiveServer:
    def __init__(
        self,
        client: LiveClient,
        codex: Codex,
        probe: Probe,
        call_log: Path,
        workspace: Path,
    ) -> None:
        self.client, self.codex, self.probe, self.workspace = client, codex, probe, workspace
        self.remarks: list[str] = []
        self.callers: dict[str, str] = {}  # of the last window's statements: T3's own functions
        self.keeps_in: Path | None = None  # a recording of the last window
        self._about = probe.ask("about")
        self.pid, self.database = int(self._about["pid"]), Path(self._about["file"])
        self._call_log_folder = call_log
        self._call_log, self._replay = CallLogReader(call_log), NodeReplay(call_log)

    @property
    def versions(self) -> dict[str, str]:
        found = {
            name: str(self._about[name])
            for name in ("node", "sqlite", "zlib")
            if name in self._about
        }
        return found | {REPLAY_SQLITE: sqlite3.sqlite_version}

    def require_privacy(self) -> None:
        if self._about.get("telemetry") != "false":
            raise ServerFault("was started with telemetry on")
        with suppress(psutil.AccessDenied):
            for each in psutil.Process(self.pid).net_connections("tcp"):
                if each.status == psutil.CONN_LISTEN and not ip_address(each.laddr[0]).is_loopback:
                    raise ServerFault("listens beyond this machine")

    def wait_until_idle(self) -> None:
        self.probe.wait_until_idle(self.pid)

    def copy_database(self, target: Path) -> None:
        self.wait_until_idle()
        with closing(self.connect()) as source, closing(sqlite3.connect(target)) as copy:
            source.backup(copy)

    def connect(self) -> sqlite3.Connection:
        return sqlite3.connect(f"{self.database.as_uri()}?mode=ro", uri=True)

    @contextmanager
    def window(self) -> Iterator[Window]:
        """From idle to idle. It is filled in when the block ends."""
        window = Window()
        self.wait_until_idle()
        for _ in self._replayed():
            pass
        before = self._head()
        with self._keeping() as callers:
            with record_wal_from_outside(self.database) as window.disk:
                yield window
                self.wait_until_idle()
            window.sequences = range(before + 1, self._head() + 1)
            self._count(window.trace)
            shapes = {call.statement.fingerprint for call in window.trace.calls}
            callers |= {shape: self.callers.get(abbreviate(shape), "") for shape in shapes}

    def close(self) -> None:
        self._replay.close()

    def _keeping(self) -> AbstractContextManager[dict[str, str]]:
        if self.keeps_in is None:
            return nullcontext({})
        return excerpt(self._call_log_folder, self.keeps_in, self.copy_database, self.versions)

    def _count(self, trace: SqlTrace) -> None:
        errors, differing = Counter[str](), Counter[str]()
        functions: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for each in self._replayed():
            statement = each.call.statement
            if not mentions(statement.fingerprint, TIMER_TABLE):
                trace.calls.append(each.call)
                name = abbreviate(statement.fingerprint)
                errors.update([f"{name} ({each.error})"] if each.error else [])
                differing.update([name] if each.differs else [])
                functions[name].update([each.within] if each.within else [])
        if not trace.calls:
            raise ServerFault("ran no SQL that could be seen")
        self.callers = {
            name: "; ".join(function for function, _ in calls.most_common(_MOST_CALLERS))
            for name, calls in functions.items()
            if calls
        }
        trace.unseen |= self._replay.unseen
        if errors:
            trace.unseen |= dict.fromkeys(("vm_steps", "pages_touched"), unreplayed(errors))
        self.remarks += [*gaps(trace.unseen), *([diverged(differing)] if differing else [])]

    def _replayed(self) -> Iterator[Replayed]:
        found = self._replay.advance(self._call_log.new_entries())
        return (each for each in found if isinstance(each, Replayed))

    def _head(self) -> int:
        with closing(self.connect()) as db, suppress(sqlite3.OperationalError):
            return int(
                db.execute("SELECT max(sequence) FROM orchestration_events").fetchone()[0] or 0
            )
        return 0
