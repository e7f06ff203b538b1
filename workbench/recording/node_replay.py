"""Counts what Node cannot, by replaying its calls under the Python probe, one result for each."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from ctypes import c_void_p
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

from workbench.base.text import counted, some
from workbench.probes.python.collector import Collector, Locked, Transaction
from workbench.probes.python.cpython import handle_of
from workbench.probes.python.installation import watching
from workbench.probes.python.library import READING, library
from workbench.probes.python.statement_info import StatementInfo, shape_of
from workbench.probes.python.watch import name_of, new_run
from workbench.probes.sql_trace import Call
from workbench.recording.call_log import Entry, bound
from workbench.recording.replay import Answers, Digest, Replay
from workbench.recording.replica import Replica
from workbench.recording.steps import FAILED_SCRIPT, UNCOUNTED, LoggedConnection, StepWriter
from workbench.sqlite.fingerprint import fingerprint, refused
from workbench.sqlite.text import split_script, verb_of

_MOST_NAMED = 3
_MOST_CALLERS = 20_000
REPLAYED = ("vm_steps", "pages_touched", "commits", "wal_bytes")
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
    """What belongs to no one call is passed on, with the program's own callers and times."""

    def __init__(self, onward: Collector | None) -> None:
        super().__init__()
        self.onward, self.wants_signs = onward, onward is not None
        self.entry, self.in_memory = Entry(), set[str]()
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

    def caller(self, *, is_patient: bool = False) -> str:
        return (self._running.entry or self.entry).get("caller", "") if self.onward else ""

    def clock(self, is_an_end: bool) -> int:
        return (self.entry.get("at", 0) + is_an_end * self.entry.get("took", 0)) * 10**6

    def transaction(self, opener: StatementInfo, writer: StatementInfo, it: Transaction) -> None:
        if self.onward:
            is_in_memory = Path(it.file).name in self.in_memory
            it = it._replace(file="", wal_bytes=0) if is_in_memory else it
            self.onward.transaction(opener, writer, it)

    def failed(self, statement: StatementInfo, locked: Locked | None) -> None:
        """Those that count are the program's own."""

    def add(self, statement: StatementInfo, sign: str, amount: int) -> None:
        if self.onward:
            self.onward.add(statement, sign, amount)

    def triggered(self, statement: StatementInfo, trigger: str, pages: int, steps: int) -> None:
        if self.onward:
            self.onward.triggered(statement, trigger, pages, steps)

    def costly(
        self, statement: StatementInfo, steps: int, offset: int, schema: Sequence[str]
    ) -> None:
        if self.onward:
            self.onward.costly(statement, steps, offset, schema)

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
            self._meter.miss(REPLAYED, f"{entry['name']} cannot be replayed")
        if "sql" in entry:
            entry = self._meter.entry = {**entry, "caller": self._caller(entry)}
        super().enter(entry)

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
        self._meter.miss(("statements", *REPLAYED), FAILED_SCRIPT)

    def _caller(self, entry: Entry) -> str:
        key = hash(entry["sql"])
        if "caller" not in entry:
            return self._callers.get(key, "")
        if key in self._callers or len(self._callers) < _MOST_CALLERS:
            self._callers[key] = entry["caller"]
        return entry["caller"]


class NodeReplay(Replay[_NodeCall]):
    """It changes the copies in the folder, and can follow a call log that is still growing."""

    def __init__(self, folder: Path, onward: Collector | None = None) -> None:
        """`onward` hears of transactions, failures and signs of waste."""
        self._folder, self._meter = folder, _ProbeMeter(onward)
        self._files: dict[str, str] = {}  # of Node's connections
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
                if entry.get("failed") and entry["op"] != "answer":
                    self._tell_of_failure(entry)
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

    def _tell_of_failure(self, entry: Entry) -> None:
        name, onward, functions = entry["connection"], self._meter.onward, library()
        if not (onward and name in self._files and name in self._connections):
            return
        first = next(filter(verb_of, split_script(entry.get("sql", ""))), "")
        shown = name_of(new_run(first)) if first else "(a query that was being read)"
        if entry["op"] == "script" and not entry.get("locked"):  # and so may not even be SQL
            shown = "(a statement of a script)"
        locked = None
        if entry.get("locked"):
            handle = c_void_p(handle_of(self._connections[name].db))
            state = functions and functions.state and functions.state(handle, None)
            locked = Locked(self._files[name], was_reading=state == READING)
        onward.failed(StatementInfo(shown, (), self._meter.entry.get("caller", "")), locked)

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
            self._files[name] = str((self._folder / Path(copy).name).resolve()) if copy else ""
            self._meter.in_memory |= {Path(copy).name} if copy and opening.get("memory") else set()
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
        statement = call.statement.called_by(entry["caller"])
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
                self._meter.miss(REPLAYED, reason)


def unreplayed(errors: Counter[str]) -> str:
    calls, named = counted(errors.total(), "call"), some(list(errors), _MOST_NAMED)
    return f"{calls} of Node's could not be replayed on SQLite {sqlite3.sqlite_version}: {named}"


def diverged(differing: Counter[str]) -> str:
    return (
        f"VM steps and pages are approximate: {counted(differing.total(), 'call')} gave another "
        f"number of rows when replayed: {some(list(differing), _MOST_NAMED)}."
    )
