"""The tables and columns of T3 whose meaning we know. Later builds and forks have others."""

from workbench.t3.pipeline.store import log, receipts
from workbench.t3.pipeline.v1 import tables as v1
from workbench.t3.pipeline.v2.tables import (
    ENTITIES,
    MESSAGES,
    PREFIX,
    bindings,
    imports,
    outbox,
    positions,
    progress,
)

LAST_MIGRATION = 46
MESSAGE_SEARCH = "orchestration_v2_message_search"
ITEM_COUNTS = (f"{PREFIX}turn_item_counts", f"{PREFIX}thread_item_counts")
# We know what these hold, but not all else that a build with them does.
LATER_TABLES = frozenset({f"{MESSAGE_SEARCH}_data", *ITEM_COUNTS, "mcp_app_model_context"})

_MODELLED = (
    *(log.events, receipts.receipts, *v1.TABLES),
    *(entity.table for entity in ENTITIES),
    *(bindings, positions, progress, imports),
)
_NOT_MODELLED = {
    log.events.name: log.GENERATION,
    receipts.receipts.name: "command_type",
    v1.activities.name: "payload_slim_json payload_slim_version",
    MESSAGES.name: "search_text",
    imports.name: "last_error",
    "checkpoint_diff_blobs": "thread_id from_turn_count to_turn_count diff created_at",
    ITEM_COUNTS[0]: "thread_id run_key item_count",
    ITEM_COUNTS[1]: "thread_id item_count",
}
# The log, and what is made from it: all that a thread is shown from.
HISTORY_COLUMNS = {name: set(columns.split()) for name, columns in _NOT_MODELLED.items()}
for _table in _MODELLED:
    HISTORY_COLUMNS.setdefault(_table.name, set()).update(_table.c.keys())

# Logins, work in progress, and a server's own state.
OTHER_TABLES = frozenset(
    f"""effect_sql_migrations auth_pairing_links auth_sessions provider_session_runtime
    scheduled_tasks server_drain_state server_owner_state {outbox.name}
    orchestration_v2_thread_launch_workflows orchestration_v2_events
    orchestration_v2_command_receipts mcp_app_model_context
    projection_thread_pull_requests""".split()
)
