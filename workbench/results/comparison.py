"""Two sets of results: what got worse, and what accounts for it."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from workbench.base.errors import InputError, option, unknown
from workbench.base.text import counted, some
from workbench.results.change import (
    Change,
    ChangeKind,
    errors_of,
    not_accepted,
    reproduce,
    unmeasured,
    without_work,
)
from workbench.results.environment import own_revision
from workbench.results.judge import Judge, Pair
from workbench.results.metrics import COMPRESSED, PROBED
from workbench.results.row import Answers, Row, describe, several
from workbench.results.table import Results, scenario_key
from workbench.results.verdict import Verdict
from workbench.sqlite.text import tokens, verb_of

_MOST_NAMED = 4


def _changed_answers(base: Results, new: Results, skipped: Collection[str]) -> Iterator[Change]:
    """Beside another answer, a lower cost may only be work left undone."""
    earlier = {_point_of(each): each.digests for each in base.answers if each.study not in skipped}
    for answers in new.answers:
        for aspect, digest in earlier.get(_point_of(answers), {}).items():
            row = Row(answers.study, answers.variant, answers.params, aspect, None, "")
            if aspect not in answers.digests:
                yield Change("missing", row, "is an answer that only the baseline has")
            elif answers.digests[aspect] != digest:
                text = "is not what the baseline computed"
                yield Change("different answer", row, text, reproduce=reproduce(new, row))


def _with_other_answers(base: Results, new: Results) -> list[str]:
    """The studies of which two releases keep different aspects."""
    if base.environment.get("workbench") == new.environment.get("workbench"):
        return []
    old, now = ({(a.study, name) for a in e.answers for name in a.digests} for e in (base, new))
    return sorted({study for study, _ in old} & {s for s, _ in now} - {s for s, _ in old & now})


def _about_answers(base: Results, new: Results) -> Iterator[str]:
    for study in _with_other_answers(base, new):
        yield f"Another release kept other answers of {study}, so only its costs were compared."
    if base.rows and bool(base.answers) != bool(new.answers):
        side = "new results hold" if base.answers else "baseline holds"
        yield f"The {side} no answers, so only costs were compared."


def _point_of(answers: Answers) -> tuple[str, str, str]:
    return answers.study, answers.variant, describe(dict(sorted(answers.params.items())))


def _one_variant_each(
    base: Results, new: Results, variants: Sequence[str]
) -> tuple[Results, Results]:
    """Cut out of their results and given one name, so that their rows match."""
    names = variants.split(",") if isinstance(variants, str) else list(variants)
    if len(names) != 2:
        raise InputError(f"give two variants to compare, such as before,after; not {len(names)}")
    first, second = (name.strip() for name in names)
    if base is new and first == second:
        raise InputError(f"comparing {first} with itself would prove nothing")
    base, new = _only(base, first, second), _only(new, second, second)
    if not base.rows:
        raise InputError(f"{first} has no rows to compare with: {base.notes[0].text}")
    return base, new


def _only(results: Results, variant: str, shown_as: str) -> Results:
    rows = [replace(row, variant=shown_as) for row in results.rows if row.variant == variant]
    answers = [replace(a, variant=shown_as) for a in results.answers if a.variant == variant]
    failures = [
        note
        for note in results.notes
        if note.kind == "failure"
        and (variant == "default" or note.text.startswith(f"{variant} at "))
    ]
    if not rows and not failures:
        raise unknown("variant", variant, results.distinct("variant"))
    return replace(
        results,
        rows=tuple(rows),
        answers=tuple(answers),
        notes=tuple(failures),
        environment=results.environment_of(variant),
    )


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
    `accept` names the answers that were meant to change, and the studies or metrics that were
    meant to be missing. "missing" stands for any of those, and "all" for both kinds.
    """
    if not 0 <= tolerance < math.inf:
        raise InputError("the tolerance must be a number from 0 up")
    if new is None and variants is None:
        raise InputError("give new results to compare, or two variants")
    base = _loaded(base)
    new = base if new is None else _loaded(new)
    if variants is not None:
        base, new = _one_variant_each(base, new, variants)
    rescripted, errors = _changed_scenarios(base, new), list(errors_of(new))
    pairs, gone = _match([row for row in base.rows if row.study not in rescripted], new.rows)
    pairs, of_a_failed_base = _without_failed(pairs, base, new)
    compared = sum(old is not None for old, _ in pairs)
    measured = all(any(row.value is not None for row in each.rows) for each in (base, new))
    shares_a_row = {row.key for row in base.rows} & {row.key for row in new.rows}
    if measured and not (compared or rescripted or errors or shares_a_row):
        raise _nothing_in_common(base, new)
    # A study of another scenario is still checked if it has ceilings.
    unchecked = set(rescripted) - {row.study for _, row in pairs if row.ceiling is not None}
    gone += [row for row in base.rows if row.study in unchecked and row.value is not None]
    judge = Judge(base, new, tolerance, "regression" if fail_on_timings else "slower")
    found = [
        *errors,
        *_changed_answers(base, new, [*rescripted, *_with_other_answers(base, new)]),
        *judge.growth_changes(pairs),
        *(change for old, row in pairs for change in judge.value_changes(old, row)),
        *_not_compared(pairs, gone, new.rows),
        *(
            Change("missing", row, "has no baseline, since that run failed")
            for row in of_a_failed_base
        ),
    ]
    names = [name for each in (*base.answers, *new.answers) for name in each.digests]
    names += [name for row in (*base.rows, *new.rows) for name in (row.study, row.metric)]
    changes, about_accepting = not_accepted(found, several(accept), dict.fromkeys(names))
    unseen = list(dict.fromkeys(row.metric for row in new.rows if row.value is None))
    remarks = [
        *judge.rules(),
        *about_accepting,
        *_about_answers(base, new),
        *([f"Not measured at some points: {some(unseen, _MOST_NAMED)}."] if unseen else []),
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
        sides={side: name for side, name in zip(sides, _names(base, new), strict=True) if name},
    )


def _without_failed(
    pairs: Sequence[Pair], base: Results, new: Results
) -> tuple[list[Pair], list[Row]]:
    """A command that stops early only seems cheaper. Also the rows whose base is such a run."""
    whole_before, whole_now = ({e.key for e in each.without_failed().rows} for each in (base, new))
    kept, baseless = [], []
    for old, row in pairs:
        if old and old.key not in whole_before:
            if row.key in whole_now:
                baseless.append(row)
        elif row.key in whole_now or (old and (row.value or 0) > (old.value or 0)):
            kept.append((old, row))
    return kept, baseless


def _names(*sides: Results) -> list[str]:
    """Their revisions, unless only their files tell them apart."""
    revisions = [own_revision(each.environment) for each in sides]
    paths = [each.file for each in sides]
    files = [Path(each).name for each in paths]
    if len(set(paths)) == 1 or (all(revisions) and len(set(revisions)) > 1):
        return revisions
    files = files if len(set(files)) > 1 else paths
    return [
        f"{file} ({revision})" if file and revision else file or revision
        for file, revision in zip(files, revisions, strict=True)
    ]


def _not_compared(
    pairs: Sequence[Pair], gone: Sequence[Row], new: Sequence[Row]
) -> Iterator[Change]:
    """What a pass would vouch for, without having seen it."""
    unseen = {row.key: row for row in new if row.value is None}
    for row in gone:
        if unseen.pop(row.key, None):
            yield unmeasured(row, f"was {row.shown}, and could not be measured now")
        else:
            yield Change("missing", row, f"was {row.shown}")
    for _, row in (pair for pair in pairs if pair[1].partial):
        yield Change("missing", row, f"is {row.shown}: some statements could not be counted")
    seen = {row.point for _, row in pairs}
    for row in unseen.values():
        is_probed = row.metric in PROBED or not row.subject
        if is_probed and row.kind == "exact" and row.point not in seen:
            yield Change(
                "missing", row, "could not be measured, and nor could anything at its point"
            )
    still_runs = {row.point for row in new if row.metric == "calls" and row.value}
    stopped = [
        Change("missing", row, f"was {old.shown}, and now no SQL was seen")
        for old, row in pairs
        if old and old.value and not row.value and row.metric == "statements" and not row.subject
        if row.point not in still_runs
    ]
    yield from stopped or without_work(new)


def _loaded(given: Results | str | Path) -> Results:
    return given if isinstance(given, Results) else Results.load(given)


def _nothing_in_common(base: Results, new: Results) -> InputError:
    old, others = ([str(name) for name in each.distinct("variant")] for each in (base, new))
    hint = ""
    if others and not set(old) & set(others):
        flag = f"`workbench compare --variants {old[0]},{others[0]}`"
        both = option(flag, f"variants={[old[0], others[0]]}")
        hint = (
            f". The variants are {some(old, _MOST_NAMED)} in one and {some(others, _MOST_NAMED)} "
            f"in the other; compare two with {both}"
        )
    return InputError(
        "the two results have no measurement in common: "
        f"rows match by study, variant, parameters and metric{hint}"
    )


def _worst_first(change: Change) -> tuple[int, bool, bool, float]:
    """A statement or a field says more than an allocation site, and that says more than nothing.

    Bytes on a socket can be told apart only by the stream that they came on.
    """
    is_vague = not change.causes or change.row.metric.endswith(COMPRESSED)
    inexact = change.row.kind != "exact"
    return get_args(ChangeKind).index(change.kind), is_vague, inexact, -change.weight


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
    pairs = [(unmatched.pop(identify(row), None), row) for row in measured]
    pairs = [_named_alike(old, row) if old else (old, row) for old, row in pairs]
    return pairs, list(unmatched.values())


def _named_alike(old: Row, new: Row) -> Pair:
    """One file may have `?` for a word that the other shows, as in `INSERT INTO ? …`.

    The statements that such a name could stand for are then one cause.
    """
    if old.causes.keys() <= new.causes.keys() or new.causes.keys() <= old.causes.keys():
        return old, new
    alike: dict[tuple[str, ...], tuple[dict[str, list[str]], dict[str, list[str]]]] = {}
    for name in sorted(filter(verb_of, old.causes.keys() ^ new.causes.keys())):
        words = list(tokens(name))
        sides = alike.setdefault(tuple(word.syntax for word in words), ({}, {}))
        sides[name in new.causes][name] = [word.text for word in words]
    renamed = {
        name: masked
        for sides in alike.values()
        for ours, theirs in (sides, sides[::-1])
        for masked, pattern in sorted(theirs.items(), key=lambda each: -each[1].count("?"))
        for name, words in ours.items()
        if all(each in ("?", word) for each, word in zip(pattern, words, strict=True))
    }
    # A masked name that stands for just one statement takes that statement's name.
    for name, masked in list(renamed.items()):
        if list(renamed.values()).count(masked) == 1:
            renamed[masked] = name
            del renamed[name]
    return _renamed(old, renamed), _renamed(new, renamed)


def _renamed(row: Row, names: Mapping[str, str]) -> Row:
    causes: dict[str, float] = {}
    for name, part in row.causes.items():
        causes[names.get(name, name)] = causes.get(names.get(name, name), 0) + part
    return replace(row, causes=causes)
