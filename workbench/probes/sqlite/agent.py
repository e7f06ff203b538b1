"""Watches a whole program that knows nothing of the workbench, from its start to its exit."""

import atexit
import os
import platform
import sqlite3
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from workbench.probes.sqlite.hub import has_counters, keep_journal, refresh, watching
from workbench.probes.sqlite.journal import Diary, Journal
from workbench.probes.sqlite.ledger import Ledger
from workbench.probes.sqlite.patches import Method, Patches
from workbench.probes.sqlite.portable import HIDDEN


def start(folder: Path) -> None:
    ledger, probe = Ledger(folder), ExitStack()
    ledger.environment = {"python": platform.python_version(), "sqlite": sqlite3.sqlite_version}
    if (kept := os.environ.get("WORKBENCH_KEEP")) and Path(kept).is_dir():
        _start_journal(Journal(Path(kept)), probe.enter_context(Patches()))
    probe.enter_context(watching(ledger, ()))
    atexit.register(probe.close)  # registered first, and so run last
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=ledger.start_afresh)


def _start_journal(journal: Journal, patches: Patches) -> None:
    if not has_counters():
        return journal.write({"op": "gap", "name": f"SQL from a process where {HIDDEN}"})
    keep_journal(journal)
    connection = sqlite3.Connection
    patches.wrap(connection, "create_function", _noting_answers)
    patches.wrap(connection, "backup", _afterwards(Diary.replaced, of_target=True))
    patches.wrap(connection, "blobopen", _afterwards(lambda diary: diary.gap("blob I/O")))
    if hasattr(connection, "deserialize"):
        patches.wrap(connection, "deserialize", _afterwards(Diary.replaced))
    return None


def _diary_of(connection: sqlite3.Connection) -> Diary | None:
    watch = refresh(connection)
    return None if watch is None else watch.diary


def _noting_answers(original: Method) -> Method:
    def create_function(
        connection: sqlite3.Connection, /, name: str, narg: int, func: Any, **options: Any
    ) -> Any:
        if callable(func) and (diary := _diary_of(connection)):
            func = diary.noting(name, func, is_deterministic=bool(options.get("deterministic")))
        return original(connection, name, narg, func, **options)

    return create_function


def _afterwards(
    tell: Callable[[Diary], None], *, of_target: bool = False
) -> Callable[[Method], Method]:
    """For the methods that write without a statement."""

    def wrapper_of(original: Method) -> Method:
        def method(connection: sqlite3.Connection, /, *given: Any, **named: Any) -> Any:
            result = original(connection, *given, **named)
            written = (given[0] if given else named["target"]) if of_target else connection
            if not named.get("readonly") and (diary := _diary_of(written)):
                tell(diary)
            return result

        return method

    return wrapper_of
