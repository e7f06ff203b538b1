"""The nine projectors with lean lookups, and the short cut for a plain activity."""

from functools import partial

from workbench.pipeline.store.database import Database, Statement
from workbench.pipeline.store.event import Event
from workbench.pipeline.store.rows import upsert
from workbench.pipeline.transport.jsontext import Json
from workbench.pipeline.v1 import tables
from workbench.pipeline.v1.projection import threads, turns
from workbench.pipeline.v1.projection.lean import lookups
from workbench.pipeline.v1.projection.projector import Projectors
from workbench.pipeline.v1.projection.t3 import ROUTED
from workbench.pipeline.v1.requests import REQUEST_KINDS

PROJECTORS: Projectors = {
    **ROUTED.projectors,
    "thread-turns": {
        **turns.HANDLERS,
        "thread.session-set": partial(turns.follow_session, candidates=lookups.RUNNING_TURNS),
    },
    "thread-activities": lookups.tracking_questions(ROUTED.projectors["thread-activities"]),
    "threads": threads.handlers(lookups.SUMMARY),
}

PUT_ACTIVITY = upsert(tables.activities, guard=("thread_id", "kind"))
# Writing the whole row back, as T3 does, also rewrites its entry in five indexes.
TOUCH = Statement(f"UPDATE {tables.threads.name} SET updated_at = :at WHERE thread_id = :thread_id")


def is_plain_activity(type: str, payload: Json) -> bool:
    """It adds a row and touches its thread, and no projector reads either."""
    return type == "thread.activity-appended" and payload["activity"]["kind"] not in REQUEST_KINDS


def ends_streams(type: str) -> bool:
    """Only while its turn stands unchanged does a further delta do nothing but add text."""
    return type in turns.HANDLERS


def project_in_full(db: Database, event: Event) -> None:
    for handlers in PROJECTORS.values():
        if handler := handlers.get(event.type):
            handler(db, event)
