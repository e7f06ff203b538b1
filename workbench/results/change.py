"""What a gate found: each problem with its causes, and a command that reproduces it."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from workbench.results.document import Document
from workbench.results.metrics import show_setting
from workbench.results.row import OTHER_CAUSES, Row, describe

ChangeKind = Literal["regression", "over budget", "slower", "improvement", "missing", "added"]
FAILING: tuple[ChangeKind, ...] = ("regression", "over budget")

_MOST_CAUSES = 3


@dataclass(frozen=True)
class Change:
    kind: ChangeKind
    row: Row
    text: str
    causes: Sequence[tuple[str, float]] = ()  # with each one's part, largest first
    reproduce: str = ""
    flag: str = ""  # what in the environment could explain it
    weight: float = 0  # ranks changes of one kind
    along: str = ""  # if it is a change in growth

    @property
    def point(self) -> str:
        return describe({key: value for key, value in self.row.params.items() if key != self.along})


@dataclass(frozen=True, repr=False)
class Judgement:
    title: str
    changes: Sequence[Change]  # worst first
    remarks: Sequence[str]
    pairs: Sequence[tuple[Row | None, Row]] = ()  # each new row, after its base
    revisions: Mapping[str, str] = field(default_factory=dict)
    scenario: str = ""  # of a study with a fixed workload

    @property
    def failures(self) -> list[Change]:
        return [change for change in self.changes if change.kind in FAILING]

    def __bool__(self) -> bool:
        return not self.failures


def leading(parts: Mapping[str, float], sign: float = 1) -> list[tuple[str, float]]:
    """The named parts that push furthest in one direction."""
    pushing = [each for each in parts.items() if each[1] * sign > 0 and each[0] != OTHER_CAUSES]
    return sorted(pushing, key=lambda each: -abs(each[1]))[:_MOST_CAUSES]


def reproduce(results: Document, *rows: Row) -> str:
    study, variant = rows[0].study, rows[0].variant
    if "::" in study:
        return shlex.join(["pytest", study, "--benchmark-json", "benchmarks.json"])
    words = ["workbench", "run", results.references.get(study, study)]
    words += ["--variant", results.references.get(variant, variant)]
    for name in results.settable.get(study, rows[0].params):
        values = dict.fromkeys(show_setting(row.params[name]) for row in rows if name in row.params)
        words += ["--set", f"{name}={','.join(values)}"] if values else []
    if source := results.environment.get("source"):
        words += ["--source", source]
    return shlex.join(words)
