"""The write path of a v2 server: events become rows."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Self

from workbench.t3.pipeline.clock import Clock, timestamp, wall_clock
from workbench.t3.pipeline.store import log, receipts
from workbench.t3.pipeline.store.database import Database, Statement, delete_by, upsert
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json, stringify
from workbench.t3.pipeline.v1.pipeline import Pipeline, batches
from workbench.t3.pipeline.v1.projection import ROUTED, move_cursors
from workbench.t3.pipeline.v1.projectors import Projection
from workbench.t3.pipeline.v2 import events
from workbench.t3.pipeline.v2.events import (
    AMENDMENTS,
    ATTACHED,
    CARRIES,
    DETACHED,
    ITEM,
    TYPES,
    amendment_of,
)
from workbench.t3.pipeline.v2.tables import (
    PROVIDER_THREADS,
    RUNS,
    SCHEMA_VERSION,
    THREADS,
    Entity,
    bindings,
    outbox,
    positions,
    progress,
    upgrade,
)

# An item's place in its thread: within its run's million, in order of first appearance.

PER_RUN = 1_000_000

_RUN = Statement(f"SELECT ordinal FROM {RUNS.name} WHERE run_id = :run AND thread_id = :thread")
_ALLOCATE = Statement(
    f"""INSERT INTO {positions.name} SELECT :thread, :item, coalesce(max(ordinal), :start) + 1
    FROM {positions.name}
    WHERE thread_id = :thread AND ordinal BETWEEN :start AND :start + {PER_RUN - 1}
    ON CONFLICT (thread_id, turn_item_id) DO NOTHING"""
)
_GET = Statement(
    f"SELECT ordinal FROM {positions.name} WHERE thread_id = :thread AND turn_item_id = :item"
)
RESERVE_POSITION = Statement(
    f"INSERT OR IGNORE INTO {positions.name} VALUES (:thread, :item, :ordinal)"
)
RESTORE_POSITION = Statement(f"REPLACE INTO {positions.name} VALUES (:thread, :item, :ordinal)")


def stored_position(event: Event) -> dict[str, object]:
    item = event.payload
    return {"thread": event.aggregate_id, "item": item["id"], "ordinal": item["ordinal"]}


def positioned(db: Database, batch: Sequence[Event]) -> list[Event]:
    runs = {
        event.payload["id"]: event.payload["ordinal"]
        for event in batch
        if CARRIES.get(event.type) is RUNS
    }

    def place(event: Event) -> Event:
        run_id = event.payload.get("runId")
        key = {"thread": event.aggregate_id, "item": event.payload["id"], "run": run_id}
        stored_run = None if run_id is None else db.value(_RUN, key)
        db.run(_ALLOCATE, key | {"start": runs.get(run_id, stored_run or 0) * PER_RUN})
        return replace(event, payload=event.payload | {"ordinal": db.value(_GET, key)})

    return [place(event) if event.type == ITEM else event for event in batch]


# What one event does to the tables. There are no guards: the newest payload wins.

GET_THREAD = Statement(f"SELECT payload_json FROM {THREADS.name} WHERE thread_id = :thread_id")
_CHANGE_THREAD = Statement(
    f"""UPDATE {THREADS.name} SET updated_at = :updated_at, payload_json = :payload_json,
    active_provider_thread_id = :active_provider_thread_id WHERE thread_id = :thread_id"""
)
_BIND = Statement(
    f"""INSERT OR IGNORE INTO {bindings.name} (provider_session_id, thread_id)
    VALUES (:provider_session_id, :thread_id)"""
)
_UNBIND = delete_by(bindings, "provider_session_id", "thread_id")


@cache
def _record(entity: Entity) -> Statement:
    return Statement(f"SELECT payload_json FROM {entity.name} WHERE {entity.key} = :id")


class Projector:
    """Writes each row at once. A rebuild overrides that, to write by the page."""

    def __init__(self, db: Database) -> None:
        self.db = db

    def apply(self, event: Event) -> None:
        if event.type in AMENDMENTS:
            return self.amend(event)
        entity, payload, thread_id = CARRIES.get(event.type), event.payload, event.aggregate_id
        if entity:
            self.put(entity, payload, thread_id)
        if event.type == ATTACHED:
            self.db.run(_BIND, {"provider_session_id": payload["id"], "thread_id": thread_id})
        elif event.type == DETACHED:
            session_id = payload["providerSessionId"]
            self.db.run(_UNBIND, {"provider_session_id": session_id, "thread_id": thread_id})
        elif entity is PROVIDER_THREADS and (owner := payload.get("appThreadId")) is not None:
            active = {"activeProviderThreadId": payload["id"], "updatedAt": payload["updatedAt"]}
            self.change_thread(owner, active)
        if entity is not THREADS and event.type in TYPES:
            self.change_thread(thread_id, {"updatedAt": event.occurred_at})
        return None

    def amend(self, event: Event) -> None:
        if not (amendment := amendment_of(event)):
            return
        entity, thread_id, field = amendment.entity, event.aggregate_id, amendment.names_record_in
        key = {"id": event.payload[field] if field else thread_id}
        if stored := self.db.value(_record(entity), key):
            payload = amendment.apply(json.loads(stored), amendment.decode(event.payload))
            self.db.run(entity.put, entity.row(payload, stringify(payload), thread_id))
        if entity is not THREADS:
            self.change_thread(thread_id, {"updatedAt": event.occurred_at})

    def put(self, entity: Entity, payload: Json, thread_id: str) -> None:
        self.db.run(entity.put, entity.row(payload, stringify(payload), thread_id))

    def change_thread(self, thread_id: str, changes: Json) -> None:
        if stored := self.db.value(GET_THREAD, {"thread_id": thread_id}):
            thread = json.loads(stored) | changes
            self.db.run(_CHANGE_THREAD, THREADS.row(thread, stringify(thread), thread_id))


# The write path of a v2 server, on a database that may hold v1's history too.

_PUT_PROGRESS = upsert(progress)
_PUT_EFFECT = upsert(outbox)
_CLAIM = Statement(
    f"""INSERT OR IGNORE INTO {receipts.receipts.name} (command_id, aggregate_kind, aggregate_id,
    accepted_at, result_sequence, status, command_type)
    VALUES (:commandId, 'thread', :threadId, :at, 0, 'accepted', :type)"""
)


class Store:
    def __init__(self, path: Path, legacy: Projection = ROUTED, clock: Clock = wall_clock) -> None:
        self.v1 = Pipeline(path, legacy)
        self.db, self.clock = self.v1.db, clock
        self.subscribers: list[Callable[[Event], None]] = []
        self._projector = Projector(self.db)
        upgrade(self.db)

    def write(self, batch: Sequence[Event]) -> int:
        """One transaction. Subscribers hear of it after the commit."""
        with self.db.transaction():
            stored = self._record(batch)
        return self._publish(stored)

    def commit(self, command: Json, batch: Sequence[Event], effects: Sequence[str] = ()) -> int:
        """Write a command's events and effects, unless its receipt is there to answer it."""
        command_id, thread_id, now = (
            command["commandId"],
            command["threadId"],
            timestamp(self.clock()),
        )
        with self.db.transaction():
            if not self.db.run(_CLAIM, command | {"at": now}).rowcount:
                return receipts.answer(self.db.all(receipts.GET, {"command_id": command_id})[0])
            stored = self._record(batch)
            for effect in effects:
                ids = {"effect_id": f"effect:{command_id}:{effect}", "command_id": command_id}
                times = dict.fromkeys(("available_at", "created_at", "updated_at"), now)
                work = {"effect_type": effect, "payload_json": "{}", "status": "pending"}
                self.db.run(_PUT_EFFECT, {**ids, "thread_id": thread_id, **work, **times})
            receipt = receipts.row(command_id, ("thread", thread_id), now, stored[-1].sequence, "")
            self.db.run(receipts.PUT, receipt)
        return self._publish(stored)

    def write_v1(self, event: Event) -> int:
        """A project's event, or a legacy thread's. v1's cursors step over what v2 has written."""
        with self.db.transaction():
            sequence = event.sequence or log.head(self.db) + 1
            move_cursors(self.db, sequence - 1, event.occurred_at)
            stored = self.v1.record(replace(event, sequence=sequence))
        return self._publish([stored])

    def load(self, history: Iterable[Event]) -> None:
        """Apply stored events of either generation as if live. Items keep their stored places."""
        for batch in batches(history):
            with self.db.transaction():
                for event in batch:
                    if event.is_v2 and event.type == events.ITEM:
                        self.db.run(RESERVE_POSITION, stored_position(event))
                    self._record([event]) if event.is_v2 else self.write_v1(event)

    def publish(self, event: Event) -> None:
        for subscriber in tuple(self.subscribers):
            subscriber(event)

    def _record(self, batch: Sequence[Event]) -> list[Event]:
        placed = positioned(self.db, batch)
        stored = [replace(event, sequence=log.append(self.db, event)) for event in placed]
        stored = list(map(events.decode, stored))
        for event in stored:
            self._projector.apply(event)
        note_progress(self.db, stored[-1].sequence, timestamp(self.clock()))
        return stored

    def _publish(self, stored: Sequence[Event]) -> int:
        for event in stored:
            self.publish(event)
        return stored[-1].sequence

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.v1.close()


def note_progress(db: Database, sequence: int, at: str) -> None:
    name = {"projection_name": "thread-projections", "schema_version": SCHEMA_VERSION}
    db.run(_PUT_PROGRESS, {**name, "last_sequence": sequence, "updated_at": at})
