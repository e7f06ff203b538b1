"""What a query answered, in two numbers: one that minds the rows' order and one that does not."""

import marshal
import sqlite3
from collections.abc import Sequence
from itertools import repeat
from typing import Any

BATCH = 256
EQUAL_IF_EQUAL = 2  # later versions of marshal also record which objects are shared


class Digest:
    """It is only good within one process, which salts its hashes."""

    __slots__ = ("ordered", "rows", "unordered")

    def __init__(self) -> None:
        self.rows = self.ordered = self.unordered = 0

    def add(self, rows: Sequence[Any]) -> None:
        hashes = tuple(map(hash, map(marshal.dumps, rows, repeat(EQUAL_IF_EQUAL))))
        self.rows += len(hashes)
        self.ordered = hash((self.ordered, hashes))
        self.unordered += sum(hashes)

    def read(self, cursor: sqlite3.Cursor, most: int | None = None) -> "Digest":
        wanted = float("inf") if most is None else self.rows + most
        while self.rows < wanted and (
            rows := cursor.fetchmany(int(min(BATCH, wanted - self.rows)))
        ):
            self.add(rows)
        return self
