"""Table rows as the objects of a snapshot. Key order is part of the wire format."""

import json
from typing import Any, cast

from workbench.t3.pipeline.store.database import Row
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.transport.shapes import decoder
from workbench.t3.pipeline.v1 import payloads


def project(row: Row) -> Json:
    return {
        "id": row["project_id"],
        "title": row["title"],
        "workspaceRoot": row["workspace_root"],
        "repositoryIdentity": None,  # T3 asks Git for it, and there is no workspace here
        "defaultModelSelection": _decoded(row["default_model_selection_json"], _MODEL),
        "defaultThreadEnvMode": row["default_thread_env_mode"],
        "faviconPath": row["favicon_path"],
        "scripts": _decoded(row["scripts_json"], list[payloads.Script]),
        "createdAt": row["created_at"],
        "updatedAt": row["updated_at"],
    }


def thread(row: Row, latest_turn_row: Row | None) -> Json:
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


def message(row: Row) -> Json:
    return {
        "id": row["message_id"],
        "role": row["role"],
        "text": row["text"],
        **_optional("attachments", _decoded(row["attachments_json"], list[payloads.Attachment])),
        "turnId": row["turn_id"],
        "streaming": bool(row["is_streaming"]),
        "createdAt": row["created_at"],
        "updatedAt": row["updated_at"],
    }


def plan(row: Row) -> Json:
    return {
        "id": row["plan_id"],
        "turnId": row["turn_id"],
        "planMarkdown": row["plan_markdown"],
        "implementedAt": row["implemented_at"],
        "implementationThreadId": row["implementation_thread_id"],
        "createdAt": row["created_at"],
        "updatedAt": row["updated_at"],
    }


def activity(row: Row) -> payloads.Activity:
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
    return cast(payloads.Activity, body)


def checkpoint(row: Row) -> Json:
    return {
        "turnId": row["turn_id"],
        "checkpointTurnCount": row["checkpoint_turn_count"],
        "checkpointRef": row["checkpoint_ref"],
        "status": row["checkpoint_status"],
        "files": _decoded(row["checkpoint_files_json"], list[payloads.CheckpointFile]),
        "assistantMessageId": row["assistant_message_id"],
        "completedAt": row["completed_at"],
    }


def session(row: Row) -> Json:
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


_MODEL = payloads.ModelSelection | None


def _optional(key: str, value: object) -> Json:
    return {} if value is None else {key: value}


def _decoded(column: str | None, shape: Any) -> Any:
    return None if column is None else decoder(shape)(json.loads(column))
