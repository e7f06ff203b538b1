"""Turns a recording's journal into a tape. What can be decided before playing is decided here."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from workbench.errors import InputError
from workbench.programs.journal import JOURNAL, Entry, bound, statements_of, value_of
from workbench.programs.recording import Recording
from workbench.progress import progress_bar
from workbench.sqlite.text import folded
from workbench.tuning.catalog import Catalog
from workbench.tuning.sqltext import WRITING_VERBS
from workbench.tuning.stopping import Stopper
from workbench.tuning.tape import CACHED_STATEMENTS, UNCOUNTED, Do, Step, Tape, numbered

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
            place = f"{recording.folder / JOURNAL}: line {line + 1}"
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
