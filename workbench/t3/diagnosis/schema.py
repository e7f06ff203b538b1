"""A file's schema against T3's: what it has besides, and what it lacks."""

import re
from dataclasses import dataclass

from workbench.base.text import quoted
from workbench.diagnosis.reader import Reader
from workbench.sqlite.plan import QueryPlan
from workbench.t3.files.known_schema import COLUMNS, EVENTS, GENERATION, INDEXES, PARTIAL_INDEXES

# T3 has these too, outside the pipeline.
_OTHER_TABLES = """effect_sql_migrations checkpoint_diff_blobs provider_session_runtime
    auth_pairing_links auth_sessions scheduled_tasks orchestration_v2_events
    orchestration_v2_command_receipts orchestration_v2_thread_launch_workflows sqlite_stat1"""
# What T3 finds rows by. It has other indexes that it never reads, and later builds drop them.
_LOOKUPS = {"thread_id", "project_id", "deleted_at", "scope_id", "target_thread_id"}
# The orders in which it reads a stream, a thread or the list of threads.
_ORDERS = {
    "aggregate_kind stream_id sequence",
    "aggregate_kind stream_id stream_version",
    "thread_id sequence created_at activity_id",
    "thread_id created_at message_id",
    "thread_id requested_at turn_id",
    "thread_id ordinal turn_item_id",
}

# Of its tables and indexes.
NAMES = frozenset(
    {
        *(*COLUMNS, *INDEXES, *PARTIAL_INDEXES, *_OTHER_TABLES.split()),
        *(f"sqlite_autoindex_{table}_1" for table in _OTHER_TABLES.split()),
    }
)


@dataclass(frozen=True)
class MissingIndex:
    table: str
    name: str
    columns: list[str]
    effect: str  # on the lookup that it is for: scan, sort, or nothing that T3 asks for

    @property
    def statement(self) -> str:
        return f"CREATE INDEX {self.name} ON {self.table} ({', '.join(self.columns)})"


def json_columns() -> dict[str, list[str]]:
    """Those whose text must be JSON, but for the log's payloads, which the scan parses."""
    return {
        table: [n for n in names if n.endswith("_json") and (table, n) != (EVENTS, "payload_json")]
        for table, names in COLUMNS.items()
    }


def missing_indexes(reader: Reader) -> list[MissingIndex]:
    """By columns, not by name: any index that starts with the same ones will do."""
    missing = []
    for name, (table, columns) in INDEXES.items():
        if not set(columns) <= set(reader.columns.get(table, ())):
            continue
        own = (each for each in reader.schema.tables[table].indexes if not each.is_partial)
        if not any([*each.columns[: len(columns)]] == columns for each in own):
            effect = _effect(reader, table, columns, is_key=name.startswith("sqlite_"))
            name = re.sub("^sqlite_autoindex", "idx", name)
            missing.append(MissingIndex(table, name, columns, effect))
    return missing


def _effect(reader: Reader, table: str, columns: list[str], *, is_key: bool) -> str:
    """What SQLite does without the index, given those that this file has instead."""
    is_an_order = " ".join(columns) in _ORDERS
    if not (is_key or is_an_order or columns[0] in _LOOKUPS):
        return "nothing"
    equal = 2 if columns[0] == "aggregate_kind" else 1
    where = " AND ".join(f"{column} = 1" for column in columns[:equal])
    order = f" ORDER BY {', '.join(columns[equal:])}" if is_an_order else ""
    steps = reader.ask(f"EXPLAIN QUERY PLAN SELECT * FROM {quoted(table)} WHERE {where}{order}")
    plan = QueryPlan.of(step[-1] for step in steps or ())
    return "scan" if plan.scans else "sort" if plan.sorts else "nothing"


def absent_parts(reader: Reader) -> list[str]:
    """T3's tables and columns that this file lacks. It may have either generation's alone."""
    has_v2 = any("_v2_" in table for table in reader.columns)
    absent = []
    for table, columns in COLUMNS.items():
        if has_v2 and table.startswith("projection_"):
            continue
        if table not in reader.columns:
            absent += [table] if has_v2 or "_v2_" not in table else []
            continue
        lacking = [column for column in columns if column not in reader.columns[table]]
        for_v2 = () if has_v2 else (GENERATION, "command_type")
        absent += [f"{table}.{column}" for column in lacking if column not in for_v2]
    return [name for name in absent if not name.startswith("sqlite_")]
