"""The nine projectors, which turn v1's events into rows."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from operator import itemgetter
from typing import Any, Protocol, runtime_checkable

from sqlalchemy import Table, bindparam, delete, null, select, update

from workbench.t3.pipeline.store.database import (
    Database,
    Row,
    Statement,
    delete_by,
    matching,
    upsert,
)
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import stringify
from workbench.t3.pipeline.v1 import tables
from workbench.t3.pipeline.v1.events import (
    ActivityAppended,
    ApprovalResponseRequested,
    MessageSent,
    PlanUpserted,
    Reverted,
    SessionSet,
    TurnDiffCompleted,
    TurnInterruptRequested,
    TurnStartRequested,
)
from workbench.t3.pipeline.v1.lifecycle import (
    NEW_PROJECT_FIELDS,
    NEW_THREAD_FIELDS,
    PROJECT_CHANGES,
    THREAD_CHANGES,
    TURN_ENDINGS,
)
from workbench.t3.pipeline.v1.requests import (
    APPROVAL,
    QUESTION,
    is_stale,
    open_requests,
    text_field,
)
from workbench.t3.pipeline.v1.tables import (
    ACTIVITIES_OF_THREAD,
    APPROVAL_BY_ID,
    APPROVALS_OF_THREAD,
    MESSAGE_BY_ID,
    MESSAGES_OF_THREAD,
    PLANS_OF_THREAD,
    PROJECT_BY_ID,
    SESSION_OF_THREAD,
    THREAD_BY_ID,
    TURN_BY_ID,
    TURNS_OF_THREAD,
    turns,
)

# What a projector is, and what a whole projection design must do.

Handler = Callable[[Database, Event], None]
Handlers = Mapping[str, Callable[..., None]]  # by event type; each narrows its event's payload
Projectors = Mapping[str, Handlers]  # by projector name, in running order


@runtime_checkable
class Projection(Protocol):
    @property
    def name(self) -> str: ...

    def attach(self, db: Database) -> None:
        """Add any tables or indexes of the design's own to a database that may hold history."""

    def detach(self, db: Database) -> None:
        """Leave T3's tables complete before the database closes."""

    def project(self, db: Database, event: Event) -> None:
        """Apply one stored, decoded event to the tables, and advance the cursors."""

    def bootstrap(self, db: Database) -> None:
        """Advance lagging cursors towards the head of the log. One call may not get there."""


# Payload fields as columns: the same names in snake_case, with a few stored as JSON.

_JSON_FIELDS = frozenset({"scripts", "defaultModelSelection", "modelSelection"})


@cache
def _column(field: str) -> str:
    return re.sub("(?=[A-Z])", "_", field).lower()


def blank(table: Table) -> Row:
    return dict.fromkeys(table.c.keys())


def columns(fields: Mapping[str, Any]) -> Row:
    row = {}
    for field, value in fields.items():
        if field in _JSON_FIELDS:
            row[f"{_column(field)}_json"] = None if value is None else stringify(value)
        elif field == "titleRegeneration":
            row["title_regeneration_request_id"] = value and value["requestId"]
            row["title_regeneration_started_at"] = value and value["startedAt"]
        else:
            row[_column(field)] = value
    return row


# Which rows survive a revert to a turn count.


def _kept_turns(db: Database, revert: Reverted) -> list[Row]:
    return [
        turn
        for turn in db.all(TURNS_OF_THREAD, {"thread_id": revert["threadId"]})
        if turn["turn_id"] is not None
        and turn["checkpoint_turn_count"] is not None
        and turn["checkpoint_turn_count"] <= revert["turnCount"]
    ]


def _on_kept_turns(rows: list[Row], turns: list[Row], turn_count: int) -> list[Row]:
    kept = {None, *(turn["turn_id"] for turn in turns)}
    return [row for row in rows if row["turn_id"] in kept]


def _kept_messages(messages: list[Row], turns: list[Row], turn_count: int) -> list[Row]:
    """Messages tied to a kept turn; then each role is topped up with its oldest turnless ones."""
    turn_ids = {turn["turn_id"] for turn in turns}
    named = {
        turn[link] for turn in turns for link in ("pending_message_id", "assistant_message_id")
    }
    kept = {
        row["message_id"]
        for row in messages
        if row["role"] == "system" or row["turn_id"] in turn_ids or row["message_id"] in named
    }
    for role in ("user", "assistant"):
        own = [row for row in messages if row["role"] == role]
        spare = [row for row in own if row["message_id"] not in kept and row["turn_id"] is None]
        shortfall = turn_count - sum(row["message_id"] in kept for row in own)
        kept.update(row["message_id"] for row in spare[: max(shortfall, 0)])
    return [row for row in messages if row["message_id"] in kept]


# The `projects` projector.

_PUT_PROJECT = upsert(tables.projects)


def create_project(db: Database, event: Event) -> None:
    fields = {name: event.payload.get(name) for name in ("projectId", *NEW_PROJECT_FIELDS)}
    db.run(_PUT_PROJECT, columns(fields))


def _change_project(db: Database, event: Event) -> None:
    if row := db.one(PROJECT_BY_ID, {"project_id": event.payload["projectId"]}):
        db.run(_PUT_PROJECT, row | columns(PROJECT_CHANGES[event.type](event.payload)))


PROJECT_HANDLERS = {"project.created": create_project} | dict.fromkeys(
    PROJECT_CHANGES, _change_project
)


# The `thread-sessions` projector.

_PUT_SESSION = upsert(tables.sessions)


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
    db.run(_PUT_SESSION, row)


SESSION_HANDLERS = {"thread.session-set": set_session}


# The projectors of a thread's messages, plans and activities.
#
# Ids are global. Each projector takes the upsert that writes its rows, which decides whether a
# colliding id takes a row over or is skipped.

Survivors = Callable[[list[Row], list[Row], int], list[Row]]


def write_message(put: Statement, db: Database, event: Event[MessageSent]) -> None:
    message = event.payload
    stored = db.one(MESSAGE_BY_ID, {"message_id": message["messageId"]}) or {}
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


def _write_plan(put: Statement, db: Database, event: Event[PlanUpserted]) -> None:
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


def write_activity(put: Statement, db: Database, event: Event[ActivityAppended]) -> None:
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

    def revert_rows(db: Database, event: Event[Reverted]) -> None:
        thread = {"thread_id": event.payload["threadId"]}
        if not (rows := db.all(read, thread)):
            return
        kept = survivors(rows, _kept_turns(db, event.payload), event.payload["turnCount"])
        if len(kept) < len(rows):
            db.run(delete_all, thread)
            for row in kept:
                db.run(put, row)

    return revert_rows


def message_handlers(put: Statement) -> Handlers:
    return {
        "thread.message-sent": partial(write_message, put),
        "thread.reverted": _reverting(tables.messages, MESSAGES_OF_THREAD, put, _kept_messages),
    }


def plan_handlers(put: Statement) -> Handlers:
    return {
        "thread.proposed-plan-upserted": partial(_write_plan, put),
        "thread.reverted": _reverting(tables.plans, PLANS_OF_THREAD, put, _on_kept_turns),
    }


def activity_handlers(put: Statement) -> Handlers:
    return {
        "thread.activity-appended": partial(write_activity, put),
        "thread.reverted": _reverting(tables.activities, ACTIVITIES_OF_THREAD, put, _on_kept_turns),
    }


# The `pending-approvals` projector, before and after T3's streaming fix.

# Writes an approval row on behalf of an event of the given thread.
Write = Callable[[Database, Row, str], None]

_DECISIONS = ("accept", "acceptForSession", "decline", "cancel")
_PUT_APPROVAL = upsert(tables.approvals)
_PUT_GUARDED = upsert(tables.approvals, guard=("thread_id",))
_DELETE = delete_by(tables.approvals, "request_id")


def _follow_activity(write: Write, db: Database, event: Event[ActivityAppended]) -> None:
    thread_id, activity = event.payload["threadId"], event.payload["activity"]
    kind, details, at = activity["kind"], activity["payload"], activity["createdAt"]
    request_id = text_field(details, "requestId")
    if request_id is None and (request_id := text_field(event.metadata, "requestId")) is None:
        return
    stored = db.one(APPROVAL_BY_ID, {"request_id": request_id})
    row = stored or _pending(request_id, thread_id, activity["turnId"], at)
    if kind == APPROVAL.resolved:
        write(db, _resolved(row, text_field(details, "decision"), at), thread_id)
    elif row["status"] == "resolved":
        return
    elif kind == APPROVAL.requested:
        write(db, row | {"thread_id": thread_id, "turn_id": activity["turnId"]}, thread_id)
    elif kind == APPROVAL.failed and stored and is_stale(details, APPROVAL.stale_markers):
        write(db, _resolved(row, None, at), thread_id)


def _follow_response(write: Write, db: Database, event: Event[ApprovalResponseRequested]) -> None:
    response = event.payload
    request_id, thread_id, at = response["requestId"], response["threadId"], response["createdAt"]
    stored = db.one(APPROVAL_BY_ID, {"request_id": request_id})
    row = stored or _pending(request_id, thread_id, None, at)
    write(db, _resolved(row, response["decision"], at), thread_id)


def _follow_approval_activity(db: Database, event: Event[ActivityAppended]) -> None:
    if event.payload["activity"]["kind"] in APPROVAL.activity_kinds:
        _follow_activity(_write_own, db, event)


def _revert_approvals(db: Database, event: Event[Reverted]) -> None:
    thread = {"thread_id": event.payload["threadId"]}
    if approvals := db.all(APPROVALS_OF_THREAD, thread):
        remaining = {None, *(turn["turn_id"] for turn in db.all(TURNS_OF_THREAD, thread))}
        for approval in approvals:
            if approval["turn_id"] not in remaining:
                db.run(_DELETE, approval)


def _write_any(db: Database, row: Row, thread_id: str) -> None:
    db.run(_PUT_APPROVAL, row)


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
    known = decision if decision in _DECISIONS else None
    return row | {"status": "resolved", "decision": known, "resolved_at": at}


# Before the fix: any activity's request id is looked up, and a revert leaves approvals behind.
UNGUARDED_APPROVALS: Handlers = {
    "thread.activity-appended": partial(_follow_activity, _write_any),
    "thread.approval-response-requested": partial(_follow_response, _write_any),
}
GUARDED_APPROVALS: Handlers = {
    "thread.activity-appended": _follow_approval_activity,
    "thread.approval-response-requested": partial(_follow_response, _write_own),
    "thread.reverted": _revert_approvals,
}


# A thread's four sidebar fields, and which events recompute them.
#
# Recomputing a field reads all of the thread's rows in one table. How often that happens is the
# difference between a delta that costs the same forever and one that grows with its thread.

# Reads what it needs for a thread row, and returns the columns to change.
SummaryField = Callable[[Database, Row], Row]


def latest_user_message(db: Database, thread: Row) -> Row:
    times = [
        row["created_at"] for row in db.all(MESSAGES_OF_THREAD, thread) if row["role"] == "user"
    ]
    return {"latest_user_message_at": max(times, default=None)}


def pending_approvals(db: Database, thread: Row) -> Row:
    approvals = db.all(APPROVALS_OF_THREAD, thread)
    return {"pending_approval_count": sum(row["status"] == "pending" for row in approvals)}


def pending_questions(db: Database, thread: Row) -> Row:
    kinds = QUESTION.activity_kinds
    rows = [row for row in db.all(ACTIVITIES_OF_THREAD, thread) if row["kind"] in kinds]
    activities = (
        {"kind": row["kind"], "payload": json.loads(row["payload_json"])}
        for row in sorted(rows, key=itemgetter("created_at", "activity_id"))
    )
    return {"pending_user_input_count": len(open_requests(activities, QUESTION.stale_markers))}


def actionable_plan(db: Database, thread: Row) -> Row:
    plans = db.all(PLANS_OF_THREAD, thread)
    latest_turn = thread["latest_turn_id"]
    current = [plan for plan in plans if latest_turn is not None and plan["turn_id"] == latest_turn]
    plan = max(current or plans, key=itemgetter("updated_at", "plan_id"), default=None)
    return {"has_actionable_proposed_plan": int(bool(plan and plan["implemented_at"] is None))}


def _every_field(event: Event) -> Sequence[SummaryField]:
    return latest_user_message, actionable_plan, pending_questions, pending_approvals


_AFFECTED: dict[str, Sequence[SummaryField]] = {
    "thread.reverted": (latest_user_message, pending_approvals, pending_questions, actionable_plan),
    "thread.approval-response-requested": (pending_approvals,),
    "thread.user-input-response-requested": (pending_questions,),
    "thread.proposed-plan-upserted": (actionable_plan,),
    "thread.session-set": (actionable_plan,),
    "thread.turn-diff-completed": (actionable_plan,),
}
_AFFECTED_BY_ACTIVITY: dict[str, Sequence[SummaryField]] = {
    **dict.fromkeys(APPROVAL.activity_kinds, (pending_approvals,)),
    **dict.fromkeys(QUESTION.activity_kinds, (pending_questions,)),
}


def affected_fields(event: Event) -> Sequence[SummaryField]:
    if event.type == "thread.activity-appended":
        return _AFFECTED_BY_ACTIVITY.get(event.payload["activity"]["kind"], ())
    return _AFFECTED.get(event.type, ())


def _raise_latest_user_message(
    db: Database, thread: Row, event: Event, *, same: tuple[str, ...]
) -> Row:
    """Advance the time from the one stored message, if it has the expected `same` columns."""
    if event.type != "thread.message-sent" or event.payload["role"] != "user":
        return {}
    message = db.one(MESSAGE_BY_ID, {"message_id": event.payload["messageId"]})
    expected = {"thread_id": thread["thread_id"], "role": "user"}
    if message is None or any(message[column] != expected[column] for column in same):
        return {}
    latest = max(message["created_at"], thread["latest_user_message_at"] or "")
    return {"latest_user_message_at": latest}


@dataclass(frozen=True)
class Summary:
    """`adjust` changes fields in the event's own write; `recompute` names those read afresh."""

    adjust: Callable[[Database, Row, Event], Row]
    recompute: Callable[[Event], Sequence[SummaryField]]


RESCAN_SUMMARY = Summary(lambda db, thread, event: {}, _every_field)
SCOPED_SUMMARY = Summary(partial(_raise_latest_user_message, same=("role",)), affected_fields)
GUARDED_SUMMARY = Summary(
    partial(_raise_latest_user_message, same=("role", "thread_id")), affected_fields
)


# The `threads` projector: a thread's own row, and then its summary.

_PUT_THREAD = upsert(tables.threads)
_COUNTS = ("pending_approval_count", "pending_user_input_count", "has_actionable_proposed_plan")
TOUCHING_THREAD = (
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
    db.run(_PUT_THREAD, blank(tables.threads) | dict.fromkeys(_COUNTS, 0) | columns(fields))


def change_thread(db: Database, event: Event) -> None:
    if thread := db.one(THREAD_BY_ID, {"thread_id": event.payload["threadId"]}):
        db.run(_PUT_THREAD, thread | columns(THREAD_CHANGES[event.type](event.payload)))


def touch_thread(summary: Summary, db: Database, event: Event) -> None:
    if not (thread := db.one(THREAD_BY_ID, {"thread_id": event.payload["threadId"]})):
        return
    thread["updated_at"] = event.occurred_at
    thread["latest_turn_id"] = latest_turn_id(db, thread, event)
    db.run(_PUT_THREAD, thread | summary.adjust(db, thread, event))
    # T3 reads back the row that it has just written.
    if (fields := summary.recompute(event)) and (thread := db.one(THREAD_BY_ID, thread)):
        for field in fields:
            thread |= field(db, thread)
        db.run(_PUT_THREAD, thread)


def latest_turn_id(db: Database, thread: Row, event: Event) -> object:
    match event.type:
        case "thread.session-set" if event.payload["session"]["activeTurnId"] is not None:
            return event.payload["session"]["activeTurnId"]
        case "thread.turn-diff-completed":
            return event.payload["turnId"]
        case "thread.reverted":
            kept = _kept_turns(db, event.payload)
            return max(kept, key=itemgetter("checkpoint_turn_count"))["turn_id"] if kept else None
    return thread["latest_turn_id"]


def thread_handlers(summary: Summary) -> Handlers:
    return {
        "thread.created": create_thread,
        **dict.fromkeys(THREAD_CHANGES, change_thread),
        **dict.fromkeys(TOUCHING_THREAD, partial(touch_thread, summary)),
    }


# The `thread-turns` projector. A turn that is requested but has no id yet is the pending row.

_IS_PENDING = matching(turns, "thread_id") & turns.c.turn_id.is_(None)
_GET_PENDING = Statement(select(turns).where(_IS_PENDING))
_DELETE_PENDING = Statement(delete(turns).where(_IS_PENDING))
_DELETE_ALL = delete_by(turns, "thread_id")
_PUT_TURN = upsert(turns, on=("thread_id", "turn_id"))
_RELEASE_CHECKPOINT = Statement(
    update(turns)
    .where(turns.c.thread_id == bindparam("thread"), turns.c.turn_id != bindparam("turn"))
    .where(turns.c.checkpoint_turn_count == bindparam("count"))
    .values(checkpoint_turn_count=null(), checkpoint_ref=null(), checkpoint_status=null())
    .values(checkpoint_files_json="[]")
)
_FROM_PENDING = ("pending_message_id", "source_proposed_plan_thread_id", "source_proposed_plan_id")


def _request_turn(db: Database, event: Event[TurnStartRequested]) -> None:
    request, plan = event.payload, event.payload.get("sourceProposedPlan")
    row = _new_turn(request["threadId"], None, request["createdAt"]) | {
        "state": "pending",
        "pending_message_id": request["messageId"],
        "source_proposed_plan_thread_id": plan and plan["threadId"],
        "source_proposed_plan_id": plan and plan["planId"],
    }
    with db.transaction():
        db.run(_DELETE_PENDING, row)
        db.run(_PUT_TURN, row)


def follow_session(
    db: Database, event: Event[SessionSet], candidates: Statement = TURNS_OF_THREAD
) -> None:
    """`candidates` lists the turns that may be running. T3 reads them all."""
    thread, session = {"thread_id": event.payload["threadId"]}, event.payload["session"]
    if session["status"] == "running" and (turn_id := session["activeTurnId"]) is not None:
        _end_running_turns(
            db, db.all(candidates, thread), "completed", session["updatedAt"], spare=turn_id
        )
        _start_turn(db, thread, turn_id, event.occurred_at)
    elif ending := TURN_ENDINGS.get(session["status"]):
        if ending != "completed":
            db.run(_DELETE_PENDING, thread)
        _end_running_turns(db, db.all(candidates, thread), ending, session["updatedAt"])


def _note_answer(db: Database, event: Event[MessageSent]) -> None:
    message = event.payload
    if message["role"] != "assistant" or message["turnId"] is None:
        return
    active = _is_active(db, message["threadId"], message["turnId"])
    turn = _started_turn(db, message["threadId"], message["turnId"], message["createdAt"])
    turn["assistant_message_id"] = message["messageId"]
    if not message["streaming"] and not active:
        if turn["state"] not in ("interrupted", "error"):
            turn["state"] = "completed"
        _fill(turn, "completed_at", message["updatedAt"])
    db.run(_PUT_TURN, turn)


def _interrupt_turn(db: Database, event: Event[TurnInterruptRequested]) -> None:
    request = event.payload
    if (turn_id := request.get("turnId")) is not None:
        turn = _started_turn(db, request["threadId"], turn_id, request["createdAt"])
        _fill(turn, "completed_at", request["createdAt"])
        db.run(_PUT_TURN, turn | {"state": "interrupted"})


def _attach_checkpoint(db: Database, event: Event[TurnDiffCompleted]) -> None:
    diff = event.payload
    thread_id, turn_id, count = diff["threadId"], diff["turnId"], diff["checkpointTurnCount"]
    active = _is_active(db, thread_id, turn_id)
    turn = _started_turn(db, thread_id, turn_id, diff["completedAt"]) | {
        "checkpoint_turn_count": count,
        "checkpoint_ref": diff["checkpointRef"],
        "checkpoint_status": diff["status"],
        "checkpoint_files_json": stringify(diff["files"]),
        "assistant_message_id": diff["assistantMessageId"],
        "completed_at": diff["completedAt"],
    }
    if not active:
        turn["state"] = "error" if diff["status"] == "error" else "completed"
    db.run(_RELEASE_CHECKPOINT, {"thread": thread_id, "turn": turn_id, "count": count})
    db.run(_PUT_TURN, turn)


def _revert_turns(db: Database, event: Event[Reverted]) -> None:
    kept = _kept_turns(db, event.payload)
    db.run(_DELETE_ALL, {"thread_id": event.payload["threadId"]})
    for turn in kept:
        db.run(_PUT_TURN, turn)


def _start_turn(db: Database, thread: Row, turn_id: str, now: str) -> None:
    turn = db.one(TURN_BY_ID, thread | {"turn_id": turn_id})
    pending = db.one(_GET_PENDING, thread) or {}
    requested_at = pending.get("requested_at", now)
    turn = turn or _new_turn(thread["thread_id"], turn_id, requested_at)
    if turn["state"] not in ("completed", "error"):
        turn["state"] = "running"
    _fill(turn, "started_at", requested_at)
    for column in _FROM_PENDING:
        _fill(turn, column, pending.get(column))
    db.run(_PUT_TURN, turn)
    db.run(_DELETE_PENDING, thread)


def _end_running_turns(
    db: Database, candidates: list[Row], state: str, at: str, spare: str | None = None
) -> None:
    for turn in candidates:
        if turn["state"] == "running" and turn["turn_id"] != spare:
            db.run(_PUT_TURN, turn | {"state": state, "completed_at": at})


def _is_active(db: Database, thread_id: str, turn_id: str) -> bool:
    session = db.one(SESSION_OF_THREAD, {"thread_id": thread_id}) or {}
    return session.get("status") == "running" and session["active_turn_id"] == turn_id


def _started_turn(db: Database, thread_id: str, turn_id: str, at: str) -> Row:
    stored = db.one(TURN_BY_ID, {"thread_id": thread_id, "turn_id": turn_id})
    turn = stored or _new_turn(thread_id, turn_id, at)
    _fill(turn, "started_at", at)
    return turn


def _new_turn(thread_id: str, turn_id: str | None, requested_at: str) -> Row:
    return blank(turns) | {
        "thread_id": thread_id,
        "turn_id": turn_id,
        "state": "running",
        "requested_at": requested_at,
        "checkpoint_files_json": "[]",
    }


def _fill(turn: Row, column: str, value: object) -> None:
    if turn[column] is None:
        turn[column] = value


TURN_HANDLERS: Handlers = {
    "thread.turn-start-requested": _request_turn,
    "thread.session-set": follow_session,
    "thread.message-sent": _note_answer,
    "thread.turn-interrupt-requested": _interrupt_turn,
    "thread.turn-diff-completed": _attach_checkpoint,
    "thread.reverted": _revert_turns,
}
