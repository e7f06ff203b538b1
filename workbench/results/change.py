"""What a gate found: each problem with its causes."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self, get_args

from workbench.errors import unknown
from workbench.results.document import Document
from workbench.results.metrics import PROBED
from workbench.results.row import OTHER_CAUSES, Row, cause_changes, describe, unnamed

# From worst to best. An error comes first because it makes any cost meaningless.
ChangeKind = Literal[
    "error",
    "regression",
    "over budget",
    "different answer",
    "unseen",
    "missing",  # which is neither a failure nor a pass
    "slower",
    "improvement",
    "added",
]
FAILING: tuple[ChangeKind, ...] = get_args(ChangeKind)[:5]
_MOST_CAUSES = 3
_ALL, _MISSING = "all", "missing"


@dataclass(frozen=True)
class Change:
    kind: ChangeKind
    row: Row
    text: str
    causes: Sequence[tuple[str, float]] = ()  # largest first, and the rest; they add up
    reproduce: str = ""
    flag: str = ""  # what in the environment could explain it
    weight: float = 0  # ranks changes of one kind
    along: str = ""  # if it is a change in growth
    sign: float = 0  # of the move that was judged, if noise may give the total another
    at_least: Collection[str] = ()  # causes that a row cut off, so that their part may be larger
    callers: Mapping[str, Sequence[tuple[str, float]]] = field(default_factory=dict)  # by cause

    def explained(self, added: Sequence[Row], taken: Sequence[Row] = ()) -> Self:
        """With the causes of what it measures, which is some rows' sum less others'."""
        total = sum(row.value or 0 for row in added) - sum(row.value or 0 for row in taken)
        parts, sign = cause_changes(added, taken), self.sign or total or 1
        named = [*leading(parts, sign), *leading(parts, -sign)[:1]]
        return replace(
            self,
            causes=with_rest(named, total),
            at_least={name for name, _ in named if unnamed([*added, *taken], name)},
            callers={name: _callers(name, added, taken) for name, _ in named},
        )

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
        is_whole = all(change.kind != "missing" for change in self.changes)
        return is_whole and not self.failures and not self.is_empty


def errors_of(results: Document) -> Iterator[Change]:
    """The points that failed. Each gets a row with no metric, which only names its study."""
    for note in (note for note in results.notes if note.kind == "failure"):
        yield Change("error", Row(note.study, "", {}, "", None, ""), note.text)


def unmeasured(row: Row, text: str) -> Change:
    """Only a count is a failure. Whether a heap can be measured depends on the platform."""
    return Change("unseen" if row.kind == "exact" else "missing", row, text)


def without_work(rows: Sequence[Row]) -> Iterator[Change]:
    """A run whose every count is zero is within any limit, and shows nothing."""
    counts = [row for row in rows if row.kind == "exact" and row.value is not None]
    if not any(row.value for row in counts):
        for row in (row for row in counts if row.metric in PROBED):
            yield Change("missing", row, "is zero, as every count is: no work was seen")


def not_accepted(
    changes: Sequence[Change], accept: Collection[str], names: Collection[str]
) -> tuple[list[Change], list[str]]:
    """The changes that stand, and remarks. `names` are the answers, studies and metrics."""
    for name in set(accept) - {_ALL, _MISSING, *names}:
        raise unknown("answer, study or metric to accept", name, [_ALL, _MISSING, *names])
    standing, accepted = [], Counter[str]()
    for change in changes:
        is_missing = change.kind == "missing"
        own = {_ALL, change.row.metric, *((_MISSING, change.row.study) if is_missing else ())}
        if change.kind in ("missing", "different answer") and own.intersection(accept):
            accepted[_MISSING if is_missing else change.row.metric] += 1
        else:
            standing.append(change)
    gone, kinds = accepted.pop(_MISSING, 0), {change.kind for change in standing}
    remarks = {
        f"Accepted as meant to change: {', '.join(accepted)}.": bool(accepted),
        f"Accepted as missing, and so not checked: {gone:,}.": gone > 0,
        "If an answer was meant to change, pass --accept with its name, or all.": (
            "different answer" in kinds
        ),
        "If that was meant to be missing, pass --accept with its study or metric, or missing.": (
            "missing" in kinds
        ),
    }
    return standing, [text for text, applies in remarks.items() if applies]


def with_rest(named: Sequence[tuple[str, float]], total: float) -> list[tuple[str, float]]:
    rest = round(total - sum(part for _, part in named), 9)
    return [*named, (OTHER_CAUSES, rest)] if named and rest else [*named]


def _callers(cause: str, added: Sequence[Row], taken: Sequence[Row]) -> list[tuple[str, float]]:
    """The lines whose part of a cause moved. None, unless every row says who ran it."""
    moves: dict[str, float] = {}
    for sign, rows in ((1, added), (-1, taken)):
        for row in rows:
            if cause not in row.callers and row.causes.get(cause, row.most_unnamed):
                return []
            for caller, part in row.callers.get(cause, {}).items():
                moves[caller] = moves.get(caller, 0) + sign * part
    # An edit above a line renumbers it, which only moves its part within its function.
    lines: dict[str, dict[str, float]] = {}
    for caller, move in moves.items():
        function, _, number = caller.rpartition(":")
        lines.setdefault(function if number.isdecimal() else caller, {})[caller] = move
    total = sum(moves.values())
    net = dict(each for own in lines.values() for each in _without_renumbering(own).items())
    return with_rest(leading(net, total), total)


def _without_renumbering(moves: dict[str, float]) -> dict[str, float]:
    """Lines of one function. What some lost is taken from those that gained, equal parts first."""
    sign = 1 if sum(moves.values()) > 0 else -1
    gains = {line: abs(move) for line, move in moves.items() if move * sign > 0}
    lost = 0.0
    for loss in (abs(move) for move in moves.values() if move * sign < 0):
        if same := next((line for line, gain in gains.items() if gain == loss), None):
            del gains[same]
        else:
            lost += loss
    for line in sorted(gains, key=gains.__getitem__, reverse=True):
        taken = min(lost, gains[line])
        gains[line], lost = gains[line] - taken, lost - taken
    return {line: sign * gain for line, gain in gains.items()}


def leading(parts: Mapping[str, float], sign: float = 1) -> list[tuple[str, float]]:
    """The named parts that push furthest in one direction."""
    pushing = [each for each in parts.items() if each[1] * sign > 0 and each[0] != OTHER_CAUSES]
    return sorted(pushing, key=lambda each: -abs(each[1]))[:_MOST_CAUSES]
