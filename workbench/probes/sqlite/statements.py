"""What is learnt about a statement the first time that it runs: its plan, and who ran it."""

import re
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from typing import Any

from workbench.probes.sqlite.fingerprint import fingerprint, without_quoted

_CONTROL = ("BEGIN", "COMMIT", "END", "ROLLBACK", "SAVEPOINT", "RELEASE")
PLANNED_VERBS = ("SELECT", "WITH", "INSERT", "REPLACE", "UPDATE", "DELETE")
_execute, _fetchall = sqlite3.Cursor.execute, sqlite3.Cursor.fetchall  # before any is wrapped
_serial = count()


@dataclass(frozen=True, slots=True)
class StatementInfo:
    fingerprint: str
    plan: tuple[str, ...]
    caller: str  # the first code to run it
    counts_a_table: bool = False  # which reads every page of it, in a single VM step


@lru_cache(maxsize=2048)
def shape_of(sql: str) -> str:
    """The fingerprint; or nothing for transaction control, which is not counted as a statement."""
    shape = fingerprint(sql)
    return "" if shape[:9].upper().startswith(_CONTROL) else shape


def describe(
    connection: sqlite3.Connection, sql: str, arguments: Any, caller: str
) -> StatementInfo:
    def explain(what: str) -> list[list[str]]:
        # A number keeps it out of the statement cache, where it could outlive its index.
        query = f"/* {next(_serial)} */ {what} {sql}"
        rows = _fetchall(_execute(sqlite3.Cursor(connection), query, arguments))
        return [list(map(_as_text, row)) for row in rows]

    shape = shape_of(sql)
    if not shape.upper().startswith(PLANNED_VERBS):
        return StatementInfo(shape, (), caller)
    try:
        plan = tuple(step[3] for step in explain("EXPLAIN QUERY PLAN"))
        program = explain("EXPLAIN") if '"' in shape or "count" in shape.lower() else []
    except Exception as error:  # the statement itself is about to fail, with a better error
        if re.search("syntax error|unrecognized token", str(error)):  # so a value could be anywhere
            return StatementInfo(f"{shape.split()[0][:7]} … (not valid SQL)", (), caller)
        return StatementInfo(without_quoted(shape, lambda _: True), (), caller)
    # Only SQLite knows whether text in double quotes is a name or a value.
    texts = {" ".join(step[5].split()) for step in program if step[1].startswith("String")}
    shape = without_quoted(shape, texts.__contains__)
    return StatementInfo(shape, plan, caller, any(step[1] == "Count" for step in program))


def _as_text(value: object) -> str:
    """The application may have set any `text_factory`."""
    return value.decode(errors="replace") if isinstance(value, bytes | bytearray) else str(value)


def split_script(script: str) -> Iterator[str]:
    start = end = 0
    while end := script.find(";", end) + 1:
        if sqlite3.complete_statement(script[start:end]):
            yield script[start:end]
            start = end
    yield script[start:]


def row_bytes(row: tuple[object, ...]) -> int:
    """Text counts as UTF-8, a number as 8 bytes and NULL as nothing."""
    size = 0
    for value in row:
        if value is None:
            continue
        if type(value) is str:
            size += len(value) if value.isascii() else len(value.encode(errors="replace"))
        else:
            size += len(value) if type(value) is bytes else 8
    return size
