"""What someone who knows a schema supplies, so that rows can be dropped from it."""

import sqlite3
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol


@dataclass
class Removal:
    """Conditions read only their own row and tables in `plan`, so their order does not matter."""

    removals: dict[str, str] = field(default_factory=dict)  # by table, the condition of what goes
    adjustments: list[str] = field(default_factory=list)  # statements that keep the rest valid
    dropped: dict[str, int] = field(default_factory=dict)  # how many, by a singular noun
    notes: list[str] = field(default_factory=list)


@dataclass
class Checks:
    """In words, none of which quote content."""

    verified: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)


class Dropper(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def drops(self) -> Mapping[str, str]:
        """What may be dropped, and the words for it."""

    def recognises(self, columns: Mapping[str, Collection[str]]) -> bool:
        """Whether it can drop rows from a database that has these, by table."""

    def plan(self, db: sqlite3.Connection, drops: Sequence[str]) -> Removal:
        """It may write only to the empty database that is attached as `plan`."""

    def check_for(self, original: Path, drops: Sequence[str]) -> Callable[[Path], Checks]:
        """Notes what must survive, and gives the check of a copy. It does not see the plan."""


class ShrinkingSubject:
    def dropper(self) -> Dropper | None:
        """None if nothing is known to be droppable from its databases."""
        return None
