"""The call log of a program: each call that it made to SQLite, with its values, in order."""

import base64
import json
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any, TypedDict

from workbench.sqlite.text import Token, replaced, split_script, tokens

CALL_LOG = "journal.jsonl"  # its name in format 1, and nothing to do with SQLite's journal
_LONGEST_REMEMBERED = 20_000
Value = str | int | float | bytes | None
Values = list[Value] | dict[str, Value]


class Entry(TypedDict, total=False):
    op: str  # open, run, script, fetch, function, answer, close, phase, driver, gap or unseen
    connection: str
    # Of `open`
    copy: str | None  # a file of the database as it was. If there is none, it was empty
    foreignKeys: bool
    memory: bool  # whether it has no file. Recordings of 0.1 do not say
    pid: int  # also of a `phase`
    node: str
    python: str
    sqlite: str
    # Of `run` and `script`
    sql: str
    values: list[Any]  # also the one value of an `answer`
    named: dict[str, Any]
    at: int  # milliseconds since 1970
    took: int  # milliseconds, where that is known
    again: bool  # a further set of values for the same call
    uncounted: bool  # transaction control, or a pool's upkeep
    failed: bool  # also of a `fetch`, and of an `answer` that was an exception
    constraint: bool  # whether that is why it failed
    refused: bool  # it failed for a cause that a replay lacks, such as a lock or a bad argument
    locked: bool  # whether it was a lock, in Node
    caller: str  # without one, it is that of the last call of the same text
    within: str  # the program's own names for what it was doing, if it has any
    piece: int  # its place in a script, whose rows nobody reads
    # Of `run` and `fetch`
    cursor: int  # if it stays open, for later entries to fetch from
    rows: int
    bytes: int
    finished: bool  # whether its rows were read to the end
    dropped: bool  # whether the cursor was closed before that
    # Of `function`, `answer`, `driver`, `gap` and `unseen`
    name: str
    deterministic: bool
    given: list[Any]
    # Of `phase`
    setup: bool  # whether a process of a test suite is now outside any test's body
    # Of `close`
    size: int  # of the database in bytes, at its last commit


class CallLogReader:
    def __init__(self, folder: Path) -> None:
        self._path, self._position = folder / CALL_LOG, 0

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
        if any(token.syntax != ";" for token in tokens(sql)):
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
    """Node may leave values out, and mix named and unnamed ones. Python may do neither."""
    sql, unnamed, named = entry["sql"], list(map(value_of, entry["values"])), entry["named"]
    if not named and (entry.get("failed") or len(unnamed) >= sum(map(sql.count, "?:@$"))):
        return sql, unnamed
    found = _remembered_parameters(sql) if len(sql) <= _LONGEST_REMEMBERED else _parameters(sql)
    highest = max((number for _, number in found), default=0)
    if not named:
        return sql, unnamed + [None] * (highest - len(unnamed))

    def value(name: str) -> Value:
        return value_of(named[name] if name in named else named.get(name[1:]))

    names = {number: token.text for token, number in found if token.text != "?"}
    if not unnamed and all(token.text[0] == ":" for token, _ in found):
        return sql, {name[1:]: value(name) for name in names.values()}
    remaining, values = iter(unnamed), list[Value]()
    for number in range(1, highest + 1):
        name = names.get(number, "?")
        is_named = name[0] != "?" or name in named or name[1:] in named
        values.append(value(name) if is_named else next(remaining, None))
    return replaced(sql, ((token, f"?{number}") for token, number in found)), values


def _parameters(sql: str) -> list[tuple[Token, int]]:
    """Each with the number that SQLite gives it."""
    found, numbers, highest = [], dict[str, int](), 0
    for token in tokens(sql):
        if token.kind == "parameter":
            if token.text[0] == "?":
                number = int(token.text[1:] or highest + 1)
            else:
                number = numbers.setdefault(token.text, highest + 1)
            highest = max(highest, number)
            found.append((token, number))
    return found


_remembered_parameters = lru_cache(maxsize=512)(_parameters)
