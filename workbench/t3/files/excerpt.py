"""The events that bear on one thread, found at a cost that other threads add little to."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from workbench.t3.files.database import Entry, T3Database
from workbench.t3.files.gaps import STREAM
from workbench.t3.files.known_schema import SHARED
from workbench.t3.files.reader import Source
from workbench.t3.files.replay import ids_in
from workbench.t3.pipeline.generations import thread_of
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v1 import tables
from workbench.t3.pipeline.v2.statuses import one_of
from workbench.t3.pipeline.v2.tables import THREADS
from workbench.t3.pipeline.v2.timeline import fork_source

_SHARED_TYPES = tuple(type for entity in SHARED for type in entity.types)
_SHARED_BY = ("id", "appThreadId", "ownerNodeId", "sourceThreadId", "targetThreadId")
_BETWEEN = "sequence > :after AND sequence <= :through"
_OF_STREAM = f"SELECT sequence FROM {STREAM} AND {_BETWEEN}"
_OF_SHARED_TYPES = f"""SELECT sequence FROM {log.events.name}
    WHERE {_BETWEEN} AND {one_of("event_type", _SHARED_TYPES)}"""
_CREATION = f"""SELECT payload_json FROM {STREAM}
    AND event_type = 'thread.created' AND {log.GENERATION} = 2 ORDER BY sequence LIMIT 1"""
# v1's ids are global, so a row can be lost to another thread that used its id first.
_V1_IDS = {
    "thread.message-sent": (tables.messages, lambda payload: payload["messageId"]),
    "thread.activity-appended": (tables.activities, lambda payload: payload["activity"]["id"]),
    "thread.proposed-plan-upserted": (tables.plans, lambda payload: payload["proposedPlan"]["id"]),
}


class Entangled(Exception):
    """Another thread uses this one's ids, so only the whole log says what it holds."""


@dataclass
class Excerpt:
    source: Source
    thread_id: str
    through: int
    v1_head: int = 0  # the last of v1's events in the whole log; known after `entries`

    @cached_property
    def family(self) -> list[str]:
        """The thread, and then those that it was forked from."""
        family = [self.thread_id]
        while self.source.has_v2 and (parent := self._forked_from(family[-1])):
            if parent in family:
                break
            family.append(parent)
        return family

    def entries(self) -> Iterator[Entry]:
        """The family's own, and other threads' changes to records that this one shares."""
        family, database, ids = self.family, self.source.reader, set[str]()
        if self.source.has_v2 or not isinstance(database, T3Database):
            # Other threads' events will come too, and are told apart by the ids in this one's.
            for entry in self._read([self.thread_id]):
                ids.update(self._own_ids(entry.event))
        for entry in self._read(family, shared=self.source.has_v2):
            ids.update(self._own_ids(event := entry.event))
            if not event.is_v2:
                self.v1_head = max(self.v1_head, event.sequence)
            if thread_of(event) in family or _is_shared_with(ids, event):
                yield entry
            elif not event.is_v2 and not ids.isdisjoint(_ids(event)):
                raise Entangled
        if isinstance(database, T3Database):
            self.v1_head = v1_head(database, self.through)
            _refuse_taken(database, self.thread_id, ids)

    def _own_ids(self, event: Event) -> list[str]:
        return _ids(event) if thread_of(event) == self.thread_id else []

    def _read(self, threads: Collection[str], *, shared: bool = False) -> Iterator[Entry]:
        """At least those threads' events. A JSON Lines log has no index, and gives them all."""
        if isinstance(database := self.source.reader, T3Database):
            return self.source.entries(sequences(database, threads, 0, self.through, shared=shared))
        return takewhile(lambda entry: entry.event.sequence <= self.through, self.source.entries())

    def _forked_from(self, thread_id: str) -> str | None:
        if isinstance(database := self.source.reader, T3Database):
            return forked_from(database, thread_id)
        for event in (entry.event for entry in self._read([thread_id])):
            if event.is_v2 and (event.aggregate_id, event.type) == (thread_id, "thread.created"):
                return (fork_source(event.payload) or {}).get("threadId")
        return None


def forked_from(database: T3Database, thread_id: str) -> str | None:
    rows = database.ask(_CREATION, id=thread_id)
    if not rows and THREADS.name in database.columns:
        query = f"SELECT payload_json FROM {THREADS.name} WHERE thread_id = :id"
        rows = database.ask(query, id=thread_id)
    try:
        threads = [THREADS.decode(json.loads(row["payload_json"])) for row in rows]
    except (ValueError, TypeError):  # whoever reads it next says where
        return None
    return next(((fork_source(each) or {}).get("threadId") for each in threads), None)


def sequences(
    database: T3Database, threads: Collection[str], after: int, through: int, *, shared: bool
) -> list[int]:
    """Of those threads' events, and optionally of any that may change a `shared` record."""
    span = {"after": after, "through": through}
    rows = [row for id in threads for row in database.ask(_OF_STREAM, id=id, **span)]
    rows += database.ask(_OF_SHARED_TYPES, **span) if shared else []
    return sorted({row["sequence"] for row in rows})


def v1_head(database: T3Database, through: int) -> int:
    is_v1 = f"({log.GENERATION} = 1 OR aggregate_kind != 'thread')" if database.is_shared else 1
    newest = f"""SELECT sequence FROM {log.events.name} WHERE sequence <= :through AND {is_v1}
        ORDER BY sequence DESC LIMIT 1"""
    return max((row["sequence"] for row in database.ask(newest, through=through)), default=0)


def _ids(event: Event) -> list[str]:
    if event.is_v2:
        return [event.aggregate_id, *ids_in(event.payload)]
    return [_V1_IDS[event.type][1](event.payload)] if event.type in _V1_IDS else []


def _is_shared_with(ids: set[str], event: Event) -> bool:
    is_shared = event.is_v2 and event.type in _SHARED_TYPES
    return is_shared and any(event.payload.get(field) in ids for field in _SHARED_BY)


def _refuse_taken(database: T3Database, thread_id: str, ids: set[str]) -> None:
    for table, _ in _V1_IDS.values():
        (key,) = table.primary_key.columns.keys()
        taken = f"""SELECT 1 FROM {table.name} WHERE +thread_id != :id
            AND {key} IN (SELECT value FROM json_each(:ids)) LIMIT 1"""
        is_there = {key, "thread_id"} <= database.columns.get(table.name, set())
        if is_there and database.ask(taken, id=thread_id, ids=sorted(ids)):
            raise Entangled
