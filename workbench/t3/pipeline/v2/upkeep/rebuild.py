"""Projections made afresh from the log, in one transaction and a page at a time."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable

from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database, Row, Statement
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json, stringify
from workbench.t3.pipeline.v2.events import ITEM, decode
from workbench.t3.pipeline.v2.store import positions, schema, sequences
from workbench.t3.pipeline.v2.store.entities import THREADS
from workbench.t3.pipeline.v2.store.entity import Entity
from workbench.t3.pipeline.v2.store.projector import GET_THREAD, Projector
from workbench.t3.pipeline.v2.store.writer import note_progress

_EMPTY = [Statement(table.delete()) for table in (*schema.READ_TABLES, schema.positions)]


def rebuild(db: Database, at: str, reached: Callable[[int], object] = int) -> None:
    """A failure, or a kill, leaves the old projections whole."""
    with db.transaction():
        through = sequences.high_water(db)
        rebuild_from(db, sequences.read_rows(db, through=through), reached)
        note_progress(db, through, at)


def rebuild_from(db: Database, rows: Iterable[Row], reached: Callable[[int], object] = int) -> None:
    for statement in _EMPTY:
        db.run(statement)
    page = _Page(db)
    for row in rows:
        page.add(row)
        if page.events == log.PAGE_ROWS or page.size >= log.PAGE_BYTES:
            page.write()
            page = _Page(db)
            reached(row["sequence"])
    page.write()


class _Page(Projector):
    """Only an entity's last state within the page is written, in order of first appearance."""

    def __init__(self, db: Database) -> None:
        super().__init__(db)
        self.events = self.size = 0
        self._latest: defaultdict[Entity, dict[str, tuple[Json, str | None, str]]] = defaultdict(
            dict
        )
        self._positions: list[Row] = []
        self._stored_text: str | None = None

    def add(self, row: Row) -> None:
        payload = json.loads(row["payload_json"])
        event = decode(log.from_row(row, payload, {}))
        self._stored_text = row["payload_json"] if event.payload is payload else None
        self.apply(event)
        if event.type == ITEM:
            self._positions.append(positions.stored_position(event))
        self.events += 1
        self.size += len(row["payload_json"])

    def amend(self, event: Event) -> None:
        self.write()  # it reads the stored record
        super().amend(event)

    def put(self, entity: Entity, payload: Json, thread_id: str) -> None:
        latest, text = self._latest[entity], self._stored_text
        earlier = latest.get(payload["id"])
        if entity.sticky and earlier and entity.sticky in earlier[0].keys() - payload.keys():
            payload, text = payload | {entity.sticky: earlier[0][entity.sticky]}, None
        latest[payload["id"]] = payload, text, thread_id

    def change_thread(self, thread_id: str, changes: Json) -> None:
        threads = self._latest[THREADS]
        if thread_id in threads:
            threads[thread_id] = threads[thread_id][0] | changes, None, thread_id
        elif stored := self.db.value(GET_THREAD, {"thread_id": thread_id}):
            threads[thread_id] = json.loads(stored) | changes, None, thread_id

    def write(self) -> None:
        for entity, latest in self._latest.items():
            rows = (
                entity.row(payload, text or stringify(payload), thread_id)
                for payload, text, thread_id in latest.values()
            )
            self.db.run_many(entity.put, rows)
        self.db.run_many(positions.RESTORE, self._positions)
        self._latest.clear()
        self._positions.clear()
