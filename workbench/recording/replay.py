"""Running a program's calls again, on copies of its databases."""

import sqlite3
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Generic, TypeVar

from workbench.probes.python.installation import watching
from workbench.probes.python.sink import Sink, StatementInfo, shape_of
from workbench.probes.sql_trace import Call
from workbench.recording.call_log import Entry, Value, bound, statements_of, value_of
from workbench.sqlite.files import use_node_defaults
from workbench.sqlite.fingerprint import fingerprint, refused
from workbench.sqlite.text import verb_of

# A connection that stands for one of a program's, and can write only to its own copy.

FAULTS = (sqlite3.Error, ValueError, OverflowError)
_IGNORED_PRAGMAS = (
    *("busy_timeout", "synchronous", "query_only"),
    *("temp_store_directory", "data_store_directory", "lock_proxy_file"),
    *("soft_heap_limit", "hard_heap_limit"),
)
# What follows these in a message stood where only a name can.
_ERRORS_OF_A_NAME = tuple(
    f"no such {kind}: "
    for kind in ("table", "view", "index", "trigger", "function", "module", "collation sequence")
)


def stay_in_the_copy(action: int, first: str | None, second: str | None, *_: object) -> int:
    if action == sqlite3.SQLITE_ATTACH and first not in ("", ":memory:"):  # VACUUM INTO too
        return sqlite3.SQLITE_DENY
    sets_a_pragma = action == sqlite3.SQLITE_PRAGMA and second is not None
    is_ignored = sets_a_pragma and str(first).lower() in _IGNORED_PRAGMAS
    return sqlite3.SQLITE_IGNORE if is_ignored else sqlite3.SQLITE_OK


def cause_of(fault: Exception) -> str:
    """SQLite's own message if it is of a kind that cannot quote a value, and else its code."""
    text, code = str(fault), getattr(fault, "sqlite_errorname", "")
    if code == "SQLITE_AUTH":
        return "it names another file"
    is_of_a_name = text.partition(": ")[2].replace(".", "_").isidentifier()
    if is_of_a_name and text.startswith(_ERRORS_OF_A_NAME):
        return text
    return code or type(fault).__name__


def is_locked(fault: Exception) -> bool:
    return getattr(fault, "sqlite_errorname", "").startswith("SQLITE_BUSY")


class Replica:
    def __init__(self, uri: str, *, foreign_keys: bool, cached_statements: int = 128) -> None:
        self.db = sqlite3.connect(
            uri, uri=True, timeout=0, isolation_level=None, cached_statements=cached_statements
        )
        self.db.execute(f"PRAGMA foreign_keys = {int(foreign_keys)}")
        with suppress(sqlite3.Error):  # the program will find that it is no database, too
            use_node_defaults(self.db)
            self.db.execute("PRAGMA synchronous = OFF")
        self.db.set_authorizer(stay_in_the_copy)
        # What the program's own functions answered in the statement under way, by name and input.
        self.answers: dict[str, dict[tuple[Value, ...], deque[Value | Exception]]] = {}
        self.called: Callable[[str, bool], None] = lambda name, is_known: None

    def define(self, name: str, *, is_deterministic: bool) -> None:
        answer = partial(self._answer, name)
        self.db.create_function(name, -1, answer, deterministic=is_deterministic)

    def expect(self, name: str, given: tuple[Value, ...], answer: Value | Exception) -> None:
        self.answers.setdefault(name, {}).setdefault(given, deque()).append(answer)

    def _answer(self, name: str, *given: Value) -> Value:
        """For an input that the program never had, any of its answers has to do."""
        known = self.answers.get(name, {})
        self.called(name, given in known)
        answers = known.get(given) or next(iter(known.values()))
        answer = answers.popleft() if len(answers) > 1 else answers[0]
        if isinstance(answer, Exception):
            raise answer
        return answer


# Two processes may reach the call log in another order than they reached the database.

T = TypeVar("T")


class Locked(Exception):
    """Another connection's commit came first, but was written to the call log later."""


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


# Runs a call log again on its copies of the databases, to count what Node cannot.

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


@dataclass
class _Query:
    """A statement that has started."""

    entry: Entry
    cursor: sqlite3.Cursor | None
    call: Call | None
    fault: Exception | None
    rows: int = 0  # that the program has read
    bytes: int = 0
    read: int = 0  # here
    meanwhile: Counter[str] = field(default_factory=Counter)


@dataclass
class _Connection:
    replica: Replica
    is_nodes: bool  # Python counts for itself, but may write what Node reads
    queries: dict[int, _Query] = field(default_factory=dict)
    has_failed: bool = False  # in the script under way


class Replay:
    def __init__(self, folder: Path) -> None:
        self._folder, self._meter = folder, _Meter()
        self._connections: dict[str, _Connection] = {}
        self._order = LockOrder(self._step)
        self._done: list[Replayed] = []
        self._callers: dict[int, str] = {}  # the latest, by the hash of a statement's text
        self._has_counted = False

    @property
    def unseen(self) -> dict[str, str]:
        return self._meter.unseen if self._has_counted else {}

    def advance(self, entries: Iterable[Entry]) -> Iterator[Replayed | Entry]:
        """Entries that are about no statement pass through, in their place."""
        with watching(self._meter, ()):
            for entry in entries:
                if entry["op"] == "open":
                    self._open(entry)
                if entry["op"] in ("open", "driver", "unseen"):
                    yield entry
                elif entry.get("connection") in self._connections:
                    self._add(entry)
                    yield from self._take()

    def finish(self) -> Iterator[Replayed]:
        with watching(self._meter, ()):
            for name in self._connections.keys() - self._order.waiting.keys():
                self._order.add(name, {"op": "close", "connection": name})
            self._order.finish()
        yield from self._take()

    def close(self) -> None:
        for connection in self._connections.values():
            connection.replica.db.close()

    def _add(self, entry: Entry) -> None:
        if "sql" in entry:
            entry = {**entry, "caller": self._caller(entry)}
        for each in statements_of(entry):
            if each.get("refused") and each.get("piece"):
                reason = "a script failed, as on a lock, and Node does not say how far it had got"
                self._meter.miss(("statements", *_REPLAYED), reason)
                break
            self._order.add(entry["connection"], each)

    def _take(self) -> list[Replayed]:
        done, self._done = self._done, []
        return done

    def _open(self, entry: Entry) -> None:
        copy = entry["copy"]
        uri = (self._folder / Path(copy).name).as_uri() if copy else ":memory:"
        replica = Replica(uri, foreign_keys=entry["foreignKeys"])
        replica.db.text_factory = bytes
        self._connections[entry["connection"]] = _Connection(replica, "node" in entry)
        if "node" in entry:
            self._meter.addresses.add(id(replica.db))

    def _step(self, entry: Entry) -> None:
        connection = self._connections[entry["connection"]]
        replica = connection.replica
        match entry["op"]:
            case "run":
                if entry.get("piece") and entry.get("failed") and connection.has_failed:
                    return
                query = self._start(replica, entry)
                connection.has_failed = query.fault is not None
                connection.queries[entry.get("cursor", 0)] = query
                if "cursor" not in entry:
                    self._fetch(connection, entry | {"dropped": True})
            case "fetch":
                self._fetch(connection, entry)
            case "function":
                replica.define(entry["name"], is_deterministic=entry["deterministic"])
            case "answer":
                given = tuple(map(value_of, entry["given"]))
                answer = RuntimeError() if entry.get("failed") else value_of(entry["values"][0])
                replica.expect(entry["name"], given, answer)
            case "gap":
                self._meter.miss(_REPLAYED, f"{entry['name']} cannot be replayed")
            case "close":
                for cursor in list(connection.queries):
                    self._fetch(connection, {"cursor": cursor, "rows": 0, "dropped": True})
                self._check_size(replica, entry)
                self._meter.addresses.discard(id(replica.db))
                self._connections.pop(entry["connection"]).replica.db.close()

    def _start(self, replica: Replica, entry: Entry) -> _Query:
        self._meter.call = None
        if entry.get("refused"):  # here it would succeed, and change the copy
            return _Query(entry, None, None, None)
        try:
            cursor = replica.db.execute(*bound(entry))
        except FAULTS as fault:
            if is_locked(fault) and self._order.may_wait and not entry.get("failed"):
                raise Locked from None
            return _Query(entry, None, self._meter.call, fault)
        return _Query(entry, cursor, self._meter.call, None)

    def _fetch(self, connection: _Connection, entry: Entry) -> None:
        query = connection.queries[entry.get("cursor", 0)]
        if entry.get("failed"):
            query.entry = {**query.entry, "failed": True}
        query.rows += entry["rows"]
        query.bytes += entry.get("bytes", 0)
        # Python reads one row ahead of those that it is asked for.
        wanted = None if entry.get("finished") else max(query.rows - 1 - query.read, 0)
        try:
            query.read += sum(1 for _ in islice(query.cursor or (), wanted))
        except FAULTS as fault:
            query.fault = fault
        if entry.get("finished") or entry.get("dropped"):
            del connection.queries[entry.get("cursor", 0)]
            if query.cursor is not None:
                query.cursor.close()
            if not connection.queries:
                connection.replica.answers.clear()
            if connection.is_nodes:
                self._report(connection, query, is_whole=bool(entry.get("finished")))

    def _report(self, connection: _Connection, query: _Query, *, is_whole: bool) -> None:
        entry, fault = query.entry, query.fault
        if not (shape := shape_of(entry["sql"])):
            return
        has_failed = entry.get("failed")
        call = query.call or Call(StatementInfo(fingerprint(entry["sql"]), (), ""), 0)
        # Only a script's text can fail before Node's SQLite has taken it for a statement.
        if has_failed and "piece" in entry and query.cursor is None and not call.vm_steps:
            call = Call(StatementInfo(refused(entry["sql"], str(fault)), (), ""), 0)
        statement = replace(call.statement, caller=entry["caller"])
        call = replace(call, statement=statement, rows_read=query.rows, bytes_read=query.bytes)
        is_compared = is_whole and not fault and not has_failed and "piece" not in entry
        differs = is_compared and query.read != query.rows and verb_of(shape) != "PRAGMA"
        error = cause_of(fault) if fault and not has_failed else ""
        self._done.append(Replayed(call, error, differs, entry.get("within", ""), query.meanwhile))
        self._has_counted = True
        for reading in connection.queries.values():
            reading.meanwhile[statement.fingerprint] += 1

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

    def _caller(self, entry: Entry) -> str:
        key = hash(entry["sql"])
        if "caller" not in entry:
            return self._callers.get(key, "")
        if key in self._callers or len(self._callers) < _MOST_CALLERS:
            self._callers[key] = entry["caller"]
        return entry["caller"]
