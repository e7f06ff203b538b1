"""The `thread-sessions` projector."""

from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.store.rows import upsert
from workbench.t3.pipeline.v1 import tables
from workbench.t3.pipeline.v1.payloads import SessionSet

_PUT = upsert(tables.sessions)


def set_session(db: Database, event: Event[SessionSet]) -> None:
    session = event.payload["session"]
    row = {
        "thread_id": event.payload["threadId"],
        "status": session["status"],
        "provider_name": session["providerName"],
        "provider_session_id": None,
        "provider_thread_id": None,
        "active_turn_id": session["activeTurnId"],
        "last_error": session["lastError"],
        "updated_at": session["updatedAt"],
        "runtime_mode": session["runtimeMode"],
        "provider_instance_id": session.get("providerInstanceId"),
    }
    db.run(_PUT, row)


HANDLERS = {"thread.session-set": set_session}
