"""The nine projectors with lean lookups, and the short cut for a plain activity."""

from functools import partial

from sqlalchemy import bindparam, select

from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.store.rows import upsert
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v1 import tables
from workbench.t3.pipeline.v1.projection import threads, turns
from workbench.t3.pipeline.v1.projection.lean import lookups
from workbench.t3.pipeline.v1.projection.projector import Projectors
from workbench.t3.pipeline.v1.projection.t3 import ROUTED
from workbench.t3.pipeline.v1.requests import REQUEST_KINDS

_TOUCHED = """latest_turn_id latest_user_message_at pending_approval_count pending_user_input_count
    has_actionable_proposed_plan updated_at""".split()
_THREAD = tables.threads.c.thread_id == bindparam("thread_id")
_READ = Statement(select(*tables.threads.c["thread_id", *_TOUCHED]).where(_THREAD))
# Writing the whole row back, as T3 does, also rewrites its entry in five indexes.
_SET = f"UPDATE {tables.threads.name} SET {{}} WHERE thread_id = :thread_id"
_WRITE = Statement(_SET.format(", ".join(f"{name} = :{name}" for name in _TOUCHED)))
TOUCH = Statement(_SET.format("updated_at = :at"))


def _touch_thread(db: Database, event: Event) -> None:
    if thread := db.one(_READ, {"thread_id": event.payload["threadId"]}):
        thread["latest_turn_id"] = threads.latest_turn_id(db, thread, event)
        thread |= lookups.SUMMARY.adjust(db, thread, event)
        for field in lookups.SUMMARY.recompute(event):
            thread |= field(db, thread)
        db.run(_WRITE, thread | {"updated_at": event.occurred_at})


PROJECTORS: Projectors = {
    **ROUTED.projectors,
    "thread-turns": {
        **turns.HANDLERS,
        "thread.session-set": partial(turns.follow_session, candidates=lookups.RUNNING_TURNS),
    },
    "thread-activities": lookups.tracking_questions(ROUTED.projectors["thread-activities"]),
    "threads": {
        **threads.handlers(lookups.SUMMARY),
        **dict.fromkeys(threads.TOUCHING, _touch_thread),
    },
}

PUT_ACTIVITY = upsert(tables.activities, guard=("thread_id", "kind"))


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
