"""A recording as steps that are quick to play, many times over, from disk."""

import marshal
import sqlite3
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property, lru_cache
from itertools import count, pairwise
from pathlib import Path
from typing import Any

from workbench.base.errors import InputError
from workbench.base.progress import progress_bar
from workbench.base.text import some
from workbench.recording.call_log import CALL_LOG, Entry, bound, statements_of, value_of
from workbench.recording.folder import Recording
from workbench.sqlite.fingerprint import abbreviate, fingerprint, shape
from workbench.sqlite.statements import (
    WRITING_VERBS,
    indexes_named_by,
    pragma_set_by,
    table_written_by,
)
from workbench.sqlite.stopping import Stopper
from workbench.sqlite.text import folded, tokens, verb_of

# A recording in the form that is quickest to play, many times over, from disk.

# What to do, the connection, the statement's number, its SQL, its values, and one more argument.
Step = tuple[int, str, int, str, Any, Any]

UNCOUNTED, BUILD, INNER = range(3)  # numbers that no statement of the program has
CACHED_STATEMENTS = 320  # by each connection. Their counters are read before any can be evicted
_SCHEMA_TABLES = (
    *("SQLITE_MASTER", "SQLITE_SCHEMA", "SQLITE_TEMP_MASTER", "SQLITE_TEMP_SCHEMA"),
    *("SQLITE_STAT1", "SQLITE_STAT4", "DBSTAT"),
)


class Do(IntEnum):
    READ_ALL = 0  # the last argument says whether it failed when it was recorded
    READ_SOME = 1  # so many rows, and whether Node read them
    REPEAT = 2  # for each further set of values
    DISCARD = 3  # its rows, as a script does
    SKIP = 4
    START = 5  # a query that stays open, under this key
    FETCH = 6  # the key, so many rows or all, and whether it ends
    EXPLAIN = 7
    OPEN = 8
    READY = 9  # the program has set its pragmas
    SETTLE = 10  # the schema has changed, or the tables have grown
    CLOSE = 11
    HARVEST = 12
    SET_CLOCK = 13
    DEFINE = 14
    EXPECT = 15
    FORGET = 16


@dataclass
class Statement:
    """Every call of one shape."""

    shape: str
    name: str  # which is safe to show
    caller: str = ""
    rows: int = 0  # that the program read
    last_explained: int = -1
    commits_for: int | None = None  # if it is transaction control: whom its writes are charged to
    stands_in: str = ""  # for what, if it does not run as it was recorded

    @cached_property
    def is_about_the_schema(self) -> bool:
        """Any index changes such an answer."""
        names = (folded(token.name) for token in tokens(self.shape))
        return verb_of(self.shape) in ("PRAGMA", "EXPLAIN") or any(
            name in _SCHEMA_TABLES or name.startswith("PRAGMA_") for name in names
        )


@dataclass
class Tape:
    recording: Recording
    path: Path
    statements: list[Statement] = field(default_factory=list)
    opens: Counter[str] = field(default_factory=Counter)  # by database
    shared: set[str] = field(default_factory=set)  # databases with two connections at once
    gaps: Counter[str] = field(default_factory=Counter)
    functions: set[str] = field(default_factory=set)  # the program's own, folded
    required_indexes: set[str] = field(default_factory=set)  # which its statements name
    steps: int = 0

    def append(self, steps: list[Step]) -> None:
        data = marshal.dumps(steps)
        with self.path.open("ab") as file:
            file.write(len(data).to_bytes(8) + data)
        self.steps += len(steps)

    def chunks(self) -> Iterator[list[Step]]:
        with self.path.open("rb") as file:
            while size := int.from_bytes(file.read(8)):
                yield marshal.loads(file.read(size))


def numbered(number: int, sql: str) -> str:
    """SQLite keeps a statement's text, which is how its counters find their way back."""
    return f"/*{number}*/{sql}"


def ask(db: sqlite3.Connection, sql: str, values: Any = ()) -> list[Any]:
    """Of a replay's database, at no statement's expense."""
    return db.execute(numbered(UNCOUNTED, sql), values).fetchall()


def number_of(sql: bytes) -> int:
    number = sql[2:16].partition(b"*")[0].partition(b" ")[0]
    return int(number) if sql.startswith(b"/*") and number.isdigit() else INNER


# Numbers the statements of a recording, and says what is to run in the place of some.

# A replay sets these for itself. Asking for one gives as many rows as setting it.
_OUR_PRAGMAS = ("journal_mode", "locking_mode", "busy_timeout")
_TRANSACTION_CONTROL = ("BEGIN", "COMMIT", "END", "ROLLBACK", "SAVEPOINT", "RELEASE", "")
_RESERVED = ("(not counted)", "(the change)", "(statements inside virtual tables)")
_MOST_TABLES = 4


class Catalog:
    def __init__(self, callers: dict[str, str]) -> None:
        self.statements = [Statement("", name) for name in _RESERVED]
        self.required_indexes: set[str] = set()
        self._numbers: dict[object, int] = {}
        # The probe has already found out which text in double quotes is a name.
        self._names = {t.name for key in callers for t in tokens(key) if t.kind == "quoted"}
        # Probes differ in which of those they mask, so the last resort is to mask them all.
        self._callers = {fingerprint(key): caller for key, caller in callers.items()}
        self._callers |= {shape(key): caller for key, caller in callers.items()}
        self.lookup = lru_cache(maxsize=2048)(self._lookup)

    def commit_of(self, writers: frozenset[int]) -> int:
        """A commit writes the pages. They are one statement's if no other wrote before it."""
        tables = sorted({table_written_by(self.statements[each].name) for each in writers} - {""})
        key = writers if len(writers) == 1 else tuple(tables)
        if key not in self._numbers:
            number = self._numbers[key] = len(self.statements)
            name = f"COMMIT of writes to {some(tables, _MOST_TABLES) or 'the schema'}"
            owner = min(writers) if len(writers) == 1 else number
            self.statements.append(Statement("", name, commits_for=owner))
        return self._numbers[key]

    def _lookup(self, sql: str, is_counted: bool) -> tuple[int, str, str, bool]:
        """Its number, the SQL to run, its verb, and whether that SQL takes its values."""
        outline = shape(sql)
        verb, takes_values = verb_of(outline), True
        is_counted = is_counted and verb not in _TRANSACTION_CONTROL
        number = self._number(sql, outline) if is_counted else UNCOUNTED
        if (pragma := pragma_set_by(outline)) in _OUR_PRAGMAS:
            sql = f"PRAGMA {pragma}"
        elif verb == "ATTACH" and (alias := _alias_in(sql)):
            if ":memory:" not in sql:
                self.statements[number].stands_in = "an empty database for the attached file"
            sql, takes_values = f"ATTACH '' AS {alias}", False
        elif verb == "WITH" and table_written_by(outline):
            verb = "INSERT"
        elif verb == "ROLLBACK" and any(token.syntax == "TO" for token in tokens(outline)):
            verb = "ROLLBACK TO"
        return number, numbered(number, sql), verb, takes_values

    def _number(self, sql: str, outline: str) -> int:
        if outline not in self._numbers:
            self._numbers[outline] = len(self.statements)
            self.required_indexes |= indexes_named_by(sql)
            safe = fingerprint(outline, self._names)
            caller = self._callers.get(safe) or self._callers.get(fingerprint(outline), "")
            self.statements.append(Statement(outline, abbreviate(safe), caller))
        return self._numbers[outline]


def _alias_in(attach: str) -> str:
    found = [after for token, after in pairwise(tokens(attach)) if token.syntax == "AS"]
    return found[-1].text if found and found[-1].kind != "parameter" else ""


# Turns a recording's call log into a tape. What can be decided before playing is decided here.

_CHUNK_VALUES, _CHUNK_BYTES = 2000, 2**20
_SCHEMA_VERBS = ("CREATE", "DROP", "ALTER")
_PLANNED_VERBS = ("SELECT", "WITH", *WRITING_VERBS)
_EARLY_WRITES = 32  # any of which may fill a table by itself
_OWN_STATEMENTS = 64  # room in a connection's cache for what the player runs


@dataclass
class _Connection:
    name: str
    database: str
    is_nodes: bool
    is_ready: bool = False
    is_unsettled: bool = False
    has_settled_in_transaction: bool = False
    has_answers: bool = False
    writers: set[int] | None = None  # in the transaction, if one is open
    cached: set[object] = field(default_factory=set)
    cursors: dict[int, tuple[int, int]] = field(default_factory=dict)  # key and statement number


def transcribe(recording: Recording, path: Path, stopper: Stopper) -> Tape:
    writer, line = _Writer(Tape(recording, path)), 0
    with progress_bar("Reading", None, "entries") as bar:
        try:
            for entry in recording.entries():
                for each in statements_of(entry):
                    writer.enter(each)
                line += 1
                stopper.check()
                bar.update()
        except (ValueError, LookupError, TypeError, AttributeError):
            place = f"{recording.folder / CALL_LOG}: line {line + 1}"
            raise InputError(f"{place}: is damaged; record it again") from None
    return writer.finish()


class _Writer:
    def __init__(self, tape: Tape) -> None:
        self._tape, self._catalog = tape, Catalog(tape.recording.manifest["callers"])
        tape.statements = self._catalog.statements
        tape.required_indexes = self._catalog.required_indexes
        self._connections: dict[str, _Connection] = {}
        self._open = Counter[str]()
        self._steps: list[Step] = []
        self._weight = 0.0  # of those steps, where 1 is a full chunk
        self._held: Entry | None = None  # a query that may be read out before anything else runs
        self._clock = self._writes = self._writes_when_settled = self._epoch = 0
        self._explained_in: dict[int, int] = {}
        self._serial = count()

    def enter(self, entry: Entry) -> None:
        op, held = entry["op"], self._held
        if op in ("gap", "driver"):
            self._tape.gaps[entry["name"]] += 1
            return
        if held and op != "answer":
            self._held = None
            is_its = op == "fetch" and entry["connection"] == held["connection"]
            if (
                is_its
                and entry["cursor"] == held["cursor"]
                and (entry.get("finished") or entry.get("dropped"))
            ):
                del held["cursor"]
                held.update({"rows": entry["rows"], "finished": bool(entry.get("finished"))})
                self._run(held)
                return
            self._run(held)
        if op == "open":
            self._opened(entry)
        elif connection := self._connections.get(entry["connection"]):
            if op == "run" and "cursor" in entry:
                self._held = entry
            else:
                self._other(connection, entry)

    def finish(self) -> Tape:
        for name in list(self._connections):
            self.enter({"op": "close", "connection": name})
        self._tape.append(self._steps)
        return self._tape

    def _other(self, connection: _Connection, entry: Entry) -> None:
        match entry["op"]:
            case "run":
                self._run(entry)
            case "fetch":
                self._fetch(connection, entry)
            case "function":
                self._tape.functions.add(folded(entry["name"]))
                self._emit(Do.DEFINE, connection, sql=entry["name"], more=entry["deterministic"])
            case "answer":
                given, answer = tuple(map(value_of, entry["given"])), value_of(entry["values"][0])
                self._emit(Do.EXPECT, connection, UNCOUNTED, entry["name"], given, answer)
                connection.has_answers = True
            case "close":
                for cursor in list(connection.cursors):
                    self._fetch(connection, {"cursor": cursor, "rows": 0, "dropped": True})
                self._emit(Do.CLOSE, self._connections.pop(connection.name))
                self._open[connection.database] -= 1

    def _opened(self, entry: Entry) -> None:
        name = entry["connection"]
        database = Path(entry["copy"] or f"{name}.memory").name
        self._connections[name] = connection = _Connection(name, database, "node" in entry)
        self._tape.opens[database] += 1
        self._open[database] += 1
        if self._open[database] > 1:
            self._tape.shared.add(database)
        self._emit(Do.OPEN, connection, sql=database, more=entry["foreignKeys"])

    def _run(self, entry: Entry) -> None:
        connection, (text, values) = self._connections[entry["connection"]], bound(entry)
        number, sql, verb, takes_values = self._catalog.lookup(text, not entry.get("uncounted"))
        values, has_failed = values if takes_values else [], bool(entry.get("failed"))
        if has_failed and not entry.get("constraint") and "piece" not in entry:
            return self._emit(Do.SKIP, connection, number)  # it met a lock, say, and did nothing
        self._prepare(connection, verb)
        if (owner := self._follow_transaction(connection, number, verb)) != number:
            number, sql = owner, numbered(owner, text)
        if entry.get("at", self._clock) != self._clock:
            self._clock = entry["at"]
            self._emit(Do.SET_CLOCK, connection, more=self._clock)
        if number and verb in _PLANNED_VERBS and self._explained_in.get(number) != self._epoch:
            self._explained_in[number] = self._epoch
            serial = self._tape.statements[number].last_explained = next(self._serial)
            self._emit(Do.EXPLAIN, connection, number, sql, values, serial)
            connection.cached.add(serial)
        self._call(connection, entry, number, sql, values)
        return self._after_a_call(connection)

    def _call(
        self, connection: _Connection, entry: Entry, number: int, sql: str, values: Any
    ) -> None:
        has_failed, last = bool(entry.get("failed")), self._steps[-1:]
        self._tape.statements[number].rows += entry["rows"]
        if "cursor" in entry:
            taken = {key for key, _ in connection.cursors.values()}
            key = next(key for key in count() if key not in taken)
            connection.cursors[entry["cursor"]] = key, number
            # Each open query needs a text of its own, or Python would not cache its statement.
            sql = sql.replace("*/", f" open {key}*/", 1)
            self._emit(Do.START, connection, number, sql, values, key)
        elif entry.get("again"):
            if last and last[0][:4] == (Do.REPEAT, connection.name, number, sql) and not has_failed:
                last[0][4].append(values)
                self._weigh(values)
            else:
                self._emit(Do.REPEAT, connection, number, sql, values, has_failed)
        elif "piece" in entry:
            self._emit(Do.DISCARD, connection, number, sql, values, (has_failed, entry["piece"]))
        elif entry["finished"] or has_failed:
            self._emit(Do.READ_ALL, connection, number, sql, values, has_failed)
        else:
            more = entry["rows"], connection.is_nodes
            self._emit(Do.READ_SOME, connection, number, sql, values, more)
        connection.cached.add(sql)

    def _fetch(self, connection: _Connection, entry: Entry) -> None:
        key, number = connection.cursors[entry["cursor"]]
        self._tape.statements[number].rows += entry["rows"]
        if ends := bool(entry.get("finished") or entry.get("dropped")):
            del connection.cursors[entry["cursor"]]
        more = key, None if entry.get("finished") else entry["rows"], ends
        self._emit(Do.FETCH, connection, number, more=more)
        self._after_a_call(connection)

    def _after_a_call(self, connection: _Connection) -> None:
        if connection.has_answers and not connection.cursors:
            connection.has_answers = False
            self._emit(Do.FORGET, connection)
        if len(connection.cached) >= CACHED_STATEMENTS - _OWN_STATEMENTS:
            connection.cached.clear()
            self._emit(Do.HARVEST, connection)

    def _prepare(self, connection: _Connection, verb: str) -> None:
        """Mark where a change can be made, or has to be made again."""
        if verb == "PRAGMA":
            return
        if not connection.is_ready:
            connection.is_ready = True
            self._emit(Do.READY, connection)
        self._writes += verb in WRITING_VERBS
        then = self._writes_when_settled
        has_grown = verb == "SELECT" and self._writes > (then * 2 if then > _EARLY_WRITES else then)
        if verb in _SCHEMA_VERBS:
            connection.is_unsettled = True
        elif connection.is_unsettled or has_grown:
            connection.is_unsettled, connection.has_settled_in_transaction = False, True
            self._writes_when_settled = self._writes if has_grown else then
            self._epoch += 1
            self._emit(Do.SETTLE, connection)

    def _follow_transaction(self, connection: _Connection, number: int, verb: str) -> int:
        """Returns the number that the statement's costs go to."""
        writers = connection.writers
        if verb == "BEGIN" or (verb == "SAVEPOINT" and writers is None):
            connection.writers, connection.has_settled_in_transaction = set(), False
        elif verb in ("COMMIT", "END", "ROLLBACK"):
            connection.writers = None
        elif writers is not None and verb in (*WRITING_VERBS, *_SCHEMA_VERBS):
            writers.add(number)
        if verb.startswith("ROLLBACK") and connection.has_settled_in_transaction:
            connection.is_unsettled = True
        may_commit = verb in ("COMMIT", "END", "RELEASE")
        return self._catalog.commit_of(frozenset(writers or ())) if may_commit else number

    def _emit(
        self,
        do: Do,
        connection: _Connection,
        number: int = UNCOUNTED,
        sql: str = "",
        values: Any = (),
        more: object = None,
    ) -> None:
        given = [values] if do is Do.REPEAT else values
        self._steps.append((int(do), connection.name, number, sql, given, more))
        self._weight += len(sql) / _CHUNK_BYTES
        self._weigh(values)

    def _weigh(self, values: Any) -> None:
        each = values.values() if isinstance(values, dict) else values
        size = sum(len(value) for value in each if isinstance(value, str | bytes))
        self._weight += 1 / _CHUNK_VALUES + size / _CHUNK_BYTES
        if self._weight >= 1:
            self._tape.append(self._steps)
            self._steps, self._weight = [], 0
