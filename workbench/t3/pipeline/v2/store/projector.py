"""What one event does to the tables. There are no guards: the newest payload wins."""

import json
from functools import cache

from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.store.rows import delete_by
from workbench.t3.pipeline.transport.jsontext import Json, stringify
from workbench.t3.pipeline.v2.amendments import AMENDMENTS, amendment_of
from workbench.t3.pipeline.v2.events import ATTACHED, CARRIES, DETACHED, TYPES
from workbench.t3.pipeline.v2.store.entities import PROVIDER_THREADS, THREADS
from workbench.t3.pipeline.v2.store.entity import Entity
from workbench.t3.pipeline.v2.store.schema import bindings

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
