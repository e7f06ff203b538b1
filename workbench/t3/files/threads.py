"""A source's threads: how large each is, and copying a few into databases of their own."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from workbench.base.errors import InputError
from workbench.base.text import counted
from workbench.diagnosis.names import ANONYMOUS_SOURCE, shown_id
from workbench.experiment.plan import SweepPlan
from workbench.experiment.study import PART, Alias, Study
from workbench.experiment.variants import Variant
from workbench.results.row import Note
from workbench.t3.files.database import Entry, T3Database
from workbench.t3.files.excerpt import forked_from, sequences
from workbench.t3.files.gaps import Gap, deleted_events
from workbench.t3.files.homes import stale_warning
from workbench.t3.files.reader import Source, open_source
from workbench.t3.files.replay import carry_threads, catch_up
from workbench.t3.pipeline.clock import ManualClock, seeded_ids, timestamp
from workbench.t3.pipeline.generations import generation_of, thread_of
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Statement
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v1 import tables
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.projection import move_cursors
from workbench.t3.pipeline.v2.author import Author
from workbench.t3.pipeline.v2.events import ITEM
from workbench.t3.pipeline.v2.tables import ITEMS, THREADS
from workbench.t3.pipeline.v2.timeline import fork_source
from workbench.t3.pipeline.v2.writer import Store, note_progress
from workbench.t3.workloads.scribe import Scribe

# Whether each event leaves its thread open to clients.
_VISIBILITY = {"thread.archived": False, "thread.deleted": False, "thread.unarchived": True}
_SIZE_BY_ROWS = {
    generation: f"""SELECT count(*) AS activities, total(length(payload_json)) AS characters,
        EXISTS (SELECT 1 FROM {threads} WHERE thread_id = :id
            AND archived_at IS NULL AND deleted_at IS NULL) AS open
        FROM {activities} WHERE thread_id = :id"""
    for generation, threads, activities in (
        ("v1", tables.threads.name, tables.activities.name),
        ("v2", THREADS.name, ITEMS.name),
    )
}


@dataclass
class Survey:
    events: int = 0
    activities: int = 0
    characters: int = 0
    created: bool = False
    open: bool = True
    generation: str = "v1"
    forked_from: str | None = None
    gap: Gap | None = None
    pruned_events: int = 0  # at the least

    @property
    def events_ever(self) -> int:
        return self.events + self.pruned_events

    def add(self, entry: Entry) -> None:
        kind = entry.event.type
        self.events += 1
        self.activities += kind in ("thread.activity-appended", ITEM)
        if entry.event.is_v2 and kind == "thread.created":
            self.forked_from = (fork_source(entry.event.payload) or {}).get("threadId")
        self.characters += entry.characters
        self.created |= kind == "thread.created"
        self.open = kind == "thread.created" or _VISIBILITY.get(kind, self.open)


def _survey_threads(source: Source) -> dict[str, Survey]:
    surveys: defaultdict[str, Survey] = defaultdict(Survey)
    for entry in source.entries():
        if thread_id := thread_of(entry.event):
            if entry.event.is_v2 and surveys[thread_id].generation == "v1":
                surveys[thread_id] = Survey(generation="v2")  # an imported thread is v2's
            if entry.event.is_v2 == (surveys[thread_id].generation == "v2"):
                surveys[thread_id].add(entry)
    if isinstance(database := source.reader, T3Database):
        for thread_id, gap in source.gaps.threads.items():
            survey = surveys[thread_id]
            survey.gap, survey.generation = gap, gap.generation
            if gap.is_in_tables:
                _size_by_rows(database, thread_id, survey)
    return dict(surveys)


def _size_by_rows(database: T3Database, thread_id: str, survey: Survey) -> None:
    (found,) = database.ask(_SIZE_BY_ROWS[survey.generation], id=thread_id)
    survey.activities, survey.characters = found["activities"], int(found["characters"])
    survey.open, survey.created = bool(found["open"]), True
    survey.pruned_events = deleted_events(database, thread_id) or survey.activities
    if survey.generation == "v2":
        survey.forked_from = forked_from(database, thread_id)


_PRUNED = "Not measured, since the events to replay were pruned"
_REOPEN = Statement(f"UPDATE {tables.threads.name} SET archived_at = NULL, deleted_at = NULL")


@dataclass(frozen=True)
class OwnThread:
    """One thread of a source, renumbered, in a database with nothing else but its ancestors."""

    id: str
    path: Path
    log_head: int  # of the source
    generation: str
    has_whole_log: bool = True


@dataclass(frozen=True)
class ThreadSample:
    name: str
    parts: Mapping[str, OwnThread]
    remarks: list[str]

    def suits(self, part: str, study: Study, variant: Variant) -> bool:
        is_readable = self.parts[part].generation == generation_of(variant)
        return is_readable and not self._is_pruned(part, study, variant)

    def notes(self, plans: Sequence[SweepPlan]) -> list[Note]:
        pruned = [
            Note("remark", plan.study.name, f"{_PRUNED}: {', '.join(names)}.")
            for plan in plans
            if (names := self._pruned_in(plan))
        ]
        points = ((plan.study, *point) for plan in plans for point in plan.points())
        if any(self.suits(str(params[PART]), study, variant) for study, variant, params in points):
            return [*(Note("source", "", each) for each in self.remarks), *pruned]
        if pruned:
            raise InputError(
                f"{self.name}: the log is incomplete: {pruned[0].study} replays a thread's events, "
                "and those of each chosen thread were pruned"
            )
        raise InputError(f"{self.name}: none of those variants can read its threads")

    def _pruned_in(self, plan: SweepPlan) -> list[str]:
        return [
            part
            for part in self.parts
            if any(self._is_pruned(part, plan.study, variant) for variant in plan.variants)
        ]

    def _is_pruned(self, part: str, study: Study, variant: Variant) -> bool:
        thread = self.parts[part]
        replays = study.replays_log is not None and study.replays_log(variant)
        return replays and thread.generation == generation_of(variant) and not thread.has_whole_log


def _family_of(thread_id: str, surveys: dict[str, Survey]) -> list[str]:
    family = [thread_id]
    while (parent := surveys.get(family[-1], Survey()).forked_from) and parent not in family:
        family.append(parent)
    return family


def _carry_out(source: Source, database: T3Database, thread: OwnThread, family: list[str]) -> None:
    """From the source's own rows, beside whichever events remain."""
    is_v2 = thread.generation == "v2"
    remaining = sequences(database, family, 0, database.size, shared=False)
    with (
        Store(thread.path) if is_v2 else Pipeline(thread.path) as writer,
        source.storing(),
        source.decoding_rows(),
    ):
        db = writer.db
        reached = carry_threads(database, thread.generation, db, family)
        backlog = sequences(database, family, reached.lowest, database.size, shared=is_v2)
        catch_up(db, reached, (entry.event for entry in source.entries(backlog)))
        with db.transaction():
            for entry in source.entries(remaining):
                if entry.event.is_v2 == is_v2:
                    log.append(db, replace(entry.event, sequence=0), entry.stored)
        now = timestamp(ManualClock()())
        if is_v2:
            note_progress(db, log.head(db), now)
        else:
            move_cursors(db, log.head(db), now)
            db.run(_REOPEN)


def _copy_out(source: Source, threads: dict[str, OwnThread], surveys: dict[str, Survey]) -> None:
    with ExitStack() as stack, source.storing():
        pipelines: dict[str, Pipeline] = {}
        stores: defaultdict[str, list[Store]] = defaultdict(list)
        for thread in threads.values():
            if thread.generation == "v1":
                pipeline = pipelines[thread.id] = stack.enter_context(Pipeline(thread.path))
                if not surveys[thread.id].created:
                    pipeline.apply(made_up_creation(thread.id, is_v2=False))
                continue
            store = stack.enter_context(Store(thread.path))
            for member in _family_of(thread.id, surveys):
                stores[member].append(store)
                if not surveys.get(member, Survey()).created:
                    store.write([made_up_creation(member, is_v2=True)])
        for event in source.events():
            thread_id, renumbered = thread_of(event) or "", replace(event, sequence=0)
            for store in stores.get(thread_id, ()) if event.is_v2 else ():
                store.load([renumbered])
            if thread_id in pipelines and event.type not in _VISIBILITY:
                pipelines[thread_id].apply(renumbered)


def made_up_creation(thread_id: str, *, is_v2: bool) -> Event:
    """For events that start in the middle of their thread."""
    new_id = seeded_ids(f"made up:{thread_id}")
    if is_v2:
        return Author(thread_id, ManualClock(), new_id).thread()
    return Scribe(thread_id, new_id=new_id).created()


_STALE = "This file is a stale copy: since its upgrade, T3 writes to the statev2.sqlite beside it."


def sample_source(
    path: Path, scratch: Path, wanted: Sequence[str], alias: Alias | None
) -> ThreadSample:
    with open_source(path) as source:
        return _sample_threads(source, scratch, wanted, alias)


def _sample_threads(
    source: Source, scratch: Path, wanted: Sequence[str], alias: Alias | None
) -> ThreadSample:
    """Two passes over the log: one to choose threads, unless some are `wanted`, and one to copy."""
    surveys = _survey_threads(source)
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
                surveys[id].gap for id in _family_of(thread_id, surveys) if id in surveys
            ),
        )
        for number, thread_id in enumerate(reasons)
    }
    name = ANONYMOUS_SOURCE if alias else source.path.name
    shown: Alias = alias or (str if wanted else partial(shown_id, "thread"))
    remarks = [
        *([_STALE] if stale_warning(source.path) else []),
        f"The log holds {source.tally.events:,} events in {total:,} threads.",
        *([_incomplete(source, len(lost))] if source.gaps else []),
        *(_describe(shown(id), surveys[id], why) for id, why in reasons.items()),
        *(() if alias else source.tally.remarks()),  # which name unknown types and fields
    ]
    _copy_out(source, {id: each for id, each in threads.items() if each.has_whole_log}, surveys)
    for thread in threads.values():
        if not thread.has_whole_log and isinstance(source.reader, T3Database):
            _carry_out(source, source.reader, thread, _family_of(thread.id, surveys))
    return ThreadSample(name, {shown(id): thread for id, thread in threads.items()}, remarks)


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
