"""Where the counts go. Several collectors may watch at once, each its own set of connections."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from time import perf_counter_ns
from typing import NamedTuple, Protocol

from workbench.probes.python import callers
from workbench.probes.python.statement_info import StatementInfo

CALL_METRICS = ("statements", "rows_read", "bytes_read", "vm_steps", "pages_touched")
WRITE_METRICS = ("commits", "wal_bytes")
METRICS = (*CALL_METRICS, *WRITE_METRICS, "failed_statements")


class Transaction(NamedTuple):
    """One that had the write lock."""

    is_committed: bool  # with something changed
    wal_bytes: int
    writes: int  # statements
    rows: int
    held_ns: int
    idle_ns: int  # the longest that it was held between two statements
    first_ns: int  # that its first statement took
    first_steps: int
    pause_ns: int  # since its connection's last one
    file: str  # empty in memory


class Locked(NamedTuple):
    """A statement failed for want of a lock."""

    file: str
    was_reading: bool  # its transaction had read, and so could not wait


class Tally(Protocol):
    """The probe adds to these for as long as a statement runs."""

    rows_read: int  # returned to the caller, not visited
    bytes_read: int
    vm_steps: int
    pages_touched: int
    ended_ns: int


class Collector(ABC):
    caller = staticmethod(callers.caller)
    wants_signs = False  # of waste, which take time to gather

    def __init__(self) -> None:
        self.known: dict[str, dict[str, StatementInfo]] = {}  # by shape, and then by caller
        self.costliest: dict[str, int] = {}  # the steps of one call, by shape, if it wants signs
        self.is_stopped = False

    def clock(self, is_an_end: bool) -> int:
        """When a statement started or ended, in nanoseconds."""
        return perf_counter_ns()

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
    def transaction(self, opener: StatementInfo, writer: StatementInfo, it: Transaction) -> None:
        """One has ended. `writer` is its first statement that changed something."""

    @abstractmethod
    def failed(self, statement: StatementInfo, locked: Locked | None) -> None: ...

    def add(self, statement: StatementInfo, sign: str, amount: int) -> None:
        raise NotImplementedError

    def triggered(self, statement: StatementInfo, trigger: str, pages: int, steps: int) -> None:
        raise NotImplementedError

    def costly(
        self, statement: StatementInfo, steps: int, offset: int, schema: Sequence[str]
    ) -> None:
        """One call took twice the steps of any before it."""
        raise NotImplementedError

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
    commits: int = 0
    wal_bytes: int = 0
    failed_statements: int = 0
    signs: dict[str, int] = field(default_factory=dict)  # of one caller's; see `counts_file`
    loops_over: str = ""  # a read for whose rows it ran
    by_caller: dict[str, "StatementTotals"] = field(default_factory=dict)

    def add(self, part: "StatementTotals") -> None:
        for metric in METRICS:
            setattr(self, metric, getattr(self, metric) + getattr(part, metric))


def merged(parts: Iterable[StatementTotals]) -> list[StatementTotals]:
    """By fingerprint, in order of appearance. Each part is of one caller."""
    sums: dict[str, StatementTotals] = {}
    for part in parts:
        statement = part.statement
        if (total := sums.get(statement.fingerprint)) is None:
            total = sums[statement.fingerprint] = StatementTotals(statement)
        total.add(part)
        total.by_caller.setdefault(statement.caller, StatementTotals(statement)).add(part)
        if statement.plan and not total.statement.plan:
            total.statement = statement
    for total in sums.values():
        costliest = max(total.by_caller.values(), key=lambda each: (each.vm_steps, each.statements))
        total.statement = total.statement.called_by(costliest.statement.caller)
    return list(sums.values())
