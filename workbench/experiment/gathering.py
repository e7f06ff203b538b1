"""From the outcomes of a run's points to its results and their notes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from workbench.base.text import counted, some
from workbench.experiment.plan import SweepPlan
from workbench.experiment.study import Alias, Study
from workbench.experiment.task import Outcome, Task
from workbench.results.row import Answers, Note, describe
from workbench.results.table import Results, scenario_key

# What a sweep says beside its rows: agreement, conclusions, reused points and failures.

_MOST_NAMED = 6

Measured = list[tuple[Task, Outcome]]


def agreement(study: str, measured: Measured) -> Iterator[Note]:
    """Compare each variant's answers with the first variant's, point by point."""
    reference: dict[tuple[str, str], tuple[str, str]] = {}
    compared: dict[str, None] = {}
    differing: defaultdict[str, list[str]] = defaultdict(list)
    for task, outcome in measured:
        for aspect, digest in outcome.answers.items() if task.study == study else ():
            name, point = task.variant.name, describe(task.params)
            first, expected = reference.setdefault((point, aspect), (name, digest))
            if name != first:
                compared[aspect] = None
            if digest != expected:
                differing[f"{name} differs from {first} in {aspect}"].append(point)
    agreed = [
        each for each in compared if not any(key.endswith(f" in {each}") for key in differing)
    ]
    if agreed:
        yield Note("agreement", study, f"All variants agree on: {', '.join(agreed)}.")
    for difference, points in differing.items():
        others = f" and {len(points) - 1} more" if len(points) > 1 else ""
        yield Note("difference", study, f"{difference}, at {points[0]}{others}.")


def conclusions(study: Study, measured: Measured) -> Iterator[Note]:
    rows = [row for task, outcome in measured if task.study == study.name for row in outcome.rows]
    if study.conclude and rows:
        yield from (Note("remark", study.name, text) for text in study.conclude(rows))


def failures(measured: Measured) -> Iterator[Note]:
    lines = (
        (task.study, f"{task.variant.name} at {describe(task.params)} failed: {outcome.failure}")
        for task, outcome in measured
        if outcome.failure
    )
    return (Note("failure", study, text) for study, text in dict.fromkeys(lines))


def without_profiles(measured: Measured) -> Iterator[Note]:
    lacking: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for task, outcome in measured:
        if not (task.timed or outcome.profiles):
            lacking[task.study][task.variant.name] = None
    for study, variants in lacking.items():
        text = f"No profile was written for {some(list(variants), _MOST_NAMED)}: {study} has none."
        yield Note("remark", study, text)


def reuse(study: str, measured: Measured, reused: Measured) -> Iterator[Note]:
    own = [(task, outcome) for task, outcome in measured if task.study == study]
    old = [(task, outcome) for task, outcome in reused if task.study == study]
    parts = []
    if times := sorted({outcome.measured_at for _, outcome in old}):
        variants = list(dict.fromkeys(task.variant.name for task, _ in old))
        parts.append(
            f"{len(old):,} of {counted(sum(not task.timed for task, _ in own), 'point')} "
            f"({some(variants, _MOST_NAMED)}), measured "
            f"{' to '.join(dict.fromkeys([times[0], times[-1]]))} on the same code"
        )
    if histories := sum(outcome.reused_histories for _, outcome in own):
        parts.append(f"{counted(histories, 'generated file')} from an earlier run")
    if parts:
        timings = " Timings are new." if any(task.timed for task, _ in own) else ""
        advice = "To reuse nothing, pass --fresh, or fresh=True in Python."
        yield Note("resumed", study, f"Reused {', and '.join(parts)}.{timings} {advice}")


# From the outcomes of a run's points to its results.

_DIGEST_CHARACTERS = 16


def gathered(
    plans: Sequence[SweepPlan],
    measured: Measured,
    environment: dict[str, str],
    remarks: Iterable[Note],
    alias: Alias | None,
) -> Results:
    studies = [plan.study for plan in plans]
    return Results(
        tuple(row for _, outcome in measured for row in outcome.rows),
        environment | {scenario_key(each.name): each.scenario for each in studies if each.scenario},
        (
            *remarks,
            *(note for study in studies for note in agreement(study.name, measured)),
            *(note for study in studies for note in conclusions(study, measured)),
            *failures(measured),
        ),
        {plan.study.name: list(plan.values) for plan in plans},
        {name: reference for plan in plans for name, reference in plan.references.items()},
        () if alias else tuple(_answers(measured)),  # a digest could confirm a guess at content
        predictions=tuple(row for _, outcome in measured for row in outcome.predictions),
    )


def _answers(measured: Measured) -> Iterator[Answers]:
    for task, outcome in measured:
        if digests := {key: each[:_DIGEST_CHARACTERS] for key, each in outcome.answers.items()}:
            yield Answers(task.study, task.variant.name, task.params, digests)
