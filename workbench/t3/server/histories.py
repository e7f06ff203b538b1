"""Threads with a history, made once for all the boots of a run.

A history is turns of 100 activities, and then a last turn that the measured server plays itself,
which also starts its session. So it depends only on its size, and not on what else is measured.
"""

import math
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from threading import Lock

from workbench.t3.pipeline.clock import seeded_ids
from workbench.t3.server.cloning import can_clone, clone_commands
from workbench.t3.server.launch import Boot, Launcher
from workbench.t3.server.thread import LiveThread, create_project
from workbench.t3.server.turns import ACTIVITIES_PER_COMMAND, play

COMMANDS_PER_TURN, _IN_THE_LAST_TURN = 50, 2
_THREAD = seeded_ids("thread")()


def _turns(activities: int) -> list[int]:
    """The commands of each turn."""
    commands = math.ceil(activities / ACTIVITIES_PER_COMMAND)
    last = min(commands, _IN_THE_LAST_TURN)
    full, rest = divmod(commands - last, COMMANDS_PER_TURN)
    return [*[COMMANDS_PER_TURN] * full, *([rest] if rest else []), last]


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
        return len(earlier) if self._clones else earlier.count(COMMANDS_PER_TURN)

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
                self._clones = thread.dialect.name == "v1" and can_clone(db)
            wanted = set(map(self._seeded_turns, self._sizes))
            for done in range(max(wanted) + 1):
                if done:
                    commands = 1 if self._clones else COMMANDS_PER_TURN
                    play(thread, f"turn {done - 1}", commands=commands, deltas=1)
                if done in wanted:
                    self._seeds[done] = self._launcher.yard.folder / f"seed-{done}.sqlite"
                    server.copy_database(self._seeds[done])

    def _fill(self, turns: list[int], userdata: Path) -> None:
        path = shutil.copyfile(self._seeds[len(turns)], userdata / self._file_name)
        if self._clones:
            with closing(sqlite3.connect(path)) as db, db:
                clone_commands(db, turns)
