"""A copy of someone's own database, on which a server can do them no harm."""

import json
import re
import sqlite3
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from workbench.diagnosis.opening import connect_read_only, database_in, explaining_sql
from workbench.errors import InputError
from workbench.place import Place
from workbench.t3.server.dialects import SELECTION
from workbench.t3.server.yard import Yard
from workbench.text import quoted

_PATH_COLUMNS = ("workspace_root", "worktree_path", "cwd")
_PATH_KEYS = re.compile(r'("(?:workspaceRoot|worktreePath|cwd)"\s*:\s*)("(?:[^"\\]|\\.)*")')
# Logins, sessions that would be resumed, and work that would start by itself.
_EMPTIED = re.compile(
    "auth_.*|provider_session_runtime|projection_thread_sessions|scheduled_tasks|.*_outbox"
)
# A path in these is only shown, and rewriting it would change the sizes that are to be measured.
_TRANSCRIPTS = re.compile(".*_(activities|messages|turn_items)")
_TRANSCRIPT_EVENTS = "'thread.activity-appended', 'thread.message-sent', 'turn-item.updated'"
_V1_THREADS, _V2_THREADS = "projection_threads", "orchestration_v2_projection_threads"
_PAGES_AT_A_TIME, _LONGEST_ID = 25_000, 100
_FILE_NAMES = ("state.sqlite", "statev2.sqlite")


@dataclass(frozen=True)
class OwnThread:
    id: str
    activities: int
    reason: str


def copy_away(source: Path, userdata: Path, yard: Yard) -> None:
    """Every folder that it names becomes an empty one in the yard."""
    copy, place = userdata / _FILE_NAMES[0], Place(source)
    with ExitStack() as stack, place.explaining(), explaining_sql(place):
        if (found := database_in(source, stack)) is None:
            raise place.error("a server needs a database that T3 wrote, and this is not SQLite")
        db = stack.enter_context(closing(sqlite3.connect(copy)))
        with closing(connect_read_only(found)) as original:
            if _V1_THREADS not in _columns(original):
                raise place.error(f"a SQLite database, but not T3's: it has no {_V1_THREADS} table")
            # One read, so that a running server's writes do not start the copy again.
            original.execute("BEGIN").execute("SELECT 1 FROM sqlite_master").fetchall()
            original.backup(db, pages=_PAGES_AT_A_TIME, progress=lambda *_: yard.require_open())
        db.set_progress_handler(lambda: yard.is_closing, 100_000)
        with db:
            _point_away(db, yard.folder / "workspaces")
    if source.name.startswith("statev2"):  # the name that later commits look for
        (userdata / _FILE_NAMES[1]).symlink_to(copy)


def _point_away(db: sqlite3.Connection, workspaces: Path) -> None:
    folders: dict[str, str] = {}

    def elsewhere(path: str) -> str:
        if path not in folders:
            (folder := workspaces / f"{len(folders):04}").mkdir(parents=True, exist_ok=True)
            folders[path] = str(folder)
        return folders[path]

    def within_json(text: str) -> str:
        return _PATH_KEYS.sub(lambda key: key[1] + json.dumps(elsewhere(json.loads(key[2]))), text)

    db.create_function("elsewhere", 1, elsewhere)
    db.create_function("within_json", 1, within_json)
    for table, columns in _columns(db).items():
        if _EMPTIED.fullmatch(table):
            db.execute(f"DELETE FROM {quoted(table)}")
        for name in () if _TRANSCRIPTS.fullmatch(table) else columns:
            column, update = quoted(name), f"UPDATE {quoted(table)} SET {quoted(name)}"
            if name in _PATH_COLUMNS:
                db.execute(f"{update} = elsewhere({column}) WHERE {column} IS NOT NULL")
            elif name.endswith("_json"):
                keys = " OR ".join(
                    f"instr({column}, '{key}')" for key in ("workspaceRoot", "worktreePath", "cwd")
                )
                kind = f"event_type NOT IN ({_TRANSCRIPT_EVENTS})" if "event_type" in columns else 1
                db.execute(f"{update} = within_json({column}) WHERE {kind} AND ({keys})")
    # Whichever agent a thread had, its next turn is the stand-in's.
    db.execute(f"UPDATE {_V1_THREADS} SET model_selection_json = ?", [json.dumps(SELECTION)])


def choose_threads(db: sqlite3.Connection, wanted: Sequence[str]) -> list[OwnThread]:
    """Unless some are wanted, the open thread with the most activities, and the median one."""
    is_v2 = _V2_THREADS in _columns(db)  # a v2 server imports every v1 thread when it starts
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


def _columns(db: sqlite3.Connection) -> dict[str, list[str]]:
    tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
    query = "SELECT name FROM pragma_table_info(?)"
    return {t: [c for (c,) in db.execute(query, [t])] for (t,) in db.execute(tables).fetchall()}
