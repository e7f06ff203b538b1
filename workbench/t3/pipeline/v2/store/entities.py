"""The sixteen kinds of entity, with T3's columns in T3's order."""

from typing import NotRequired, TypedDict

from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v2.store.entity import Entity


class ForkSource(TypedDict):
    type: str
    threadId: NotRequired[str]
    runId: NotRequired[str]


class BackgroundTask(TypedDict):
    taskId: str


_Name = NotRequired[str | None]
_Object = NotRequired[Json | None]

THREADS = Entity(
    "threads",
    """thread_id project_id title default_provider runtime_mode interaction_mode
    active_provider_thread_id? created_at updated_at archived_at? deleted_at? payload_json
    provider_instance_id?""",
    reads={
        "forkedFrom": NotRequired[ForkSource | None],
        "lineage": _Object,
        "lastVisitedAt": _Name,
    },
    defaults=dict.fromkeys(("settledOverride", "settledAt", "lastVisitedAt")),
)
RUNS = Entity(
    "runs",
    """run_id thread_id ordinal# provider provider_thread_id? status requested_at completed_at?
    payload_json provider_instance_id?""",
    reads=dict.fromkeys(("startedAt", "userMessageId", "activeAttemptId"), _Name),
    sticky="delegatedCompletion",
)
ATTEMPTS = Entity(
    "run_attempts",
    """attempt_id thread_id run_id attempt_ordinal# root_node_id provider provider_thread_id
    provider_turn_id? status payload_json provider_instance_id?""",
    owner=None,
)
NODES = Entity(
    "nodes",
    """node_id thread_id run_id? parent_node_id? root_node_id kind status provider_thread_id?
    provider_turn_id? runtime_request_id? checkpoint_scope_id? started_at? completed_at?
    payload_json""",
)
SUBAGENTS = Entity(
    "subagents",
    """subagent_id thread_id run_id? parent_node_id provider provider_thread_id? child_thread_id?
    origin status started_at? completed_at? updated_at payload_json driver?
    provider_instance_id?""",
    sticky="completionDelivery",
)
SESSIONS = Entity(
    "provider_sessions",
    """provider_session_id thread_id? provider status model? updated_at payload_json driver?
    provider_instance_id?""",
    owner=None,
    reads={"capabilities": _Object},
)
PROVIDER_THREADS = Entity(
    "provider_threads",
    """provider_thread_id thread_id? owner_node_id? provider provider_session_id? status
    first_run_ordinal#? last_run_ordinal#? updated_at payload_json driver? provider_instance_id?""",
    owner="appThreadId",
    reads={"pendingBackgroundTasks": NotRequired[list[BackgroundTask]]},
    defaults={"pendingBackgroundTasks": []},
)
PROVIDER_TURNS = Entity(
    "provider_turns",
    """provider_turn_id thread_id provider_thread_id node_id run_attempt_id? ordinal# status
    started_at? completed_at? payload_json""",
    owner=None,
)
REQUESTS = Entity(
    "runtime_requests",
    """runtime_request_id thread_id node_id provider_turn_id? kind status created_at resolved_at?
    payload_json""",
    owner=None,
)
MESSAGES = Entity(
    "messages",
    "message_id thread_id run_id? node_id? role streaming! created_at updated_at payload_json",
)
PLANS = Entity("plans", "plan_id thread_id run_id? node_id kind status payload_json")
ITEMS = Entity(
    "turn_items",
    """turn_item_id thread_id run_id? node_id? provider_thread_id? provider_turn_id? parent_item_id?
    ordinal# type status updated_at payload_json""",
    reads={"messageId": _Name, "nativeItemRef": _Object},
)
SCOPES = Entity(
    "checkpoint_scopes",
    """scope_id thread_id run_id? node_id parent_scope_id? provider_thread_id? kind
    ordinal_within_parent# advances_app_run_count! created_at payload_json""",
)
CHECKPOINTS = Entity(
    "checkpoints",
    """checkpoint_id thread_id scope_id run_id? node_id parent_checkpoint_id? ordinal_within_scope#
    app_run_ordinal#? status captured_at payload_json""",
)
HANDOFFS = Entity(
    "context_handoffs",
    """context_handoff_id thread_id target_run_id to_provider_thread_id strategy status updated_at
    payload_json""",
)
TRANSFERS = Entity(
    "context_transfers",
    """context_transfer_id source_thread_id target_thread_id target_run_id? type status
    source_provider? target_provider? updated_at payload_json source_provider_instance_id?
    target_provider_instance_id?""",
)

# A projection's lists, by their keys on the wire.
LISTS = {
    "runs": RUNS,
    "attempts": ATTEMPTS,
    "nodes": NODES,
    "subagents": SUBAGENTS,
    "providerSessions": SESSIONS,
    "providerThreads": PROVIDER_THREADS,
    "providerTurns": PROVIDER_TURNS,
    "runtimeRequests": REQUESTS,
    "messages": MESSAGES,
    "plans": PLANS,
    "turnItems": ITEMS,
    "checkpointScopes": SCOPES,
    "checkpoints": CHECKPOINTS,
    "contextHandoffs": HANDOFFS,
    "contextTransfers": TRANSFERS,
}
ENTITIES = (THREADS, *LISTS.values())
