"""The projectors of a thread's messages, plans and activities.

Ids are global. Each projector takes the upsert that writes its rows, which decides whether a
colliding id takes a row over or is skipped.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from sqlalchemy import Table

from workbench.t3.pipeline.store.database import Database, Row, Statement
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.store.rows import delete_by
from workbench.t3.pipeline.transport.jsontext import stringify
from workbench.t3.pipeline.v1 import payloads, queries, tables
from workbench.t3.pipeline.v1.projection.projector import Handler, Handlers
from workbench.t3.pipeline.v1.projection.revert import kept_messages, kept_turns, on_kept_turns

Survivors = Callable[[list[Row], list[Row], int], list[Row]]


def write_message(put: Statement, db: Database, event: Event[payloads.MessageSent]) -> None:
    message = event.payload
    stored = db.one(queries.MESSAGE, {"message_id": message["messageId"]}) or {}
    so_far = stored.get("text", "")
    row = {
        "message_id": message["messageId"],
        "thread_id": message["threadId"],
        "turn_id": message["turnId"],
        "role": message["role"],
        "text": so_far + message["text"] if message["streaming"] else message["text"] or so_far,
        "is_streaming": int(message["streaming"]),
        "created_at": stored.get("created_at", message["createdAt"]),
        "updated_at": message["updatedAt"],
        "attachments_json": stored.get("attachments_json"),
    }
    if "attachments" in message:
        row["attachments_json"] = stringify(message["attachments"])
    db.run(put, row)


def write_plan(put: Statement, db: Database, event: Event[payloads.PlanUpserted]) -> None:
    plan = event.payload["proposedPlan"]
    row = {
        "plan_id": plan["id"],
        "thread_id": event.payload["threadId"],
        "turn_id": plan["turnId"],
        "plan_markdown": plan["planMarkdown"],
        "created_at": plan["createdAt"],
        "updated_at": plan["updatedAt"],
        "implemented_at": plan["implementedAt"],
        "implementation_thread_id": plan["implementationThreadId"],
    }
    db.run(put, row)


def write_activity(put: Statement, db: Database, event: Event[payloads.ActivityAppended]) -> None:
    db.run(put, activity_row(event.payload, stringify(event.payload["activity"]["payload"])))


def activity_row(appended: Mapping[str, Any], payload_json: str) -> Row:
    activity = appended["activity"]
    return {
        "activity_id": activity["id"],
        "thread_id": appended["threadId"],
        "turn_id": activity["turnId"],
        "tone": activity["tone"],
        "kind": activity["kind"],
        "summary": activity["summary"],
        "payload_json": payload_json,
        "created_at": activity["createdAt"],
        "sequence": activity.get("sequence"),
    }


def _reverting(table: Table, read: Statement, put: Statement, survivors: Survivors) -> Handler:
    """If any row must go, T3 deletes all of the thread's and writes the rest back one by one."""
    delete_all = delete_by(table, "thread_id")

    def revert_rows(db: Database, event: Event[payloads.Reverted]) -> None:
        thread = {"thread_id": event.payload["threadId"]}
        if not (rows := db.all(read, thread)):
            return
        kept = survivors(rows, kept_turns(db, event.payload), event.payload["turnCount"])
        if len(kept) < len(rows):
            db.run(delete_all, thread)
            for row in kept:
                db.run(put, row)

    return revert_rows


def messages(put: Statement) -> Handlers:
    return {
        "thread.message-sent": partial(write_message, put),
        "thread.reverted": _reverting(tables.messages, queries.MESSAGES, put, kept_messages),
    }


def plans(put: Statement) -> Handlers:
    return {
        "thread.proposed-plan-upserted": partial(write_plan, put),
        "thread.reverted": _reverting(tables.plans, queries.PLANS, put, on_kept_turns),
    }


def activities(put: Statement) -> Handlers:
    return {
        "thread.activity-appended": partial(write_activity, put),
        "thread.reverted": _reverting(tables.activities, queries.ACTIVITIES, put, on_kept_turns),
    }
