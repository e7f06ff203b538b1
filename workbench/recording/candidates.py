"""Indexes that might serve one statement, as SQLite's planner sees them."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, pairwise
from typing import Any, TypeVar

from workbench.recording.replica import FAULTS, ask, stay_in_the_copy
from workbench.sqlite.plan import QueryPlan, Step
from workbench.sqlite.statements import DATE_FUNCTIONS, is_name, parenthesised
from workbench.sqlite.text import NOTHING, Token, folded, identifier, replaced, split_script, tokens

_TRIED, _UNUSED = "workbench_tried", Step("")
_SCHEMA = "SELECT type, name, tbl_name, sql FROM sqlite_master WHERE sql NOT NULL ORDER BY rowid"
_WIDEST, _MOST_STATES = 5, 12
_FEW_ROWS, _USUAL_ROWS, _MANY_ROWS = 10**3, 2**20, 10**12
_MOST_OF_A_KIND = 16  # columns, expressions, sorts or tests, since each is planned many times
_LONGEST_EXPRESSION, _LONGEST_STATE = 48, 32  # in tokens, and in characters
_ENDS_A_SORT = ("LIMIT", "HAVING", "ORDER", "FROM", "UNION", "EXCEPT", "INTERSECT", ";", ")")

T = TypeVar("T")


@dataclass(frozen=True)
class Index:
    table: str
    keys: tuple[str, ...]  # as SQL: columns or expressions, with their collation and direction
    where: str = ""

    def sql(self, name: str) -> str:
        where = f" WHERE {self.where}" if self.where else ""
        on = f"{identifier(self.table)}({', '.join(self.keys)})"
        return f"CREATE INDEX {identifier(name)} ON {on}{where}"


@dataclass(frozen=True)
class Trial:
    """What a query's plan comes to, with the indexes that were tried."""

    plan: QueryPlan

    @property
    def scans(self) -> int:
        """A search of nothing is how `min` and `max` read a whole table."""
        return len(self.plan.scans) + sum(
            step.is_automatic or not (step.index or step.constraints or step.is_virtual)
            for step in self.plan.steps
            if step.kind == "search"
        )

    @property
    def sorts(self) -> float:
        return sum(0.5 if step.is_partial_sort else 1 for step in self.plan.sorts)

    @property
    def terms(self) -> int:
        return sum(_terms(step) for step in self.plan.steps if not step.is_automatic)

    @property
    def use(self) -> Step:
        """The step that reads the index which was tried."""
        return next((step for step in self.plan.steps if step.index.startswith(_TRIED)), _UNUSED)

    @property
    def is_used(self) -> bool:
        return self.use is not _UNUSED

    def improves_on(self, other: "Trial") -> bool:
        return self.scans < other.scans or self.sorts < other.sorts or self.terms > other.terms


def _terms(step: Step) -> int:
    return sum(constraint.count("?") for constraint in step.constraints)


class Planner:
    """An empty copy of a schema, in which SQLite says what an index would do for a query."""

    def __init__(self, real: sqlite3.Connection, *, with_indexes: bool) -> None:
        self._db = db = sqlite3.connect(":memory:", isolation_level=None, cached_statements=0)
        self.schema = ask(real, _SCHEMA)
        # Ours stand in for the program's, so that its statements can be prepared.
        for name, is_builtin, *_ in ask(real, "PRAGMA function_list"):
            if not is_builtin and name not in ("match", "rank", *DATE_FUNCTIONS):
                db.create_function(name, -1, lambda *_: None)
        for _, name in ask(real, "PRAGMA collation_list"):
            if name.upper() not in ("BINARY", "NOCASE", "RTRIM"):
                db.create_collation(name, lambda *_: 0)
        db.set_authorizer(stay_in_the_copy)
        for kind, _name, _table, sql in self.schema:
            if with_indexes or kind != "index":
                with suppress(sqlite3.Error):  # a virtual table has made its own tables, say
                    db.execute(sql)

    def close(self) -> None:
        self._db.close()

    def columns_read(self, sql: str, values: Any) -> dict[str, list[str]]:
        read: defaultdict[str, dict[str, None]] = defaultdict(dict)

        def note(action: int, table: str | None, column: str | None, *_: object) -> int:
            if action == sqlite3.SQLITE_READ and table and column and column != "ROWID":
                read[table][identifier(column)] = None
            return stay_in_the_copy(action, table, column)

        self._db.set_authorizer(note)
        self.trial(sql, values)
        self._db.set_authorizer(stay_in_the_copy)
        return {table: list(columns) for table, columns in read.items()}

    def assume(self, table: str, rows: int) -> None:
        """The planner takes every other table to hold about a million rows."""
        self._db.execute("ANALYZE sqlite_master")
        self._db.execute("DELETE FROM sqlite_stat1")
        self._db.execute("INSERT INTO sqlite_stat1 VALUES (?, NULL, ?)", (table, str(rows)))
        self._db.execute("PRAGMA writable_schema = RESET")

    def choice_among(self, sql: str, values: Any, indexes: list[Index]) -> tuple[Index, ...]:
        steps = self.trial(sql, values, *indexes).plan.steps
        searched = {step.index for step in steps if step.constraints}
        return tuple(each for n, each in enumerate(indexes) if f"{_TRIED}_{n}_" in searched)

    def trial(self, sql: str, values: Any, *indexes: Index) -> Trial:
        """It has no steps if SQLite refuses an index or the statement."""
        self._db.execute("BEGIN")
        try:
            for n, index in enumerate(indexes):
                self._db.execute(index.sql(f"{_TRIED}_{n}_"))
            return Trial(QueryPlan.explain(self._db, sql, values))
        except FAULTS:
            return Trial(QueryPlan())
        finally:
            self._db.rollback()


@dataclass
class _Query:
    sql: str
    values: Any
    is_page_bound: bool
    found: list[Token]  # with the definitions of the views that it reads, and no table prefixes

    def ahead(self, count: int) -> Iterator[list[Token]]:
        """Each token, with those that follow it."""
        padded = [*self.found, *[NOTHING] * count]
        return (padded[start : start + count] for start in range(len(self.found)))

    @cached_property
    def filtering(self) -> set[str]:
        """The names outside its lists of results, where a key would be of use."""
        names, is_listing = set(), False
        for token in self.found:
            if token.syntax in ("SELECT", "SET", "RETURNING", "FROM", "WHERE", "BY"):
                is_listing = token.syntax in ("SELECT", "SET", "RETURNING")
            elif not is_listing:
                names.add(folded(token.name))
        return names

    @cached_property
    def expressions(self) -> list[list[Token]]:
        """Arrows and calls, with whatever is nested in them."""
        found = []
        for first, second, *rest in self.ahead(_LONGEST_EXPRESSION):
            is_call = first.kind == "word" and first.syntax in ("", "REPLACE", "CAST")
            if second.syntax in ("->", "->>") and rest[0].kind in ("string", "number"):
                found.append([first, second, rest[0]])
            elif is_call and second.syntax == "(" and (inside := parenthesised([second, *rest])[0]):
                found.append([first, second, *rest[: len(inside) + 1]])
        return found

    @cached_property
    def sorts(self) -> list[list[tuple[Token, str, bool]]]:
        """In each, the terms that start with a name: it, its collation, and whether it falls."""
        found, depth = list[list[tuple[Token, str, bool]]](), 0
        open_at: dict[int, list[tuple[Token, str, bool]]] = {}
        for token, name, *rest in self.ahead(5):
            if token.syntax in _ENDS_A_SORT:
                open_at.pop(depth, None)
            depth += (token.syntax == "(") - (token.syntax == ")")
            if token.syntax in ("BY", "DISTINCT"):
                open_at[depth] = []
                found.append(open_at[depth])
            if token.syntax in ("BY", "DISTINCT", ",") and depth in open_at and is_name(name):
                collation = f" COLLATE {rest[1].text}" if rest[0].syntax == "COLLATE" else ""
                open_at[depth].append(
                    (name, collation, rest[2 if collation else 0].syntax == "DESC")
                )
        return found

    @cached_property
    def tests(self) -> list[tuple[Token, str]]:
        """Names that are compared with NULL, or with what could be a state."""
        found = []
        for name, sign, value, last in self.ahead(4):
            if (sign.syntax, value.syntax) == ("IS", "NULL"):
                found.append((name, "IS NULL"))
            elif (sign.syntax, value.syntax, last.syntax) == ("IS", "NOT", "NULL"):
                found.append((name, "IS NOT NULL"))
            elif sign.syntax in ("=", "!=", "<>") and _could_be_a_state(value):
                found.append((name, f"{sign.text} {value.text}"))
        return found


def _could_be_a_state(token: Token) -> bool:
    if token.kind == "number":
        return token.text.isdigit() and len(token.text) <= 2
    is_short = token.kind == "string" and 0 < len(token.name) <= _LONGEST_STATE
    return is_short and all(each.isalnum() or each in "_.-" for each in token.name)


def _without_prefixes(sql: str) -> list[Token]:
    pairs = pairwise([*tokens(sql), NOTHING])
    return [token for token, after in pairs if "." not in (token.syntax, after.syntax)]


def _few(found: Iterable[T]) -> list[T]:
    return list(islice(dict.fromkeys(found), _MOST_OF_A_KIND))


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
        queries = [(sql, values), *_caused_by_writing(db, actual, written)]
        found: list[tuple[Index, ...]] = []
        views = {name: body for kind, name, _, body in actual.schema if kind == "view"}
        for text, bound in queries:
            names = {folded(token.name) for token in tokens(text)}
            read_views = [body for name, body in views.items() if folded(name) in names]
            whole = _without_prefixes("\n;".join([text, *read_views]))
            query = _Query(text, bound, is_page_bound, whole)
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
            for each in split_script(_body_of(sql)):
                yield each, {"row": 0}
        for parent, columns in foreign_keys_of(db, name) if kind == "table" else ():
            if parent.lower() == written.lower():
                points_to_it = " AND ".join(f"{identifier(column)} = :row" for column in columns)
                yield f"SELECT 1 FROM {identifier(name)} WHERE {points_to_it}", {"row": 0}


def _body_of(trigger: str) -> str:
    """Its statements, with a parameter in the place of each column of the old and the new row."""
    found = list(tokens(trigger))
    changes = []
    for row, dot, column in zip(found, found[1:], found[2:], strict=False):
        if dot.syntax == "." and (row.is_named("NEW") or row.is_named("OLD")):
            changes += [(row, ""), (dot, ""), (column, ":row")]
    text = replaced(trigger, changes)
    return text[next(token.end for token in tokens(text) if token.syntax == "BEGIN") :]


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
        now = self.actual.trial(self.query.sql, self.query.values)
        useful = [
            index
            for index in (Index(self.name, keys) for keys in self._key_lists())
            if (trial := self._planned(index)).is_used and trial.improves_on(now)
        ]
        yield from useful
        for index in useful:
            yield from self._guarded(index)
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
        found = [Index(self.name, (column,)) for column in self._key_columns]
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
        trials = {key: self._alone(key) for key in self._keys()}
        uses = {key: trial.use.constraints for key, trial in trials.items() if trial.is_used}
        equal = [key for key, terms in uses.items() if terms and terms[-1].endswith("=?")]
        ranged = [key for key in uses if any(term.endswith(("<?", ">?")) for term in uses[key])]
        walked = [key for key in uses if key not in equal + ranged]
        # A column that only joins another table may not be known when this one is searched.
        heads = [tuple(equal), *(tuple(k for k in equal if k != left) for left in equal[:3])]
        tails = [*self._sort_lists(), *((key,) for key in ranged + walked), ()]
        for head in dict.fromkeys([*heads, *((key,) for key in equal), ()]):
            for tail in tails:
                keys = (*head, *(key for key in tail if key.removesuffix(" DESC") not in head))
                if keys and len(keys) <= _WIDEST and self._needs_its_last(keys):
                    yield keys

    @cached_property
    def _by_name(self) -> dict[str, str]:
        return {folded(next(tokens(column)).name): column for column in self.columns}

    @cached_property
    def _key_columns(self) -> list[str]:
        if len(self.columns) <= _MOST_OF_A_KIND:
            return self.columns
        names = sorted(self._by_name, key=lambda name: name not in self.query.filtering)
        return _few(self._by_name[name] for name in names)

    def _keys(self) -> Iterator[str]:
        yield from self._key_columns
        if any(each.syntax == "LIKE" or each.is_named("NOCASE") for each in self.query.found):
            yield from (
                f"{c} COLLATE NOCASE" for c in self._key_columns if not self._alone(c).terms
            )
        yield from self._expressions

    @cached_property
    def _expressions(self) -> list[str]:
        # Conditions come after results, so the last ones are the likeliest keys.
        return _few(filter(None, map(self._as_key, reversed(self.query.expressions))))[::-1]

    def _as_key(self, expression: list[Token]) -> str:
        """Nothing, unless it is made of this table's columns and of constants."""
        text, has_column = "", False
        for before, token, after in zip(
            [NOTHING, *expression], expression, [*expression[1:], NOTHING], strict=False
        ):
            column = "" if after.syntax == "(" or before.syntax == "AS" else self._column(token)
            is_other = is_name(token) and not (column or token.syntax) and after.syntax != "("
            if token.kind == "parameter" or (is_other and before.syntax not in ("AS", "COLLATE")):
                return ""
            is_joined = token.syntax in (",", ")") or (token.syntax == "(" and is_name(before))
            text += ("" if is_joined or before.syntax == "(" else " ") + (column or token.text)
            has_column |= bool(column)
        return text.strip() if has_column else ""

    def _sort_lists(self) -> Iterator[tuple[str, ...]]:
        for listed in self.query.sorts[-_MOST_OF_A_KIND:]:
            terms = [
                (column + collation, falls)
                for name, collation, falls in listed
                if (column := self._column(name))
            ]
            # An index is read backwards as well, so only a change of direction needs saying.
            is_mixed = len({falls for _, falls in terms}) > 1
            keys = tuple(key + (" DESC" if falls and is_mixed else "") for key, falls in terms)
            yield from (keys, keys[:-1])  # the last is often the rowid, which ends every index

    def _needs_its_last(self, keys: tuple[str, ...]) -> bool:
        whole, shorter = self._alone(*keys), self._alone(*keys[:-1])
        is_narrower = _terms(whole.use) > _terms(shorter.use)
        return is_narrower or (whole.is_used and whole.improves_on(shorter))

    def _covering(self, index: Index) -> Iterator[Index]:
        if len(self.columns) > _WIDEST + 1:
            return
        held = {key.removesuffix(" DESC") for key in index.keys}
        wider = replace(index, keys=(*index.keys, *(c for c in self.columns if c not in held)))
        for column in wider.keys[len(index.keys) :]:  # the row's id is in every index already
            without = replace(wider, keys=tuple(key for key in wider.keys if key != column))
            wider = without if self._planned(without).use.is_covering else wider
        covers = len(wider.keys) <= _WIDEST and self._planned(wider).use.is_covering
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

    def _guarded(self, index: Index) -> Iterator[Index]:
        """A query that only reads valid JSON can use an index that only holds that."""
        for key in self._expressions:
            guarded = replace(index, where=key)
            is_guard = key.lower().startswith("json_valid(") and key not in index.keys
            if is_guard and self._planned(guarded).is_used:
                yield guarded

    def _partial(self, index: Index) -> Iterator[Index]:
        tests = ((self._column(name), test) for name, test in self.query.tests)
        for column, test in _few(each for each in tests if each[0]):
            if test.startswith("IS") or self._holds_a_state(column):
                is_constant = test.startswith("=") or test == "IS NULL"
                keys = tuple(key for key in index.keys if key != column or not is_constant)
                partial = Index(self.name, keys or (column,), f"{column} {test}")
                if self._planned(partial).is_used:
                    yield partial

    def _holds_a_state(self, column: str) -> bool:
        """An index for one customer's rows would fit this recording and nothing else."""
        states = f"SELECT DISTINCT {column} FROM {identifier(self.name)} LIMIT {_MOST_STATES + 1}"
        return len(ask(self.db, states)) <= _MOST_STATES

    def _column(self, token: Token) -> str:
        return self._by_name.get(folded(token.name), "") if is_name(token) else ""

    def _alone(self, *keys: str) -> Trial:
        indexes = [Index(self.name, keys)] if keys else []
        return self.bare.trial(self.query.sql, self.query.values, *indexes)

    def _planned(self, index: Index) -> Trial:
        return self.actual.trial(self.query.sql, self.query.values, index)
