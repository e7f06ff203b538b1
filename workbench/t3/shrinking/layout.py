"""Which of T3's tables a file has, and what in them points at an event or a thread."""

import sqlite3
from collections.abc import Iterator
from functools import cached_property

from workbench.base.text import quoted, some
from workbench.sqlite.schema import read_schema
from workbench.sqlite.text import mentions, tokens
from workbench.t3.files.known_schema import (
    ACTIVITIES,
    BINDINGS,
    COLUMNS,
    CURSORS,
    ENTITIES,
    EVENTS,
    HANDLED_TYPES,
    HISTORY_COLUMNS,
    IMPORTS,
    IS_V2,
    ITEM_COUNTS,
    LAST_MIGRATION,
    LATER_TABLES,
    OTHER_TABLES,
    OUTBOX,
    POSITIONS,
    PROGRESS,
    SHARED,
    THREADS,
    TURNS,
    V1_MESSAGES,
    V1_TABLES,
    V2_PROJECTOR,
    V2_TYPES,
)
from workbench.t3.files.tables import T3Tables
from workbench.t3.pipeline.v2.statuses import one_of

V2_THREADS = THREADS.name
V2_POSITION = f"projection_name = '{V2_PROJECTOR}'"
V1_THREAD_TABLES = [table for table in V1_TABLES if "thread_id" in COLUMNS[table]]
# Each row belongs to the one thread in its `thread_id`. Receipts are not here: they always stay.
OWNED_TABLES = [
    *V1_THREAD_TABLES,
    *("checkpoint_diff_blobs", "provider_session_runtime", "projection_thread_pull_requests"),
    *("mcp_app_model_context", *ITEM_COUNTS),
    *(entity.name for entity in ENTITIES if entity not in SHARED),
    *(BINDINGS, POSITIONS, OUTBOX, IMPORTS),
]

_WRITES = ("INSERT", "UPDATE", "DELETE", "REPLACE")
_BEYOND_ANY_SEQUENCE = 2**63 - 1


class Layout(T3Tables):
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db, self.schema = db, read_schema(db)
        super().__init__(self.schema.stored_columns)
        self.is_v2 = f"({IS_V2})" if self.is_shared else "0"
        self.is_v1 = f"(aggregate_kind = 'thread' AND NOT {self.is_v2})"

    @cached_property
    def unknown_columns(self) -> dict[str, list[str]]:
        """By table. SQLite's own tables, and those behind a search index, are left out."""
        unknown = {
            table: sorted(columns - HISTORY_COLUMNS.get(table, set()))
            for table, columns in self.columns.items()
            if table not in OTHER_TABLES
            and not table.startswith("sqlite_")
            and table.rpartition("_")[0] not in self.schema.virtual_tables
        }
        return {table: columns for table, columns in unknown.items() if columns}

    def tables_derived_from(self, table: str) -> list[str]:
        """Those that we do not know, and that a trigger corrects when a row of this is deleted."""
        derived, found = set[str](), self.schema.find(table)
        for sql in (each.sql for each in (found.triggers if found else ())):
            verbs = [each.syntax for each in tokens(sql) if each.syntax in _WRITES]
            # One that only inserts keeps a history, which is as true without our deletions.
            if verbs[0] == "DELETE" and set(verbs[1:]) - {"INSERT"}:
                derived.update(name for name in self.unknown_columns if mentions(sql, name))
        return sorted(derived - {table})

    def ids(self, query: str) -> set[str]:
        return {id for (id,) in self.db.execute(query)}

    def number(self, query: str) -> int:
        return int((self.db.execute(query).fetchone() or [0])[0] or 0)

    def thread_states(self) -> dict[str, set[str]]:
        """Whether each is `deleted` or `archived`. Once a thread is imported, v2's row decides."""
        return {row.id: set(row.states) for row in self.thread_rows(self.db.execute)}

    @property
    def v2_head(self) -> int:
        return self.number(f"SELECT max(sequence) FROM {EVENTS} WHERE {self.is_v2}")

    @cached_property
    def v2_applied(self) -> int:
        if not self.has(PROGRESS, "projection_name last_sequence"):
            return 0
        return self.number(f"SELECT last_sequence FROM {PROGRESS} WHERE {V2_POSITION}")

    @cached_property
    def v1_applied(self) -> int:
        """By the slowest projector. That may be one that only a later T3 has."""
        if not self.has(CURSORS, "projector last_applied_sequence"):
            return _BEYOND_ANY_SEQUENCE if self.is_shared else 0  # later builds have no projectors
        names = self.ids(f"SELECT projector FROM {CURSORS}")
        if not self.is_shared and not names >= HANDLED_TYPES.keys():
            return 0
        return self.number(f"SELECT min(last_applied_sequence) FROM {CURSORS}")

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
        conditions = ["0"]
        for child in sorted(self.columns.keys() - set(OWNED_TABLES)):
            for key in self.schema.tables[child].foreign_keys:
                if (parent := self.schema.find(key.parent)) and parent.name == table:
                    ours = key.parent_columns or [each.name for each in parent.primary_key]
                    listed = (
                        f"SELECT {', '.join(map(quoted, key.columns))} FROM main.{quoted(child)}"
                    )
                    conditions.append(f"({', '.join(map(quoted, ours))}) IN ({listed})")
        return f"coalesce({' OR '.join(conditions)}, 0)"


# What points at an event or a thread, in ways that no foreign key declares.
#
# Later builds of T3 store a sequence in place of a long prompt, and add tables that name threads.
# We cannot know what a new column means, so its values are held against every id that could go.

_COULD_BE_AN_ID = "type IN ('integer', 'text') AND length(atom) < 10000"
_CAUSE = "causation_event_id"
_NAMES_AN_EVENT = "({0} LIKE '%sequence%' OR {0} LIKE '%event%id' OR {0} LIKE '%event%seq')"


def find_references(layout: Layout) -> None:
    """Fills two temporary tables, in which a row says where a value was found.

    `mention` has the values in tables and columns that we do not know. `pointer` has the events
    that those, or other events, may mean. A bare number might be a sequence, but is not `is_sure`.
    The holder is an event (`sequence`), a thread's row (`thread_id`), or else a row that stays.
    """
    db, holder = layout.db, "is_sure, place, thread_id, sequence"
    db.execute(f"CREATE TEMP TABLE mention (value, {holder})")
    db.execute(f"CREATE TEMP TABLE pointer (target, {holder})")
    for table, columns in layout.unknown_columns.items():
        for column in columns:
            _collect(layout, "mention", table, column, _COULD_BE_AN_ID)
    db.execute(f"""INSERT INTO temp.pointer
        SELECT value, {holder} FROM temp.mention WHERE typeof(value) = 'integer'""")
    db.execute("DELETE FROM temp.mention WHERE typeof(value) != 'text'")
    db.execute("CREATE TEMP TABLE candidate AS SELECT * FROM temp.mention")
    is_event_id = f"type = 'text' AND atom IN (SELECT event_id FROM main.{EVENTS})"
    is_number = "type = 'integer' AND (key LIKE '%seq%' OR key LIKE '%event%')"
    # An activity's id and sequence are its provider's.
    wanted = f"({is_event_id} OR {is_number}) AND path != '$.activity'"
    for table, column, rows in _payloads(layout):
        _collect(layout, "candidate", table, column, wanted, rows)
    db.execute("""INSERT INTO temp.pointer SELECT * FROM temp.candidate
        WHERE typeof(value) = 'integer'""")
    db.execute(f"""INSERT INTO temp.pointer
        SELECT event.sequence, 1, place, thread_id, candidate.sequence
        FROM temp.candidate CROSS JOIN main.{EVENTS} AS event ON event_id = value
        WHERE typeof(value) = 'text'""")
    db.execute(f"""DELETE FROM temp.pointer
        WHERE target IS sequence OR target NOT IN (SELECT sequence FROM main.{EVENTS})""")


def _payloads(layout: Layout) -> Iterator[tuple[str, str, str]]:
    """A table, a column that we know, and the rows in which it may point at an event."""
    is_newer = bool(newer_schema(layout))
    yield EVENTS, "payload_json", "1" if is_newer else layout.is_v2
    for column in ("metadata_json", _CAUSE):
        if layout.has(EVENTS, column):
            yield EVENTS, column, f"own.{column} NOT IN ('', '{{}}')"
    for entity in ENTITIES:
        if is_newer and layout.has(entity.name, "payload_json"):
            yield entity.name, "payload_json", "1"


def _collect(
    layout: Layout, into: str, table: str, column: str, wanted: str, rows: str = "1"
) -> None:
    """The value itself, or if it is JSON, those within it."""
    value = f"own.{quoted(column)}"
    tree = f"""CASE WHEN typeof({value}) IN ('blob', 'null') THEN 'null'
        WHEN json_valid({value}) AND ltrim({value}) GLOB '[[{{]*' THEN {value}
        ELSE json_quote({value}) END"""
    thread_id, sequence = "NULL", "NULL"
    if table == EVENTS:
        thread_id, sequence = "own.stream_id", "own.sequence"
    elif table in HISTORY_COLUMNS and layout.has(table):
        thread_id = "own.thread_id"
    # Deep in a payload that we know is a tool's output, where a key may have any name.
    depth = "path = '$'" if into == "candidate" else "1"
    layout.db.execute(
        f"""INSERT INTO temp.{into} SELECT DISTINCT atom,
            {depth} AND ({_NAMES_AN_EVENT.format("key")} OR {_NAMES_AN_EVENT.format("?2")}),
            ?1, thread_id, sequence
        FROM (SELECT {tree} AS tree, {thread_id} AS thread_id, {sequence} AS sequence
            FROM main.{quoted(table)} AS own WHERE {rows}), json_tree(tree)
        WHERE {wanted}""",
        [table, column],
    )


def newer_schema(layout: Layout) -> str | None:
    """What shows that the file is from a later T3 than we know, if anything does."""
    if unknown := layout.unknown_columns:
        names = [
            f"{table}.{columns[0]}" if table in HISTORY_COLUMNS else table
            for table, columns in unknown.items()
        ]
        return f"it has {some(names, 3)}"
    if later := sorted(layout.columns.keys() & LATER_TABLES):
        return f"it has {some(later, 3)}"
    if layout.is_shared and CURSORS not in layout.columns:
        return f"it no longer has {CURSORS}"
    marks = f"SELECT 1 FROM {PROGRESS} WHERE projection_name LIKE 'event-log-prune%'"
    if layout.has(PROGRESS, "projection_name") and layout.number(marks):
        return "T3 prunes its log"
    if layout.has("effect_sql_migrations", "migration_id"):
        last = layout.number("SELECT max(migration_id) FROM effect_sql_migrations")
        if last > LAST_MIGRATION:
            return f"it has had migration {last}"
    return None


def newer_log(layout: Layout) -> str | None:
    """Likewise, from its events. `find_references` must have run."""
    points = f"""SELECT 1 FROM temp.pointer JOIN {EVENTS} USING (sequence)
        WHERE is_sure AND payload_json LIKE '%Sequence"%' LIMIT 1"""
    if layout.number(points):
        return "its events point at other events"
    unknown = f"""SELECT 1 FROM {EVENTS} WHERE {layout.is_v2}
        AND NOT {one_of("event_type", sorted(V2_TYPES))} LIMIT 1"""
    return "it has types of event that we do not know" if layout.number(unknown) else None


def keep_what_is_pointed_at(layout: Layout) -> int:
    """How many events were taken out of the plan. Each may point at another in its turn.

    A bare number holds no event of a thread that goes, or few threads ever would.
    """
    kept = 0
    while found := layout.db.execute(
        f"""DELETE FROM plan.events WHERE sequence IN (
            SELECT target FROM temp.pointer
            WHERE CASE WHEN sequence NOTNULL THEN sequence NOT IN plan.events
                ELSE thread_id ISNULL OR thread_id NOT IN plan.gone END
            AND (is_sure OR (SELECT stream_id FROM {EVENTS} WHERE sequence = target)
                NOT IN plan.gone))"""
    ).rowcount:
        kept += found
    return kept


def mentioned_threads(layout: Layout) -> Iterator[tuple[str | None, str, str]]:
    """The thread that holds a reference if one does, the thread that it leads to, and the table.

    It may name the thread, one of its rows, or one of its events.
    """
    keys = [(table, "thread_id") for table in layout.thread_tables]
    keys += [(entity.name, entity.key) for entity in ENTITIES[1:]]
    keys += [(V1_MESSAGES, "message_id")]
    keys += [(ACTIVITIES, "activity_id"), (TURNS, "turn_id")]
    for table, key in keys:
        if layout.has(table, f"thread_id {key}"):
            yield from layout.db.execute(f"""SELECT DISTINCT mention.thread_id, own.thread_id, place
                FROM temp.mention CROSS JOIN {table} AS own ON own.{key} = value""")
    yield from layout.db.execute(f"""SELECT DISTINCT thread_id, stream_id, place
        FROM temp.pointer CROSS JOIN {EVENTS} AS event ON event.sequence = target WHERE is_sure""")
