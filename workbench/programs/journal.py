"""The journal of a program: each call that it made to SQLite, with its values, in order."""

import base64
import json
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any, TypedDict

from workbench.probes.sqlite.fingerprint import TOKEN, fingerprint
from workbench.probes.sqlite.statements import split_script

JOURNAL = "journal.jsonl"
Value = str | int | float | bytes | None
Values = list[Value] | dict[str, Value]


class Entry(TypedDict, total=False):
    op: str  # open, run, script, fetch, function, answer, close, driver or gap
    connection: str
    # Of `open`
    copy: str | None  # a file of the database as it was. If there is none, it was empty
    foreignKeys: bool
    node: str
    python: str
    sqlite: str
    # Of `run` and `script`
    sql: str
    values: list[Any]  # also the one value of an `answer`
    named: dict[str, Any]
    at: int  # milliseconds since 1970
    again: bool  # a further set of values for the same call
    uncounted: bool  # transaction control, or a pool's upkeep
    failed: bool
    constraint: bool  # whether that is why it failed
    caller: str  # only the first time
    within: str  # the program's own names for what it was doing, if it has any
    piece: int  # its place in a script, whose rows nobody reads
    # Of `run` and `fetch`
    cursor: int  # if it stays open, for later entries to fetch from
    rows: int
    bytes: int
    finished: bool  # whether its rows were read to the end
    dropped: bool  # whether the cursor was closed before that
    # Of `function`, `answer`, `driver` and `gap`
    name: str
    deterministic: bool
    given: list[Any]
    # Of `close`
    pages: int


class JournalReader:
    def __init__(self, folder: Path) -> None:
        self._path, self._position = folder / JOURNAL, 0

    def new_entries(self) -> Iterator[Entry]:
        """Since the last call. A line with no end is still being written, or never will be."""
        if self._path.exists():
            with self._path.open("rb") as file:
                file.seek(self._position)
                for line in takewhile(lambda line: line.endswith(b"\n"), file):
                    self._position += len(line)
                    yield json.loads(line)


def statements_of(entry: Entry) -> Iterator[Entry]:
    """A script as one `run` for each of its statements. Any other entry stays as it is."""
    if entry["op"] != "script":
        yield entry
        return
    for number, sql in enumerate(split_script(entry["sql"])):
        if fingerprint(sql):
            yield {**entry, "op": "run", "sql": sql, "finished": True, "piece": number}


def value_of(stored: Any) -> Value:
    """A bare number is a float: both of Node's drivers bind only a `BigInt` as an integer."""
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


def bound(entry: Entry) -> tuple[str, Values]:
    """Node may mix named and unnamed values. Python may not, so then each gets its number."""
    sql, unnamed, named = entry["sql"], entry["values"], entry["named"]
    if not named:
        return sql, list(map(value_of, unnamed))
    if not unnamed and all(name[:1].isalpha() and f":{name}" in sql for name in named):
        given = {name: value_of(each) for name, each in named.items()}
        return sql, dict.fromkeys(_names_in(sql)) | given
    numbers: dict[str, int] = {}
    values: dict[int, Any] = {}
    remaining = iter(unnamed)

    def numbered(token: Any) -> str:
        if (name := token["parameter"]) is None:
            return str(token[0])
        if name == "?" or name not in numbers:
            is_numbered = name[0] == "?" and name != "?"
            number = numbers[name] = int(name[1:]) if is_numbered else max(values, default=0) + 1
            key = next((key for key in (name, name[1:]) if key in named), None)
            values[number] = (
                named[key] if key else next(remaining, None) if name[0] == "?" else None
            )
        return f"?{numbers[name]}"

    sql = TOKEN.sub(numbered, sql)
    return sql, [value_of(values.get(n)) for n in range(1, max(values, default=0) + 1)]


@lru_cache(maxsize=512)
def _names_in(sql: str) -> list[str]:
    return [each["parameter"][1:] for each in TOKEN.finditer(sql) if each["parameter"]]
