"""Which of T3's tables and columns a file has, and how far its projections have got."""

import sqlite3
from functools import cached_property

from workbench.shrinking.contents import stored_columns, stored_tables
from workbench.sqlite.text import mentions, tokens
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.v1 import tables as v1
from workbench.t3.pipeline.v1.projection.cursors import PROJECTORS
from workbench.t3.pipeline.v2.store import entities, schema
from workbench.t3.pipeline.v2.store.indexes import IS_V2
from workbench.t3.sources.known_schema import HISTORY_COLUMNS, ITEM_COUNTS, OTHER_TABLES
from workbench.text import quoted

EVENTS, ACTIVITIES = log.events.name, v1.activities.name
V1_THREADS, V2_THREADS = v1.threads.name, entities.THREADS.name
V2_POSITION = "projection_name = 'thread-projections'"
V1_TABLES = [table.name for table in v1.TABLES if "thread_id" in table.c]
SHARED_ENTITIES = (entities.SESSIONS, entities.PROVIDER_THREADS, entities.TRANSFERS)
# Each row belongs to the one thread in its `thread_id`. Receipts are not here: they always stay.
OWNED_TABLES = [
    *V1_TABLES,
    *("checkpoint_diff_blobs", "provider_session_runtime", "projection_thread_pull_requests"),
    *("mcp_app_model_context", *ITEM_COUNTS),
    *(entity.name for entity in entities.ENTITIES if entity not in SHARED_ENTITIES),
    *(table.name for table in (schema.bindings, schema.positions, schema.outbox, schema.imports)),
]

_EVENT_COLUMNS = "sequence event_id aggregate_kind stream_id stream_version event_type payload_json"
_THREAD_COLUMNS = "thread_id deleted_at archived_at"
_WRITES = ("INSERT", "UPDATE", "DELETE", "REPLACE")
_BEYOND_ANY_SEQUENCE = 2**63 - 1


class Layout:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self.columns = {table: set(stored_columns(db, table)) for table in stored_tables(db)}
        self.thread_tables = [t for t in (V1_THREADS, V2_THREADS) if self.has(t, _THREAD_COLUMNS)]
        self.is_shared = self.has(EVENTS, log.GENERATION)
        self.is_v2 = f"({IS_V2})" if self.is_shared else "0"
        self.is_v1 = f"(aggregate_kind = 'thread' AND NOT {self.is_v2})"

    @property
    def is_t3(self) -> bool:
        # If v2's threads cannot be read, v1's stale rows must not speak for them.
        lacks_v2 = V2_THREADS in self.columns and V2_THREADS not in self.thread_tables
        return self.has(EVENTS, _EVENT_COLUMNS) and bool(self.thread_tables) and not lacks_v2

    @cached_property
    def unknown_columns(self) -> dict[str, list[str]]:
        """By table. SQLite's own tables, and those behind a search index, are left out."""
        virtual = self.ids("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage = 0")
        unknown = {
            table: sorted(columns - HISTORY_COLUMNS.get(table, set()))
            for table, columns in self.columns.items()
            if table not in OTHER_TABLES
            and not table.startswith("sqlite_")
            and table.rpartition("_")[0] not in virtual
        }
        return {table: columns for table, columns in unknown.items() if columns}

    def tables_derived_from(self, table: str) -> list[str]:
        """Those that we do not know, and that a trigger corrects when a row of this is deleted."""
        query = "SELECT sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name LIKE ?"
        derived = set[str]()
        for (sql,) in self.db.execute(query, [table]).fetchall():
            verbs = [each.syntax for each in tokens(sql) if each.syntax in _WRITES]
            # One that only inserts keeps a diary, which is as true without our deletions.
            if verbs[0] == "DELETE" and set(verbs[1:]) - {"INSERT"}:
                derived.update(name for name in self.unknown_columns if mentions(sql, name))
        return sorted(derived - {table})

    def has(self, table: str, columns: str = "thread_id") -> bool:
        return set(columns.split()) <= self.columns.get(table, set())

    def ids(self, query: str) -> set[str]:
        return {id for (id,) in self.db.execute(query)}

    def number(self, query: str) -> int:
        return int((self.db.execute(query).fetchone() or [0])[0] or 0)

    def thread_states(self) -> dict[str, set[str]]:
        """Whether each is `deleted` or `archived`. Once a thread is imported, v2's row decides."""
        return {
            id: {state for state, at in (("deleted", deleted), ("archived", archived)) if at}
            for table in self.thread_tables
            for id, deleted, archived in self.db.execute(
                f"SELECT thread_id, deleted_at, archived_at FROM {table} WHERE thread_id NOTNULL"
            )
        }

    @property
    def v2_head(self) -> int:
        return self.number(f"SELECT max(sequence) FROM {EVENTS} WHERE {self.is_v2}")

    @cached_property
    def v2_applied(self) -> int:
        if not self.has(schema.progress.name, "projection_name last_sequence"):
            return 0
        return self.number(f"SELECT last_sequence FROM {schema.progress.name} WHERE {V2_POSITION}")

    @cached_property
    def v1_applied(self) -> int:
        """By the slowest projector. That may be one that only a later T3 has."""
        if not self.has(v1.cursors.name, "projector last_applied_sequence"):
            return _BEYOND_ANY_SEQUENCE if self.is_shared else 0  # later builds have no projectors
        names = self.ids(f"SELECT projector FROM {v1.cursors.name}")
        if not self.is_shared and not names >= {f"projection.{each}" for each in PROJECTORS}:
            return 0
        return self.number(f"SELECT min(last_applied_sequence) FROM {v1.cursors.name}")

    @property
    def is_unapplied(self) -> str:
        """SQL for a thread's event that the projections do not show yet."""
        applied = f"CASE WHEN {self.is_v2} THEN {self.v2_applied} ELSE {self.v1_applied} END"
        return f"(aggregate_kind = 'thread' AND sequence > {applied})"

    @cached_property
    def lagging_threads(self) -> set[str]:
        return self.ids(f"SELECT DISTINCT stream_id FROM {EVENTS} WHERE {self.is_unapplied}")

    def is_referenced(self, table: str) -> str:
        """SQL for a row that a table of someone else's has a foreign key to."""
        own_key = "SELECT name FROM pragma_table_info(?, 'main') WHERE pk ORDER BY pk"
        links = """SELECT id, "from", "to" FROM pragma_foreign_key_list(?, 'main')
            WHERE "table" = ? COLLATE NOCASE ORDER BY id, seq"""
        conditions = ["0"]
        for child in sorted(self.columns.keys() - set(OWNED_TABLES)):
            rows = self.db.execute(links, [child, table]).fetchall()
            for key in {id for id, *_ in rows}:
                theirs = [quoted(column) for id, column, _ in rows if id == key]
                ours = [column for id, _, column in rows if id == key and column]
                ours = ours or [name for (name,) in self.db.execute(own_key, [table])]
                listed = f"SELECT {', '.join(theirs)} FROM main.{quoted(child)}"
                conditions.append(f"({', '.join(map(quoted, ours))}) IN ({listed})")
        return f"coalesce({' OR '.join(conditions)}, 0)"
