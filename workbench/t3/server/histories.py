"""Threads with a history, made once for all the boots of a run.

A history is turns of 100 activities, and then a last turn that the measured server plays itself,
which also starts its session. So it depends only on its size, and not on what else is measured.
"""

import json
import math
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

from workbench.base.errors import PointFailed
from workbench.base.text import quoted
from workbench.t3.pipeline.clock import seeded_ids
from workbench.t3.server.launch import Boot, Launcher
from workbench.t3.server.thread import (
    ACTIVITIES_PER_COMMAND,
    LiveThread,
    commands_of,
    create_project,
    play,
)

# Lengthening a v1 thread's turns by copying the rows that the server itself wrote for them.

_EVENTS, _ACTIVITIES = "orchestration_events", "projection_thread_activities"
_NEEDED = {
    _EVENTS: {"sequence", "event_id", "stream_version", "command_id", "payload_json"},
    _ACTIVITIES: {"activity_id", "turn_id", "kind", "payload_json", "created_at"},
    "projection_state": {"last_applied_sequence"},
}

Row = dict[str, Any]


def _can_clone(db: sqlite3.Connection) -> bool:
    query = "SELECT name FROM pragma_table_info(?)"
    return all(needed <= {n for (n,) in db.execute(query, [t])} for t, needed in _NEEDED.items())


def _clone_commands(db: sqlite3.Connection, turns: Sequence[int]) -> None:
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


# Threads with a history, made once for all the boots of a run.

_COMMANDS_PER_TURN, _IN_THE_LAST_TURN = 50, 2
_THREAD = seeded_ids("thread")()


def _turns(activities: int) -> list[int]:
    """The commands of each turn."""
    commands = math.ceil(activities / ACTIVITIES_PER_COMMAND)
    last = min(commands, _IN_THE_LAST_TURN)
    full, rest = divmod(commands - last, _COMMANDS_PER_TURN)
    return [*[_COMMANDS_PER_TURN] * full, *([rest] if rest else []), last]


class Histories:
    def __init__(self, launcher: Launcher, sizes: Iterable[int]) -> None:
        self._launcher, self._sizes = launcher, set(sizes)
        self._seeds: dict[int, Path] = {}  # by the number of turns that each holds
        self._file_name, self._clones = "", False
        self._seeding = Lock()
        self._fault: Exception | None = None

    @contextmanager
    def thread_of(self, activities: int) -> Iterator[LiveThread]:
        """On a fresh server."""
        if len(_turns(activities)) > 1:
            with self._seeding:
                if self._fault:
                    raise self._fault
                if not self._seeds:
                    self._seed_or_keep_fault()
        turns = _turns(activities)
        seeded = self._seeded_turns(activities)
        fill = partial(self._fill, turns[:seeded]) if seeded else None
        with self._launcher.booted(Boot(fill)) as server:
            if not seeded:
                create_project(server)
            thread = LiveThread(server, _THREAD) if seeded else LiveThread.create(server, _THREAD)
            for number, commands in list(enumerate(turns))[seeded:]:
                play(thread, f"turn {number}", commands=commands, deltas=1)
            yield thread

    def _seeded_turns(self, activities: int) -> int:
        earlier = _turns(activities)[:-1]
        return len(earlier) if self._clones else earlier.count(_COMMANDS_PER_TURN)

    def _seed_or_keep_fault(self) -> None:
        try:
            self._seed()
        except Exception as fault:
            self._fault = fault
            raise

    def _seed(self) -> None:
        """Where the tables are known, a turn gets one command, and copies of it later. Playing them
        all takes quadratic time on a server that rereads its thread for each.
        """
        with self._launcher.booted(Boot(records_sql=False)) as server:
            create_project(server)
            thread, self._file_name = LiveThread.create(server, _THREAD), server.database.name
            with closing(server.connect()) as db:
                self._clones = thread.dialect.name == "v1" and _can_clone(db)
            wanted = set(map(self._seeded_turns, self._sizes))
            for done in range(max(wanted) + 1):
                if done:
                    commands = 1 if self._clones else _COMMANDS_PER_TURN
                    play(thread, f"turn {done - 1}", commands=commands, deltas=1)
                if done in wanted:
                    self._seeds[done] = self._launcher.yard.folder / f"seed-{done}.sqlite"
                    server.copy_database(self._seeds[done])

    def _fill(self, turns: list[int], userdata: Path) -> None:
        path = shutil.copyfile(self._seeds[len(turns)], userdata / self._file_name)
        if self._clones:
            with closing(sqlite3.connect(path)) as db, db:
                _clone_commands(db, turns)
