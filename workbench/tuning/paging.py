"""A query that pages by OFFSET, rewritten to continue from the last row of the page before."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from workbench.recording.replica import ask
from workbench.sqlite.plan import QueryPlan
from workbench.sqlite.statements import is_name, split_at, table_written_by, without_comments
from workbench.sqlite.text import NOTHING, Token, folded, identifier, replaced, tokens

_CLAUSES = ("FROM", "WHERE", "ORDER", "LIMIT")
_REGROUPING = (
    "DISTINCT",
    "GROUP",
    "HAVING",
    "OVER",
    "UNION",
    "EXCEPT",
    "INTERSECT",
    "RIGHT",
    "FULL",
)
_ROWIDS = ("ROWID", "OID", "_ROWID_")


@dataclass(frozen=True)
class _Paged:
    """A SELECT's clauses, as text."""

    results: str
    source: str
    where: str
    order: str
    limit: str
    offset: str


@lru_cache(maxsize=64)
def _paged(sql: str) -> _Paged | None:
    found, depth, starts = [*tokens(sql := without_comments(sql))], 0, dict[str, Token]()
    for token in found:
        depth += (token.syntax == "(") - (token.syntax == ")")
        if token.syntax in _REGROUPING and not depth:
            return None
        if token.syntax in _CLAUSES and not depth:
            starts.setdefault(token.syntax, token)
    ends = [*(token.start for token in starts.values()), len(sql)]
    text = {
        k: sql[t.end : end].strip() for (k, t), end in zip(starts.items(), ends[1:], strict=True)
    }
    tail = [*tokens(text.get("LIMIT", ""))]
    if "FROM" not in text or len(tail) != 3 or tail[1].syntax not in ("OFFSET", ","):
        return None
    limit, _, offset = tail if tail[1].syntax == "OFFSET" else tail[::-1]
    where, order = text.get("WHERE", ""), text.get("ORDER", "")[len("BY") :].strip()
    return _Paged(sql[: ends[0]].strip(), text["FROM"], where, order, limit.text, offset.text)


@dataclass(frozen=True)
class Cursor:
    number: int  # of the statement
    recorded: str
    keys: tuple[str, ...]  # which no two rows share
    is_descending: bool
    nullable: tuple[str, ...]

    @property
    def sql(self) -> str:
        names = [f":last_{[*tokens(key)][-1].name}".replace(" ", "_") for key in self.keys]
        is_unnamed = all(t.text == "?" for t in tokens(self.recorded) if t.kind == "parameter")
        return self.query(_paged(self.recorded), ["?"] * len(names) if is_unnamed else names)

    @property
    def risks(self) -> list[str]:
        lost = self.nullable if self.is_descending else ()
        return [f"{key} may be NULL, and a cursor would never reach those rows." for key in lost]

    def query(self, paged: Any, last: Sequence[str], more_results: str = "") -> str:
        has_or = len(split_at("OR", [*tokens(paged.where)])) > 1
        tests = [f"({paged.where})" if has_or else paged.where] if paged.where else []
        if last:
            row = "({})" if len(last) > 1 else "{}"
            sides = (row.format(", ".join(side)) for side in (self.keys, last))
            tests.append((" < " if self.is_descending else " > ").join(sides))
        where = f" WHERE {' AND '.join(tests)}" if tests else ""
        order = ", ".join(f"{key} DESC" if self.is_descending else key for key in self.keys)
        rows = f"{paged.results}{more_results} FROM {paged.source}{where}"
        return f"{rows} ORDER BY {order} LIMIT {paged.limit}"


def cursor_for(db: sqlite3.Connection, number: int, sql: str, plan: QueryPlan) -> Cursor | None:
    """None unless it is sorted, in one direction, by columns of the first table that it reads."""
    if table_written_by(sql) or not (paged := _paged(sql)):
        return None
    table, *rest = source = [*tokens(paged.source)]
    alias = next((token for token in rest[:2] if token.syntax != "AS"), NOTHING)
    alias = alias if is_name(alias) and not alias.syntax else table
    is_join = any(token.syntax in ("JOIN", ",") for token in source)
    read = [step for step in plan.steps if step.kind in ("scan", "search")]
    if is_join and any(not alias.is_named(s.name) and s.constraints != ("rowid=?",) for s in read):
        return None  # a row could come twice, and a page end between the two
    columns = {folded(row[1]): row for row in ask(db, f"PRAGMA table_xinfo({table.text})")}
    terms = split_at(",", [*tokens(paged.order)]) if paged.order else []
    directions = {term[-1].syntax == "DESC" for term in terms}
    names = []
    for term in terms:
        *prefix, name = term[:-1] if term[-1].syntax in ("ASC", "DESC") else term
        if prefix and not (len(prefix) == 2 and prefix[0].is_named(alias.name)):
            return None
        names.append(folded(name.name))
    if len(directions) > 1 or not columns or not {*names} <= {*columns, *_ROWIDS}:
        return None
    names += _tie_breakers(db, table.text, columns, names)
    qualifier = f"{alias.text}." if is_join else ""
    keys = {n: qualifier + (identifier(columns[n][1]) if n in columns else "rowid") for n in names}
    nullable = (keys[n] for n in keys if n in columns and not (columns[n][3] or columns[n][5]))
    return Cursor(
        number, without_comments(sql), (*keys.values(),), True in directions, (*nullable,)
    )


def _tie_breakers(
    db: sqlite3.Connection, table: str, columns: dict[str, Any], names: list[str]
) -> list[str]:
    primary = sorted((name for name in columns if columns[name][5]), key=lambda n: columns[n][5])
    if any(name not in columns for name in names) or (primary and {*primary} <= {*names}):
        return []
    for _, index, _, origin, _ in ask(db, f"PRAGMA index_list({table})"):
        if origin == "pk" and ask(db, f"PRAGMA index_xinfo({identifier(index)})")[-1][1] == -1:
            return ["ROWID"]  # which every index ends with, as it does not with this key
    return [name for name in primary if name not in names] or ["ROWID"]


class Walk:
    """In a replay, remembers where each page ended, as the rewritten program would."""

    def __init__(self, cursor: Cursor) -> None:
        self.cursor, self.jumps = cursor, 0
        self._ends: dict[object, tuple[Any, ...]] = {}  # by the query, and the next page's offset

    def page(
        self, db: sqlite3.Connection, sql: str, values: Any, *, only_plans: bool
    ) -> tuple[str, Any]:
        """What to run in its place. A page that follows no other stays as it is."""
        text, named = _with_names(sql, values)
        if not (paged := _paged(text)):
            return sql, values
        offset, limit = ask(db, f"SELECT {paged.offset} + 0, {paged.limit} + 0", named)[0]
        *query, _limit = tokens(self.cursor.query(paged, ()))
        used = [named.get(token.text[1:]) for token in query if token.kind == "parameter"]
        walk, keys = (paged.source, paged.where, *used), self.cursor.keys
        last = (None,) * len(keys) if only_plans else self._ends.get((walk, offset), ())
        if offset and not last:
            self.jumps += 1
            return sql, values
        after = {f"workbench_last{n}": value for n, value in enumerate(last)}
        marks, named = [f":{name}" for name in after], named | after
        if not only_plans:
            rows = ask(db, self.cursor.query(paged, marks, f", {', '.join(keys)}"), named)
            end = rows[-1][-len(keys) :] if rows else last
            for step in {len(rows), limit} - {0}:
                self._ends[walk, offset + step] = end
        return self.cursor.query(paged, marks), named


def _with_names(sql: str, values: Any) -> tuple[str, dict[str, Any]]:
    """So that a parameter can be removed or added, and the others keep their values."""
    if isinstance(values, dict):
        return sql, values
    numbers: dict[object, int] = {}
    changes, highest = [], 0
    for token in (token for token in tokens(sql) if token.kind == "parameter"):
        given = int(token.text[1:] or 0) if token.text[0] == "?" else numbers.get(token.text)
        number = numbers[token.text] = given or highest + 1
        highest = max(highest, number)
        changes.append((token, f":p{number}"))
    return replaced(sql, changes), {f"p{n}": value for n, value in enumerate(values, 1)}
