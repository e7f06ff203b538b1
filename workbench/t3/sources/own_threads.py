"""Copying some of a source's threads, each into a database of its own."""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from workbench.experiment.variants import Variant
from workbench.t3.pipeline.clock import ManualClock, seeded_ids, timestamp
from workbench.t3.pipeline.generations import generation_of, thread_of
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Statement
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v1 import tables
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.projection import cursors
from workbench.t3.pipeline.v2.author import Author
from workbench.t3.pipeline.v2.store.writer import Store, note_progress
from workbench.t3.sources import carrying
from workbench.t3.sources.database import T3Database
from workbench.t3.sources.excerpt import sequences
from workbench.t3.sources.reader import Source
from workbench.t3.sources.survey import VISIBILITY, Survey
from workbench.t3.workloads.scribe import Scribe

_REOPEN = Statement(f"UPDATE {tables.threads.name} SET archived_at = NULL, deleted_at = NULL")


@dataclass(frozen=True)
class OwnThread:
    """One thread of a source, renumbered, in a database with nothing else but its ancestors."""

    id: str
    path: Path
    log_head: int  # of the source
    generation: str
    has_whole_log: bool = True

    def suits(self, variant: Variant) -> bool:
        return self.generation == generation_of(variant)


def family_of(thread_id: str, surveys: dict[str, Survey]) -> list[str]:
    family = [thread_id]
    while (parent := surveys.get(family[-1], Survey()).forked_from) and parent not in family:
        family.append(parent)
    return family


def carry_out(source: Source, database: T3Database, thread: OwnThread, family: list[str]) -> None:
    """From the source's own rows, beside whichever events remain."""
    is_v2 = thread.generation == "v2"
    remaining = sequences(database, family, 0, database.size, shared=False)
    with (
        Store(thread.path) if is_v2 else Pipeline(thread.path) as writer,
        source.storing(),
        source.decoding_rows(),
    ):
        db = writer.db
        reached = carrying.carry_threads(database, thread.generation, db, family)
        backlog = sequences(database, family, reached.lowest, database.size, shared=is_v2)
        carrying.catch_up(db, reached, (entry.event for entry in source.entries(backlog)))
        with db.transaction():
            for entry in source.entries(remaining):
                if entry.event.is_v2 == is_v2:
                    log.append(db, replace(entry.event, sequence=0), entry.stored)
        now = timestamp(ManualClock()())
        if is_v2:
            note_progress(db, log.head(db), now)
        else:
            cursors.move_all(db, log.head(db), now)
            db.run(_REOPEN)


def copy_out(source: Source, threads: dict[str, OwnThread], surveys: dict[str, Survey]) -> None:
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
            for member in family_of(thread.id, surveys):
                stores[member].append(store)
                if not surveys.get(member, Survey()).created:
                    store.write([made_up_creation(member, is_v2=True)])
        for event in source.events():
            thread_id, renumbered = thread_of(event) or "", replace(event, sequence=0)
            for store in stores.get(thread_id, ()) if event.is_v2 else ():
                store.load([renumbered])
            if thread_id in pipelines and event.type not in VISIBILITY:
                pipelines[thread_id].apply(renumbered)


def made_up_creation(thread_id: str, *, is_v2: bool) -> Event:
    """For events that start in the middle of their thread."""
    new_id = seeded_ids(f"made up:{thread_id}")
    if is_v2:
        return Author(thread_id, ManualClock(), new_id).thread()
    return Scribe(thread_id, new_id=new_id).created()
