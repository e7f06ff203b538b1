"""Choosing a few of a source's threads for a sweep, and saying why."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from workbench.diagnosis.names import ANONYMOUS_SOURCE, thread_name
from workbench.errors import InputError
from workbench.experiment.sources import Alias, Sample
from workbench.t3.sources.database import T3Database
from workbench.t3.sources.homes import stale_warning
from workbench.t3.sources.own_threads import OwnThread, carry_out, copy_out, family_of
from workbench.t3.sources.own_threads import made_up_creation as made_up_creation
from workbench.t3.sources.reader import Source, open_source
from workbench.t3.sources.survey import Survey, survey_threads
from workbench.text import counted

_STALE = "This file is a stale copy: since its upgrade, T3 writes to the statev2.sqlite beside it."


def sample_source(path: Path, scratch: Path, wanted: Sequence[str], alias: Alias | None) -> Sample:
    with open_source(path) as source:
        return _sample_threads(source, scratch, wanted, alias)


def _sample_threads(
    source: Source, scratch: Path, wanted: Sequence[str], alias: Alias | None
) -> Sample:
    """Two passes over the log: one to choose threads, unless some are `wanted`, and one to copy."""
    surveys = survey_threads(source)
    if not surveys:
        raise InputError(f"{source.path}: the log holds no thread events")
    total = len(surveys)
    lost = {id for id, each in surveys.items() if each.gap and not each.gap.is_in_tables}
    if lost.intersection(wanted) or len(lost) == total:
        cause = f"{source.gaps.among(lost)}, and the tables are missing too"
        raise InputError(f"{source.path}: the log is incomplete: {cause}")
    surveys = {id: each for id, each in surveys.items() if id not in lost}
    for thread_id in wanted:
        if thread_id not in surveys:
            raise InputError(f"{source.path}: thread {thread_id!r} is unknown")
    reasons = {thread_id: ["asked for"] for thread_id in wanted} or {
        thread_id: why
        for generation in ("v1", "v2")
        if (own := {key: each for key, each in surveys.items() if each.generation == generation})
        for thread_id, why in _choose(own).items()
    }
    threads = {
        thread_id: OwnThread(
            thread_id,
            scratch / f"thread-{number}.sqlite",
            source.tally.head,
            surveys[thread_id].generation,
            has_whole_log=not any(
                surveys[id].gap for id in family_of(thread_id, surveys) if id in surveys
            ),
        )
        for number, thread_id in enumerate(reasons)
    }
    name = ANONYMOUS_SOURCE if alias else source.path.name
    shown: Alias = alias or (str if wanted else thread_name)
    remarks = [
        *([_STALE] if stale_warning(source.path) else []),
        f"The log holds {source.tally.events:,} events in {total:,} threads.",
        *([_incomplete(source, len(lost))] if source.gaps else []),
        *(_describe(shown(id), surveys[id], why) for id, why in reasons.items()),
        *(() if alias else source.tally.remarks()),  # which name unknown types and fields
    ]
    copy_out(source, {id: each for id, each in threads.items() if each.has_whole_log}, surveys)
    for thread in threads.values():
        if not thread.has_whole_log and isinstance(source.reader, T3Database):
            carry_out(source, source.reader, thread, family_of(thread.id, surveys))
    return Sample(name, {shown(id): thread for id, thread in threads.items()}, remarks)


def _choose(surveys: dict[str, Survey]) -> dict[str, list[str]]:
    pool = [each for each in surveys if surveys[each].open] or list(surveys)
    by_events = sorted(pool, key=lambda each: surveys[each].events_ever)
    reasons = defaultdict(list)
    for thread_id, reason in (
        (max(pool, key=lambda each: surveys[each].activities), "most activities"),
        (max(pool, key=lambda each: surveys[each].characters), "most bytes"),
        (by_events[-1], "most events"),
        (by_events[len(pool) * 3 // 4], "upper quartile by events"),
        (by_events[len(pool) // 2], "median by events"),
        (by_events[len(pool) // 4], "lower quartile by events"),
    ):
        reasons[thread_id].append(reason)
    return reasons


def _incomplete(source: Source, lost: int) -> str:
    left_out = f" Those are missing too for {counted(lost, 'thread')}, left out." if lost else ""
    instead = "Such threads are read from the file's tables instead."
    return f"The log is incomplete: {source.gaps}. {instead}{left_out}"


def _describe(thread_id: str, survey: Survey, reasons: list[str]) -> str:
    is_v1 = survey.generation == "v1"
    size = (
        f" remain, and its tables hold {survey.activities:,} {'activities' if is_v1 else 'items'}."
        if survey.gap
        else f", {survey.activities:,} of them {'activities' if is_v1 else 'item updates'}."
    )
    return (
        f"Thread {thread_id} was chosen ({', '.join(reasons)}): "
        f"{survey.events:,} {survey.generation} events{size}"
        + (" It is archived or deleted, and is measured as if open." if not survey.open else "")
        + (" The log starts after its creation, so one was made up." if not survey.created else "")
    )
