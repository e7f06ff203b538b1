"""The nine v1 projection tables, with T3's column order and index names."""

from sqlalchemy import Column, Integer, MetaData, Table, UniqueConstraint

from workbench.t3.pipeline.store.schema import index, integer, key, nullable, serial, text

metadata = MetaData()

projects = Table(
    "projection_projects",
    metadata,
    key("project_id"),
    *text("title", "workspace_root", "scripts_json", "created_at", "updated_at"),
    *nullable("deleted_at", "default_model_selection_json", "default_thread_env_mode"),
    *nullable("favicon_path"),
)

threads = Table(
    "projection_threads",
    metadata,
    key("thread_id"),
    *text("project_id", "title"),
    *nullable("branch", "worktree_path", "latest_turn_id"),
    *text("created_at", "updated_at"),
    *nullable("deleted_at"),
    *text("runtime_mode", default="full-access"),
    *text("interaction_mode", default="default"),
    *nullable("model_selection_json", "archived_at", "latest_user_message_at"),
    *integer("pending_approval_count", "pending_user_input_count", default=0),
    *integer("has_actionable_proposed_plan", default=0),
    *nullable("settled_override", "settled_at", "snoozed_until", "snoozed_at"),
    *nullable("title_regeneration_request_id", "title_regeneration_started_at"),
    *nullable("pinned_at", "pin_order_key"),
)

messages = Table(
    "projection_thread_messages",
    metadata,
    key("message_id"),
    *text("thread_id"),
    *nullable("turn_id"),
    *text("role", "text"),
    *integer("is_streaming"),
    *text("created_at", "updated_at"),
    *nullable("attachments_json"),
)

activities = Table(
    "projection_thread_activities",
    metadata,
    key("activity_id"),
    *text("thread_id"),
    *nullable("turn_id"),
    *text("tone", "kind", "summary", "payload_json", "created_at"),
    Column("sequence", Integer),
)

plans = Table(
    "projection_thread_proposed_plans",
    metadata,
    key("plan_id"),
    *text("thread_id"),
    *nullable("turn_id"),
    *text("plan_markdown", "created_at", "updated_at"),
    *nullable("implemented_at", "implementation_thread_id"),
)

sessions = Table(
    "projection_thread_sessions",
    metadata,
    key("thread_id"),
    *text("status"),
    *nullable("provider_name", "provider_session_id", "provider_thread_id"),
    *nullable("active_turn_id", "last_error"),
    *text("updated_at"),
    *text("runtime_mode", default="full-access"),
    *nullable("provider_instance_id"),
)

turns = Table(
    "projection_turns",
    metadata,
    serial("row_id"),
    *text("thread_id"),
    *nullable("turn_id", "pending_message_id", "assistant_message_id"),
    *text("state", "requested_at"),
    *nullable("started_at", "completed_at"),
    Column("checkpoint_turn_count", Integer),
    *nullable("checkpoint_ref", "checkpoint_status"),
    *text("checkpoint_files_json"),
    *nullable("source_proposed_plan_thread_id", "source_proposed_plan_id"),
    UniqueConstraint("thread_id", "turn_id"),
    UniqueConstraint("thread_id", "checkpoint_turn_count"),
    sqlite_autoincrement=True,
)

approvals = Table(
    "projection_pending_approvals",
    metadata,
    key("request_id"),
    *text("thread_id"),
    *nullable("turn_id"),
    *text("status"),
    *nullable("decision"),
    *text("created_at"),
    *nullable("resolved_at"),
)

cursors = Table(
    "projection_state",
    metadata,
    key("projector"),
    *integer("last_applied_sequence"),
    *text("updated_at"),
)

TABLES = tuple(metadata.tables.values())

# In the order of T3's migrations.
INDEXES = tuple(
    index(table, f"idx_{table.name}_{name}", *columns.split())
    for table, name, columns in (
        (projects, "updated_at", "updated_at"),
        (threads, "project_id", "project_id"),
        (messages, "thread_created", "thread_id created_at"),
        (activities, "thread_created", "thread_id created_at"),
        (sessions, "provider_session", "provider_session_id"),
        (turns, "thread_requested", "thread_id requested_at"),
        (turns, "thread_checkpoint_completed", "thread_id checkpoint_turn_count completed_at"),
        (approvals, "thread_status", "thread_id status"),
        (activities, "thread_sequence", "thread_id sequence"),
        (plans, "thread_created", "thread_id created_at"),
        (threads, "project_archived_at", "project_id archived_at"),
        (projects, "workspace_root_deleted_at", "workspace_root deleted_at"),
        (threads, "project_deleted_created", "project_id deleted_at created_at"),
        (sessions, "instance", "provider_instance_id"),
        (activities, "thread_sequence_created_id", "thread_id sequence created_at activity_id"),
        (messages, "thread_created_id", "thread_id created_at message_id"),
        (threads, "shell_active", "deleted_at archived_at project_id created_at thread_id"),
        (threads, "shell_archived", "deleted_at archived_at project_id thread_id"),
        (turns, "thread_keyset", "thread_id requested_at turn_id"),
    )
)
