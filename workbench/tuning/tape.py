"""A recording in the form that is quickest to play, many times over, from disk."""

import marshal
import sqlite3
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from workbench.programs.recording import Recording
from workbench.sqlite.text import folded, tokens, verb_of

# What to do, the connection, the statement's number, its SQL, its values, and one more argument.
Step = tuple[int, str, int, str, Any, Any]

UNCOUNTED, BUILD, INNER = range(3)  # numbers that no statement of the program has
CACHED_STATEMENTS = 320  # by each connection. Their counters are read before any can be evicted
_SCHEMA_TABLES = (
    *("SQLITE_MASTER", "SQLITE_SCHEMA", "SQLITE_TEMP_MASTER", "SQLITE_TEMP_SCHEMA"),
    *("SQLITE_STAT1", "SQLITE_STAT4", "DBSTAT"),
)


class Do(IntEnum):
    READ_ALL = 0  # the last argument says whether it failed when it was recorded
    READ_SOME = 1  # so many rows, and whether Node read them
    REPEAT = 2  # for each further set of values
    DISCARD = 3  # its rows, as a script does
    SKIP = 4
    START = 5  # a query that stays open, under this key
    FETCH = 6  # the key, so many rows or all, and whether it ends
    EXPLAIN = 7
    OPEN = 8
    READY = 9  # the program has set its pragmas
    SETTLE = 10  # the schema has changed, or the tables have grown
    CLOSE = 11
    HARVEST = 12
    SET_CLOCK = 13
    DEFINE = 14
    EXPECT = 15
    FORGET = 16


@dataclass
class Statement:
    """Every call of one shape."""

    shape: str
    name: str  # which is safe to show
    caller: str = ""
    rows: int = 0  # that the program read
    last_explained: int = -1
    commits_for: int | None = None  # if it is transaction control: whom its writes are charged to
    stands_in: str = ""  # for what, if it does not run as it was recorded

    @cached_property
    def is_about_the_schema(self) -> bool:
        """Any index changes such an answer."""
        names = (folded(token.name) for token in tokens(self.shape))
        return verb_of(self.shape) in ("PRAGMA", "EXPLAIN") or any(
            name in _SCHEMA_TABLES or name.startswith("PRAGMA_") for name in names
        )


@dataclass
class Tape:
    recording: Recording
    path: Path
    statements: list[Statement] = field(default_factory=list)
    opens: Counter[str] = field(default_factory=Counter)  # by database
    shared: set[str] = field(default_factory=set)  # databases with two connections at once
    gaps: Counter[str] = field(default_factory=Counter)
    functions: set[str] = field(default_factory=set)  # the program's own, folded
    required_indexes: set[str] = field(default_factory=set)  # which its statements name
    steps: int = 0

    def append(self, steps: list[Step]) -> None:
        data = marshal.dumps(steps)
        with self.path.open("ab") as file:
            file.write(len(data).to_bytes(8) + data)
        self.steps += len(steps)

    def chunks(self) -> Iterator[list[Step]]:
        with self.path.open("rb") as file:
            while size := int.from_bytes(file.read(8)):
                yield marshal.loads(file.read(size))


def numbered(number: int, sql: str) -> str:
    """SQLite keeps a statement's text, which is how its counters find their way back."""
    return f"/*{number}*/{sql}"


def ask(db: sqlite3.Connection, sql: str, values: Any = ()) -> list[Any]:
    """Of a replay's database, at no statement's expense."""
    return db.execute(numbered(UNCOUNTED, sql), values).fetchall()


def number_of(sql: bytes) -> int:
    number = sql[2:16].partition(b"*")[0].partition(b" ")[0]
    return int(number) if sql.startswith(b"/*") and number.isdigit() else INNER
