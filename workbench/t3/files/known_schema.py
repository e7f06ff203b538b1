"""The tables, columns and events of T3 whose meaning we know. Later builds and forks have others.

The model declares these with SQLAlchemy, which reading a file must do without. So they are kept as
data in `known_schema.json`, which a test writes from the model and holds against it.
"""

import json
from pathlib import Path
from typing import NamedTuple

FILE = Path(__file__).with_suffix(".json")
_MODEL = json.loads(FILE.read_text(encoding="utf-8"))


class Entity(NamedTuple):
    """One of v2's tables, in which a row holds a whole record as JSON."""

    name: str
    key: str
    sticky: str | None  # a field that keeps its stored value when an update lacks it
    required: tuple[str, ...]  # keys of the record
    types: tuple[str, ...]  # of the events that carry it


def _words(part: str) -> dict[str, list[str]]:
    return {name: text.split() for name, text in _MODEL[part].items()}


COLUMNS = _words("columns")
REQUIRED_COLUMNS = _words("required_columns")  # which have no default, and may not be null
INDEXES = {name: (table, columns) for name, (table, *columns) in _words("indexes").items()}
PARTIAL_INDEXES: list[str] = _MODEL["partial_indexes"]
JSON_KEYS = frozenset[str](_MODEL["json_keys"].split())

EVENTS, RECEIPTS = "orchestration_events", "orchestration_command_receipts"
GENERATION = "application_event_version"  # a column that v2 adds to the log
IS_V2 = f"aggregate_kind = 'thread' AND {GENERATION} = 2"
LOG_COLUMNS = [name for name in COLUMNS[EVENTS] if name != GENERATION]
LOG_DEFINITIONS: list[str] = _MODEL["log"]  # its table, and the indexes that find a stream
PAGE_ROWS = 500  # of the log, which T3 replays at once

V1_TABLES: list[str] = _MODEL["v1_tables"]
PROJECTS, V1_THREADS, CURSORS = "projection_projects", "projection_threads", "projection_state"
ACTIVITIES, V1_MESSAGES = "projection_thread_activities", "projection_thread_messages"
V1_PLANS, V1_SESSIONS = "projection_thread_proposed_plans", "projection_thread_sessions"
TURNS = "projection_turns"
HANDLED_TYPES = {f"projection.{name}": types for name, types in _words("handlers").items()}

PREFIX, V2_PROJECTOR = "orchestration_v2_projection_", "thread-projections"
_ENTITIES = {
    name.removeprefix(PREFIX): Entity(
        name, each["key"], each["sticky"], (*each["required"].split(),), (*each["types"].split(),)
    )
    for name, each in _MODEL["entities"].items()
}
ENTITIES = tuple(_ENTITIES.values())
THREADS, RUNS, NODES = _ENTITIES["threads"], _ENTITIES["runs"], _ENTITIES["nodes"]
ITEMS, MESSAGES, SUBAGENTS = _ENTITIES["turn_items"], _ENTITIES["messages"], _ENTITIES["subagents"]
SESSIONS, PROVIDER_THREADS = _ENTITIES["provider_sessions"], _ENTITIES["provider_threads"]
TRANSFERS = _ENTITIES["context_transfers"]
SHARED = (SESSIONS, PROVIDER_THREADS, TRANSFERS)  # another thread's events may write these
BINDINGS, PROGRESS = f"{PREFIX}provider_session_bindings", f"{PREFIX}metadata"
POSITIONS, OUTBOX = "orchestration_v2_turn_item_positions", "orchestration_v2_effect_outbox"
IMPORTS = "orchestration_v2_legacy_imports"
CARRIES = {type: entity for entity in ENTITIES for type in entity.types}
ATTACHED, DETACHED = "provider-session.attached", "provider-session.detached"
V2_TYPES = frozenset[str]({*CARRIES, *_MODEL["other_v2_types"]})

# What a server reads to answer, by the part of the file.
READ_TABLES = {
    "v1": V1_TABLES,
    "v2": [*(entity.name for entity in ENTITIES), BINDINGS, PROGRESS],
    "projects": [PROJECTS],
}

LAST_MIGRATION = 46
MESSAGE_SEARCH = "orchestration_v2_message_search"
ITEM_COUNTS = (f"{PREFIX}turn_item_counts", f"{PREFIX}thread_item_counts")
# We know what these hold, but not all else that a build with them does.
LATER_TABLES = frozenset({f"{MESSAGE_SEARCH}_data", *ITEM_COUNTS, "mcp_app_model_context"})

_NOT_MODELLED = {
    ACTIVITIES: "payload_slim_json payload_slim_version",
    MESSAGES.name: "search_text",
    IMPORTS: "last_error",
    "checkpoint_diff_blobs": "thread_id from_turn_count to_turn_count diff created_at",
    ITEM_COUNTS[0]: "thread_id run_key item_count",
    ITEM_COUNTS[1]: "thread_id item_count",
}
# The log, and what is made from it: all that a thread is shown from.
HISTORY_COLUMNS = {
    table: {*COLUMNS.get(table, ()), *_NOT_MODELLED.get(table, "").split()}
    for table in (
        *(EVENTS, RECEIPTS, *V1_TABLES, *READ_TABLES["v2"], POSITIONS),
        *_NOT_MODELLED,
    )
}

# Logins, work in progress, and a server's own state.
OTHER_TABLES = frozenset(
    f"""effect_sql_migrations auth_pairing_links auth_sessions provider_session_runtime
    scheduled_tasks server_drain_state server_owner_state {OUTBOX}
    orchestration_v2_thread_launch_workflows orchestration_v2_events
    orchestration_v2_command_receipts mcp_app_model_context
    projection_thread_pull_requests""".split()
)
