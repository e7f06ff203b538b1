"""The bodies of v1's two snapshot routes, each read in one transaction."""

import json
from typing import Any, cast

from sqlalchemy import func, select, text

from workbench.t3.pipeline.refusals import ThreadNotFound
from workbench.t3.pipeline.store.database import Database, Row, Statement, matching
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.transport.shapes import decoder
from workbench.t3.pipeline.v1 import streams
from workbench.t3.pipeline.v1.events import (
    Activity,
    Attachment,
    CheckpointFile,
    ModelSelection,
    Script,
)
from workbench.t3.pipeline.v1.projection import lowest_cursor
from workbench.t3.pipeline.v1.tables import (
    ACTIVITIES_OF_THREAD,
    MESSAGES_OF_THREAD,
    PLANS_OF_THREAD,
    SESSION_OF_THREAD,
    THREAD_BY_ID,
    TURN_BY_ID,
    messages,
    projects,
    sessions,
    threads,
    turns,
)
from workbench.t3.pipeline.v1.tables import activities as activity_rows
from workbench.t3.pipeline.v1.tables import cursors as cursor_rows
from workbench.t3.pipeline.v1.wire import (
    ON_THE_PAGE,
    SLIMMED,
    WHOLE_THREAD,
    Page,
    Pages,
    Queries,
    Wire,
    find_page,
)

# Table rows as the objects of a snapshot. Key order is part of the wire format.


def project_object(row: Row) -> Json:
    return {
        "id": row["project_id"],
        "title": row["title"],
        "workspaceRoot": row["workspace_root"],
        "repositoryIdentity": None,  # T3 asks Git for it, and there is no workspace here
        "defaultModelSelection": _decoded(row["default_model_selection_json"], _MODEL),
        "defaultThreadEnvMode": row["default_thread_env_mode"],
        "faviconPath": row["favicon_path"],
        "scripts": _decoded(row["scripts_json"], list[Script]),
        "createdAt": row["created_at"],
        "updatedAt": row["updated_at"],
    }


def thread_object(row: Row, latest_turn_row: Row | None) -> Json:
    """The keys that a thread's snapshot and its sidebar row have in common."""
    regeneration = {
        "requestId": row["title_regeneration_request_id"],
        "startedAt": row["title_regeneration_started_at"],
    }
    return {
        "id": row["thread_id"],
        "projectId": row["project_id"],
        "title": row["title"],
        "modelSelection": _decoded(row["model_selection_json"], _MODEL),
        "runtimeMode": row["runtime_mode"],
        "interactionMode": row["interaction_mode"],
        "branch": row["branch"],
        "worktreePath": row["worktree_path"],
        "latestTurn": latest_turn_row and latest_turn(latest_turn_row),
        "createdAt": row["created_at"],
        "updatedAt": row["updated_at"],
        "archivedAt": row["archived_at"],
        "settledOverride": row["settled_override"],
        "settledAt": row["settled_at"],
        "snoozedUntil": row["snoozed_until"],
        "snoozedAt": row["snoozed_at"],
        "pinnedAt": row["pinned_at"],
        "pinOrderKey": row["pin_order_key"],
        "titleRegeneration": None if None in regeneration.values() else regeneration,
    }


def latest_turn(row: Row) -> Json:
    plan = {
        "threadId": row["source_proposed_plan_thread_id"],
        "planId": row["source_proposed_plan_id"],
    }
    return {
        "turnId": row["turn_id"],
        "state": row["state"],
        "requestedAt": row["requested_at"],
        "startedAt": row["started_at"],
        "completedAt": row["completed_at"],
        "assistantMessageId": row["assistant_message_id"],
        **_optional("sourceProposedPlan", None if None in plan.values() else plan),
    }


def message_object(row: Row) -> Json:
    return {
        "id": row["message_id"],
        "role": row["role"],
        "text": row["text"],
        **_optional("attachments", _decoded(row["attachments_json"], list[Attachment])),
        "turnId": row["turn_id"],
        "streaming": bool(row["is_streaming"]),
        "createdAt": row["created_at"],
        "updatedAt": row["updated_at"],
    }


def plan_object(row: Row) -> Json:
    return {
        "id": row["plan_id"],
        "turnId": row["turn_id"],
        "planMarkdown": row["plan_markdown"],
        "implementedAt": row["implemented_at"],
        "implementationThreadId": row["implementation_thread_id"],
        "createdAt": row["created_at"],
        "updatedAt": row["updated_at"],
    }


def activity_object(row: Row) -> Activity:
    body = {
        "id": row["activity_id"],
        "tone": row["tone"],
        "kind": row["kind"],
        "summary": row["summary"],
        "payload": json.loads(row["payload_json"]),
        "turnId": row["turn_id"],
        **_optional("sequence", row["sequence"]),
        "createdAt": row["created_at"],
    }
    return cast(Activity, body)


def checkpoint_object(row: Row) -> Json:
    return {
        "turnId": row["turn_id"],
        "checkpointTurnCount": row["checkpoint_turn_count"],
        "checkpointRef": row["checkpoint_ref"],
        "status": row["checkpoint_status"],
        "files": _decoded(row["checkpoint_files_json"], list[CheckpointFile]),
        "assistantMessageId": row["assistant_message_id"],
        "completedAt": row["completed_at"],
    }


def session_object(row: Row) -> Json:
    return {
        "threadId": row["thread_id"],
        "status": row["status"],
        "providerName": row["provider_name"],
        **_optional("providerInstanceId", row["provider_instance_id"]),
        "runtimeMode": row["runtime_mode"],
        "activeTurnId": row["active_turn_id"],
        "lastError": row["last_error"],
        "updatedAt": row["updated_at"],
    }


_MODEL = ModelSelection | None


def _optional(key: str, value: object) -> Json:
    return {} if value is None else {key: value}


def _decoded(column: str | None, shape: Any) -> Any:
    return None if column is None else decoder(shape)(json.loads(column))


_NEVER = "1970-01-01T00:00:00.000Z"
_IS_OPEN = threads.c.deleted_at.is_(None) & threads.c.archived_at.is_(None)
IS_LATEST_TURN = (turns.c.thread_id == threads.c.thread_id) & (
    turns.c.turn_id == threads.c.latest_turn_id
)

_CHECKPOINTS = Statement(
    select(turns)
    .where(matching(turns, "thread_id"), turns.c.checkpoint_turn_count.is_not(None))
    .order_by(turns.c.checkpoint_turn_count)
)
_ON_THE_PAGE = text(" ".join(ON_THE_PAGE.split()))
_PAGE_OF_MESSAGES = Statement(
    select(messages).where(_ON_THE_PAGE).order_by(*messages.c["created_at", "message_id"])
)
_PAGE_OF_ACTIVITIES = Statement(
    select(activity_rows)
    .where(_ON_THE_PAGE)
    .order_by(*activity_rows.c["sequence", "created_at", "activity_id"])
)
_PROJECTS = Statement(select(projects).order_by(projects.c.created_at, projects.c.project_id))
_OPEN_THREADS = Statement(
    select(threads)
    .where(_IS_OPEN)
    .order_by(threads.c.project_id, threads.c.created_at, threads.c.thread_id)
)
_OPEN_SESSIONS = Statement(
    select(sessions).join(threads, threads.c.thread_id == sessions.c.thread_id).where(_IS_OPEN)
)
_OPEN_LATEST_TURNS = Statement(select(turns).join(threads, IS_LATEST_TURN).where(_IS_OPEN))
_CURSORS_UPDATED = Statement(select(func.max(cursor_rows.c.updated_at)))


def thread_snapshot(
    db: Database,
    thread_id: str,
    wire: Wire = SLIMMED,
    *,
    turn_limit: int | None = None,
    before_cursor: str | None = None,
) -> Json:
    """The whole thread, unless the caller or the wire has a `turn_limit`."""
    key = {"thread_id": thread_id}
    if turn_limit is None and isinstance(wire, Pages):
        turn_limit = wire.turn_limit
    with db.transaction():
        row = db.one(THREAD_BY_ID, key)
        if row is None or row["deleted_at"] or row["archived_at"]:
            state = "unknown" if row is None else "deleted" if row["deleted_at"] else "archived"
            raise ThreadNotFound(f"thread {thread_id!r} is {state}")
        page = None if turn_limit is None else find_page(db, thread_id, turn_limit, before_cursor)
        latest_turn = db.one(TURN_BY_ID, key | {"turn_id": row["latest_turn_id"]})
        session = db.one(SESSION_OF_THREAD, key)
        bounds = page.bounds if page else key
        activities = [activity_object(each) for each in _activities(db, wire, page, bounds)]
        said = db.all(_PAGE_OF_MESSAGES if page else MESSAGES_OF_THREAD, bounds)
        thread = thread_object(row, latest_turn) | {
            "deletedAt": None,
            "messages": list(map(message_object, streams.with_streamed_text(db, thread_id, said))),
            "proposedPlans": [plan_object(each) for each in db.all(PLANS_OF_THREAD, key)],
            "activities": wire.snapshot_activities(activities),
            "checkpoints": [checkpoint_object(each) for each in db.all(_CHECKPOINTS, key)],
            "session": session and session_object(session),
        }
        sequence = lowest_cursor(db)
        body = {"snapshotSequence": sequence, "thread": thread}
        return body | {"page": page.describe(db, sequence)} if page else body


def _activities(db: Database, wire: Wire, page: Page | None, bounds: Row) -> list[Row]:
    if not isinstance(wire, Queries):
        return db.all(_PAGE_OF_ACTIVITIES if page else ACTIVITIES_OF_THREAD, bounds)
    rows = db.run(Statement(wire.activities_query(ON_THE_PAGE if page else WHOLE_THREAD)), bounds)
    names = [name for name, *_ in rows.description]
    return [dict(zip(names, row, strict=True)) for row in rows]


def shell_snapshot(db: Database) -> Json:
    with db.transaction():
        project_rows, thread_rows = db.all(_PROJECTS), db.all(_OPEN_THREADS)
        session_of = by_thread(db.all(_OPEN_SESSIONS))
        turn_of = by_thread(db.all(_OPEN_LATEST_TURNS))
        times = [_NEVER, db.value(_CURSORS_UPDATED)]
        sequence = lowest_cursor(db)
    times += [row["updated_at"] for row in (*project_rows, *thread_rows, *session_of.values())]
    for turn in turn_of.values():
        times += [turn["requested_at"], turn["started_at"], turn["completed_at"]]
    return {
        "snapshotSequence": sequence,
        "projects": [project_object(row) for row in project_rows if row["deleted_at"] is None],
        "threads": [
            _sidebar_row(row, turn_of.get(row["thread_id"]), session_of.get(row["thread_id"]))
            for row in thread_rows
        ],
        "updatedAt": max(filter(None, times)),
    }


def by_thread(rows: list[Row]) -> dict[str, Row]:
    return {row["thread_id"]: row for row in rows}


def _sidebar_row(row: Row, latest_turn: Row | None, session: Row | None) -> Json:
    return thread_object(row, latest_turn) | {
        "session": session and session_object(session),
        "latestUserMessageAt": row["latest_user_message_at"],
        "hasPendingApprovals": row["pending_approval_count"] > 0,
        "hasPendingUserInput": row["pending_user_input_count"] > 0,
        "hasActionableProposedPlan": row["has_actionable_proposed_plan"] > 0,
        # A running T3 server fills these two from memory.
        "backgroundLiveness": None,
        "planProgress": None,
    }
