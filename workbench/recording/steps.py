"""A call log as the steps that a `Replay` runs. What can be decided beforehand is decided here."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from workbench.recording.call_log import Entry, statements_of, value_of

# The name of a handler in `Replay`, the connection, the statement's number, its SQL, its values,
# and one more argument. They are plain values, so that `marshal` can store them.
Step = tuple[str, str, int, str, Any, Any]

UNCOUNTED = 0  # the number of whatever is no statement of the program's
FAILED_SCRIPT = "a script failed, as on a lock, and Node does not say how far it had got"


@dataclass
class LoggedConnection:
    name: str
    is_nodes: bool
    cursors: dict[int, tuple[int, int]] = field(default_factory=dict)  # key and statement number
    has_answers: bool = False  # of the program's functions
    has_used_answers: bool = False

    def free_key(self) -> int:
        taken = {key for key, _ in self.cursors.values()}
        return next(key for key in count() if key not in taken)


class StepWriter(ABC):
    """A subclass numbers the statements, and may add steps of its own."""

    def __init__(self) -> None:
        self._connections: dict[str, LoggedConnection] = {}
        self._steps: list[Step] = []

    def enter(self, entry: Entry) -> None:
        if entry["op"] == "open":
            self._open(entry)
        elif connection := self._connections.get(entry.get("connection", "")):
            for each in statements_of(entry):
                if each.get("refused") and each.get("piece"):
                    self._lost_a_script()
                    break
                self._enter(connection, each)

    def close_all(self) -> None:
        for connection in list(self._connections.values()):
            self._close(connection, {"op": "close"})

    def take(self) -> list[Step]:
        steps, self._steps = self._steps, []
        return steps

    @abstractmethod
    def _statement(
        self, connection: LoggedConnection, entry: Entry, *, is_skipped: bool
    ) -> tuple[int, str, Any]:
        """The number that a call's results go to, and the SQL and values to run."""

    @abstractmethod
    def _entered(
        self, connection: LoggedConnection, number: int, entry: Entry, *, ends: bool
    ) -> None:
        """The step for a call, or for a fetch from it, has been written."""

    @abstractmethod
    def _lost_a_script(self) -> None:
        """See `FAILED_SCRIPT`."""

    def _enter(self, connection: LoggedConnection, entry: Entry) -> None:
        match entry["op"]:
            case "run":
                self._run(connection, entry)
            case "fetch":
                self._fetch(connection, entry)
            case "function":
                self._define(connection, entry)
            case "answer":
                if connection.has_used_answers:
                    self._forget_answers(connection)
                connection.has_answers = True
                given, answer = tuple(map(value_of, entry["given"])), value_of(entry["values"][0])
                more = answer, bool(entry.get("failed"))
                self._emit("expect", connection, UNCOUNTED, entry["name"], given, more)
            case "close":
                self._close(connection, entry)

    def _open(self, entry: Entry) -> None:
        connection = LoggedConnection(entry["connection"], "node" in entry)
        self._connections[connection.name] = connection
        self._emit("open", connection, more=entry)

    def _define(self, connection: LoggedConnection, entry: Entry) -> None:
        self._emit("define", connection, sql=entry["name"], more=entry["deterministic"])

    def _close(self, connection: LoggedConnection, entry: Entry) -> None:
        for cursor in list(connection.cursors):
            self._fetch(connection, {"cursor": cursor, "rows": 0, "dropped": True})
        self._emit("close", self._connections.pop(connection.name), more=entry)

    def _run(self, connection: LoggedConnection, entry: Entry) -> None:
        is_skipped, has_failed = _did_nothing(entry), bool(entry.get("failed"))
        number, sql, values = self._statement(connection, entry, is_skipped=is_skipped)
        key = connection.free_key() if "cursor" in entry else 0
        if "cursor" in entry:
            connection.cursors[entry["cursor"]] = key, number
        if is_skipped:
            self._emit("skip", connection, number)
        elif "cursor" in entry:
            self._emit("start", connection, number, sql, values, key)
        elif entry.get("again"):
            step = "repeat", connection.name, number, sql
            if self._steps and self._steps[-1][:4] == step and not has_failed:
                self._steps[-1][4].append(values)
            else:
                self._emit("repeat", connection, number, sql, [values], has_failed)
        elif "piece" in entry:
            self._emit("run_piece", connection, number, sql, values, (has_failed, entry["piece"]))
        elif entry.get("finished") or has_failed:
            self._emit("read_all", connection, number, sql, values, has_failed)
        else:
            self._emit("read_some", connection, number, sql, values, entry["rows"])
        self._entered(connection, number, entry, ends="cursor" not in entry)
        # Answers may be noted ahead of a whole script, or of the BEGIN that `sqlite3` adds.
        if "piece" in entry or entry.get("uncounted"):
            connection.has_used_answers = connection.has_answers and not connection.cursors
        else:
            self._forget_answers(connection)

    def _fetch(self, connection: LoggedConnection, entry: Entry) -> None:
        key, number = connection.cursors[entry["cursor"]]
        if ends := bool(entry.get("finished") or entry.get("dropped")):
            del connection.cursors[entry["cursor"]]
        rows = None if entry.get("finished") else entry["rows"]
        self._emit("fetch", connection, number, more=(key, rows, ends, bool(entry.get("failed"))))
        self._entered(connection, number, entry, ends=ends)
        self._forget_answers(connection)

    def _forget_answers(self, connection: LoggedConnection) -> None:
        if connection.has_answers and not connection.cursors:
            connection.has_answers = connection.has_used_answers = False
            self._emit("forget", connection)

    def _emit(
        self,
        action: str,
        connection: LoggedConnection,
        number: int = UNCOUNTED,
        sql: str = "",
        values: Any = (),
        more: object = None,
    ) -> None:
        self._steps.append((action, connection.name, number, sql, values, more))


def _did_nothing(entry: Entry) -> bool:
    """It failed for a cause that a replay may lack, such as a lock. Only Node says so outright."""
    is_likely = bool(entry.get("failed")) and not entry.get("constraint") and "piece" not in entry
    return entry.get("refused", is_likely)
