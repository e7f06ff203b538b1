"""A copy of someone's own database, on which a server can do them no harm.

Later builds of T3 add tables, columns and fields that resume work or name folders. So what is known
to be history is kept, and the rest is emptied, whatever it is called.
"""

import json
import re
import sqlite3
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.base.errors import InputError
from workbench.base.place import Place
from workbench.base.text import quoted
from workbench.shrinking.copying import suspended_triggers
from workbench.sqlite.files import connect_read_only, copy_database, database_in, explaining_sql
from workbench.sqlite.schema import read_schema
from workbench.t3.files.known_schema import HISTORY_COLUMNS, MESSAGE_SEARCH
from workbench.t3.pipeline.transport.javascript import Json, stringify
from workbench.t3.pipeline.v2 import tables
from workbench.t3.pipeline.v2.events import AMENDMENTS, CARRIES
from workbench.t3.pipeline.v2.statuses import one_of
from workbench.t3.server.dialects import SELECTION
from workbench.t3.server.scratch import Scratch

_EVENTS, _V1_THREADS, _V2_THREADS = (
    "orchestration_events",
    "projection_threads",
    tables.THREADS.name,
)
_KEPT_TABLES = HISTORY_COLUMNS.keys() - {"projection_thread_sessions"}
# Of the columns that we know, these are reset too.
_NOT_HISTORY = ("title_regeneration_request_id", "title_regeneration_started_at", "favicon_path")

# A path in these is only shown, and rewriting it would change the sizes that are to be measured.
_TRANSCRIPTS = (
    *("projection_thread_activities", "projection_thread_messages"),
    *(tables.MESSAGES.name, tables.ITEMS.name, tables.PLANS.name),
)
_TRANSCRIPT_EVENTS = (
    *("thread.activity-appended", "thread.message-sent"),
    *("message.updated", "turn-item.updated", "plan.updated"),
)
_SHOWN_FIELDS = ("title", "text", "prompt", "result", "progress", "summaryText", "planMarkdown")
_FOLDER_COLUMNS = ("workspace_root", "worktree_path")
_FOLDER_FIELDS = ("workspaceRoot", "worktreePath", "cwd")
_ABSOLUTE_PATH = re.compile(r"[/\\]|~[\w.-]*([/\\]|$)|[A-Za-z]:[/\\]|file:")

_THREAD_FIELDS = frozenset(
    """createdBy creationSource id projectId title providerInstanceId modelSelection runtimeMode
    interactionMode branch worktreePath activeProviderThreadId historyOrigin lineage forkedFrom
    createdAt updatedAt archivedAt settledOverride settledAt snoozedUntil snoozedAt pinnedAt
    lastVisitedAt deletedAt""".split()
)
_ENDED = ("interrupted", "completed", "failed", "cancelled", "rolled_back", "superseded")
# The statuses in which nothing is left to do. Any other becomes the first.
_AT_REST = {
    **dict.fromkeys(
        (tables.RUNS, tables.ATTEMPTS, tables.NODES, tables.PROVIDER_TURNS, tables.SUBAGENTS),
        _ENDED,
    ),
    tables.SESSIONS: ("stopped", "error"),
    tables.PROVIDER_THREADS: ("idle", "not_loaded", "archived", "closed", "error"),
    tables.REQUESTS: ("cancelled", "resolved", "expired"),
}
_CLEARED_FIELDS: Json = {
    "scripts": [],
    "faviconPath": None,
    "pendingBackgroundTasks": [],
    "nativeThreadRef": None,  # by which an agent resumes its own conversation
    "nativeConversationHeadRef": None,
}
# By an event's type, or by a table's name.
_RECORDS = {
    **CARRIES,
    **{name: each.entity for name, each in AMENDMENTS.items() if each.decode == each.entity.decode},
    **{entity.name: entity for entity in tables.ENTITIES},
}
_LONGEST_ID = 100
_FILE_NAMES = ("state.sqlite", "statev2.sqlite")


@dataclass(frozen=True)
class OwnThread:
    id: str
    activities: int
    reason: str


def copy_away(source: Path, userdata: Path, scratch: Scratch) -> None:
    """Every folder that it names becomes an empty one in the scratch."""
    copy, place = userdata / _FILE_NAMES[0], Place(source)
    with ExitStack() as stack, place.explaining(), explaining_sql(place):
        if (found := database_in(source, stack)) is None:
            raise place.error("a server needs a database that T3 wrote, and this is not SQLite")
        with closing(connect_read_only(found)) as original:
            if _V1_THREADS not in read_schema(original).tables:
                raise place.error(f"a SQLite database, but not T3's: it has no {_V1_THREADS} table")
        copy_database(found, copy, lambda *_: scratch.require_open())
        db = stack.enter_context(closing(sqlite3.connect(copy)))
        db.set_progress_handler(lambda: scratch.is_closing, 100_000)
        db.executescript("PRAGMA secure_delete = ON; PRAGMA ignore_check_constraints = ON; BEGIN")
        with db, suspended_triggers(db):
            _keep_only_history(db, _Rewriter(scratch.folder / "workspaces"))
    if source.name.startswith("statev2"):  # the name that later commits look for
        (userdata / _FILE_NAMES[1]).symlink_to(copy)


class _Rewriter:
    """Values with no real path in them, and records with no work left to do."""

    def __init__(self, workspaces: Path) -> None:
        self._workspaces = workspaces
        self._folders: dict[str, str] = {}

    def folder(self, path: str) -> str:
        if path not in self._folders:
            folder = self._workspaces / f"{len(self._folders):04}"
            folder.mkdir(parents=True, exist_ok=True)
            self._folders[path] = str(folder)
        return self._folders[path]

    def text(self, stored: bytes, kind: str | None) -> str | None:
        """None if it can stay. `kind` is the table or the type of event that a payload is from."""
        text = stored.decode(errors="replace")
        if not text.lstrip().startswith(("{", "[", '"')):
            return self.folder(text) if _ABSOLUTE_PATH.match(text) else None
        try:
            value = json.loads(text)
            safe = self._value(_at_rest(value, kind) if isinstance(value, dict) else value)
        except (ValueError, RecursionError):
            return "null"  # we cannot tell what it holds
        return None if safe == value else stringify(safe)

    def _value(self, value: Any, field: str = "") -> Any:
        if isinstance(value, dict):
            return {self._value(key): self._value(each, key) for key, each in value.items()}
        if isinstance(value, list):
            return [self._value(each, field) for each in value]
        if not isinstance(value, str) or field in _SHOWN_FIELDS:
            return value
        is_path = field in _FOLDER_FIELDS or _ABSOLUTE_PATH.match(value)
        return self.folder(value) if is_path else value


def _at_rest(record: Json, kind: str | None) -> Json:
    entity = _RECORDS.get(kind or "")
    record = {key: _CLEARED_FIELDS.get(key, value) for key, value in record.items()}
    if entity is tables.THREADS and "id" in record:  # v1 has events of the same types, with no id
        return {key: value for key, value in record.items() if key in _THREAD_FIELDS}
    if entity in _AT_REST and record.get("status") not in _AT_REST[entity]:
        record["status"] = _AT_REST[entity][0]
    # A subagent's result that its parent has not had yet would start a turn there.
    if entity is tables.RUNS and isinstance(results := record.get("delegatedCompletion"), dict):
        record["delegatedCompletion"] = results | {"disposition": "disposed", "delivery": None}
    if entity is tables.SUBAGENTS and record.get("origin") == "app_owned":
        record["completionDelivery"] = {"state": "disposed", "observedByRunId": None}
    return record


def _keep_only_history(db: sqlite3.Connection, rewriter: _Rewriter) -> None:
    db.create_function("folder", 1, rewriter.folder)
    db.create_function("rewritten", 2, rewriter.text)
    virtual = dict(
        db.execute("SELECT name, sql FROM sqlite_master WHERE rootpage = 0 AND type = 'table'")
    )
    tables = [name for name in read_schema(db).tables if not name.startswith("sqlite_")]
    for table in tables:
        if table in _KEPT_TABLES:
            _rewrite(db, table)
        # Without its list of migrations, a server would run them all again.
        elif not table.endswith("_migrations") and table.rpartition("_")[0] not in virtual:
            db.execute(f"DELETE FROM {quoted(table)}")
    for name in virtual.keys() - {MESSAGE_SEARCH}:
        _empty_virtual_table(db, name, virtual[name], tables)
    with suppress(sqlite3.OperationalError):  # a column that only old or new builds lack
        db.execute("UPDATE projection_projects SET scripts_json = '[]'")
    # Whichever agent a thread had, its next turn is the stand-in's.
    db.execute(f"UPDATE {_V1_THREADS} SET model_selection_json = ?", [json.dumps(SELECTION)])


def _empty_virtual_table(db: sqlite3.Connection, name: str, sql: str, tables: list[str]) -> None:
    try:
        db.execute(f"DROP TABLE {quoted(name)}")
    except sqlite3.OperationalError:  # this SQLite lacks its module
        for table in tables:
            if table.rpartition("_")[0] == name and table != f"{name}_config":
                db.execute(f"DELETE FROM {quoted(table)}")
        return
    db.execute(sql)
    with suppress(sqlite3.OperationalError):  # for a search index of a table that is kept
        db.execute(f"INSERT INTO {quoted(name)} ({quoted(name)}) VALUES ('rebuild')")


def _rewrite(db: sqlite3.Connection, table: str) -> None:
    query = """SELECT name, "notnull" OR pk, dflt_value FROM pragma_table_info(?)"""
    columns = db.execute(query, [table]).fetchall()
    # A new column of these is most likely made from the payload, and the server relies on it.
    is_content = table in (_EVENTS, *_TRANSCRIPTS)
    for name, is_required, default in columns:
        column, is_known = quoted(name), name in HISTORY_COLUMNS[table]
        update = f"UPDATE {table} SET {column}"
        is_reset = name in _NOT_HISTORY or not (is_known or is_content)
        if is_reset and (default is not None or not is_required):
            with suppress(sqlite3.IntegrityError):  # as when it is unique
                db.execute(f"{update} = {default or 'NULL'}")
                continue
        if name in _FOLDER_COLUMNS:
            db.execute(f"{update} = folder({column}) WHERE {column} NOTNULL")
        elif not is_known or (name.endswith("_json") and table not in _TRANSCRIPTS):
            kind, rows = "NULL", f"typeof({column}) = 'text'"
            if name == "payload_json":
                kind = "event_type" if table == _EVENTS else f"'{table}'"
                rows += f" AND NOT {one_of(kind, _TRANSCRIPT_EVENTS)}"
            rewritten = f"rewritten(CAST({column} AS BLOB), {kind})"
            db.execute(
                f"{update} = {rewritten} WHERE CASE WHEN {rows} THEN {rewritten} NOTNULL END"
            )
    if statuses := _AT_REST.get(_RECORDS[table]) if table in _RECORDS else None:
        db.execute(f"""UPDATE {table} SET status = '{statuses[0]}'
            WHERE NOT {one_of("status", statuses)}""")


def choose_threads(db: sqlite3.Connection, wanted: Sequence[str]) -> list[OwnThread]:
    """Unless some are wanted, the open thread with the most activities, and the median one."""
    # A v2 server imports every v1 thread when it starts.
    is_v2 = _V2_THREADS in read_schema(db).tables
    threads = _V2_THREADS if is_v2 else _V1_THREADS
    items = "orchestration_v2_projection_turn_items" if is_v2 else "projection_thread_activities"
    query = f"""SELECT thread_id, (SELECT count(*) FROM {items} WHERE thread_id = t.thread_id)
        FROM {threads} t WHERE deleted_at IS NULL AND archived_at IS NULL ORDER BY 2, 1"""
    sizes: dict[str, int] = dict(db.execute(query))
    for id in set(wanted) - sizes.keys():
        raise InputError(f"thread {id!r} is not an open thread of that database")
    # A subagent's thread has an id that is too long for the server's own routes.
    if not (ranked := [id for id in sizes if len(id) <= _LONGEST_ID]):
        raise InputError("that database has no open thread to measure")
    chosen = {ranked[len(ranked) // 2]: "median by activities", ranked[-1]: "most activities"}
    reasons = dict.fromkeys(wanted, "asked for") or chosen
    return [OwnThread(id, sizes[id], reason) for id, reason in reasons.items()]
