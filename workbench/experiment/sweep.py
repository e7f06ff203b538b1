"""A sweep measures every point of one or more studies, and gathers them into results."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path

from workbench.base.errors import InputError, checked
from workbench.base.files import new_file, scratch_directory
from workbench.experiment.catalog import built_in_modules, find_study
from workbench.experiment.executors import local_processes, run_tasks
from workbench.experiment.gathering import Measured, gathered, reuse, without_profiles
from workbench.experiment.plan import SweepPlan, make_plan
from workbench.experiment.resume import KeptWork
from workbench.experiment.study import PART, Alias, Study
from workbench.experiment.subject import LiveOptions, Sample, subject_of
from workbench.experiment.task import Outcome, Task
from workbench.results import environment
from workbench.results.row import Note, describe
from workbench.results.table import Results


@checked
def sweep(
    study: str | Study,
    /,
    *,
    variant: object = None,
    source: str | Path | None = None,
    full: bool = False,
    jobs: int = 1,
    executor: Executor | None = None,
    fresh: object = None,
    **settings: object,
) -> Results:
    """Measure every combination of a study's parameters, for each variant.

    A setting, like `variant`, is one value or a list. Unset ones take the study's quick defaults,
    or its `full` ones. With a `source`, the study measures some of that log's own threads.

    Points of built-in studies and variants are reused from earlier runs, unless `fresh` is true.
    Timings, and your own variants, are always measured.

    A study of a real server also takes `checkout`, one or a list, `node`, `heap_causes` and
    `keep`, a new folder for a recording.
    """
    # Not in the signature, since a study of someone's own may have parameters of these names.
    found = find_study(study)
    taken = {each.name for each in found.parameters}
    names = subject_of(found).live_options if found.is_live else ()
    live = {name: settings.pop(name) for name in names if name in settings.keys() - taken}
    if "fresh" in taken and fresh is not None:
        settings["fresh"] = fresh
    plan = make_plan(study, variant, settings, full=full, on_source=source is not None)
    return run_plans([plan], source, live, jobs=jobs, executor=executor, fresh=bool(fresh))


def run_plans(
    plans: Sequence[SweepPlan],
    source: str | Path | None,
    options: LiveOptions,
    *,
    jobs: int = 1,
    executor: Executor | None = None,
    fresh: bool = False,
    resumes: bool = False,
    profiles: Path | None = None,
    alias: Alias | None = None,
) -> Results:
    """With an `alias` for the source's ids, nothing in the results names it or this folder."""
    path = None if source is None else Path(source).expanduser()
    parts = []
    if live := [plan for plan in plans if plan.study.is_live]:
        parts.append(subject_of(live[0].study).run_live(live, options, path, alias))
    elif given := [name.replace("_", "-") for name, value in options.items() if value]:
        raise InputError(
            f"study {plans[0].study.name!r} takes no {given[0]}; the server studies do"
        )
    if others := [plan for plan in plans if not plan.study.is_live]:
        parts.append(_run_points(others, path, jobs, executor, fresh, resumes, profiles, alias))
    return reduce(Results.joined, parts)


def _run_points(
    plans: Sequence[SweepPlan],
    source: Path | None,
    jobs: int,
    executor: Executor | None,
    fresh: bool,
    resumes: bool,
    profiles: Path | None,
    alias: Alias | None,
) -> Results:
    outcomes: dict[int, Outcome] = {}
    # Someone else's executor may run other code than this process has.
    studies = () if source or executor else [plan.study for plan in plans]
    kept = KeptWork(studies, fresh=fresh, in_workers=jobs > 1)

    def finished(task: Task, outcome: Outcome) -> None:
        outcomes[id(task)] = outcome
        kept.remember(task, outcome)

    with scratch_directory() as shared, ExitStack() as ending:
        ending.callback(kept.trim)
        sample, remarks = None, list[Note]()
        if source is not None:
            sample = subject_of(plans[0].study).sample(source, shared, plans[0].parts, alias)
            parts = {PART: list(sample.parts)}
            plans = [replace(plan, values=parts | dict(plan.values)) for plan in plans]
            remarks += sample.notes(plans)
        tasks = [task for plan in plans for task in _tasks(plan, shared, sample, bool(profiles))]
        tasks = list(map(kept.prepared, tasks))
        if resumes:
            references = [each for plan in plans for each in plan.references.values()]
            tasks = [kept.resumable(task, source, references) for task in tasks]
        reused = [(task, known) for task in tasks if (known := kept.recall(task))]
        outcomes |= {id(task): known for task, known in reused}
        left = [task for task in tasks if id(task) not in outcomes]
        if jobs > 1 and all(task.timed and kept.is_ours(task) for task in left):
            jobs = 1  # timed points run one at a time, so workers would only add their start-up
        modules = built_in_modules(plan.study for plan in plans)
        with nullcontext(executor) if executor else local_processes(jobs, modules) as pool:
            run_tasks(left, pool, finished)
    measured = [(task, outcomes[id(task)]) for task in tasks]
    kept.forget(tasks)
    about = _runtime(measured) | (environment.release() if alias else environment.revision())
    about |= {"source": sample.name} if sample else {}
    remarks += [note for plan in plans for note in reuse(plan.study.name, measured, reused)]
    if profiles:
        _save_profiles(measured, profiles)
        remarks += without_profiles(measured)
    return gathered(plans, measured, about, remarks, alias)


def _save_profiles(measured: Measured, folder: Path) -> None:
    with new_file(folder) as draft:
        draft.mkdir()
        for task, outcome in measured:
            point = f"{task.study} {task.variant.name} {describe(task.params)}"
            for suffix, text in outcome.profiles.items():
                name = re.sub(r"[^\w=-]+", "_", point)[:200] + suffix
                (draft / name).write_text(text, encoding="utf-8")


def _tasks(plan: SweepPlan, shared: Path, sample: Sample | None, profiled: bool) -> Iterator[Task]:
    study = plan.study
    task = partial(Task, study.name, study.subject, study.declared())
    for variant, params in plan.points():
        part = sample.parts[str(params[PART])] if sample else None
        if sample and not sample.suits(str(params[PART]), study, variant):
            continue
        yield task(study.measure, variant, params, shared, part, profiled=profiled)
        if study.time:
            yield task(study.time, variant, params, shared, part, timed=True)


def _runtime(measured: Measured) -> dict[str, str]:
    first, *others = [each.runtime for _, each in measured if each.runtime] or [
        environment.runtime()
    ]
    for other in others:
        for key in (key for key in first if other[key] != first[key]):
            raise InputError(f"workers differ in {key}: {first[key]} and {other[key]}")
    return first
