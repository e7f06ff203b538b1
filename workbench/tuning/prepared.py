"""A recording made ready to be replayed many times over, from disk, and with a change."""

import json
import marshal
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import count, pairwise
from pathlib import Path
from typing import Any, Literal, cast

from workbench.base.errors import InputError
from workbench.base.progress import progress_bar
from workbench.base.text import some
from workbench.recording.call_log import CALL_LOG, Entry, bound
from workbench.recording.folder import Recording
from workbench.recording.replica import numbered
from workbench.recording.steps import FAILED_SCRIPT, UNCOUNTED, LoggedConnection, Step, StepWriter
from workbench.sqlite.fingerprint import abbreviate, fingerprint, shape
from workbench.sqlite.statements import (
    WRITING_VERBS,
    indexes_named_by,
    pragma_set_by,
    table_written_by,
)
from workbench.sqlite.stopping import Stopper
from workbench.sqlite.text import folded, tokens, verb_of
from workbench.tuning.batches import Batch, RunFinder

BUILD, INNER = UNCOUNTED + 1, UNCOUNTED + 2  # more numbers that no statement of the program has
CACHED_STATEMENTS = 320  # by each connection. Their counters are read before any can be evicted
_SCHEMA_TABLES = (
    *("SQLITE_MASTER", "SQLITE_SCHEMA", "SQLITE_TEMP_MASTER", "SQLITE_TEMP_SCHEMA"),
    *("SQLITE_STAT1", "SQLITE_STAT4", "DBSTAT"),
)
# A replay sets these for itself. Asking for one gives as many rows as setting it.
_OUR_PRAGMAS = ("journal_mode", "locking_mode", "busy_timeout")
_TRANSACTION_CONTROL = ("BEGIN", "COMMIT", "END", "ROLLBACK", "SAVEPOINT", "RELEASE", "")
_RESERVED = ("(not counted)", "(the change)", "(statements inside virtual tables)")
_MOST_TABLES = 4
_CHUNK_VALUES, _CHUNK_BYTES = 2000, 2**20
_SCHEMA_VERBS = ("CREATE", "DROP", "ALTER")
_PLANNED_VERBS = ("SELECT", "WITH", *WRITING_VERBS)
_EARLY_WRITES = 32  # any of which may fill a table by itself
_OWN_STATEMENTS = 64  # room in a connection's cache for what a replay itself runs
_READING_VERBS = ("SELECT", "WITH", "VALUES")
_REAL = "real.database"  # the user's own file, and what ends the name of a connection to it

# Given a real file, a read runs twice: as it was `recorded`, and on that file, for its price.
Part = Literal["work", "setup", "recorded", "real"]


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
    part: Part = "work"

    @property
    def is_priced(self) -> bool:
        return self.part in ("work", "real")

    @cached_property
    def is_about_the_schema(self) -> bool:
        """Any index changes such an answer."""
        names = (folded(token.name) for token in tokens(self.shape))
        return verb_of(self.shape) in ("PRAGMA", "EXPLAIN") or any(
            name in _SCHEMA_TABLES or name.startswith("PRAGMA_") for name in names
        )


@dataclass
class PreparedRecording:
    recording: Recording
    path: Path
    statements: list[Statement] = field(default_factory=list)
    opens: Counter[str] = field(default_factory=Counter)  # by database
    shared: set[str] = field(default_factory=set)  # databases with two connections at once
    gaps: Counter[str] = field(default_factory=Counter)
    functions: set[str] = field(default_factory=set)  # the program's own, folded
    required_indexes: set[str] = field(default_factory=set)  # which its statements name
    steps: int = 0
    files: dict[str, Path] = field(default_factory=dict)  # that the databases start from
    in_memory: set[str] = field(default_factory=set)  # databases
    batches: list[Batch] = field(default_factory=list)

    def append(self, steps: list[Step]) -> None:
        data = marshal.dumps(steps)
        with self.path.open("ab") as file:
            file.write(len(data).to_bytes(8) + data)
        self.steps += len(steps)

    def chunks(self) -> Iterator[list[Step]]:
        with self.path.open("rb") as file:
            while size := int.from_bytes(file.read(8)):
                yield marshal.loads(file.read(size))


def number_of(sql: bytes) -> int:
    number = sql[2:16].partition(b"*")[0].partition(b" ")[0]
    return int(number) if sql.startswith(b"/*") and number.isdigit() else INNER


class _Catalog:
    """Numbers the statements, and says what is to run in the place of some."""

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
        parts = {self.statements[each].part for each in writers}
        part: Part = "setup" if parts == {"setup"} else "work"
        key = writers if len(writers) == 1 else (*tables, part)
        if key not in self._numbers:
            number = self._numbers[key] = len(self.statements)
            name = f"COMMIT of writes to {some(tables, _MOST_TABLES) or 'the schema'}"
            owner = min(writers) if len(writers) == 1 else number
            self.statements.append(Statement("", name, commits_for=owner, part=part))
        return self._numbers[key]

    def _lookup(self, sql: str, is_counted: bool, part: Part) -> tuple[int, str, str, bool]:
        """Its number, the SQL to run, its verb, and whether that SQL takes its values."""
        outline = shape(sql)
        verb, takes_values = verb_of(outline), True
        is_counted = is_counted and verb not in _TRANSACTION_CONTROL
        is_read = verb in _READING_VERBS and not table_written_by(outline)
        part = "work" if part == "recorded" and not is_read else part
        number = self._number(sql, outline, part) if is_counted else UNCOUNTED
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

    def _number(self, sql: str, outline: str, part: Part) -> int:
        if (key := (outline, part, None)) not in self._numbers:
            self._numbers[key] = len(self.statements)
            self.required_indexes |= indexes_named_by(sql)
            safe = fingerprint(outline, self._names)
            caller = self._callers.get(safe) or self._callers.get(fingerprint(outline), "")
            self.statements.append(Statement(outline, abbreviate(safe), caller, part=part))
        return self._numbers[key]


def _alias_in(attach: str) -> str:
    found = [after for token, after in pairwise(tokens(attach)) if token.syntax == "AS"]
    return found[-1].text if found and found[-1].kind != "parameter" else ""


def database_of(opening: Entry) -> str:
    return Path(opening["copy"] or f"{opening['connection']}.memory").name


def prepare(
    recording: Recording, path: Path, stopper: Stopper, real: Path | None = None
) -> PreparedRecording:
    files = {name: recording.folder / name for name in recording.manifest["files"]}
    prepared = PreparedRecording(recording, path, files=files | ({_REAL: real} if real else {}))
    writer, lines = _Writer(prepared, has_tests=_has_tests(recording)), 0

    def entries() -> Iterator[Entry]:
        nonlocal lines
        for entry in recording.entries():
            yield entry
            lines += 1
            stopper.check()
            bar.update()

    with progress_bar("Reading", None, "entries") as bar:
        try:
            for entry in _joined(entries()):
                writer.enter(entry)
        except (ValueError, LookupError, TypeError, AttributeError):
            place = f"{recording.folder / CALL_LOG}: line {lines + 1}"
            raise InputError(f"{place}: is damaged; record it again") from None
    return writer.finish()


def _has_tests(recording: Recording) -> bool:
    """It is asked first, so it leaves a damaged line to be reported when its turn comes."""
    with (recording.folder / CALL_LOG).open("rb") as file:
        for line in (line for line in file if b'"phase"' in line):
            with suppress(ValueError, LookupError, TypeError):
                if (entry := json.loads(line))["op"] == "phase" and not entry["setup"]:
                    return True
    return False


def _joined(entries: Iterable[Entry]) -> Iterator[Entry]:
    """A query that is read out before anything else runs becomes one entry, which is quicker."""
    held: Entry | None = None
    for entry in entries:
        if held and entry["op"] not in ("answer", "gap", "driver"):
            query, held = held, None
            ends = entry["op"] == "fetch" and (entry.get("finished") or entry.get("dropped"))
            if ends and (entry["connection"], entry["cursor"]) == (
                query["connection"],
                query["cursor"],
            ):
                del query["cursor"]
                query.update({"rows": entry["rows"], "finished": bool(entry.get("finished"))})
                if entry.get("failed") and not entry.get("refused"):
                    query.update({"failed": True, "refused": False})
                yield query
                continue
            yield query
        if entry["op"] == "run" and "cursor" in entry:
            held = entry
        else:
            yield entry
    if held:
        yield held


@dataclass
class _State:
    """Of one connection."""

    database: str
    process: object  # None if it is not known
    is_setting_up: bool = False
    is_ready: bool = False
    is_unsettled: bool = False
    has_settled_in_transaction: bool = False
    writers: set[int] | None = None  # in the transaction, if one is open
    cached: set[object] = field(default_factory=set)


class _Writer(StepWriter):
    """All calls of one shape share a number. It adds the steps that only `tune` has."""

    def __init__(self, prepared: PreparedRecording, *, has_tests: bool) -> None:
        super().__init__()
        self._prepared, self._catalog = prepared, _Catalog(prepared.recording.manifest["callers"])
        prepared.statements = self._catalog.statements
        prepared.required_indexes = self._catalog.required_indexes
        self._states: dict[str, _State] = {}
        self._open_now = Counter[str]()  # by database
        self._weight = 0.0  # of the steps in hand, where 1 is a full chunk
        self._clock = self._writes = self._writes_when_settled = self._epoch = 0
        self._explained_in: dict[int, int] = {}
        self._serial, self._runs, self._verb = count(), RunFinder(), ""
        self._has_tests = has_tests
        self._in_a_test: dict[object, bool] = {None: True}  # by process

    def enter(self, entry: Entry) -> None:
        if entry["op"] in ("gap", "driver"):
            self._prepared.gaps[entry["name"]] += 1
        elif entry["op"] == "phase":
            phase = cast(dict[str, object], entry)
            self._in_a_test[phase["pid"]] = not phase["setup"]
        else:
            super().enter(entry)
            if _REAL in self._prepared.files:
                self._enter_on_the_real_file(entry)

    def _enter_on_the_real_file(self, entry: Entry) -> None:
        twin: Entry = {**entry, "connection": entry.get("connection", "") + _REAL}
        connection = self._connections.get(twin["connection"])
        if entry["op"] == "open":
            super().enter({**twin, "copy": _REAL, "memory": False})
        elif connection and entry["op"] == "run":
            part = self._part(entry["connection"])
            number, *_ = self._catalog.lookup(entry["sql"], not entry.get("uncounted"), part)
            if self._prepared.statements[number].part == "recorded":
                super().enter(twin)
        elif connection and (
            entry["op"] in ("function", "answer", "close")
            or entry.get("cursor") in connection.cursors
        ):
            super().enter(twin)

    def _part(self, connection: str) -> Part:
        if connection.endswith(_REAL):
            return "real"
        if self._has_tests and not self._in_a_test.get(self._states[connection].process):
            return "setup"
        return "recorded" if _REAL in self._prepared.files else "work"

    def finish(self) -> PreparedRecording:
        self.close_all()
        for numbers, (runs, risks) in self._runs.found.items():
            writes = "; ".join(self._prepared.statements[n].name for n in sorted(numbers))
            commit = self._catalog.commit_of(numbers)
            self._prepared.batches.append(
                Batch(numbers, writes, commit, (*runs,), (*sorted(risks),))
            )
        self._prepared.append(self.take())
        return self._prepared

    def _open(self, entry: Entry) -> None:
        database = database_of(entry)
        self._states[entry["connection"]] = _State(database, entry.get("pid"))
        self._prepared.in_memory |= {database} if entry.get("memory") else set()
        self._prepared.opens[database] += 1
        self._open_now[database] += 1
        if self._open_now[database] > 1:
            self._prepared.shared.add(database)
        super()._open(entry)

    def _define(self, connection: LoggedConnection, entry: Entry) -> None:
        self._prepared.functions.add(folded(entry["name"]))
        super()._define(connection, entry)

    def _close(self, connection: LoggedConnection, entry: Entry) -> None:
        super()._close(connection, entry)
        self._runs.end(connection.name)
        self._open_now[self._states.pop(connection.name).database] -= 1

    def _lost_a_script(self) -> None:
        self._prepared.gaps[FAILED_SCRIPT] += 1

    def _statement(
        self, connection: LoggedConnection, entry: Entry, *, is_skipped: bool
    ) -> tuple[int, str, Any]:
        state, (text, values) = self._states[connection.name], bound(entry)
        part = self._part(connection.name)
        number, sql, verb, takes_values = self._catalog.lookup(
            text, not entry.get("uncounted"), part
        )
        values, self._verb = values if takes_values else [], verb
        if state.is_setting_up != (part == "setup"):
            state.is_setting_up = part == "setup"
            self._emit("set_phase", connection, more=state.is_setting_up)
        if is_skipped:
            return number, sql, values
        self._mark_changes(connection, state, verb)
        if (owner := self._follow_transaction(state, number, verb)) != number:
            number, sql = owner, numbered(owner, text)
        if entry.get("at", self._clock) != self._clock:
            self._clock = entry["at"]
            self._emit("set_clock", connection, more=self._clock)
        if number and verb in _PLANNED_VERBS and self._explained_in.get(number) != self._epoch:
            self._explained_in[number] = self._epoch
            serial = self._prepared.statements[number].last_explained = next(self._serial)
            self._emit("explain", connection, number, sql, values, serial)
            state.cached.add(serial)
        if "cursor" in entry:  # each needs a text of its own, or Python would not cache it
            sql = sql.replace("*/", f" open {connection.free_key()}*/", 1)
        state.cached.add(sql)
        if entry.get("again"):  # whose values may join the last step's
            self._weigh("", values)
        return number, sql, values

    def _entered(
        self, connection: LoggedConnection, number: int, entry: Entry, *, ends: bool
    ) -> None:
        self._prepared.statements[number].rows += entry["rows"]
        state = self._states[connection.name]
        if entry.get("op") == "run":
            is_free = state.is_setting_up or state.database in self._prepared.in_memory
            place = self._prepared.steps + len(self._steps) - 1
            commits = state.writers is None and not is_free
            self._runs.see(entry, state.database, self._verb, number, place, commits=commits)
        if len(state.cached) >= CACHED_STATEMENTS - _OWN_STATEMENTS:
            state.cached.clear()
            self._emit("collect_steps", connection)

    def _mark_changes(self, connection: LoggedConnection, state: _State, verb: str) -> None:
        """Mark where a change can be made, or has to be made again."""
        if verb == "PRAGMA":
            return
        if not state.is_ready:
            state.is_ready = True
            self._emit("ready", connection)
        self._writes += verb in WRITING_VERBS
        then = self._writes_when_settled
        has_grown = verb == "SELECT" and self._writes > (then * 2 if then > _EARLY_WRITES else then)
        if verb in _SCHEMA_VERBS:
            state.is_unsettled = True
        elif state.is_unsettled or has_grown:
            state.is_unsettled, state.has_settled_in_transaction = False, True
            self._writes_when_settled = self._writes if has_grown else then
            self._epoch += 1
            self._emit("settle", connection)

    def _follow_transaction(self, state: _State, number: int, verb: str) -> int:
        """Returns the number that the statement's costs go to."""
        writers = state.writers
        if verb == "BEGIN" or (verb == "SAVEPOINT" and writers is None):
            state.writers, state.has_settled_in_transaction = set(), False
        elif verb in ("COMMIT", "END", "ROLLBACK"):
            state.writers = None
        elif writers is not None and verb in (*WRITING_VERBS, *_SCHEMA_VERBS):
            writers.add(number)
        if verb.startswith("ROLLBACK") and state.has_settled_in_transaction:
            state.is_unsettled = True
        may_commit = verb in ("COMMIT", "END", "RELEASE")
        return self._catalog.commit_of(frozenset(writers or ())) if may_commit else number

    def _emit(
        self,
        action: str,
        connection: LoggedConnection,
        number: int = UNCOUNTED,
        sql: str = "",
        values: Any = (),
        more: object = None,
    ) -> None:
        super()._emit(action, connection, number, sql, values, more)
        self._weigh(sql, values)

    def _weigh(self, sql: str, values: Any) -> None:
        each = values.values() if isinstance(values, dict) else values
        size = len(sql) + sum(len(value) for value in each if isinstance(value, str | bytes))
        self._weight += 1 / _CHUNK_VALUES + size / _CHUNK_BYTES
        if self._weight >= 1:
            self._prepared.append(self.take())
            self._weight = 0
