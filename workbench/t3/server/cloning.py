"""Lengthening a v1 thread's turns by copying the rows that the server itself wrote for them."""

import json
import sqlite3
from collections.abc import Sequence
from typing import Any

from workbench.errors import PointFailed
from workbench.t3.pipeline.clock import seeded_ids
from workbench.t3.server.turns import commands_of
from workbench.text import quoted

_EVENTS, _ACTIVITIES = "orchestration_events", "projection_thread_activities"
_NEEDED = {
    _EVENTS: {"sequence", "event_id", "stream_version", "command_id", "payload_json"},
    _ACTIVITIES: {"activity_id", "turn_id", "kind", "payload_json", "created_at"},
    "projection_state": {"last_applied_sequence"},
}

Row = dict[str, Any]


def can_clone(db: sqlite3.Connection) -> bool:
    query = "SELECT name FROM pragma_table_info(?)"
    return all(needed <= {n for (n,) in db.execute(query, [t])} for t, needed in _NEEDED.items())


def clone_commands(db: sqlite3.Connection, turns: Sequence[int]) -> None:
    """Each turn has one command, and is to have so many. Columns that we do not know come along."""
    db.row_factory = lambda cursor, row: dict(sqlite3.Row(cursor, row))
    new_id = seeded_ids("clones")
    events = {
        json.loads(row["payload_json"]).get("activity", {}).get("id"): row
        for row in db.execute(f"SELECT * FROM {_EVENTS}")
    }
    by_turn: dict[str, list[Row]] = {}
    for row in db.execute(
        f"SELECT * FROM {_ACTIVITIES} WHERE kind LIKE 'tool.%' ORDER BY created_at"
    ):
        by_turn.setdefault(row["turn_id"], []).append(row)
    if len(by_turn) != len(turns):
        raise PointFailed("the server streamed commands that it did not store")
    last = db.execute(f"SELECT * FROM {_EVENTS} ORDER BY sequence DESC").fetchone()
    added = 0
    for number, (commands, activities) in enumerate(zip(turns, by_turn.values(), strict=True)):
        played, *others = commands_of(f"turn {number}", commands)
        for other in others:
            fresh = dict(zip(played, other, strict=True))  # or the copies would compress too well
            for activity in activities:
                added += 1
                event = events[activity["activity_id"]]
                ids = {each: new_id() for each in (activity["activity_id"], event["event_id"])}
                _insert(db, _ACTIVITIES, _swapped(activity, fresh | ids))
                position = {key: last[key] + added for key in ("sequence", "stream_version")}
                _insert(db, _EVENTS, _swapped(event, fresh | ids) | position)
    head = last["sequence"] + added
    db.execute("UPDATE projection_state SET last_applied_sequence = ?", [head])


def _swapped(row: Row, swaps: dict[str, str]) -> Row:
    def swap(value: Any) -> Any:
        for old, new in swaps.items() if isinstance(value, str) else ():
            value = value.replace(json.dumps(old)[1:-1], json.dumps(new)[1:-1])
        return value

    return {name: swap(value) for name, value in row.items()}


def _insert(db: sqlite3.Connection, table: str, row: Row) -> None:
    columns, marks = ", ".join(map(quoted, row)), ", ".join("?" * len(row))
    db.execute(f"INSERT INTO {table} ({columns}) VALUES ({marks})", list(row.values()))
