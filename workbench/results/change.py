"""What a gate found: each problem with its causes, and how to measure it again."""

import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self, get_args

from workbench.base.errors import option, unknown
from workbench.results.metrics import PROBED, show_setting
from workbench.results.row import (
    OTHER_CAUSES,
    RECORDED,
    TESTS,
    Row,
    Setting,
    cause_changes,
    describe,
    unnamed,
)
from workbench.results.table import Results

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
    amount: float = 0  # in the row's unit, which ranks the points of one metric
    along: str = ""  # if it is a change in growth
    sign: float = 0  # of the move that was judged, if noise may give the total another
    at_least: Collection[str] = ()  # causes that a row cut off, so that their part may be larger
    callers: Mapping[str, Sequence[tuple[str, float]]] = field(default_factory=dict)  # by cause

    def explained(self, added: Sequence[Row], taken: Sequence[Row] = ()) -> Self:
        """With the causes of what it measures, which is some rows' sum less others'."""
        total = sum(row.value or 0 for row in added) - sum(row.value or 0 for row in taken)
        parts, sign = cause_changes(added, taken), self.sign or total or 1
        if self.row.metric == "calls":
            parts = _by_file_without_renumbering(parts)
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


def errors_of(results: Results) -> Iterator[Change]:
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
    # What a failed point left out was not meant to be missing.
    failed = {change.row.study for change in standing if change.kind == "error"}
    flag = option("--accept", "accept=")
    remarks = {
        f"Accepted as meant to change: {', '.join(accepted)}.": bool(accepted),
        f"Accepted as missing, and so not checked: {gone:,}.": gone > 0,
        f"If an answer was meant to change, pass {flag} with its name, or all.": (
            "different answer" in kinds
        ),
        f"If that was meant to be missing, pass {flag} with its study or metric, or missing.": any(
            change.kind == "missing" and change.row.study not in failed for change in standing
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
    total = sum(moves.values())
    return with_rest(leading(_by_file_without_renumbering(moves), total), total)


def _by_file_without_renumbering(moves: Mapping[str, float]) -> dict[str, float]:
    """An edit above a line renumbers it, which only moves its part within its function or file."""
    lines: dict[str, dict[str, float]] = {}
    for place, move in moves.items():
        holder, _, number = place.rpartition(":")
        lines.setdefault(holder if number.isdecimal() else place, {})[place] = move
    return dict(each for own in lines.values() for each in _without_renumbering(own).items())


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


# The command, or the line of Python, that measures some rows again.

IN_PYTHON_ONLY = "__main__"  # the module of whatever was defined in a cell or a script

ON_A_CHECKOUT = "--checkout"  # ends the reference of a study whose variants are checkouts

Settings = dict[str, list[Setting]]


def reproduce(results: Results, *rows: Row) -> str:
    study, variant = rows[0].study, rows[0].variant
    if "::" in study:
        return shlex.join(["pytest", study, "--benchmark-json", "benchmarks.json"])
    settings: Settings = {
        name: values
        for name in results.settable.get(RECORDED if study == TESTS else study, rows[0].params)
        if (values := list(dict.fromkeys(row.params[name] for row in rows if name in row.params)))
    }
    if study in (RECORDED, TESTS) and (command := results.environment.get("command")):
        flags = [word for each in settings.items() for word in _set(*each)]
        flags += ["--by-test"] if study == TESTS else []
        flags += ["--calls"] if rows[0].metric.endswith("calls") else []
        return f"{shlex.join(['workbench', 'record', *flags])} -- {command}"
    about = results.environment_of(variant)
    if (reference := results.references.get(study, "")).endswith(ON_A_CHECKOUT):
        study = reference.removesuffix(ON_A_CHECKOUT).strip() or study
        given = {"checkout": about.get("checkout", "PATH"), "source": about.get("source")}
        return _command(study, given, settings)
    study, variant = (results.references.get(name, name) for name in (study, variant))
    return _command(
        study, {"variant": variant, "source": results.environment.get("source")}, settings
    )


def _command(study: str, options: Mapping[str, str | None], settings: Settings) -> str:
    """`workbench run`, or `sweep` where no command could import the study or the variant."""
    (name, first), *others = ((name, value) for name, value in options.items() if value)
    if any(each.startswith(f"{IN_PYTHON_ONLY}:") for each in (study, first)):
        given = {name: each if len(each) > 1 else each[0] for name, each in settings.items()}
        named = (f"{k}={v!r}" for k, v in (given | dict(others)).items())
        return f"sweep({', '.join([_in_python(study), f'{name}={_in_python(first)}', *named])})"
    flags = [word for each in settings.items() for word in _set(*each)]
    flags += [word for other, value in others for word in (f"--{other}", value)]
    return shlex.join(["workbench", "run", study, f"--{name}", first, *flags])


def _set(name: str, values: list[Setting]) -> list[str]:
    return ["--set", f"{name}={','.join(map(show_setting, values))}"]


def _in_python(reference: str) -> str:
    module, _, name = reference.partition(":")
    return name if module == IN_PYTHON_ONLY else repr(reference)
