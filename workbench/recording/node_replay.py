"""Counts what Node cannot, by replaying its calls under the Python probe, one result for each."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

from workbench.base.text import counted, some
from workbench.probes.python.collector import Collector
from workbench.probes.python.installation import watching
from workbench.probes.python.statement_info import StatementInfo, shape_of
from workbench.probes.sql_trace import Call
from workbench.recording.call_log import Entry, bound
from workbench.recording.replay import Answers, Digest, Replay
from workbench.recording.replica import Replica
from workbench.recording.steps import FAILED_SCRIPT, UNCOUNTED, LoggedConnection, StepWriter
from workbench.sqlite.fingerprint import fingerprint, refused
from workbench.sqlite.text import verb_of

_MOST_NAMED = 3
_MOST_CALLERS = 20_000
_REPLAYED = ("vm_steps", "pages_touched")
_SIZE_NOISE, _SIZE_NOISE_PAGES = 0.1, 2


@dataclass(frozen=True)
class Replayed:
    """One statement. Its rows and bytes are the program's own, and the rest is the replay's."""

    call: Call
    error: str = ""  # why it did not run here, as it did there
    differs: bool = False  # whether it gave another number of rows
    within: str = ""  # the program's own name for what it was doing
    meanwhile: Counter[str] = field(default_factory=Counter)  # calls while its rows were read


@dataclass(slots=True)
class _NodeCall(Answers):
    entry: Entry = field(default_factory=Entry)  # with the rows and ending of all its fetches
    measured: Call | None = None
    message: str = ""  # SQLite's, if it failed here. It may quote a value
    meanwhile: Counter[str] = field(default_factory=Counter)


class _ProbeMeter(Collector):
    def __init__(self) -> None:
        super().__init__()
        self.addresses: set[int] = set()
        self.unseen: dict[str, str] = {}
        self._running = _NodeCall()

    def turn_to(self, tally: _NodeCall) -> None:
        self._running = tally

    def read_last(self, cursor: sqlite3.Cursor, digest: Digest) -> None:
        """It stays unread: the rows that count are the program's own."""

    def wants(self, address: int) -> bool:
        return address in self.addresses

    def begin(self, statement: StatementInfo) -> Call:
        call = self._running.measured = Call(statement, 0)
        return call

    def miss(self, metrics: Iterable[str], reason: str) -> None:
        self.unseen |= dict.fromkeys(metrics, reason)

    def other_driver(self, module: str) -> None: ...


class _Writer(StepWriter):
    """Each call of Node's has a number. Python counts its own, but may write what Node reads."""

    def __init__(self, meter: _ProbeMeter) -> None:
        super().__init__()
        self.calls = {UNCOUNTED: _NodeCall()}  # until each is reported
        self._meter, self._numbers = meter, count(UNCOUNTED + 1)
        self._callers: dict[int, str] = {}  # the latest, by the hash of a statement's text

    def enter(self, entry: Entry) -> None:
        if entry["op"] == "gap" and entry.get("connection") in self._connections:
            self._meter.miss(_REPLAYED, f"{entry['name']} cannot be replayed")
        super().enter({**entry, "caller": self._caller(entry)} if "sql" in entry else entry)

    def _statement(
        self, connection: LoggedConnection, entry: Entry, *, is_skipped: bool
    ) -> tuple[int, str, Any]:
        number = UNCOUNTED
        if connection.is_nodes and shape_of(entry["sql"]):
            number = next(self._numbers)
            self.calls[number] = _NodeCall(entry={**entry, "rows": 0, "bytes": 0})
        return number, *bound(entry)

    def _entered(
        self, connection: LoggedConnection, number: int, entry: Entry, *, ends: bool
    ) -> None:
        if number == UNCOUNTED:
            return
        whole = self.calls[number].entry
        whole["rows"] += entry["rows"]
        whole["bytes"] += entry.get("bytes", 0)
        whole["failed"] = bool(whole.get("failed") or entry.get("failed"))
        whole["finished"] = bool(entry.get("finished"))
        if ends:
            self._emit("report", connection, number)

    def _lost_a_script(self) -> None:
        self._meter.miss(("statements", *_REPLAYED), FAILED_SCRIPT)

    def _caller(self, entry: Entry) -> str:
        key = hash(entry["sql"])
        if "caller" not in entry:
            return self._callers.get(key, "")
        if key in self._callers or len(self._callers) < _MOST_CALLERS:
            self._callers[key] = entry["caller"]
        return entry["caller"]


class NodeReplay(Replay[_NodeCall]):
    """It changes the copies in the folder, and can follow a call log that is still growing."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._meter = folder, _ProbeMeter()
        self._writer = _Writer(self._meter)
        super().__init__(self._writer.calls, reads_names=False)
        self._handlers["report"] = self._report
        self._done: list[Replayed] = []
        self._has_counted = False

    @property
    def unseen(self) -> dict[str, str]:
        return self._meter.unseen if self._has_counted else {}

    def advance(self, entries: Iterable[Entry]) -> Iterator[Replayed | Entry]:
        """Entries that are about no statement pass through, in their place."""
        with watching(self._meter, ()):
            for entry in entries:
                self._writer.enter(entry)
                self.run(self._writer.take())
                yield from self._take()
                if entry["op"] in ("open", "driver", "unseen"):
                    yield entry

    def finish(self) -> Iterator[Replayed]:
        with watching(self._meter, ()):
            self._writer.close_all()
            self.run(self._writer.take())
            self.stop_waiting()
        yield from self._take()

    def close(self) -> None:
        for connection in self._connections.values():
            connection.db.close()

    def _take(self) -> list[Replayed]:
        done, self._done = self._done, []
        return done

    def _connect(self, name: str, opening: Entry) -> tuple[Replica, _ProbeMeter]:
        copy = opening["copy"]
        uri = (self._folder / Path(copy).name).as_uri() if copy else ":memory:"
        replica = Replica(uri, foreign_keys=opening["foreignKeys"])
        replica.db.text_factory = bytes
        if "node" in opening:
            self._meter.addresses.add(id(replica.db))
        return replica, self._meter

    def _disconnect(self, name: str, closing: Entry) -> None:
        connection = self._connections[name]
        self._check_size(connection.replica, closing)
        self._meter.addresses.discard(id(connection.db))
        connection.db.close()

    def _failed(self, tally: _NodeCall, fault: Exception, *, was_expected: bool) -> None:
        super()._failed(tally, fault, was_expected=was_expected)
        tally.message = str(fault)

    def _report(self, name: str, number: int, *_: object) -> None:
        ours = self._writer.calls.pop(number)
        if not ours.calls:  # its script had failed before it
            return
        entry, has_failed = ours.entry, ours.entry["failed"]
        call = ours.measured or Call(StatementInfo(fingerprint(entry["sql"]), (), ""), 0)
        # Only a script's text can fail before Node's SQLite has taken it for a statement.
        was_stopped = ours.message or entry.get("refused")
        if has_failed and "piece" in entry and was_stopped and not call.vm_steps:
            call = Call(StatementInfo(refused(entry["sql"], ours.message), (), ""), 0)
        statement = replace(call.statement, caller=entry["caller"])
        call = replace(
            call, statement=statement, rows_read=entry["rows"], bytes_read=entry["bytes"]
        )
        is_compared = entry["finished"] and not (ours.failures or has_failed or "piece" in entry)
        differs = is_compared and ours.rows != entry["rows"] and verb_of(entry["sql"]) != "PRAGMA"
        error = "" if has_failed else ours.error
        self._done.append(Replayed(call, error, differs, entry.get("within", ""), ours.meanwhile))
        self._has_counted = True
        for query in self._connections[name].queries.values():
            query.tally.meanwhile[statement.fingerprint] += 1

    def _check_size(self, replica: Replica, closing: Entry) -> None:
        """A copy that ends at another size than the real file has missed someone's writes."""
        with suppress(sqlite3.Error, KeyError):
            size = closing["size"]
            replica.db.rollback()
            (ours,) = replica.db.execute("PRAGMA page_count").fetchone()
            theirs = size / replica.db.execute("PRAGMA page_size").fetchone()[0]
            if abs(ours - theirs) > _SIZE_NOISE_PAGES + _SIZE_NOISE * theirs:
                reason = "something other than Node wrote to a database while Node had it open"
                self._meter.miss(_REPLAYED, reason)


def unreplayed(errors: Counter[str]) -> str:
    calls, named = counted(errors.total(), "call"), some(list(errors), _MOST_NAMED)
    return f"{calls} of Node's could not be replayed on SQLite {sqlite3.sqlite_version}: {named}"


def diverged(differing: Counter[str]) -> str:
    return (
        f"VM steps and pages are approximate: {counted(differing.total(), 'call')} gave another "
        f"number of rows when replayed: {some(list(differing), _MOST_NAMED)}."
    )
