"""Two sets of results: what got worse, and what accounts for it."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from workbench.errors import InputError
from workbench.plugins import Hook
from workbench.results.change import Change, ChangeKind, leading, reproduce
from workbench.results.document import scenario_key
from workbench.results.fit import UNCLEAR
from workbench.results.growth import growths
from workbench.results.metrics import show, show_change
from workbench.results.ranks import p_value
from workbench.results.row import Row, cause_changes
from workbench.results.table import Results
from workbench.results.verdict import Verdict
from workbench.text import counted

_HEAP_TOLERANCE, _HEAP_NOISE_BYTES = 0.1, 20_000
_TIME_TOLERANCE, _SIGNIFICANCE = 0.1, 0.01
_FLAGGED_TOLERANCE = 0.1
_IS_OVER_BY_DESIGN = Hook[Callable[[Row], bool]]("is_over_by_design", lambda _: False)
# What each part of the environment can move, as a pattern over a metric's kind and name.
_AFFECTS = {
    "sqlite": "vm_steps|wal_bytes|scans|^time ",
    "zlib": "gzip_bytes|wire_bytes",
    "brotli": "brotli_bytes",
    "python": "^heap |^time ",
    "platform": "^heap |^time ",
}

Pair = tuple[Row | None, Row]


def compare(
    base: Results | str | Path,
    new: Results | str | Path,
    *,
    tolerance: float = 0,
    fail_on_timings: bool = False,
) -> Verdict:
    """`tolerance` is the share by which an exact metric may rise, such as 0.02."""
    if not 0 <= tolerance < math.inf:
        raise InputError("the tolerance must be a number from 0 up")
    base, new = (each if isinstance(each, Results) else Results.load(each) for each in (base, new))
    rescripted = _changed_scenarios(base, new)
    pairs, gone = _match([row for row in base.rows if row.study not in rescripted], new.rows)
    compared = sum(old is not None for old, _ in pairs)
    if base.rows and not compared and not rescripted:
        raise InputError(
            "the two results have no measurement in common: "
            "rows match by study, variant, parameters and metric"
        )
    judge = _Judge(base, new, tolerance, "regression" if fail_on_timings else "slower")
    changes = [
        *judge.growth_changes(pairs),
        *(change for old, row in pairs for change in judge.value_changes(old, row)),
        *(Change("missing", row, f"was {row.shown}") for row in gone),
    ]
    remarks = [
        f"Exact metrics may rise by {tolerance * 100:g}%, and heap sizes by {_HEAP_TOLERANCE:.0%}. "
        f"Timings {'fail' if fail_on_timings else 'are shown, and do not fail,'} when they move by "
        f"{_TIME_TOLERANCE:.0%} with p < {_SIGNIFICANCE}.",
        *(
            f"{text}: metrics it can move are flagged, and may rise by {_FLAGGED_TOLERANCE:.0%}."
            for text in judge.differences.values()
        ),
        *(f"The scenario of {study} changed, so it has no baseline." for study in rescripted),
        *["There is no baseline."] * (not base.rows),
        *(f"{note.study}: {note.text}" for note in new.notes if note.kind == "failure"),
    ]
    changes.sort(key=_worst_first)
    revisions = {
        name: results.environment.get("revision", "unknown")
        for name, results in (("base", base), ("new", new))
    }
    title = f"{counted(compared, 'measurement')} compared"
    scenarios = (new.environment.get(scenario_key(str(study))) for study in new.distinct("study"))
    scenario = next(filter(None, scenarios), "")
    return Verdict(title, changes, remarks, pairs, revisions, scenario)


def _worst_first(change: Change) -> tuple[int, bool, bool, float]:
    """A statement or a field says more than an allocation site, and that says more than nothing."""
    inexact = change.row.kind != "exact"
    return get_args(ChangeKind).index(change.kind), not change.causes, inexact, -change.weight


def _lacks_samples(old: Row, row: Row) -> bool:
    return not (old.samples and row.samples)


def _changed_scenarios(base: Results, new: Results) -> list[str]:
    def scenarios(study: object) -> set[str | None]:
        return {each.environment.get(scenario_key(str(study))) for each in (base, new)} - {None}

    return [str(study) for study in new.distinct("study") if len(scenarios(study)) > 1]


def _match(base: Sequence[Row], new: Sequence[Row]) -> tuple[list[Pair], list[Row]]:
    """A parameter that only one side has is left out, as long as rows stay distinct without it."""
    names = [{(row.study, name) for row in side for name in row.params} for side in (base, new)]
    shared = names[0] & names[1]

    def key(row: Row) -> object:
        params = {name: value for name, value in row.params.items() if (row.study, name) in shared}
        return replace(row, params=params).key

    distinct = all(len(set(map(key, side))) == len(side) for side in (base, new))
    identify = key if distinct else lambda row: row.key
    unmatched = {identify(row): row for row in base if row.value is not None}
    measured = [row for row in new if row.value is not None]
    return [(unmatched.pop(identify(row), None), row) for row in measured], list(unmatched.values())


@dataclass(frozen=True)
class _Judge:
    base: Results
    new: Results
    tolerance: float
    slower: ChangeKind

    @property
    def differences(self) -> dict[str, str]:
        old, new = self.base.environment, self.new.environment
        return {
            part: f"{part} differs ({old[part]} → {new[part]})"
            for part in _AFFECTS
            if part in old and part in new and old[part] != new[part]
        }

    def flag(self, row: Row) -> str:
        parts = self.differences.items()
        metric = f"{row.kind} {row.metric}"
        return "; ".join(text for part, text in parts if re.search(_AFFECTS[part], metric))

    def growth_changes(self, pairs: Sequence[Pair]) -> Iterator[Change]:
        # Both sides are fitted on the points that they share.
        costs = (pair for pair in pairs if pair[1].kind != "time" and pair[1].better == "lower")
        both = [(old, row) for old, row in costs if old]
        before = {
            each.key: each for each in growths(replace(r, value=old.value) for old, r in both)
        }
        for after in growths(row for _, row in both):
            shape, last = before[after.key].shape, after.rows[-1]
            noise = _HEAP_NOISE_BYTES if last.kind == "heap" else 0
            excess = after.values[-1] - after.values[0]
            excess -= before[after.key].values[-1] - before[after.key].values[0]
            if shape != UNCLEAR and not after.is_within(shape) and abs(excess) > noise:
                yield Change(
                    "regression",
                    last,
                    f"was {shape}, now {after.summary}",
                    leading(cause_changes(after.rows[0], last)),
                    reproduce(self.new, *after.rows),
                    self.flag(last),
                    weight=1e12 * (after.values[-1] + 1) / (abs(after.values[0]) + 1),
                    along=after.along,
                )

    def value_changes(self, old: Row | None, row: Row) -> Iterator[Change]:
        after, command = row.value or 0, reproduce(self.new, row)
        if (
            row.ceiling is not None
            and after > row.ceiling
            and not _IS_OVER_BY_DESIGN.of(row.subject)(row)
        ):
            text = f"{row.shown} is over its ceiling of {show(row.ceiling, row.unit)}"
            yield Change("over budget", row, text, leading(row.causes), command)
        if old is None:
            yield Change("added", row, f"is {row.shown}")
            return
        before = old.value or 0
        rise, flag = after - before, self.flag(row)
        if self._is_real(old, row, flag):
            worse = (rise > 0) != (row.better == "higher")
            failing = self.slower if row.kind == "time" else "regression"
            is_lone = row.kind == "time" and _lacks_samples(old, row)
            doubt = "; without samples, that may be noise" if is_lone else ""
            yield Change(
                failing if worse else "improvement",
                row,
                show_change(before, after, row.unit) + doubt,
                leading(cause_changes(old, row), rise),
                command,
                flag,
                weight=abs(rise) / (min(abs(before), abs(after)) + 1),
            )

    def _is_real(self, old: Row, row: Row, flag: str) -> bool:
        before = abs(old.value or 0)
        change = abs((row.value or 0) - (old.value or 0))
        match row.kind:
            case "time":
                moved = change > _TIME_TOLERANCE * before
                return moved and (
                    _lacks_samples(old, row) or p_value(old.samples, row.samples) < _SIGNIFICANCE
                )
            case "heap":
                return change > max(
                    max(_HEAP_TOLERANCE, self.tolerance) * before, _HEAP_NOISE_BYTES
                )
        return change > max(self.tolerance, _FLAGGED_TOLERANCE if flag else 0) * before
