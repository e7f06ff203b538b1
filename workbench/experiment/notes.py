"""What a sweep says beside its rows: agreement, conclusions, reused points and failures."""

from collections import defaultdict
from collections.abc import Iterator

from workbench.experiment.study import Study
from workbench.experiment.task import Outcome, Task
from workbench.results.row import Note, describe
from workbench.text import counted, some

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


def resumed(study: str, reused: Measured) -> Iterator[Note]:
    own = [(task, outcome) for task, outcome in reused if task.study == study]
    points = dict.fromkeys(f"{task.variant.name} ({describe(task.params)})" for task, _ in own)
    if times := sorted({outcome.measured_at for _, outcome in own}):
        yield Note(
            "resumed",
            study,
            f"Resumed: reused {counted(len(points), 'point')} of an interrupted run, measured "
            f"{' to '.join(dict.fromkeys([times[0], times[-1]]))}: "
            f"{some(list(points), _MOST_NAMED)}. "
            "The code is unchanged since; if a file that it reads is not, pass --fresh.",
        )
