"""v2's tables and indexes: one table for each kind of entity."""

import re
from typing import Any, NotRequired, TypedDict

from sqlalchemy import (
    Column,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    bindparam,
    case,
    func,
    literal_column,
)
from sqlalchemy.dialects.sqlite import insert

from workbench.t3.pipeline.store import log, receipts
from workbench.t3.pipeline.store.database import (
    Database,
    Row,
    Statement,
    create_schema,
    integers,
    key_column,
    nullables,
    texts,
)
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.transport.shapes import record_decoder
from workbench.t3.pipeline.v2 import statuses
from workbench.t3.pipeline.v2.statuses import one_of

# An entity's table: its whole payload as JSON, and columns that copy a few of its fields.

PREFIX = "orchestration_v2_projection_"
metadata = MetaData()

_MARKS: dict[str, Any] = {"": str, "#": int, "!": bool}


class Entity:
    """`columns` marks integers with `#`, booleans with `!`, and nullable ones with `?`.

    `owner` is the field behind `thread_id`, or None for the envelope's thread. `reads` declares the
    other fields that a rule reads. A `sticky` field keeps its stored value when a payload lacks it.
    """

    def __init__(
        self,
        name: str,
        columns: str,
        *,
        owner: str | None = "threadId",
        reads: Json | None = None,
        defaults: Json | None = None,
        sticky: str | None = None,
    ) -> None:
        self.name, self.sticky, self._defaults = PREFIX + name, sticky, defaults or {}
        (self.key, *_), *declared = re.findall(r"(\w+)([#!]?)(\??)", columns)
        self._fields = {self.key: "id"}
        hints: Json = {"id": str}
        table_columns = [key_column(self.key)]
        for column, mark, nullable in declared:
            table_columns.append(Column(column, Integer if mark else Text, nullable=bool(nullable)))
            field = owner if column == "thread_id" else _field_of(column)
            if field and column != "payload_json":
                self._fields[column] = field
                required = not nullable or hints.get(field) is str
                hints[field] = _MARKS[mark] if required else NotRequired[_MARKS[mark] | None]
        self.fields = hints | (reads or {})
        self._check = record_decoder(self.fields)
        self.table = Table(self.name, metadata, *table_columns)
        self.put = self._upsert()

    def decode(self, payload: Any) -> Json:
        """Raises `ShapeError`. Keys keep their order, and unknown ones stay."""
        self._check(payload)
        absent = {field: value for field, value in self._defaults.items() if field not in payload}
        decoded: Json = payload | absent if absent else payload
        return decoded

    def row(self, payload: Json, text: str, thread_id: str) -> Row:
        copied = {column: payload.get(field) for column, field in self._fields.items()}
        return {"thread_id": thread_id, "payload_json": text, **copied}

    def _upsert(self) -> Statement:
        names = self.table.c.keys()
        statement = insert(self.table).values({name: bindparam(name) for name in names})
        changes: Row = {name: statement.excluded[name] for name in names if name != self.key}
        if self.sticky:
            old, new = self.table.c.payload_json, statement.excluded.payload_json
            path: Any = literal_column(f"'$.{self.sticky}'")
            lost = func.json_type(new, path).is_(None) & func.json_type(old, path).is_not(None)
            kept = func.json_set(new, path, func.json_extract(old, path))
            changes["payload_json"] = case((lost, kept), else_=new)
        return Statement(statement.on_conflict_do_update(index_elements=[self.key], set_=changes))


def _field_of(column: str) -> str:
    column = re.sub("(default_)?provider$", "provider_instance_id", column)
    return re.sub("_(.)", lambda letter: letter[1].upper(), column)


# The sixteen kinds of entity, with T3's columns in T3's order.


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


# v2's indexes, by name.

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


# What v2 adds to a v1 database: two columns, its tables, and their indexes.

SCHEMA_VERSION = 2

bindings = Table(
    f"{PREFIX}provider_session_bindings",
    metadata,
    key_column("provider_session_id"),
    key_column("thread_id"),
)
progress = Table(
    f"{PREFIX}metadata",
    metadata,
    key_column("projection_name"),
    *integers("schema_version", "last_sequence"),
    *texts("updated_at"),
)
positions = Table(
    "orchestration_v2_turn_item_positions",
    metadata,
    *(key_column("thread_id"), key_column("turn_item_id"), *integers("ordinal")),
    UniqueConstraint("thread_id", "ordinal"),
)
outbox = Table(
    "orchestration_v2_effect_outbox",
    metadata,
    key_column("effect_id"),
    *texts("command_id", "thread_id", "effect_type", "payload_json", "status"),
    *texts("available_at", "created_at", "updated_at"),
)
imports = Table(
    "orchestration_v2_legacy_imports",
    metadata,
    key_column("thread_id"),
    *texts("source_updated_at", "shell_imported_at"),
    *nullables("transcript_imported_at"),
    *integers("imported_message_count", default=0),
)
READ_TABLES = (*(entity.table for entity in ENTITIES), bindings)


def upgrade(db: Database) -> None:
    execute = db.connection.exec_driver_sql
    with db.transaction():
        for table, column, declaration in (
            (log.events, log.GENERATION, "INTEGER NOT NULL DEFAULT 1"),
            (receipts.receipts, "command_type", "TEXT NOT NULL DEFAULT 'legacy'"),
        ):
            if column not in db.columns_of(table.name):
                execute(f"ALTER TABLE {table.name} ADD COLUMN {column} {declaration}")
        create_schema(db, metadata.tables.values(), ())
        for name, rest in INDEXES.items():
            unique = "UNIQUE" if name.endswith("!") else ""
            execute(f"CREATE {unique} INDEX IF NOT EXISTS {name.rstrip('!')} {rest}")
