"""Runs a journal again on its copies of the databases, to count what Node cannot."""

import sqlite3
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

from workbench.probes.sqlite.fingerprint import without_quoted
from workbench.probes.sqlite.hub import watching
from workbench.probes.sqlite.settings import use_node_defaults
from workbench.probes.sqlite.sink import Sink
from workbench.probes.sqlite.statements import StatementInfo, shape_of, split_script
from workbench.probes.trace import Call
from workbench.programs.journal import Entry, Value, bound, value_of

_MOST_CALLERS = 20_000
_SIZE_NOISE, _SIZE_NOISE_PAGES = 0.1, 2
_IGNORED_PRAGMAS = ("busy_timeout", "synchronous", "temp_store_directory", "data_store_directory")
_SAFE_ERRORS = ("no such function", "no such module", "no such table", "not authorized")


@dataclass(frozen=True)
class Replayed:
    """One statement. Its rows and bytes are the program's own, and the rest is the replay's."""

    call: Call
    error: str = ""  # why it did not run here, as it did there
    differs: bool = False  # whether it gave another number of rows
    within: str = ""  # the program's own name for what it was doing


class _Meter(Sink):
    def __init__(self) -> None:
        super().__init__()
        self.addresses: set[int] = set()
        self.call: Call | None = None
        self.unseen: dict[str, str] = {}

    def wants(self, address: int) -> bool:
        return address in self.addresses

    def begin(self, statement: StatementInfo) -> Call:
        self.call = Call(statement, 0)
        return self.call

    def miss(self, metrics: Iterable[str], reason: str) -> None:
        self.unseen |= dict.fromkeys(metrics, reason)

    def other_driver(self, module: str) -> None: ...


class _Locked(Exception):
    """Another process's commit came first, but was written to the journal later."""


class _Replica:
    """Stands for one of the program's connections."""

    def __init__(self, folder: Path, opening: Entry) -> None:
        path = folder / Path(copy).name if (copy := opening["copy"]) else ":memory:"
        self.db = sqlite3.connect(path, timeout=0, isolation_level=None)
        self.db.text_factory = bytes
        self.db.execute(f"PRAGMA foreign_keys = {int(opening['foreignKeys'])}")
        with suppress(sqlite3.Error):  # the program will find that it is no database, too
            use_node_defaults(self.db)
            self.db.execute("PRAGMA synchronous = OFF")
        self.db.set_authorizer(_stay_in_the_copy)
        self.waiting: deque[Entry] = deque()
        self.pieces_done = 0  # of a script that had to wait
        self.answers: dict[str, deque[Value]] = {}  # of the program's functions, for the next call

    def define(self, entry: Entry) -> None:
        answers = self.answers[entry["name"]] = deque()
        answer = partial(_next_answer, answers)
        self.db.create_function(entry["name"], -1, answer, deterministic=entry["deterministic"])


def _next_answer(answers: deque[Value], *_: object) -> Value:
    return answers.popleft() if len(answers) > 1 else answers[0]


def _stay_in_the_copy(action: int, first: str | None, *_: object) -> int:
    if action == sqlite3.SQLITE_ATTACH and first not in ("", ":memory:"):  # VACUUM INTO too
        return sqlite3.SQLITE_DENY
    is_ignored = action == sqlite3.SQLITE_PRAGMA and str(first).lower() in _IGNORED_PRAGMAS
    return sqlite3.SQLITE_IGNORE if is_ignored else sqlite3.SQLITE_OK


class Replay:
    def __init__(self, folder: Path) -> None:
        self._folder, self._meter = folder, _Meter()
        self._replicas: dict[str, _Replica] = {}
        self._callers: dict[str, str] = {}

    @property
    def unseen(self) -> dict[str, str]:
        return self._meter.unseen if self._callers else {}

    def advance(self, entries: Iterable[Entry]) -> Iterator[Replayed | Entry]:
        """Entries that are about no statement pass through, in their place."""
        with watching(self._meter, ()):
            for entry in entries:
                if entry["op"] == "open":
                    replica = self._replicas[entry["connection"]] = _Replica(self._folder, entry)
                    self._meter.addresses.add(id(replica.db))
                if entry["op"] in ("open", "driver"):
                    yield entry
                elif entry["connection"] in self._replicas:
                    self._replicas[entry["connection"]].waiting.append(entry)
                    yield from self._catch_up(may_wait=True)

    def finish(self) -> Iterator[Replayed]:
        """Run whatever still waits for a lock, whose holder must have been killed."""
        for replica in self._replicas.values():
            if not replica.waiting:
                replica.waiting.append({"op": "close"})
        with watching(self._meter, ()):
            yield from self._catch_up(may_wait=True)
            yield from self._catch_up(may_wait=False)

    def close(self) -> None:
        for replica in self._replicas.values():
            replica.db.close()

    def _catch_up(self, *, may_wait: bool) -> Iterator[Replayed]:
        has_moved = True
        while has_moved:
            has_moved = False
            for name, replica in [each for each in self._replicas.items() if each[1].waiting]:
                try:
                    yield from self._step(name, replica, may_wait=may_wait)
                except _Locked:
                    continue
                has_moved = True

    def _step(self, name: str, replica: _Replica, *, may_wait: bool) -> Iterator[Replayed]:
        entry = replica.waiting[0]
        match entry["op"]:
            case "run":
                yield from self._statement(replica, entry, may_wait=may_wait)
            case "script":
                for sql in islice(split_script(entry["sql"]), replica.pieces_done, None):
                    piece: Entry = {**entry, "sql": sql, "finished": True}
                    ran = yield from self._statement(replica, piece, may_wait=may_wait)
                    replica.pieces_done += 1
                    if entry.get("failed") and not ran:
                        break
                replica.pieces_done = 0
            case "function":
                replica.define(entry)
            case "answer":
                replica.answers[entry["name"]].append(value_of(entry["values"][0]))
            case "close":
                self._check_size(replica, entry)
                self._meter.addresses.discard(id(replica.db))
                self._replicas.pop(name).db.close()
        replica.waiting.popleft()

    def _statement(
        self, replica: _Replica, entry: Entry, *, may_wait: bool
    ) -> Generator[Replayed, None, bool]:
        """Returns whether it ran."""
        self._meter.call, rows, error = None, entry["rows"], ""
        try:
            with closing(replica.db.execute(*bound(entry))) as cursor:
                # Python reads one row ahead of those that it is asked for.
                wanted = None if entry["finished"] else max(entry["rows"] - 1, 0)
                read = sum(1 for _ in islice(cursor, wanted))
            rows = read if entry["finished"] and entry["op"] == "run" else rows
        except (sqlite3.Error, ValueError, OverflowError) as fault:
            code = getattr(fault, "sqlite_errorname", "") or type(fault).__name__
            if code.startswith("SQLITE_BUSY") and may_wait and not entry.get("failed"):
                raise _Locked from None
            # Any other message might quote a value.
            error = str(fault) if str(fault).startswith(_SAFE_ERRORS) else code
        for answers in replica.answers.values():
            answers.clear()
        if shape := shape_of(entry["sql"]):
            call = self._meter.call or Call(StatementInfo(without_quoted(shape, bool), (), ""), 0)
            statement = replace(call.statement, caller=self._caller(shape, entry))
            call = replace(
                call, statement=statement, rows_read=entry["rows"], bytes_read=entry["bytes"]
            )
            differs = rows != entry["rows"] and not shape.upper().startswith("PRAGMA")
            yield Replayed(
                call, "" if entry.get("failed") else error, differs, entry.get("within", "")
            )
        return not error

    def _check_size(self, replica: _Replica, closing: Entry) -> None:
        """A copy that ends at another size than the real file has missed someone's writes."""
        with suppress(sqlite3.Error, KeyError):
            (ours,), theirs = replica.db.execute("PRAGMA page_count").fetchone(), closing["pages"]
            if abs(ours - theirs) > _SIZE_NOISE_PAGES + _SIZE_NOISE * theirs:
                reason = "something other than Node wrote to a database while Node had it open"
                self._meter.miss(("vm_steps", "pages_touched"), reason)

    def _caller(self, shape: str, entry: Entry) -> str:
        if "caller" in entry and len(self._callers) < _MOST_CALLERS:
            self._callers.setdefault(shape, entry["caller"])
        return self._callers.get(shape, "")
