"""Where the counts go, and what is known of the statement that they belong to."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Protocol

from workbench.sqlite.fingerprint import doubtful, fingerprint, shape
from workbench.sqlite.text import mentions, opening, replaced, tokens, verb_of

# What is learnt about a statement the first time that it runs: its plan, and its names.

_CONTROL_VERBS = ("BEGIN", "COMMIT", "END", "ROLLBACK", "SAVEPOINT", "RELEASE")
_PLANNED_VERBS = ("SELECT", "WITH", "INSERT", "REPLACE", "UPDATE", "DELETE")
_LONGEST_REMEMBERED, _LONGEST_EXPLAINED = 20_000, 1_000_000

Ask = Callable[[str], list[list[str]] | None]  # runs SQL unnoticed, and gives None if it fails


@dataclass(frozen=True, slots=True)
class StatementInfo:
    fingerprint: str
    plan: tuple[str, ...]
    caller: str
    counts_a_table: bool = False  # which reads every page of it, in a single VM step


def shape_of(sql: str) -> str:
    """Nothing for transaction control, which is not counted as a statement. Never to be shown."""
    return _remembered(sql) if len(sql) <= _LONGEST_REMEMBERED else _shape_of(sql)


def _shape_of(sql: str) -> str:
    return "" if verb_of(sql) in _CONTROL_VERBS else shape(sql)


_remembered = lru_cache(maxsize=2048)(_shape_of)


def changes_plans(sql: str) -> bool:
    words = opening(sql, 3)
    return words[0] == "ANALYZE" or (words[0] in ("CREATE", "DROP") and "INDEX" in words)


def describe(sql: str, ask: Ask) -> StatementInfo:
    """Of a statement that is about to run. Its caller is left empty."""
    verb = verb_of(sql)
    if verb not in _PLANNED_VERBS or len(sql) > _LONGEST_EXPLAINED:
        return StatementInfo(fingerprint(sql), (), "")
    if verb != "SELECT" and mentions(sql, "changes"):  # which explaining a write would set to 0
        return StatementInfo(fingerprint(sql), (), "")
    unsure = doubtful(sql)
    program = (ask(f"EXPLAIN {sql}") or []) if unsure or mentions(sql, "count") else []
    texts = {step[5] for step in program if step[1].startswith("String")}
    texts -= {each.name for each in tokens(sql) if each.kind == "string"} if unsure else set()
    # In backticks, text can only be a name. So if SQLite still takes the statement, these are.
    names = [each for each in unsure if each.name not in texts]
    strict = replaced(sql, ((each, "`" + each.name.replace("`", "``") + "`") for each in names))
    if (steps := ask(f"EXPLAIN QUERY PLAN {strict}")) is None and names:
        steps, names = ask(f"EXPLAIN QUERY PLAN {sql}"), []
    return StatementInfo(
        fingerprint(sql, {each.name for each in names}),
        tuple(step[3] for step in steps or ()),
        "",
        counts_a_table=any(step[1] == "Count" for step in program),
    )


def row_bytes(row: tuple[object, ...]) -> int:
    """Text counts as UTF-8, a number as 8 bytes and NULL as nothing."""
    size = 0
    for value in row:
        if value is None:
            continue
        if type(value) is str:
            size += len(value) if value.isascii() else len(value.encode(errors="replace"))
        else:
            size += len(value) if type(value) is bytes else 8
    return size


# Where the counts go. Several sinks may watch at once, each a different set of connections.

METRICS = ("statements", "rows_read", "bytes_read", "vm_steps", "pages_touched")


class Tally(Protocol):
    """The probe adds to these for as long as a statement runs."""

    rows_read: int  # returned to the caller, not visited
    bytes_read: int
    vm_steps: int
    pages_touched: int
    ended_ns: int


class Sink(ABC):
    def __init__(self) -> None:
        self.known: dict[str, dict[str, StatementInfo]] = {}  # by shape, and then by caller
        self.is_stopped = False

    def wants(self, address: int) -> bool:
        """Whether it watches the connection with this `id`."""
        return True

    def stop(self, reason: str) -> None:
        """The probe broke. The program goes on unwatched."""
        self.is_stopped = True
        self.miss(METRICS, reason)

    @abstractmethod
    def begin(self, statement: StatementInfo) -> Tally:
        """One call of a statement starts."""

    @abstractmethod
    def miss(self, metrics: Iterable[str], reason: str) -> None:
        """Some work was done whose part in these metrics could not be seen."""

    @abstractmethod
    def other_driver(self, module: str) -> None:
        """A driver other than `sqlite3` ran something."""


@dataclass
class StatementTotals:
    """What all the calls of one statement cost together."""

    statement: StatementInfo  # with the caller that cost most
    statements: int = 0
    rows_read: int = 0
    bytes_read: int = 0
    vm_steps: int = 0
    pages_touched: int = 0
    per_row_of: str = ""  # another statement, if this one ran once for each row of that
    per_row_calls: int = 0  # in the longest such stretch
    by_caller: dict[str, "StatementTotals"] = field(default_factory=dict)

    def add(self, part: "StatementTotals") -> None:
        for metric in METRICS:
            setattr(self, metric, getattr(self, metric) + getattr(part, metric))
        if part.per_row_calls > self.per_row_calls:
            self.per_row_of, self.per_row_calls = part.per_row_of, part.per_row_calls


def merged(parts: Iterable[StatementTotals]) -> list[StatementTotals]:
    """By fingerprint, in order of appearance. Each part is of one caller."""
    sums: dict[str, StatementTotals] = {}
    for part in parts:
        statement = part.statement
        total = sums.setdefault(statement.fingerprint, StatementTotals(statement))
        total.add(part)
        total.by_caller.setdefault(statement.caller, StatementTotals(statement)).add(part)
        if statement.plan and not total.statement.plan:
            total.statement = statement
    for total in sums.values():
        costliest = max(total.by_caller.values(), key=lambda each: (each.vm_steps, each.statements))
        total.statement = replace(total.statement, caller=costliest.statement.caller)
    return list(sums.values())
