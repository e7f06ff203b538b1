"""Where the counts go. Several collectors may watch at once, each its own set of connections."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Protocol

from workbench.probes.python import callers
from workbench.probes.python.statement_info import StatementInfo

METRICS = ("statements", "rows_read", "bytes_read", "vm_steps", "pages_touched")


class Tally(Protocol):
    """The probe adds to these for as long as a statement runs."""

    rows_read: int  # returned to the caller, not visited
    bytes_read: int
    vm_steps: int
    pages_touched: int
    ended_ns: int


class Collector(ABC):
    caller = staticmethod(callers.caller)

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
