"""How large each of a source's threads is: by its events, or by its rows where those are gone."""

from collections import defaultdict
from dataclasses import dataclass

from workbench.t3.pipeline.generations import thread_of
from workbench.t3.pipeline.v1 import tables
from workbench.t3.pipeline.v2.events import ITEM
from workbench.t3.pipeline.v2.read.timeline import fork_source
from workbench.t3.pipeline.v2.store import entities
from workbench.t3.sources.database import T3Database
from workbench.t3.sources.entry import Entry
from workbench.t3.sources.excerpt import forked_from
from workbench.t3.sources.gaps import Gap, deleted_events
from workbench.t3.sources.reader import Source

# Whether each event leaves its thread open to clients.
VISIBILITY = {"thread.archived": False, "thread.deleted": False, "thread.unarchived": True}
_SIZE_BY_ROWS = {
    generation: f"""SELECT count(*) AS activities, total(length(payload_json)) AS characters,
        EXISTS (SELECT 1 FROM {threads} WHERE thread_id = :id
            AND archived_at IS NULL AND deleted_at IS NULL) AS open
        FROM {activities} WHERE thread_id = :id"""
    for generation, threads, activities in (
        ("v1", tables.threads.name, tables.activities.name),
        ("v2", entities.THREADS.name, entities.ITEMS.name),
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
        self.open = kind == "thread.created" or VISIBILITY.get(kind, self.open)


def survey_threads(source: Source) -> dict[str, Survey]:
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
