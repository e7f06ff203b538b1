"""A connection that stands for one of a program's, and can write only to its own copy."""

import sqlite3
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from workbench.recording.call_log import Value
from workbench.recording.steps import UNCOUNTED
from workbench.sqlite.files import use_node_defaults

FAULTS = (sqlite3.Error, ValueError, OverflowError)
_IGNORED_PRAGMAS = (
    *("busy_timeout", "synchronous", "query_only"),
    "mmap_size",  # SQLite counts no page that it maps
    *("temp_store_directory", "data_store_directory", "lock_proxy_file"),
    *("soft_heap_limit", "hard_heap_limit"),
)
# What follows these in a message stood where only a name can.
_ERRORS_OF_A_NAME = tuple(
    f"no such {kind}: "
    for kind in ("table", "view", "index", "trigger", "function", "module", "collation sequence")
)


def stay_in_the_copy(action: int, first: str | None, second: str | None, *_: object) -> int:
    if action == sqlite3.SQLITE_ATTACH and first not in ("", ":memory:"):  # VACUUM INTO too
        return sqlite3.SQLITE_DENY
    sets_a_pragma = action == sqlite3.SQLITE_PRAGMA and second is not None
    is_ignored = sets_a_pragma and str(first).lower() in _IGNORED_PRAGMAS
    return sqlite3.SQLITE_IGNORE if is_ignored else sqlite3.SQLITE_OK


def cause_of(fault: Exception) -> str:
    """SQLite's own message if it is of a kind that cannot quote a value, and else its code."""
    text, code = str(fault), getattr(fault, "sqlite_errorname", "")
    if code == "SQLITE_AUTH":
        return "it names another file"
    is_of_a_name = text.partition(": ")[2].replace(".", "_").isidentifier()
    if is_of_a_name and text.startswith(_ERRORS_OF_A_NAME):
        return text
    return code or type(fault).__name__


def is_locked(fault: Exception) -> bool:
    return getattr(fault, "sqlite_errorname", "").startswith("SQLITE_BUSY")


def numbered(number: int, sql: str) -> str:
    """SQLite keeps a statement's text, which is how its counters find their way back."""
    return f"/*{number}*/{sql}"


def ask(db: sqlite3.Connection, sql: str, values: Any = ()) -> list[Any]:
    """Of a replay's database, at no statement's expense."""
    return db.execute(numbered(UNCOUNTED, sql), values).fetchall()


class Replica:
    def __init__(self, uri: str, *, foreign_keys: bool, cached_statements: int = 128) -> None:
        self.db = sqlite3.connect(
            uri, uri=True, timeout=0, isolation_level=None, cached_statements=cached_statements
        )
        self.db.execute(f"PRAGMA foreign_keys = {int(foreign_keys)}")
        with suppress(sqlite3.Error):  # the program will find that it is no database, too
            use_node_defaults(self.db)
            self.db.execute("PRAGMA synchronous = OFF")
        self.db.set_authorizer(stay_in_the_copy)
        # What the program's own functions answered in the statement under way, by name and input.
        self.answers: dict[str, dict[tuple[Value, ...], deque[Value | Exception]]] = {}
        self.called: Callable[[str, bool], None] = lambda name, is_known: None

    def define(self, name: str, *, is_deterministic: bool) -> None:
        answer = partial(self._answer, name)
        self.db.create_function(name, -1, answer, deterministic=is_deterministic)

    def expect(self, name: str, given: tuple[Value, ...], answer: Value | Exception) -> None:
        self.answers.setdefault(name, {}).setdefault(given, deque()).append(answer)

    def _answer(self, name: str, *given: Value) -> Value:
        """For an input that the program never had, any of its answers has to do."""
        known = self.answers.get(name, {})
        self.called(name, given in known)
        answers = known.get(given) or next(iter(known.values()))
        answer = answers.popleft() if len(answers) > 1 else answers[0]
        if isinstance(answer, Exception):
            raise answer
        return answer
