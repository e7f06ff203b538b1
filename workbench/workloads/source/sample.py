"""Choosing a few of a source's threads, and copying each into a database of its own."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from workbench.errors import InputError
from workbench.pipeline.transport.jstext import trim
from workbench.pipeline.v1.events import thread_of
from workbench.pipeline.v1.pipeline import Pipeline
from workbench.workloads.scribe import Scribe
from workbench.workloads.source.entry import Entry
from workbench.workloads.source.reader import Source
from workbench.workloads.source.replay import storing

# Whether each event leaves its thread open to clients.
_VISIBILITY = {"thread.archived": False, "thread.deleted": False, "thread.unarchived": True}


@dataclass(frozen=True)
class OwnThread:
    """One thread of a source, alone in a projected database, with its events renumbered."""

    id: str
    path: Path
    log_head: int  # of the source


@dataclass(frozen=True)
class Sample:
    threads: dict[str, OwnThread]
    remarks: list[str]


@dataclass
class _Survey:
    events: int = 0
    activities: int = 0
    characters: int = 0
    created: bool = False
    open: bool = True

    def add(self, entry: Entry) -> None:
        kind = entry.event.type
        self.events += 1
        self.activities += kind == "thread.activity-appended"
        self.characters += entry.characters
        self.created |= kind == "thread.created"
        self.open = kind == "thread.created" or _VISIBILITY.get(kind, self.open)


def sample_threads(source: Source, scratch: Path, wanted: Sequence[str] = ()) -> Sample:
    """Two passes over the log: one to choose threads, unless some are `wanted`, and one to copy."""
    surveys: defaultdict[str, _Survey] = defaultdict(_Survey)
    for entry in source.entries():
        if thread_id := thread_of(entry.event):
            surveys[trim(thread_id)].add(entry)
    if not surveys:
        raise InputError(f"{source.path}: the log holds no v1 thread events")
    for thread_id in wanted:
        if thread_id not in surveys:
            raise InputError(f"{source.path}: thread {thread_id!r} is unknown")
    reasons = {thread_id: ["asked for"] for thread_id in wanted} or _choose(surveys)
    threads = {
        thread_id: OwnThread(thread_id, scratch / f"thread-{number}.sqlite", source.tally.head)
        for number, thread_id in enumerate(reasons)
    }
    remarks = [
        f"{source.path.name} holds {source.tally.events:,} events in {len(surveys):,} threads.",
        *(_describe(thread_id, surveys[thread_id], why) for thread_id, why in reasons.items()),
        *source.tally.remarks(),
    ]
    _copy_out(source, threads, [each for each in threads if not surveys[each].created])
    return Sample(threads, remarks)


def _choose(surveys: dict[str, _Survey]) -> dict[str, list[str]]:
    pool = [each for each in surveys if surveys[each].open] or list(surveys)
    by_events = sorted(pool, key=lambda each: surveys[each].events)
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


def _describe(thread_id: str, survey: _Survey, reasons: list[str]) -> str:
    return (
        f"Thread {thread_id} was chosen ({', '.join(reasons)}): "
        f"{survey.events:,} events, {survey.activities:,} of them activities."
        + " It is archived or deleted, and is measured as if open." * (not survey.open)
        + " The log starts after its creation, so one was made up." * (not survey.created)
    )


def _copy_out(source: Source, threads: dict[str, OwnThread], uncreated: list[str]) -> None:
    with ExitStack() as stack, storing(source):
        pipelines = {
            thread.id: stack.enter_context(Pipeline(thread.path)) for thread in threads.values()
        }
        for thread_id in uncreated:
            pipelines[thread_id].apply(Scribe(thread_id, new_id=lambda: "made-up").created())
        for event in source.events():
            pipeline = pipelines.get(trim(thread_of(event) or ""))
            if pipeline and event.type not in _VISIBILITY:
                pipeline.apply(replace(event, sequence=0))
