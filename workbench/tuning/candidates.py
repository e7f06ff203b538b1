"""Indexes that might serve one statement. A replay says whether they are worth having."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from workbench.probes.sqlite.statements import split_script
from workbench.tuning.planner import Index, Plan, Planner
from workbench.tuning.sqltext import (
    NAME,
    QUALIFIED,
    identifier,
    mentions,
    unquoted,
    without_comments,
)
from workbench.tuning.tape import ask

_WIDEST, _MOST_STATES = 5, 12
_FEW_ROWS, _USUAL_ROWS, _MANY_ROWS = 10**3, 2**20, 10**12
_LITERAL = r"(?:'(?:[^']|'')*'|-?\d+)"
_CALL = re.compile(rf"\b(\w+)\s*\(\s*{QUALIFIED}((?:\s*,\s*{_LITERAL})*)\s*\)")
_ARROW = re.compile(rf"{QUALIFIED}\s*(->>?)\s*({_LITERAL})")
_SORTED_BY = re.compile(
    r"\b(?:ORDER\s+BY|GROUP\s+BY|PARTITION\s+BY|DISTINCT)\b"
    r"((?:\([^()]*\)|(?!\b(?:LIMIT|HAVING|ORDER|FROM|UNION)\b)[^();])+)",
    re.IGNORECASE,
)
_SORT_TERM = re.compile(rf"(?:^|,)\s*{QUALIFIED}(\s+COLLATE\s+\w+)?(\s+DESC\b)?", re.IGNORECASE)
_STATE = re.compile(
    rf"{QUALIFIED}\s*(?:(IS\s+(?:NOT\s+)?NULL)|(=|!=|<>)\s*('[\w.-]{{1,32}}'|\d{{1,2}}\b))",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class _Query:
    sql: str
    values: Any
    is_page_bound: bool
    text: str  # with the definitions of the views that it reads


def candidates_for(
    db: sqlite3.Connection, sql: str, values: Any, written: str, *, is_page_bound: bool
) -> list[tuple[Index, ...]]:
    """Single indexes, and sets that a join needs together.

    `written` is the table that it writes, whose triggers and foreign keys run queries too.
    """
    with (
        closing(Planner(db, with_indexes=False)) as bare,
        closing(Planner(db, with_indexes=True)) as actual,
    ):
        queries = [(without_comments(sql), values), *_caused_by_writing(db, actual, written)]
        found: list[tuple[Index, ...]] = []
        views = {name: body for kind, name, _, body in actual.schema if kind == "view"}
        for text, bound in queries:
            read_views = [body for name, body in views.items() if mentions(text, name)]
            query = _Query(text, bound, is_page_bound, ";".join([text, *read_views]))
            read = bare.columns_read(query.sql, query.values)
            tables = [_Table(db, bare, actual, query, *each) for each in read.items()]
            offered = [*dict.fromkeys(key for table in tables for key in table.in_any_order())]
            together = actual.choice_among(query.sql, query.values, offered)
            found += filter(None, [together, *((index,) for index in together)])
            found += ((index,) for table in tables for index in table.candidates())
        return list(dict.fromkeys(found))


def foreign_keys_of(db: sqlite3.Connection, table: str) -> list[tuple[str, list[str]]]:
    """Each one's parent table, and the columns that point to it."""
    keys: dict[int, tuple[str, list[str]]] = {}
    for number, _, parent, column, *_ in ask(db, f"PRAGMA foreign_key_list({identifier(table)})"):
        keys.setdefault(number, (parent, []))[1].append(column)
    return list(keys.values())


def _caused_by_writing(
    db: sqlite3.Connection, planner: Planner, written: str
) -> Iterator[tuple[str, Any]]:
    for kind, name, table, sql in planner.schema if written else ():
        if kind == "trigger" and table.lower() == written.lower():
            body = re.split(r"(?i)\bBEGIN\b", without_comments(sql), maxsplit=1)[1]
            for each in split_script(re.sub(rf"(?i)\b(NEW|OLD)\s*\.\s*{NAME}", ":row", body)):
                yield each, {"row": 0}
        for parent, columns in foreign_keys_of(db, name) if kind == "table" else ():
            if parent.lower() == written.lower():
                points_to_it = " AND ".join(f"{identifier(column)} = :row" for column in columns)
                yield f"SELECT 1 FROM {identifier(name)} WHERE {points_to_it}", {"row": 0}


@dataclass
class _Table:
    """One table of one query. Without its indexes, the planner shows which keys it could use."""

    db: sqlite3.Connection
    bare: Planner
    actual: Planner
    query: _Query
    name: str
    columns: list[str]

    def candidates(self) -> Iterator[Index]:
        now = self.actual.plan(self.query.sql, self.query.values)
        useful = [
            index
            for index in (Index(self.name, keys) for keys in self._key_lists())
            if (plan := self._planned(index)).use and plan.improves_on(now)
        ]
        yield from useful
        for index in sorted(useful, key=lambda each: -len(each.keys))[:2]:
            yield from self._covering(index)
            yield from self._partial(index)
        if now.scans and not useful:
            yield from self._partial(Index(self.name, tuple(self.columns[:1])))
            if self.query.is_page_bound:  # a narrow copy of a wide table is quicker to scan
                yield from self._covering(Index(self.name, ()))

    def in_any_order(self) -> list[Index]:
        """A join reads a small table first and a large one last, by different keys."""
        # In an OR or a chain of joins, no column shows its use until the others have indexes.
        found = [Index(self.name, (column,)) for column in self.columns]
        for rows in (_FEW_ROWS, _MANY_ROWS, _USUAL_ROWS):
            self.bare.assume(self.name, rows)
            found += [Index(self.name, keys) for keys in self._key_lists()]
        return [index for index in found if not self._begins_an_index(index.keys)]

    def _begins_an_index(self, keys: tuple[str, ...]) -> bool:
        for _, name, _, _, is_partial in ask(
            self.db, f"PRAGMA index_list({identifier(self.name)})"
        ):
            held = [
                identifier(row[2] or "")
                for row in ask(self.db, f"PRAGMA index_info({identifier(name)})")
            ]
            if not is_partial and tuple(held[: len(keys)]) == keys:
                return True
        return False

    def _key_lists(self) -> Iterator[tuple[str, ...]]:
        uses = {key: self._alone(key).use for key in self._keys()}
        equal = [key for key, use in uses.items() if use.endswith("=?)")]
        ranged = [key for key, use in uses.items() if re.search(r"[<>]\?", use)]
        walked = [key for key, use in uses.items() if use and key not in equal + ranged]
        # A column that only joins another table may not be known when this one is searched.
        heads = [tuple(equal), *(tuple(k for k in equal if k != left) for left in equal[:3])]
        tails = [*self._sort_lists(), *((key,) for key in ranged + walked), ()]
        for head in dict.fromkeys([*heads, *((key,) for key in equal), ()]):
            for tail in tails:
                keys = (*head, *(key for key in tail if key.removesuffix(" DESC") not in head))
                if keys and len(keys) <= _WIDEST and self._needs_its_last(keys):
                    yield keys

    def _keys(self) -> Iterator[str]:
        yield from self.columns
        if re.search(r"\b(NOCASE|LIKE)\b", self.query.text, re.IGNORECASE):
            yield from (f"{c} COLLATE NOCASE" for c in self.columns if not self._alone(c).terms)
        for function, name, rest in _CALL.findall(self.query.text):
            if column := self._column(name):
                yield f"{function}({column}{rest})"
        for name, arrow, path in _ARROW.findall(self.query.text):
            if column := self._column(name):
                yield f"{column} {arrow} {path}"

    def _sort_lists(self) -> Iterator[tuple[str, ...]]:
        for listed in _SORTED_BY.findall(self.query.text):
            terms = [
                (column + collation, bool(falls))
                for name, collation, falls in _SORT_TERM.findall(listed)
                if (column := self._column(name))
            ]
            # An index is read backwards as well, so only a change of direction needs saying.
            is_mixed = len({falls for _, falls in terms}) > 1
            yield tuple(key + (" DESC" if falls and is_mixed else "") for key, falls in terms)

    def _needs_its_last(self, keys: tuple[str, ...]) -> bool:
        whole, shorter = self._alone(*keys), self._alone(*keys[:-1])
        is_narrower = whole.use.count("?") > shorter.use.count("?")
        return is_narrower or (bool(whole.use) and whole.improves_on(shorter))

    def _covering(self, index: Index) -> Iterator[Index]:
        held = {key.removesuffix(" DESC") for key in index.keys}
        wider = replace(index, keys=(*index.keys, *(c for c in self.columns if c not in held)))
        for column in wider.keys[len(index.keys) :]:  # the row's id is in every index already
            without = replace(wider, keys=tuple(key for key in wider.keys if key != column))
            wider = without if "COVERING" in self._planned(without).use else wider
        covers = len(wider.keys) <= _WIDEST and "COVERING" in self._planned(wider).use
        if covers and not self._is_most_of_a_row(wider.keys[len(index.keys) :]):
            yield wider

    def _is_most_of_a_row(self, columns: tuple[str, ...]) -> bool:
        """An index that held them would be a second copy of the table."""
        table = identifier(self.name)
        every = [identifier(row[1]) for row in ask(self.db, f"PRAGMA table_xinfo({table})")]
        sizes = ", ".join(f"total(length({column}))" for column in every)
        [sample] = ask(self.db, f"SELECT {sizes} FROM (SELECT * FROM {table} LIMIT 1000)")
        held = sum(size for column, size in zip(every, sample, strict=True) if column in columns)
        return bool(held > sum(sample) / 2)

    def _partial(self, index: Index) -> Iterator[Index]:
        for name, null_test, sign, literal in _STATE.findall(self.query.text):
            if (column := self._column(name)) and (null_test or self._holds_a_state(column)):
                test = " ".join(null_test.upper().split()) or f"{sign} {literal}"
                is_constant = sign == "=" or test == "IS NULL"
                keys = tuple(key for key in index.keys if key != column or not is_constant)
                partial = Index(self.name, keys or (column,), f"{column} {test}")
                if self._planned(partial).use:
                    yield partial

    def _holds_a_state(self, column: str) -> bool:
        """An index for one customer's rows would fit this recording and nothing else."""
        states = f"SELECT DISTINCT {column} FROM {identifier(self.name)} LIMIT {_MOST_STATES + 1}"
        return len(ask(self.db, states)) <= _MOST_STATES

    def _column(self, name: str) -> str:
        wanted = unquoted(name).lower()
        return next((each for each in self.columns if unquoted(each).lower() == wanted), "")

    def _alone(self, *keys: str) -> Plan:
        indexes = [Index(self.name, keys)] if keys else []
        return self.bare.plan(self.query.sql, self.query.values, *indexes)

    def _planned(self, index: Index) -> Plan:
        return self.actual.plan(self.query.sql, self.query.values, index)
