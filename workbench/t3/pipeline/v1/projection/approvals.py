"""The `pending-approvals` projector, before and after T3's streaming fix."""

from collections.abc import Callable
from functools import partial

from workbench.t3.pipeline.store.database import Database, Row
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.store.rows import delete_by, upsert
from workbench.t3.pipeline.v1 import payloads, queries, tables
from workbench.t3.pipeline.v1.projection.projector import Handlers
from workbench.t3.pipeline.v1.requests import APPROVAL, is_stale, text_field

# Writes an approval row on behalf of an event of the given thread.
Write = Callable[[Database, Row, str], None]

DECISIONS = ("accept", "acceptForSession", "decline", "cancel")
_PUT = upsert(tables.approvals)
_PUT_GUARDED = upsert(tables.approvals, guard=("thread_id",))
_DELETE = delete_by(tables.approvals, "request_id")


def follow_activity(write: Write, db: Database, event: Event[payloads.ActivityAppended]) -> None:
    thread_id, activity = event.payload["threadId"], event.payload["activity"]
    kind, details, at = activity["kind"], activity["payload"], activity["createdAt"]
    request_id = text_field(details, "requestId")
    if request_id is None and (request_id := text_field(event.metadata, "requestId")) is None:
        return
    stored = db.one(queries.APPROVAL, {"request_id": request_id})
    row = stored or _pending(request_id, thread_id, activity["turnId"], at)
    if kind == APPROVAL.resolved:
        write(db, _resolved(row, text_field(details, "decision"), at), thread_id)
    elif row["status"] == "resolved":
        return
    elif kind == APPROVAL.requested:
        write(db, row | {"thread_id": thread_id, "turn_id": activity["turnId"]}, thread_id)
    elif kind == APPROVAL.failed and stored and is_stale(details, APPROVAL.stale_markers):
        write(db, _resolved(row, None, at), thread_id)


def follow_response(
    write: Write, db: Database, event: Event[payloads.ApprovalResponseRequested]
) -> None:
    response = event.payload
    request_id, thread_id, at = response["requestId"], response["threadId"], response["createdAt"]
    stored = db.one(queries.APPROVAL, {"request_id": request_id})
    row = stored or _pending(request_id, thread_id, None, at)
    write(db, _resolved(row, response["decision"], at), thread_id)


def follow_approval_activity(db: Database, event: Event[payloads.ActivityAppended]) -> None:
    if event.payload["activity"]["kind"] in APPROVAL.activity_kinds:
        follow_activity(_write_own, db, event)


def revert_approvals(db: Database, event: Event[payloads.Reverted]) -> None:
    thread = {"thread_id": event.payload["threadId"]}
    if approvals := db.all(queries.APPROVALS, thread):
        remaining = {None, *(turn["turn_id"] for turn in db.all(queries.TURNS, thread))}
        for approval in approvals:
            if approval["turn_id"] not in remaining:
                db.run(_DELETE, approval)


def _write_any(db: Database, row: Row, thread_id: str) -> None:
    db.run(_PUT, row)


def _write_own(db: Database, row: Row, thread_id: str) -> None:
    db.run(_PUT_GUARDED, row | {"thread_id": thread_id})


def _pending(request_id: str, thread_id: str, turn_id: str | None, at: str) -> Row:
    return {
        "request_id": request_id,
        "thread_id": thread_id,
        "turn_id": turn_id,
        "status": "pending",
        "decision": None,
        "created_at": at,
        "resolved_at": None,
    }


def _resolved(row: Row, decision: str | None, at: str) -> Row:
    known = decision if decision in DECISIONS else None
    return row | {"status": "resolved", "decision": known, "resolved_at": at}


# Before the fix: any activity's request id is looked up, and a revert leaves approvals behind.
UNGUARDED: Handlers = {
    "thread.activity-appended": partial(follow_activity, _write_any),
    "thread.approval-response-requested": partial(follow_response, _write_any),
}
GUARDED: Handlers = {
    "thread.activity-appended": follow_approval_activity,
    "thread.approval-response-requested": partial(follow_response, _write_own),
    "thread.reverted": revert_approvals,
}
