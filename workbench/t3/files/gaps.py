"""What a database's tables hold that its log can no longer rebuild.

Missing sequences alone prove nothing: T3's compaction deletes only what later events replace, where
pruning deletes the history itself. So each row is looked for among its own thread's events.
"""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field

from workbench.base.text import counted
from workbench.t3.files.connection import T3Connection
from workbench.t3.files.known_schema import (
    ACTIVITIES,
    ENTITIES,
    EVENTS,
    GENERATION,
    PROJECTS,
    SHARED,
    THREADS,
    TURNS,
    V1_MESSAGES,
    V1_PLANS,
    V1_SESSIONS,
    V1_THREADS,
    Entity,
)
from workbench.t3.pipeline.store.event import payload_field
from workbench.t3.pipeline.v2.statuses import one_of

STREAM = f"{EVENTS} WHERE aggregate_kind = 'thread' AND stream_id = :id"
_DELETED = f"SELECT coalesce(max(stream_version) + 1 - count(*), 0) AS events FROM {STREAM}"
_HAS_HOLES = f"SELECT count(*) < max(:head, 1) AS found FROM {EVENTS}"
_LAST_EVER = f"SELECT seq FROM sqlite_sequence WHERE name = '{EVENTS}'"
_LOST_PROJECTS = f"""SELECT 1 FROM {PROJECTS} WHERE NOT EXISTS (
    SELECT 1 FROM {EVENTS} WHERE aggregate_kind = 'project' AND stream_id = project_id
    GROUP BY stream_id HAVING count(*) > max(stream_version))"""


@dataclass(frozen=True)
class _Check:
    table: str
    columns: frozenset[str]  # that it needs
    query: str  # for the rows of one thread that no event accounts for


def _v1(table: str, column: str, type: str, path: str) -> _Check:
    value = payload_field(path)
    events = f"SELECT trim({value}) FROM {STREAM} AND event_type = 'thread.{type}'"
    rows = f"SELECT {column} FROM {table} WHERE thread_id = :id AND {column} IS NOT NULL"
    return _Check(table, frozenset({"thread_id", column}), f"{rows} EXCEPT {events}")


def _v2(entity: Entity, *paths: str) -> _Check:
    """An event carries its whole record, so the log must hold the row's latest state."""
    state = ", ".join(map(payload_field, ("id", *paths)))
    types = one_of("event_type", entity.types)
    query = f"""SELECT {state} FROM {entity.name} WHERE thread_id = :id
        EXCEPT SELECT {state} FROM {STREAM} AND {GENERATION} = 2 AND {types}"""
    return _Check(entity.name, frozenset({"thread_id", "payload_json"}), query)


_CHECKS = {
    "v1": (
        _v1(V1_THREADS, "thread_id", "created", "threadId"),
        _v1(V1_THREADS, "archived_at", "archived", "archivedAt"),
        _v1(V1_THREADS, "deleted_at", "deleted", "deletedAt"),
        _v1(ACTIVITIES, "activity_id", "activity-appended", "activity.id"),
        _v1(V1_PLANS, "plan_id", "proposed-plan-upserted", "proposedPlan.id"),
        _v1(TURNS, "checkpoint_ref", "turn-diff-completed", "checkpointRef"),
        _v1(V1_SESSIONS, "status", "session-set", "session.status"),
        # A streamed message is the sum of its deltas.
        _Check(
            V1_MESSAGES,
            frozenset({"thread_id", "message_id", "text"}),
            f"""SELECT 1 FROM {V1_MESSAGES} LEFT JOIN (
                SELECT trim({payload_field("messageId")}) AS sent,
                    total(length({payload_field("text")})) AS characters
                FROM {STREAM} AND event_type = 'thread.message-sent' GROUP BY 1
            ) ON sent = message_id WHERE thread_id = :id
            AND length(text) > coalesce(characters, -1)""",
        ),
    ),
    "v2": (
        _v2(THREADS, "title", "archivedAt", "deletedAt"),
        *(
            _v2(entity, "status", "updatedAt", "streaming")
            for entity in ENTITIES
            if entity not in (THREADS, *SHARED)
        ),
    ),
}


@dataclass(frozen=True)
class Gap:
    generation: str
    rows: int  # that the log cannot rebuild, of the tables that remain
    is_in_tables: bool  # whether they can stand in for the log


@dataclass(frozen=True)
class Gaps:
    threads: dict[str, Gap] = field(default_factory=dict)
    projects: int = 0

    def __bool__(self) -> bool:
        return bool(self.threads or self.projects)

    def among(self, thread_ids: Container[str]) -> "Gaps":
        return Gaps({id: gap for id, gap in self.threads.items() if id in thread_ids})

    def __str__(self) -> str:
        rows = sum(gap.rows for gap in self.threads.values())
        lost = [counted(len(self.threads), "thread")] if self.threads else []
        lost += [counted(self.projects, "project")] if self.projects else []
        proof = f" ({counted(rows, 'row')} of the file's tables)" if rows else ""
        return f"events were pruned from it, so it cannot rebuild {' or '.join(lost)}{proof}"


def deleted_events(database: T3Connection, thread_id: str) -> int:
    """Each stream numbers its events from 0. Any after the last that remains go uncounted."""
    return int(database.ask(_DELETED, id=thread_id)[0]["events"])


def gap_in(database: T3Connection, thread_id: str, generation: str) -> Gap | None:
    counts = [
        f"(SELECT count(*) FROM ({check.query}))"
        for check in _CHECKS[generation]
        if check.columns <= database.columns.get(check.table, set())
    ]
    rows = database.ask(f"SELECT {' + '.join(counts) or 0} AS rows", id=thread_id)[0]["rows"]
    is_in_tables = database.can_be_copied(generation)
    # v1 has no compaction, so with no tables to ask, any event that is gone counts.
    if rows or (generation == "v1" and not is_in_tables and deleted_events(database, thread_id)):
        return Gap(generation, rows, is_in_tables)
    return None


def find_gaps(database: T3Connection) -> Gaps:
    """Where no sequence is missing, only a thread with no events at all can be incomplete."""
    has_holes = database.ask(_HAS_HOLES, head=_last_sequence_ever(database))[0]["found"]
    logged = f"SELECT DISTINCT stream_id AS id FROM {EVENTS} WHERE aggregate_kind = 'thread'"
    in_log = _ids(database, logged)
    listed = database.thread_rows(lambda query: (row.values() for row in database.ask(query)))
    rows = [row for row in listed if isinstance(row.id, str)]
    v2 = {row.id for row in rows if row.is_v2 and database.is_shared}
    if database.is_shared and has_holes:
        v2 |= _ids(database, f"{logged} AND {GENERATION} = 2")
    known = v2 | {row.id for row in rows if not row.is_v2}
    suspects = known | in_log if has_holes else known - in_log
    found = {id: gap_in(database, id, "v2" if id in v2 else "v1") for id in sorted(suspects)}
    projects = database.ask(_LOST_PROJECTS) if database.can_be_copied("projects") else []
    return Gaps({id: gap for id, gap in found.items() if gap}, len(projects))


def gaps_among(database: T3Connection, thread_ids: Iterable[str], generation: str) -> Gaps:
    return Gaps({id: gap for id in thread_ids if (gap := gap_in(database, id, generation))})


def _last_sequence_ever(database: T3Connection) -> int:
    """SQLite remembers it, even once the newest events are deleted."""
    remembered = database.ask(_LAST_EVER) if "sqlite_sequence" in database.columns else []
    return max([database.size, *(row["seq"] for row in remembered)])


def _ids(database: T3Connection, query: str) -> set[str]:
    return {row["id"] for row in database.ask(query) if isinstance(row["id"], str)}
