"""The journal of a Node program: each call that it made to SQLite, with its values, in order."""

import base64
import json
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any, TypedDict

from workbench.probes.sqlite.fingerprint import TOKEN

Value = str | int | float | bytes | None


class Entry(TypedDict, total=False):
    op: str  # open, run, script, function, answer, close or driver
    connection: str
    copy: str | None  # of the database as it was opened; None for an empty one in memory
    foreignKeys: bool
    node: str
    sqlite: str
    sql: str
    values: list[Any]
    named: dict[str, Any]
    pages: int  # in the file, when it was closed
    rows: int
    bytes: int
    finished: bool  # whether its rows were read to the end
    failed: bool
    caller: str  # only the first time
    within: str  # the program's own names for what it was doing, if it has any
    name: str
    deterministic: bool


class JournalReader:
    def __init__(self, folder: Path) -> None:
        self._path, self._position = folder / "journal.jsonl", 0

    def new_entries(self) -> Iterator[Entry]:
        """Since the last call. A line with no end is still being written, or never will be."""
        if self._path.exists():
            with self._path.open("rb") as file:
                file.seek(self._position)
                for line in takewhile(lambda line: line.endswith(b"\n"), file):
                    self._position += len(line)
                    yield json.loads(line)


def value_of(stored: Any) -> Value:
    """Both of Node's drivers bind every number as a float, and only a `BigInt` as an integer."""
    match stored:
        case {"integer": digits}:
            return int(digits)
        case {"real": text}:
            return float(text)
        case {"blob": text}:
            return base64.b64decode(text)
        case bool():
            return int(stored)
        case int() | float():
            return float(stored)
        case str():
            return stored if stored.isascii() else stored.encode(errors="replace").decode()
    return None


def bound(entry: Entry) -> tuple[str, list[Value]]:
    """Node may mix named and unnamed values. Python may not, so every one gets its number."""
    sql, unnamed, named = entry["sql"], entry["values"], entry["named"]
    if not named:
        return sql, list(map(value_of, unnamed))
    numbers: dict[str, int] = {}
    values: dict[int, Any] = {}
    remaining = iter(unnamed)

    def numbered(token: Any) -> str:
        if (name := token["parameter"]) is None:
            return str(token[0])
        if name == "?" or name not in numbers:
            is_numbered = name[0] == "?" and name != "?"
            number = numbers[name] = int(name[1:]) if is_numbered else max(values, default=0) + 1
            given = next((key for key in (name, name[1:]) if key in named), None)
            values[number] = (
                named[given] if given else next(remaining, None) if name[0] == "?" else None
            )
        return f"?{numbers[name]}"

    sql = TOKEN.sub(numbered, sql)
    return sql, [value_of(values.get(n)) for n in range(1, max(values, default=0) + 1)]
