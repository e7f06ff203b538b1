"""A sweep measures every point of one or more studies, and gathers them into results."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from workbench.errors import InputError
from workbench.experiment.executors import local_processes
from workbench.experiment.journal import Journal
from workbench.experiment.plan import Plan, make_plan
from workbench.experiment.runner import run_tasks
from workbench.experiment.sources import Sample, sample_of
from workbench.experiment.study import Study
from workbench.experiment.task import Outcome, Task
from workbench.files import new_file, scratch_directory
from workbench.results import environment
from workbench.results.document import scenario_key
from workbench.results.row import Note, describe
from workbench.results.table import Results

Measured = list[tuple[Task, Outcome]]


def sweep(
    study: str | Study,
    /,
    *,
    variant: object = None,
    source: str | Path | None = None,
    full: bool = False,
    jobs: int = 1,
    executor: Executor | None = None,
    **settings: object,
) -> Results:
    """Measure every combination of a study's parameters, for each variant.

    A setting, like `variant`, is one value or a list. Unset ones take the study's quick defaults,
    or its `full` ones. With a `source`, the study measures some of that log's own threads.
    """
    plan = make_plan(study, variant, settings, full=full, on_source=source is not None)
    return run_plans([plan], source, jobs=jobs, executor=executor)


def run_plans(
    plans: Sequence[Plan],
    source: str | Path | None = None,
    *,
    jobs: int = 1,
    executor: Executor | None = None,
    journal: Journal | None = None,
    profiles: Path | None = None,
    alias: Callable[[str], str] | None = None,
) -> Results:
    """With an `alias` for thread ids, nothing in the results names the source or its parts."""
    outcomes: dict[int, Outcome] = {}

    def finished(task: Task, outcome: Outcome) -> None:
        outcomes[id(task)] = outcome
        if journal:
            journal.remember(task, outcome)

    with scratch_directory() as shared:
        sample = Sample("", {}, [])
        if source is not None:
            sample = sample_of(Path(source), shared, plans[0].threads, alias)
            threads = {"thread": list(sample.threads)}
            plans = [replace(plan, values=threads | dict(plan.values)) for plan in plans]
        tasks = [task for plan in plans for task in _tasks(plan, shared, sample, bool(profiles))]
        if not tasks:
            raise InputError(f"{source}: none of those variants can read its threads")
        if journal:
            outcomes |= {id(task): known for task in tasks if (known := journal.recall(task))}
        with nullcontext(executor) if executor else local_processes(jobs) as pool:
            run_tasks([task for task in tasks if id(task) not in outcomes], pool, finished)
    measured = [(task, outcomes[id(task)]) for task in tasks]
    if journal:
        journal.forget(tasks)
    if profiles:
        _save_profiles(measured, profiles)
    scenarios = {
        scenario_key(plan.study.name): plan.study.scenario for plan in plans if plan.study.scenario
    }
    return Results(
        tuple(row for _, outcome in measured for row in outcome.rows),
        _environment(measured) | scenarios | ({"source": sample.name} if source else {}),
        (
            *(Note("source", "", remark) for remark in sample.remarks),
            *(note for plan in plans for note in _agreement(plan.study.name, measured)),
            *(note for plan in plans for note in _conclusions(plan.study, measured)),
            *_failures(measured),
        ),
        {plan.study.name: list(plan.values) for plan in plans},
        {name: reference for plan in plans for name, reference in plan.references.items()},
    )


def _save_profiles(measured: Measured, folder: Path) -> None:
    with new_file(folder) as draft:
        draft.mkdir()
        for task, outcome in measured:
            point = f"{task.study} {task.variant.name} {describe(task.params)}"
            for suffix, text in outcome.profiles.items():
                name = re.sub(r"[^\w=-]+", "_", point)[:200] + suffix
                (draft / name).write_text(text, encoding="utf-8")


def _tasks(plan: Plan, shared: Path, sample: Sample, profiled: bool) -> Iterator[Task]:
    study = plan.study
    task = partial(Task, study.name, study.subject, study.declared())
    for variant, params in plan.points():
        thread = sample.threads.get(str(params.get("thread")))
        if thread and not thread.suits(variant):
            continue
        yield task(study.measure, variant, params, shared, thread, profiled=profiled)
        if study.time:
            yield task(study.time, variant, params, shared, thread, timed=True)


def _environment(measured: Measured) -> dict[str, str]:
    first, *others = [each.runtime for _, each in measured if each.runtime] or [
        environment.runtime()
    ]
    for other in others:
        for key in (key for key in first if other[key] != first[key]):
            raise InputError(f"workers differ in {key}: {first[key]} and {other[key]}")
    return first | environment.revision()


def _agreement(study: str, measured: Measured) -> Iterator[Note]:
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


def _conclusions(study: Study, measured: Measured) -> Iterator[Note]:
    rows = [row for task, outcome in measured if task.study == study.name for row in outcome.rows]
    if study.conclude and rows:
        yield from (Note("remark", study.name, text) for text in study.conclude(rows))


def _failures(measured: Measured) -> Iterator[Note]:
    lines = (
        (task.study, f"{task.variant.name} at {describe(task.params)} failed: {outcome.failure}")
        for task, outcome in measured
        if outcome.failure
    )
    return (Note("failure", study, text) for study, text in dict.fromkeys(lines))
