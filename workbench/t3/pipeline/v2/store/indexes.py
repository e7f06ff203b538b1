"""v2's indexes, by name."""

from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.v2 import statuses
from workbench.t3.pipeline.v2.statuses import one_of
from workbench.t3.pipeline.v2.store.entity import PREFIX

_EVENTS, _OUTBOX = log.events.name, "orchestration_v2_effect_outbox"
IS_V2 = f"aggregate_kind = 'thread' AND {log.GENERATION} = 2"
IS_APPLICATION = f"(aggregate_kind = 'project' OR ({IS_V2}))"
IS_CREATION = f"{IS_V2} AND event_type = 'thread.created'"
APPLICATION_INDEX = "idx_orch_events_application_high_water"
THREAD_INDEX = "idx_orch_events_v2_stream_sequence"

# Table, name and columns. A name that ends in `!` is unique.
_PLAIN = """
    threads project_updated project_id,updated_at
    runs thread_ordinal! thread_id,ordinal
    runs provider_thread provider_thread_id
    runs thread_status thread_id,status
    run_attempts run_ordinal! run_id,attempt_ordinal
    run_attempts thread thread_id,run_id
    nodes thread_run thread_id,run_id
    nodes parent parent_node_id
    nodes provider_turn provider_turn_id
    provider_sessions thread thread_id
    provider_sessions provider_status provider,status
    provider_sessions instance_status provider_instance_id,status
    provider_session_bindings thread thread_id
    provider_threads thread thread_id
    provider_threads session provider_session_id
    provider_threads owner owner_node_id
    provider_threads instance_status provider_instance_id,status
    provider_turns thread thread_id
    provider_turns thread_ordinal! provider_thread_id,ordinal
    runtime_requests thread_status thread_id,status
    runtime_requests provider_turn provider_turn_id
    messages thread_created thread_id,created_at,message_id
    messages run run_id
    messages node node_id
    plans thread thread_id
    plans run run_id
    turn_items thread_ordinal thread_id,ordinal,turn_item_id
    turn_items run_ordinal run_id,ordinal
    turn_items node_ordinal node_id,ordinal
    turn_items provider_turn provider_turn_id
    turn_items thread_run thread_id,run_id
    checkpoint_scopes thread thread_id
    checkpoint_scopes parent parent_scope_id
    checkpoints scope_ordinal! scope_id,ordinal_within_scope
    checkpoints thread thread_id
    checkpoints parent parent_checkpoint_id
    context_handoffs thread thread_id
    context_handoffs target_run target_run_id
    context_transfers source_thread source_thread_id
    context_transfers target_thread target_thread_id,status
    context_transfers target_run target_run_id
    subagents thread thread_id,started_at,subagent_id
    subagents parent_node parent_node_id
    subagents provider_thread provider_thread_id
    subagents child_thread child_thread_id
"""
# The rows that a bounded snapshot loads whatever its window. T3's indexes for them are
# unpublished; without some, opening a thread would scan every node that it ever had.
UNFINISHED = {
    "run_attempts": one_of("status", statuses.BUSY),
    "nodes": one_of("status", statuses.BUSY),
    "subagents": one_of("status", statuses.BUSY),
    "provider_turns": one_of("status", statuses.BUSY),
    "plans": "status = 'active'",
    "checkpoints": "status = 'missing'",
    "context_handoffs": one_of("status", ("pending", "ready")),
}
_PARTIAL = (
    ("runs", "recovery", "status,thread_id", one_of("status", statuses.UNFINISHED_RUN)),
    ("runtime_requests", "recovery", "thread_id", "status = 'pending'"),
    ("turn_items", "recovery", "thread_id", statuses.IS_BUSY_BACKGROUND),
    ("turn_items", "background", "thread_id,run_id", statuses.IS_UNFINISHED_BACKGROUND),
    ("turn_items", "interrupts", "thread_id,run_id", "type = 'run_interrupt_request'"),
    ("messages", "latest_user", "thread_id,updated_at DESC,message_id DESC", "role = 'user'"),
    *((table, "unfinished", "thread_id", where) for table, where in UNFINISHED.items()),
)

# What follows CREATE INDEX and the name, for each index.
INDEXES = {
    "idx_orchestration_events_application_sequence": (f"ON {_EVENTS} ({log.GENERATION}, sequence)"),
    APPLICATION_INDEX: f"ON {_EVENTS} (sequence) WHERE {IS_APPLICATION}",
    THREAD_INDEX: f"ON {_EVENTS} (stream_id, sequence) WHERE {IS_V2}",
    "idx_orch_events_v2_created": f"ON {_EVENTS} (stream_id) WHERE {IS_CREATION}",
    f"{_OUTBOX}_thread_status_idx": f"ON {_OUTBOX} (thread_id, status, effect_type)",
    **{
        f"{PREFIX}{table}_{name.rstrip('!')}_idx"
        + ("!" if name.endswith("!") else ""): f"ON {PREFIX}{table} ({columns})"
        for table, name, columns in map(str.split, _PLAIN.strip().splitlines())
    },
    **{
        f"{PREFIX}{table}_{name}_idx": f"ON {PREFIX}{table} ({columns}) WHERE {where}"
        for table, name, columns, where in _PARTIAL
    },
}
