"""The write path of a v2 server, on a database that may hold v1's history too."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from workbench.t3.pipeline.clock import Clock, timestamp, wall_clock
from workbench.t3.pipeline.store import log, receipts
from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.store.rows import upsert
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v1.pipeline import Pipeline, batches
from workbench.t3.pipeline.v1.projection import cursors
from workbench.t3.pipeline.v1.projection.projector import Projection
from workbench.t3.pipeline.v1.projection.t3 import ROUTED
from workbench.t3.pipeline.v2 import events
from workbench.t3.pipeline.v2.store import positions, schema
from workbench.t3.pipeline.v2.store.entities import RUNS
from workbench.t3.pipeline.v2.store.projector import Projector

_PUT_PROGRESS = upsert(schema.progress)
_PUT_EFFECT = upsert(schema.outbox)
_CLAIM = Statement(
    f"""INSERT OR IGNORE INTO {receipts.receipts.name} (command_id, aggregate_kind, aggregate_id,
    accepted_at, result_sequence, status, command_type)
    VALUES (:commandId, 'thread', :threadId, :at, 0, 'accepted', :type)"""
)
_IS_CURRENT = Statement(
    f"""SELECT 1 FROM {RUNS.name}
    WHERE run_id = :run AND json_extract(payload_json, '$.activeAttemptId') = :attempt"""
)


class Store:
    def __init__(self, path: Path, legacy: Projection = ROUTED, clock: Clock = wall_clock) -> None:
        self.v1 = Pipeline(path, legacy)
        self.db, self.clock = self.v1.db, clock
        self.subscribers: list[Callable[[Event], None]] = []
        self._projector = Projector(self.db)
        schema.upgrade(self.db)

    def write(self, batch: Sequence[Event]) -> int:
        """One transaction. Subscribers hear of it after the commit."""
        with self.db.transaction():
            stored = self._record(batch)
        return self._publish(stored)

    def write_if_current(self, batch: Sequence[Event], run_id: str, attempt_id: str) -> int | None:
        """For what a provider reports late: a restart may have replaced its attempt."""
        with self.db.transaction():
            if not self.db.value(_IS_CURRENT, {"run": run_id, "attempt": attempt_id}):
                return None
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
            cursors.move_all(self.db, sequence - 1, event.occurred_at)
            stored = self.v1.record(replace(event, sequence=sequence))
        return self._publish([stored])

    def load(self, history: Iterable[Event]) -> None:
        """Apply stored events of either generation as if live. Items keep their stored places."""
        for batch in batches(history):
            with self.db.transaction():
                for event in batch:
                    if event.is_v2 and event.type == events.ITEM:
                        self.db.run(positions.RESERVE, positions.stored_position(event))
                    self._record([event]) if event.is_v2 else self.write_v1(event)

    def publish(self, event: Event) -> None:
        for subscriber in tuple(self.subscribers):
            subscriber(event)

    def _record(self, batch: Sequence[Event]) -> list[Event]:
        placed = positions.positioned(self.db, batch)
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
    name = {"projection_name": "thread-projections", "schema_version": schema.SCHEMA_VERSION}
    db.run(_PUT_PROGRESS, {**name, "last_sequence": sequence, "updated_at": at})
