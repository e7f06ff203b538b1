"""A thread's four sidebar fields, and which events recompute them.

Recomputing a field reads all of the thread's rows in one table. How often that happens is the
difference between a delta that costs the same forever and one that grows with its thread.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter

from workbench.t3.pipeline.store.database import Database, Row
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v1 import queries
from workbench.t3.pipeline.v1.requests import APPROVAL, QUESTION, open_requests

# Reads what it needs for a thread row, and returns the columns to change.
Field = Callable[[Database, Row], Row]


def latest_user_message(db: Database, thread: Row) -> Row:
    times = [row["created_at"] for row in db.all(queries.MESSAGES, thread) if row["role"] == "user"]
    return {"latest_user_message_at": max(times, default=None)}


def pending_approvals(db: Database, thread: Row) -> Row:
    approvals = db.all(queries.APPROVALS, thread)
    return {"pending_approval_count": sum(row["status"] == "pending" for row in approvals)}


def pending_questions(db: Database, thread: Row) -> Row:
    kinds = QUESTION.activity_kinds
    rows = [row for row in db.all(queries.ACTIVITIES, thread) if row["kind"] in kinds]
    activities = (
        {"kind": row["kind"], "payload": json.loads(row["payload_json"])}
        for row in sorted(rows, key=itemgetter("created_at", "activity_id"))
    )
    return {"pending_user_input_count": len(open_requests(activities, QUESTION.stale_markers))}


def actionable_plan(db: Database, thread: Row) -> Row:
    plans = db.all(queries.PLANS, thread)
    latest_turn = thread["latest_turn_id"]
    current = [plan for plan in plans if latest_turn is not None and plan["turn_id"] == latest_turn]
    plan = max(current or plans, key=itemgetter("updated_at", "plan_id"), default=None)
    return {"has_actionable_proposed_plan": int(bool(plan and plan["implemented_at"] is None))}


def every_field(event: Event) -> Sequence[Field]:
    return latest_user_message, actionable_plan, pending_questions, pending_approvals


_AFFECTED: dict[str, Sequence[Field]] = {
    "thread.reverted": (latest_user_message, pending_approvals, pending_questions, actionable_plan),
    "thread.approval-response-requested": (pending_approvals,),
    "thread.user-input-response-requested": (pending_questions,),
    "thread.proposed-plan-upserted": (actionable_plan,),
    "thread.session-set": (actionable_plan,),
    "thread.turn-diff-completed": (actionable_plan,),
}
_AFFECTED_BY_ACTIVITY: dict[str, Sequence[Field]] = {
    **dict.fromkeys(APPROVAL.activity_kinds, (pending_approvals,)),
    **dict.fromkeys(QUESTION.activity_kinds, (pending_questions,)),
}


def affected_fields(event: Event) -> Sequence[Field]:
    if event.type == "thread.activity-appended":
        return _AFFECTED_BY_ACTIVITY.get(event.payload["activity"]["kind"], ())
    return _AFFECTED.get(event.type, ())


def _raise_latest_user_message(
    db: Database, thread: Row, event: Event, *, same: tuple[str, ...]
) -> Row:
    """Advance the time from the one stored message, if it has the expected `same` columns."""
    if event.type != "thread.message-sent" or event.payload["role"] != "user":
        return {}
    message = db.one(queries.MESSAGE, {"message_id": event.payload["messageId"]})
    expected = {"thread_id": thread["thread_id"], "role": "user"}
    if message is None or any(message[column] != expected[column] for column in same):
        return {}
    latest = max(message["created_at"], thread["latest_user_message_at"] or "")
    return {"latest_user_message_at": latest}


@dataclass(frozen=True)
class Summary:
    """`adjust` changes fields in the event's own write; `recompute` names those read afresh."""

    adjust: Callable[[Database, Row, Event], Row]
    recompute: Callable[[Event], Sequence[Field]]


RESCAN = Summary(lambda db, thread, event: {}, every_field)
SCOPED = Summary(partial(_raise_latest_user_message, same=("role",)), affected_fields)
SCOPED_AND_GUARDED = Summary(
    partial(_raise_latest_user_message, same=("role", "thread_id")), affected_fields
)
