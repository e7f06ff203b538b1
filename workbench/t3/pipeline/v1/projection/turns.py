"""The `thread-turns` projector. A turn that is requested but has no id yet is the pending row."""

from sqlalchemy import bindparam, delete, null, select, update

from workbench.t3.pipeline.store.database import Database, Row, Statement
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.store.rows import delete_by, matching, upsert
from workbench.t3.pipeline.transport.jsontext import stringify
from workbench.t3.pipeline.v1 import payloads, queries
from workbench.t3.pipeline.v1.lifecycle import TURN_ENDINGS
from workbench.t3.pipeline.v1.projection.columns import blank
from workbench.t3.pipeline.v1.projection.projector import Handlers
from workbench.t3.pipeline.v1.projection.revert import kept_turns
from workbench.t3.pipeline.v1.tables import turns

_IS_PENDING = matching(turns, "thread_id") & turns.c.turn_id.is_(None)
_GET_PENDING = Statement(select(turns).where(_IS_PENDING))
_DELETE_PENDING = Statement(delete(turns).where(_IS_PENDING))
_DELETE_ALL = delete_by(turns, "thread_id")
_PUT = upsert(turns, on=("thread_id", "turn_id"))
_RELEASE_CHECKPOINT = Statement(
    update(turns)
    .where(turns.c.thread_id == bindparam("thread"), turns.c.turn_id != bindparam("turn"))
    .where(turns.c.checkpoint_turn_count == bindparam("count"))
    .values(checkpoint_turn_count=null(), checkpoint_ref=null(), checkpoint_status=null())
    .values(checkpoint_files_json="[]")
)
_FROM_PENDING = ("pending_message_id", "source_proposed_plan_thread_id", "source_proposed_plan_id")


def request_turn(db: Database, event: Event[payloads.TurnStartRequested]) -> None:
    request, plan = event.payload, event.payload.get("sourceProposedPlan")
    row = _new_turn(request["threadId"], None, request["createdAt"]) | {
        "state": "pending",
        "pending_message_id": request["messageId"],
        "source_proposed_plan_thread_id": plan and plan["threadId"],
        "source_proposed_plan_id": plan and plan["planId"],
    }
    with db.transaction():
        db.run(_DELETE_PENDING, row)
        db.run(_PUT, row)


def follow_session(
    db: Database, event: Event[payloads.SessionSet], candidates: Statement = queries.TURNS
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


def note_answer(db: Database, event: Event[payloads.MessageSent]) -> None:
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
    db.run(_PUT, turn)


def interrupt_turn(db: Database, event: Event[payloads.TurnInterruptRequested]) -> None:
    request = event.payload
    if (turn_id := request.get("turnId")) is not None:
        turn = _started_turn(db, request["threadId"], turn_id, request["createdAt"])
        _fill(turn, "completed_at", request["createdAt"])
        db.run(_PUT, turn | {"state": "interrupted"})


def attach_checkpoint(db: Database, event: Event[payloads.TurnDiffCompleted]) -> None:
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
    db.run(_PUT, turn)


def revert_turns(db: Database, event: Event[payloads.Reverted]) -> None:
    kept = kept_turns(db, event.payload)
    db.run(_DELETE_ALL, {"thread_id": event.payload["threadId"]})
    for turn in kept:
        db.run(_PUT, turn)


def _start_turn(db: Database, thread: Row, turn_id: str, now: str) -> None:
    turn = db.one(queries.TURN, thread | {"turn_id": turn_id})
    pending = db.one(_GET_PENDING, thread) or {}
    requested_at = pending.get("requested_at", now)
    turn = turn or _new_turn(thread["thread_id"], turn_id, requested_at)
    if turn["state"] not in ("completed", "error"):
        turn["state"] = "running"
    _fill(turn, "started_at", requested_at)
    for column in _FROM_PENDING:
        _fill(turn, column, pending.get(column))
    db.run(_PUT, turn)
    db.run(_DELETE_PENDING, thread)


def _end_running_turns(
    db: Database, candidates: list[Row], state: str, at: str, spare: str | None = None
) -> None:
    for turn in candidates:
        if turn["state"] == "running" and turn["turn_id"] != spare:
            db.run(_PUT, turn | {"state": state, "completed_at": at})


def _is_active(db: Database, thread_id: str, turn_id: str) -> bool:
    session = db.one(queries.SESSION, {"thread_id": thread_id}) or {}
    return session.get("status") == "running" and session["active_turn_id"] == turn_id


def _started_turn(db: Database, thread_id: str, turn_id: str, at: str) -> Row:
    stored = db.one(queries.TURN, {"thread_id": thread_id, "turn_id": turn_id})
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


HANDLERS: Handlers = {
    "thread.turn-start-requested": request_turn,
    "thread.session-set": follow_session,
    "thread.message-sent": note_answer,
    "thread.turn-interrupt-requested": interrupt_turn,
    "thread.turn-diff-completed": attach_checkpoint,
    "thread.reverted": revert_turns,
}
