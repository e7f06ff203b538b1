"""The `threads` projector: a thread's own row, and then its summary."""

from functools import partial
from operator import itemgetter

from workbench.t3.pipeline.store.database import Database, Row
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.store.rows import upsert
from workbench.t3.pipeline.v1 import queries, tables
from workbench.t3.pipeline.v1.lifecycle import NEW_THREAD_FIELDS, THREAD_CHANGES
from workbench.t3.pipeline.v1.projection.columns import blank, columns
from workbench.t3.pipeline.v1.projection.projector import Handlers
from workbench.t3.pipeline.v1.projection.revert import kept_turns
from workbench.t3.pipeline.v1.projection.summary import Summary

_PUT = upsert(tables.threads)
_COUNTS = ("pending_approval_count", "pending_user_input_count", "has_actionable_proposed_plan")
TOUCHING = (
    "thread.message-sent",
    "thread.activity-appended",
    "thread.proposed-plan-upserted",
    "thread.approval-response-requested",
    "thread.user-input-response-requested",
    "thread.session-set",
    "thread.turn-diff-completed",
    "thread.reverted",
)


def create_thread(db: Database, event: Event) -> None:
    fields = {name: event.payload[name] for name in ("threadId", *NEW_THREAD_FIELDS)}
    db.run(_PUT, blank(tables.threads) | dict.fromkeys(_COUNTS, 0) | columns(fields))


def change_thread(db: Database, event: Event) -> None:
    if thread := db.one(queries.THREAD, {"thread_id": event.payload["threadId"]}):
        db.run(_PUT, thread | columns(THREAD_CHANGES[event.type](event.payload)))


def touch_thread(summary: Summary, db: Database, event: Event) -> None:
    if not (thread := db.one(queries.THREAD, {"thread_id": event.payload["threadId"]})):
        return
    thread["updated_at"] = event.occurred_at
    thread["latest_turn_id"] = latest_turn_id(db, thread, event)
    db.run(_PUT, thread | summary.adjust(db, thread, event))
    # T3 reads back the row that it has just written.
    if (fields := summary.recompute(event)) and (thread := db.one(queries.THREAD, thread)):
        for field in fields:
            thread |= field(db, thread)
        db.run(_PUT, thread)


def latest_turn_id(db: Database, thread: Row, event: Event) -> object:
    match event.type:
        case "thread.session-set" if event.payload["session"]["activeTurnId"] is not None:
            return event.payload["session"]["activeTurnId"]
        case "thread.turn-diff-completed":
            return event.payload["turnId"]
        case "thread.reverted":
            kept = kept_turns(db, event.payload)
            return max(kept, key=itemgetter("checkpoint_turn_count"))["turn_id"] if kept else None
    return thread["latest_turn_id"]


def handlers(summary: Summary) -> Handlers:
    return {
        "thread.created": create_thread,
        **dict.fromkeys(THREAD_CHANGES, change_thread),
        **dict.fromkeys(TOUCHING, partial(touch_thread, summary)),
    }
