"""Choosing a few of a source's threads, and copying each into a database of its own."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from workbench.errors import InputError
from workbench.experiment.sources import Alias, Sample
from workbench.experiment.variants import Variant
from workbench.t3.pipeline.clock import ManualClock, seeded_ids
from workbench.t3.pipeline.generations import generation_of, thread_of
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v2.author import Author
from workbench.t3.pipeline.v2.events import ITEM
from workbench.t3.pipeline.v2.read.timeline import fork_source
from workbench.t3.pipeline.v2.store.writer import Store
from workbench.t3.sources.entry import Entry
from workbench.t3.sources.reader import Source, open_source
from workbench.t3.sources.replay import storing
from workbench.t3.workloads.scribe import Scribe

ANONYMOUS_SOURCE = "an anonymous source"
# Whether each event leaves its thread open to clients.
_VISIBILITY = {"thread.archived": False, "thread.deleted": False, "thread.unarchived": True}


@dataclass(frozen=True)
class OwnThread:
    """One thread of a source, renumbered, in a database with nothing else but its ancestors."""

    id: str
    path: Path
    log_head: int  # of the source
    generation: str

    def suits(self, variant: Variant) -> bool:
        return self.generation == generation_of(variant)


@dataclass
class _Survey:
    events: int = 0
    activities: int = 0
    characters: int = 0
    created: bool = False
    open: bool = True
    generation: str = "v1"
    forked_from: str | None = None

    def add(self, entry: Entry) -> None:
        kind = entry.event.type
        self.events += 1
        self.activities += kind in ("thread.activity-appended", ITEM)
        if entry.event.is_v2 and kind == "thread.created":
            self.forked_from = (fork_source(entry.event.payload) or {}).get("threadId")
        self.characters += entry.characters
        self.created |= kind == "thread.created"
        self.open = kind == "thread.created" or _VISIBILITY.get(kind, self.open)


def sample_source(path: Path, scratch: Path, wanted: Sequence[str], alias: Alias | None) -> Sample:
    with open_source(path) as source:
        return _sample_threads(source, scratch, wanted, alias)


def _sample_threads(
    source: Source, scratch: Path, wanted: Sequence[str], alias: Alias | None
) -> Sample:
    """Two passes over the log: one to choose threads, unless some are `wanted`, and one to copy."""
    surveys: defaultdict[str, _Survey] = defaultdict(_Survey)
    for entry in source.entries():
        if thread_id := thread_of(entry.event):
            if entry.event.is_v2 and surveys[thread_id].generation == "v1":
                surveys[thread_id] = _Survey(generation="v2")  # an imported thread is v2's
            if entry.event.is_v2 == (surveys[thread_id].generation == "v2"):
                surveys[thread_id].add(entry)
    if not surveys:
        raise InputError(f"{source.path}: the log holds no thread events")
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
        )
        for number, thread_id in enumerate(reasons)
    }
    name, shown = (ANONYMOUS_SOURCE, alias) if alias else (source.path.name, str)
    remarks = [
        f"The log holds {source.tally.events:,} events in {len(surveys):,} threads.",
        *(_describe(shown(id), surveys[id], why) for id, why in reasons.items()),
        *(() if alias else source.tally.remarks()),  # which name unknown types and fields
    ]
    _copy_out(source, threads, surveys)
    return Sample(name, {shown(id): thread for id, thread in threads.items()}, remarks)


def made_up_creation(thread_id: str, *, is_v2: bool) -> Event:
    """For events that start in the middle of their thread."""
    new_id = seeded_ids(f"made up:{thread_id}")
    if is_v2:
        return Author(thread_id, ManualClock(), new_id).thread()
    return Scribe(thread_id, new_id=new_id).created()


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
        f"{survey.events:,} {survey.generation} events, {survey.activities:,} of them "
        + ("activities." if survey.generation == "v1" else "item updates.")
        + " It is archived or deleted, and is measured as if open." * (not survey.open)
        + " The log starts after its creation, so one was made up." * (not survey.created)
    )


def _copy_out(source: Source, threads: dict[str, OwnThread], surveys: dict[str, _Survey]) -> None:
    with ExitStack() as stack, storing(source):
        pipelines: dict[str, Pipeline] = {}
        stores: defaultdict[str, list[Store]] = defaultdict(list)
        for thread in threads.values():
            if thread.generation == "v1":
                pipeline = pipelines[thread.id] = stack.enter_context(Pipeline(thread.path))
                if not surveys[thread.id].created:
                    pipeline.apply(made_up_creation(thread.id, is_v2=False))
                continue
            store = stack.enter_context(Store(thread.path))
            member: str | None = thread.id
            while member is not None and store not in stores[member]:
                stores[member].append(store)
                if not (survey := surveys.get(member, _Survey())).created:
                    store.write([made_up_creation(member, is_v2=True)])
                member = survey.forked_from
        for event in source.events():
            thread_id, renumbered = thread_of(event) or "", replace(event, sequence=0)
            for store in stores.get(thread_id, ()) if event.is_v2 else ():
                store.load([renumbered])
            if thread_id in pipelines and event.type not in _VISIBILITY:
                pipelines[thread_id].apply(renumbered)
