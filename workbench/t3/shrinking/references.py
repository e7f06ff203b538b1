"""What points at an event or a thread, in ways that no foreign key declares.

Later builds of T3 store a sequence in place of a long prompt, and add tables that name threads. We
cannot know what a new column means, so its values are held against every id that could go.
"""

from collections.abc import Iterator

from workbench.t3.pipeline.v1.tables import cursors
from workbench.t3.pipeline.v2.events import TYPES
from workbench.t3.pipeline.v2.statuses import one_of
from workbench.t3.pipeline.v2.store.entities import ENTITIES
from workbench.t3.pipeline.v2.store.schema import progress
from workbench.t3.shrinking.layout import EVENTS, Layout
from workbench.t3.sources.known_schema import HISTORY_COLUMNS, LAST_MIGRATION, LATER_TABLES
from workbench.text import quoted, some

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
    if layout.is_shared and cursors.name not in layout.columns:
        return f"it no longer has {cursors.name}"
    marks = f"SELECT 1 FROM {progress.name} WHERE projection_name LIKE 'event-log-prune%'"
    if layout.has(progress.name, "projection_name") and layout.number(marks):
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
        AND NOT {one_of("event_type", sorted(TYPES))} LIMIT 1"""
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
    keys += [("projection_thread_messages", "message_id")]
    keys += [("projection_thread_activities", "activity_id"), ("projection_turns", "turn_id")]
    for table, key in keys:
        if layout.has(table, f"thread_id {key}"):
            yield from layout.db.execute(f"""SELECT DISTINCT mention.thread_id, own.thread_id, place
                FROM temp.mention CROSS JOIN {table} AS own ON own.{key} = value""")
    yield from layout.db.execute(f"""SELECT DISTINCT thread_id, stream_id, place
        FROM temp.pointer CROSS JOIN {EVENTS} AS event ON event.sequence = target WHERE is_sure""")
