"""What a gate found: each problem with its causes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from workbench.results.document import Document
from workbench.results.row import OTHER_CAUSES, Row, describe

# From worst to best. An error comes first because it makes any cost meaningless.
ChangeKind = Literal[
    "error",
    "regression",
    "over budget",
    "different answer",
    "unseen",
    "slower",
    "improvement",
    "missing",
    "added",
]
FAILING: tuple[ChangeKind, ...] = get_args(ChangeKind)[:5]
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
    callers: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # as results hold them
    is_empty: bool = False  # nothing could be checked, which is no pass

    @property
    def failures(self) -> list[Change]:
        return [change for change in self.changes if change.kind in FAILING]

    def __bool__(self) -> bool:
        return not self.failures and not self.is_empty


def errors_of(results: Document) -> Iterator[Change]:
    """The points that failed. Each gets a row with no metric, which only names its study."""
    for note in (note for note in results.notes if note.kind == "failure"):
        yield Change("error", Row(note.study, "", {}, "", None, ""), note.text)


def unmeasured(row: Row, text: str) -> Change:
    """Only a count fails for that. Whether a heap can be measured depends on the platform."""
    return Change("unseen" if row.kind == "exact" else "missing", row, text)


def leading(parts: Mapping[str, float], sign: float = 1) -> list[tuple[str, float]]:
    """The named parts that push furthest in one direction."""
    pushing = [each for each in parts.items() if each[1] * sign > 0 and each[0] != OTHER_CAUSES]
    return sorted(pushing, key=lambda each: -abs(each[1]))[:_MOST_CAUSES]
