"""A sweep measures every point of one or more studies, and gathers them into results."""

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from workbench.errors import InputError
from workbench.experiment import notes
from workbench.experiment.executors import local_processes
from workbench.experiment.journal import Journal
from workbench.experiment.notes import Measured
from workbench.experiment.plan import Plan, make_plan
from workbench.experiment.runner import run_tasks
from workbench.experiment.sources import Sample, sample_of
from workbench.experiment.study import Study
from workbench.experiment.task import Outcome, Task
from workbench.files import new_file, scratch_directory
from workbench.results import environment
from workbench.results.document import scenario_key
from workbench.results.row import Answers, Note, describe
from workbench.results.table import Results

_DIGEST_CHARACTERS = 16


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
        reused = [(task, known) for task in tasks if journal and (known := journal.recall(task))]
        outcomes |= {id(task): known for task, known in reused}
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
            *(note for plan in plans for note in notes.agreement(plan.study.name, measured)),
            *(note for plan in plans for note in notes.conclusions(plan.study, measured)),
            *(note for plan in plans for note in notes.resumed(plan.study.name, reused)),
            *notes.failures(measured),
        ),
        {plan.study.name: list(plan.values) for plan in plans},
        {name: reference for plan in plans for name, reference in plan.references.items()},
        () if alias else tuple(_answers(measured)),  # a digest could confirm a guess at content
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


def _answers(measured: Measured) -> Iterator[Answers]:
    for task, outcome in measured:
        if digests := {key: each[:_DIGEST_CHARACTERS] for key, each in outcome.answers.items()}:
            yield Answers(task.study, task.variant.name, task.params, digests)
