"""Where the counts go. Several sinks may watch at once, each a different set of connections."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Protocol

from workbench.probes.sqlite.statements import StatementInfo

METRICS = ("statements", "rows_read", "bytes_read", "vm_steps", "pages_touched")
_CHANGES_PLANS = re.compile(r"ANALYZE|(CREATE|DROP) (UNIQUE )?INDEX", re.IGNORECASE)
_MOST_KNOWN = 20_000


class Tally(Protocol):
    """The probe adds to these for as long as a statement runs."""

    rows_read: int  # returned to the caller, not visited
    bytes_read: int
    vm_steps: int
    pages_touched: int
    ended_ns: int


class Sink(ABC):
    def __init__(self) -> None:
        self.known: dict[str, StatementInfo] = {}  # by fingerprint

    def wants(self, address: int) -> bool:
        """Whether it watches the connection with this `id`."""
        return True

    def learn(self, shape: str, statement: StatementInfo) -> None:
        if len(self.known) >= _MOST_KNOWN or _CHANGES_PLANS.match(shape):
            self.known.clear()
        self.known[shape] = statement

    @abstractmethod
    def begin(self, statement: StatementInfo) -> Tally:
        """One call of a statement starts."""

    @abstractmethod
    def miss(self, metrics: Iterable[str], reason: str) -> None:
        """Some work was done whose part in these metrics could not be seen."""

    @abstractmethod
    def other_driver(self, module: str) -> None:
        """A driver other than `sqlite3` ran something."""
