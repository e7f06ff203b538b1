"""Two sets of results: what got worse, and what accounts for it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from workbench.errors import InputError
from workbench.results.answers import changed_answers
from workbench.results.change import Change, ChangeKind, errors_of, unmeasured
from workbench.results.document import scenario_key
from workbench.results.judge import Judge, Pair
from workbench.results.row import Row, several
from workbench.results.table import Results
from workbench.results.variant_pair import one_variant_each
from workbench.results.verdict import Verdict
from workbench.text import counted, some

_MOST_NAMED = 4


def compare(
    base: Results | str | Path,
    new: Results | str | Path | None = None,
    *,
    variants: Sequence[str] | None = None,
    accept: str | Sequence[str] = (),
    tolerance: float = 0,
    fail_on_timings: bool = False,
) -> Verdict:
    """`tolerance` is the share by which an exact metric may rise, such as 0.02.

    With two `variants`, the first in `base` is compared with the second in `new`, or in `base` too.
    `accept` names the answers that were meant to change, or is "all".
    """
    if not 0 <= tolerance < math.inf:
        raise InputError("the tolerance must be a number from 0 up")
    if new is None and variants is None:
        raise InputError("give new results to compare, or two variants")
    base = _loaded(base)
    new = base if new is None else _loaded(new)
    if variants is not None:
        base, new = one_variant_each(base, new, variants)
    rescripted, errors = _changed_scenarios(base, new), list(errors_of(new))
    pairs, gone = _match([row for row in base.rows if row.study not in rescripted], new.rows)
    compared = sum(old is not None for old, _ in pairs)
    unseen = {row.key for row in new.rows if row.value is None}
    if base.rows and not (compared or rescripted or errors or unseen & {r.key for r in gone}):
        raise _nothing_in_common(base, new)
    judge = Judge(base, new, tolerance, "regression" if fail_on_timings else "slower")
    answers, about_answers = changed_answers(base, new, several(accept), rescripted)
    changes = [
        *errors,
        *answers,
        *judge.growth_changes(pairs),
        *(change for old, row in pairs for change in judge.value_changes(old, row)),
        *(
            unmeasured(row, f"was {row.shown}, and could not be measured now")
            if row.key in unseen
            else Change("missing", row, f"was {row.shown}")
            for row in gone
        ),
    ]
    remarks = [
        *judge.rules(),
        *about_answers,
        *(f"The scenario of {study} changed, so it has no baseline." for study in rescripted),
        *([] if base.rows else ["There is no baseline."]),
        *(
            f"In the baseline, {error.row.study}: {error.text}"
            for error in list(errors_of(base))[:1]
        ),
        *(f"{note.study}: {note.text}" for note in new.notes if note.kind == "resumed"),
    ]
    sides = {"base": base, "new": new}
    scenarios = (new.environment.get(scenario_key(str(study))) for study in new.distinct("study"))
    ceilings = sum(row.ceiling is not None for _, row in pairs) if base.rows else 0
    return Verdict(
        f"{counted(compared, 'measurement')} compared"
        + (f", and {counted(ceilings, 'ceiling')} checked" if ceilings and not compared else ""),
        sorted(changes, key=_worst_first),
        remarks,
        pairs,
        {name: each.environment.get("revision", "unknown") for name, each in sides.items()},
        next(filter(None, scenarios), ""),
        callers=new.callers,
        is_empty=not (compared or ceilings),
    )


def _loaded(given: Results | str | Path) -> Results:
    return given if isinstance(given, Results) else Results.load(given)


def _nothing_in_common(base: Results, new: Results) -> InputError:
    old, others = ([str(name) for name in each.distinct("variant")] for each in (base, new))
    hint = ""
    if others and not set(old) & set(others):
        hint = (
            f". The variants are {some(old, _MOST_NAMED)} in one and {some(others, _MOST_NAMED)} "
            f"in the other; compare two with --variants {old[0]},{others[0]}"
        )
    return InputError(
        "the two results have no measurement in common: "
        f"rows match by study, variant, parameters and metric{hint}"
    )


def _worst_first(change: Change) -> tuple[int, bool, bool, float]:
    """A statement or a field says more than an allocation site, and that says more than nothing."""
    inexact = change.row.kind != "exact"
    return get_args(ChangeKind).index(change.kind), not change.causes, inexact, -change.weight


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
