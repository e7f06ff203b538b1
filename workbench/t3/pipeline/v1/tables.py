"""The nine v1 projection tables, and the reads that projectors and snapshots share."""

from sqlalchemy import Column, Integer, MetaData, Table, UniqueConstraint

from workbench.t3.pipeline.store.database import (
    index,
    integers,
    key_column,
    nullables,
    select_by,
    serial_column,
    texts,
)

# The nine v1 projection tables, with T3's column order and index names.

metadata = MetaData()

projects = Table(
    "projection_projects",
    metadata,
    key_column("project_id"),
    *texts("title", "workspace_root", "scripts_json", "created_at", "updated_at"),
    *nullables("deleted_at", "default_model_selection_json", "default_thread_env_mode"),
    *nullables("favicon_path"),
)

threads = Table(
    "projection_threads",
    metadata,
    key_column("thread_id"),
    *texts("project_id", "title"),
    *nullables("branch", "worktree_path", "latest_turn_id"),
    *texts("created_at", "updated_at"),
    *nullables("deleted_at"),
    *texts("runtime_mode", default="full-access"),
    *texts("interaction_mode", default="default"),
    *nullables("model_selection_json", "archived_at", "latest_user_message_at"),
    *integers("pending_approval_count", "pending_user_input_count", default=0),
    *integers("has_actionable_proposed_plan", default=0),
    *nullables("settled_override", "settled_at", "snoozed_until", "snoozed_at"),
    *nullables("title_regeneration_request_id", "title_regeneration_started_at"),
    *nullables("pinned_at", "pin_order_key"),
)

messages = Table(
    "projection_thread_messages",
    metadata,
    key_column("message_id"),
    *texts("thread_id"),
    *nullables("turn_id"),
    *texts("role", "text"),
    *integers("is_streaming"),
    *texts("created_at", "updated_at"),
    *nullables("attachments_json"),
)

activities = Table(
    "projection_thread_activities",
    metadata,
    key_column("activity_id"),
    *texts("thread_id"),
    *nullables("turn_id"),
    *texts("tone", "kind", "summary", "payload_json", "created_at"),
    Column("sequence", Integer),
)

plans = Table(
    "projection_thread_proposed_plans",
    metadata,
    key_column("plan_id"),
    *texts("thread_id"),
    *nullables("turn_id"),
    *texts("plan_markdown", "created_at", "updated_at"),
    *nullables("implemented_at", "implementation_thread_id"),
)

sessions = Table(
    "projection_thread_sessions",
    metadata,
    key_column("thread_id"),
    *texts("status"),
    *nullables("provider_name", "provider_session_id", "provider_thread_id"),
    *nullables("active_turn_id", "last_error"),
    *texts("updated_at"),
    *texts("runtime_mode", default="full-access"),
    *nullables("provider_instance_id"),
)

turns = Table(
    "projection_turns",
    metadata,
    serial_column("row_id"),
    *texts("thread_id"),
    *nullables("turn_id", "pending_message_id", "assistant_message_id"),
    *texts("state", "requested_at"),
    *nullables("started_at", "completed_at"),
    Column("checkpoint_turn_count", Integer),
    *nullables("checkpoint_ref", "checkpoint_status"),
    *texts("checkpoint_files_json"),
    *nullables("source_proposed_plan_thread_id", "source_proposed_plan_id"),
    UniqueConstraint("thread_id", "turn_id"),
    UniqueConstraint("thread_id", "checkpoint_turn_count"),
    sqlite_autoincrement=True,
)

approvals = Table(
    "projection_pending_approvals",
    metadata,
    key_column("request_id"),
    *texts("thread_id"),
    *nullables("turn_id"),
    *texts("status"),
    *nullables("decision"),
    *texts("created_at"),
    *nullables("resolved_at"),
)

cursors = Table(
    "projection_state",
    metadata,
    key_column("projector"),
    *integers("last_applied_sequence"),
    *texts("updated_at"),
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


# The reads that projectors and snapshots share: one row by key, or all of a thread's rows.

PROJECT_BY_ID = select_by(projects, "project_id")
THREAD_BY_ID = select_by(threads, "thread_id")
SESSION_OF_THREAD = select_by(sessions, "thread_id")
TURN_BY_ID = select_by(turns, "thread_id", "turn_id")
MESSAGE_BY_ID = select_by(messages, "message_id")
APPROVAL_BY_ID = select_by(approvals, "request_id")

TURNS_OF_THREAD = select_by(turns, "thread_id", order=("requested_at", "turn_id"))
MESSAGES_OF_THREAD = select_by(messages, "thread_id", order=("created_at", "message_id"))
PLANS_OF_THREAD = select_by(plans, "thread_id", order=("created_at", "plan_id"))
APPROVALS_OF_THREAD = select_by(approvals, "thread_id", order=("created_at", "request_id"))
ACTIVITIES_OF_THREAD = select_by(
    activities, "thread_id", order=("sequence", "created_at", "activity_id")
)
