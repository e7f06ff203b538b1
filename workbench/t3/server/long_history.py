"""A history that is too long to play, made by copying what the server itself wrote for a command.

A copy is true only if the server stores nothing that it derives from a command's text. So the first
turn has two commands, and the shortcut is taken only if a copy of the first equals the second.
"""

import json
import random
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from typing import Any

from workbench.base.text import quoted
from workbench.t3.pipeline.clock import parse_timestamp, seeded_ids, timestamp
from workbench.t3.server.thread import OUTPUT_BYTES, Thread
from workbench.t3.workloads.text import Text

COMMANDS_PER_TURN = 50
_EVENTS, _ACTIVITIES = "orchestration_events", "projection_thread_activities"
_NOT_COPIED = {"orchestration_command_receipts"}  # which are read only by a command's own id
_UUID = re.compile(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]{12}Z")
_ITEM = re.compile(r"-c\d{5}\b")  # the end of our own id for a command
_POSITIONS = ("sequence", "stream_version")

Row = dict[str, Any]
Command = tuple[str, str]  # with its output


def play_history(
    thread: Thread, commands: int, restart: Callable[[Callable[[Path], object]], None]
) -> str:
    """Says whether it copied. A restart follows either way, so both leave the same in memory."""
    text, server = Text(random.Random(f"history of {thread.id}")), thread.server
    turns = [
        [(text.command(), text.output(OUTPUT_BYTES)) for _ in range(min(COMMANDS_PER_TURN, left))]
        for left in range(commands, 0, -COMMANDS_PER_TURN)
    ]

    def play(played: list[Command]) -> dict[str, int]:
        """The rows that it added to each table."""
        before = _row_counts(server.database)
        with thread.turn() as turn:
            for command, output in played:
                turn.command(output, command=command)
            turn.stream()
        server.wait_until_idle()
        return {name: rows - before[name] for name, rows in _row_counts(server.database).items()}

    thread.play()  # a first turn also starts the session
    with_two, with_one = play(turns[0][:2]), play(turns[1][:1])
    grown = {name for name, rows in with_two.items() if rows != with_one[name]} - _NOT_COPIED
    is_true = grown == {_EVENTS, _ACTIVITIES} and _copy_is_true(
        server.database, thread.id, turns[0]
    )
    if not is_true:
        turns = [turns[0][2:] + turns[1][1:2], turns[1][2:], *turns[2:]]
    for turn in turns[2:] if is_true else turns:
        play(turn[:1] if is_true else turn)
    restart(lambda path: _copy_commands(path, thread.id, turns) if is_true else None)
    if is_true:
        return f"Most of {commands:,} earlier commands are copies, checked against a played one."
    return f"All {commands:,} earlier commands were played, since a copy of one would not be true."


def _row_counts(path: Path) -> dict[str, int]:
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
        names = db.execute("SELECT name FROM sqlite_master WHERE rootpage AND type = 'table'")
        counts = "SELECT count(*) FROM {}"
        return {n: db.execute(counts.format(quoted(n))).fetchone()[0] for (n,) in names.fetchall()}


def _copy_is_true(path: Path, thread_id: str, commands: list[Command]) -> bool:
    def without_ids(row: Row) -> str:
        text = json.dumps({name: value for name, value in row.items() if name not in _POSITIONS})
        return _ITEM.sub("", _TIME.sub("", _UUID.sub("", text)))

    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
            rows = next(_played_turns(db, thread_id))
        first, second = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        copies = _copied(first, commands[0], commands[1], 1)
        return [without_ids(row) for _, row in copies] == [without_ids(row) for _, row in second]
    except (sqlite3.Error, KeyError, TypeError, StopIteration):  # tables that we do not know
        return False


def _copy_commands(path: Path, thread_id: str, turns: list[list[Command]]) -> None:
    with closing(sqlite3.connect(path)) as db, db:
        ends = f"SELECT max(sequence), max(stream_version * (stream_id = ?)) FROM {_EVENTS}"
        sequence, version = db.execute(ends, [thread_id]).fetchone()
        for commands, rows in zip(turns, list(_played_turns(db, thread_id)), strict=True):
            played = 2 if commands is turns[0] else 1
            first = rows[: len(rows) // played]
            for number, command in list(enumerate(commands))[played:]:
                for table, row in _copied(first, commands[0], command, number):
                    if table == _EVENTS:
                        sequence, version = sequence + 1, version + 1
                        row |= {"sequence": sequence, "stream_version": version}
                    columns, marks = ", ".join(map(quoted, row)), ", ".join("?" * len(row))
                    db.execute(f"INSERT INTO {table} ({columns}) VALUES ({marks})", [*row.values()])
        db.execute("UPDATE projection_state SET last_applied_sequence = ?", [sequence])


def _played_turns(db: sqlite3.Connection, thread_id: str) -> Iterator[list[tuple[str, Row]]]:
    """The rows of each turn's commands, with their tables."""
    db.row_factory = lambda cursor, row: dict(sqlite3.Row(cursor, row))
    of_the_thread = f"SELECT * FROM {_ACTIVITIES} WHERE thread_id = ? AND kind LIKE 'tool.%'"
    activities = {row["activity_id"]: row for row in db.execute(of_the_thread, [thread_id])}
    turns: dict[str, list[tuple[str, Row]]] = {}
    events = f"SELECT * FROM {_EVENTS} WHERE stream_id = ? ORDER BY sequence"
    for event in db.execute(events, [thread_id]).fetchall():
        if row := activities.get(json.loads(event["payload_json"]).get("activity", {}).get("id")):
            turns.setdefault(row["turn_id"], []).extend([(_EVENTS, event), (_ACTIVITIES, row)])
    return iter(turns.values())


def _copied(
    rows: list[tuple[str, Row]], old: Command, new: Command, number: int
) -> list[tuple[str, Row]]:
    """With new text, ids and times, or the copies would compress too well."""
    whole = json.dumps([row for _, row in rows])
    new_id = seeded_ids(f"{whole[:200]} {number}")
    own = [row[name] for _, row in rows for name in ("event_id", "command_id") if name in row]
    own += [row["activity_id"] for _, row in rows if "activity_id" in row]
    ids = {each: new_id() for each in _UUID.findall(" ".join(own))}

    def later(found: re.Match[str]) -> str:
        moment = parse_timestamp(found[0])
        return timestamp(moment + timedelta(milliseconds=number)) if moment else found[0]

    def swapped(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        value = _TIME.sub(later, _UUID.sub(lambda found: ids.get(found[0], found[0]), value))
        # The output first, since it may quote the command.
        for before, after in zip(old[::-1], new[::-1], strict=True):
            value = value.replace(json.dumps(before)[1:-1], json.dumps(after)[1:-1])
        return _ITEM.sub(f"-c{number + 1:05}", value)

    return [(table, {name: swapped(value) for name, value in row.items()}) for table, row in rows]
