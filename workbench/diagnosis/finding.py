"""What an examination of a file yields: findings, their evidence, and how much each matters."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict

from workbench.base.text import show
from workbench.display.charts import Charts
from workbench.results.metrics import label, unit_of

# How much a finding matters. Rules fade in over a range, so no file sits on a cliff's edge.

LEAST_BYTES = 500_000  # from here on, a share of a file counts in full
FAINTEST = 0.01  # the least weight that is reported
_SEVERITIES = ((1.001, "critical"), (0.4, "high"), (0.15, "medium"), (0, "low"))


def grade(value: float, start: float, full: float) -> float:
    """0 up to `start`, 1 from `full`, and rising by the same step for each doubling between."""
    return min(math.log(value / start) / math.log(full / start), 1) if value > start else 0


def sizeable(size: float) -> float:
    return grade(size, LEAST_BYTES / 2, LEAST_BYTES)


def _severity_of(weight: float) -> str:
    return next((name for least, name in _SEVERITIES if weight >= least), "low")


Record = dict[str, Any]  # one row of a table, whose columns are its own


class GroupEvidence(TypedDict):
    """The rows that have one value in a column, or at a JSON path inside it."""

    column: str
    path: str
    value: str
    rows: int
    bytes: int
    sql: str  # shows the value, if that is masked


class Evidence(TypedDict, total=False):
    """Where a finding is, and how large. A subject's rules extend it."""

    table: str
    column: str
    path: str  # inside a JSON value
    path_sql: str  # shows the keys that are masked in it
    sql: str  # shows whatever else is masked
    tables: list[str]
    rowids: list[int]
    rows: int
    lost_rows: int
    bytes: int
    content_bytes: int
    file_bytes: int
    free_bytes: int
    missing_bytes: int
    wal_bytes: int
    repeated_bytes: int
    table_rows: int
    ids_issued: int
    value: str
    groups: list[GroupEvidence]
    paths: list[str]
    parent: str  # the table that the column points to
    index: str
    covered_by: str  # another index
    fix_sql: list[str]  # statements that mend it
    calculated: list[str]  # the keys here that come from a formula, not from a measurement
    unused_bytes: int
    page_size: int
    better_page_size: int
    also_in: str  # the field that has the same values
    pinned_by: str  # the table whose `rowids` keep these rows in use
    wal_state: str  # pinned, unmerged, merged or unknown
    unmerged_bytes: int
    process_id: int
    process: str


@dataclass(frozen=True)
class Saving:
    counter: str
    design: str
    before: float
    cure: str
    after: float
    measured_on: str

    @property
    def is_worth_telling(self) -> bool:
        return self.after < 0.9 * self.before

    def __str__(self) -> str:
        before, after = (show(each, unit_of(self.counter)) for each in (self.before, self.after))
        change = f"from {before} ({self.design}) to {after} ({self.cure})"
        return f"On {self.measured_on}, {label(self.counter)} fall {change}."


@dataclass(frozen=True)
class Finding:
    cause: str
    summary: str
    evidence: Evidence
    advice: str
    weight: float  # roughly the share of the file at stake; over 1 if its program may not start
    saving: Saving | None = None
    severity: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "severity", _severity_of(self.weight))
        if self.evidence.get("fix_sql") == []:
            del self.evidence["fix_sql"]

    @property
    def queries(self) -> list[str]:
        """SQL that shows what is masked in it."""
        evidence = self.evidence
        of_groups = (each["sql"] for each in evidence.get("groups", ()))
        every = (evidence.get("sql"), *of_groups, evidence.get("path_sql"))
        return list(dict.fromkeys(filter(None, every)))


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[Record]
    note: str = ""


class Panel(NamedTuple):
    """A table that is worth a chart of its largest rows."""

    table: str
    label_columns: Sequence[str]
    noun: str
    whole: str  # what the rows are parts of
    whole_bytes: int
    axis: str


class ComparedTable(NamedTuple):
    """A table whose rows `--since` holds against those of an earlier diagnosis."""

    table: str
    noun: str  # what a row of it is
    label_columns: Sequence[str]  # that identify a row
    lists_all: bool


@dataclass(frozen=True)
class Layout:
    """How a diagnosis is shown, which depends on what kind of file it is of."""

    overview: str = ""
    headline_tables: Sequence[str] = ()
    panels: Sequence[Panel] = ()
    has_content: bool = True
    charts: Callable[[], Charts] | None = None  # in place of the panels
    compared: Sequence[ComparedTable] = ()  # besides those that every database has
    numbered_nouns: Sequence[str] = ()  # the subject's own, which `Names` may have numbered
