"""A sweep measures every point of one or more studies, and gathers them into results."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path

from workbench.base.errors import InputError
from workbench.base.files import new_file, scratch_directory
from workbench.experiment.catalog import built_in_modules, find_study
from workbench.experiment.checkouts import Checkouts, check_checkouts, run_on_checkouts
from workbench.experiment.executors import local_processes, run_tasks
from workbench.experiment.gathering import Measured, gathered, resumed, without_profiles
from workbench.experiment.plan import Plan, make_plan
from workbench.experiment.resume import Journal
from workbench.experiment.study import Alias, Sample, SourceThread, Study, sample_of
from workbench.experiment.task import Outcome, Task
from workbench.experiment.variants import Variant
from workbench.results import environment
from workbench.results.row import Note, describe, several
from workbench.results.table import Results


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

    A study of a real server also takes `checkout`, one or a list, `node`, `heap_causes` and
    `keep`, a new folder for a recording.
    """
    # Not in the signature, since a study of someone's own may have parameters of these names.
    taken = {each.name for each in find_study(study).parameters}
    checkout, node, heap_causes, keep = (
        None if name in taken else settings.pop(name, None)
        for name in ("checkout", "node", "heap_causes", "keep")
    )
    given = [checkout] if isinstance(checkout, Path) else several(checkout or ())
    checkouts = Checkouts(
        list(map(str, given)),
        str(node) if node else None,
        bool(heap_causes),
        keep=Path(str(keep)) if keep else None,
    )
    plan = make_plan(study, variant, settings, full=full, on_source=source is not None)
    return run_plans([plan], source, checkouts, jobs=jobs, executor=executor)


def run_plans(
    plans: Sequence[Plan],
    source: str | Path | None,
    checkouts: Checkouts,
    *,
    jobs: int = 1,
    executor: Executor | None = None,
    journal: Journal | None = None,
    profiles: Path | None = None,
    alias: Alias | None = None,
) -> Results:
    """With an `alias` for thread ids, nothing in the results names the source or this folder."""
    check_checkouts(plans, checkouts)
    path = None if source is None else Path(source).expanduser()
    parts = []
    if live := [plan for plan in plans if plan.study.needs_checkout]:
        parts.append(run_on_checkouts(live, checkouts, path, alias))
    if others := [plan for plan in plans if not plan.study.needs_checkout]:
        parts.append(_run_points(others, path, jobs, executor, journal, profiles, alias))
    return reduce(Results.joined, parts)


def _run_points(
    plans: Sequence[Plan],
    source: Path | None,
    jobs: int,
    executor: Executor | None,
    journal: Journal | None,
    profiles: Path | None,
    alias: Alias | None,
) -> Results:
    outcomes: dict[int, Outcome] = {}

    def finished(task: Task, outcome: Outcome) -> None:
        outcomes[id(task)] = outcome
        if journal:
            journal.remember(task, outcome)

    with scratch_directory() as shared:
        sample = Sample("", {}, [])
        if source is not None:
            sample = sample_of(source, shared, plans[0].threads, alias)
            threads = {"thread": list(sample.threads)}
            plans = [replace(plan, values=threads | dict(plan.values)) for plan in plans]
        tasks = [task for plan in plans for task in _tasks(plan, shared, sample, bool(profiles))]
        left_out = list(_left_out(plans, sample))
        if not tasks and left_out:
            raise InputError(
                f"{source}: the log is incomplete: {left_out[0].study} replays a thread's events, "
                "and those of each chosen thread were pruned"
            )
        if not tasks:
            raise InputError(f"{source}: none of those variants can read its threads")
        reused = [(task, known) for task in tasks if journal and (known := journal.recall(task))]
        outcomes |= {id(task): known for task, known in reused}
        modules = built_in_modules(plan.study for plan in plans)
        with nullcontext(executor) if executor else local_processes(jobs, modules) as pool:
            run_tasks([task for task in tasks if id(task) not in outcomes], pool, finished)
    measured = [(task, outcomes[id(task)]) for task in tasks]
    if journal:
        journal.forget(tasks)
    about = _runtime(measured) | (environment.release() if alias else environment.revision())
    about |= {"source": sample.name} if source else {}
    remarks = [Note("source", "", remark) for remark in sample.remarks] + left_out
    remarks += [note for plan in plans for note in resumed(plan.study.name, reused)]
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


def _tasks(plan: Plan, shared: Path, sample: Sample, profiled: bool) -> Iterator[Task]:
    study = plan.study
    task = partial(Task, study.name, study.subject, study.declared())
    for variant, params in plan.points():
        thread = sample.threads.get(str(params.get("thread")))
        if thread and (not thread.suits(variant) or _lacks_log(study, variant, thread)):
            continue
        yield task(study.measure, variant, params, shared, thread, profiled=profiled)
        if study.time:
            yield task(study.time, variant, params, shared, thread, timed=True)


def _lacks_log(study: Study, variant: Variant, thread: SourceThread) -> bool:
    return bool(not thread.has_whole_log and study.replays_log and study.replays_log(variant))


def _left_out(plans: Sequence[Plan], sample: Sample) -> Iterator[Note]:
    for plan in plans:
        if names := [
            name
            for name, thread in sample.threads.items()
            if any(thread.suits(v) and _lacks_log(plan.study, v, thread) for v in plan.variants)
        ]:
            text = f"Not measured, since the events to replay were pruned: {', '.join(names)}."
            yield Note("remark", plan.study.name, text)


def _runtime(measured: Measured) -> dict[str, str]:
    first, *others = [each.runtime for _, each in measured if each.runtime] or [
        environment.runtime()
    ]
    for other in others:
        for key in (key for key in first if other[key] != first[key]):
            raise InputError(f"workers differ in {key}: {first[key]} and {other[key]}")
    return first
