"""What a change could break in code that was not recorded, read from the schema that it leaves.

A replay cannot show that an index is unneeded, or that no later row will be refused. So a drop
needs another index that does all its work, and an expression needs to be one that cannot fail.
"""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.recording.replica import ask
from workbench.sqlite.statements import (
    comparable,
    indexes_named_by,
    is_name,
    parenthesised,
    split_at,
)
from workbench.sqlite.text import NOTHING, Token, folded, identifier, tokens

# They give an answer for any value. `abs` overflows, and the date functions refuse 'now'.
_NEVER_FAIL = frozenset(
    """CHAR COALESCE HEX IFNULL IIF INSTR JSON_VALID LENGTH LIKELIHOOD LIKELY LOWER LTRIM MAX MIN
    NULLIF OCTET_LENGTH QUOTE REPLACE ROUND RTRIM SIGN SUBSTR SUBSTRING TRIM TYPEOF UNICODE UNLIKELY
    UPPER""".split()
)
_READ_JSON = ("JSON_EXTRACT", "JSON_TYPE", "JSON_ARRAY_LENGTH")
_READ_DATES = ("DATE", "TIME", "DATETIME", "JULIANDAY", "UNIXEPOCH", "STRFTIME", "TIMEDIFF")
_ARROWS, _MATCHING = ("->", "->>"), ("LIKE", "GLOB", "REGEXP", "MATCH")
_COLLATIONS = ("BINARY", "NOCASE", "RTRIM")
_CONSTRAINTS = ("CHECK", "UNIQUE", "PRIMARY", "REFERENCES")
_PATH = re.compile(r'\$(?:\.(?:[\w-]++|"[^"]++")|\[(?:\d++|#-\d++)\])*+|\w+')
_ROWID = ("rowid",)

_Rows = tuple[tuple[str, str, str], ...]  # type, name and SQL of a table and all that is on it


class Key(NamedTuple):
    what: tuple[str, ...]  # a column or an expression, in comparable tokens
    collation: str
    is_descending: bool


@dataclass(frozen=True)
class StoredIndex:
    name: str
    keys: tuple[Key, ...]  # those that were declared, and then the row's own key
    declared: int
    is_unique: bool
    condition: tuple[str, ...]
    sql: str  # none if a constraint made it

    def terms(self) -> Iterator[str]:
        """Its keys, as SQL."""
        for term, key in zip(_parts_of(self.sql)[0], self.keys, strict=False):
            yield self.sql[term[0].start : term[-1].end] + (" DESC" if key.is_descending else "")


@dataclass(frozen=True)
class Table:
    """Or a view."""

    name: str
    sql: str
    columns: frozenset[str]
    indexes: dict[str, StoredIndex]  # by folded name
    triggers: dict[str, str]
    names: tuple[str, ...]  # of its columns, as they were declared
    rowid: str  # the column that is its rowid, if one is; folded

    def definitions(self) -> dict[tuple[str, ...], list[Token]]:
        """Each column and constraint, and the options that follow them."""
        found = list(tokens(self.sql))
        inside, options = parenthesised(found) if found[1].syntax != "VIEW" else ([], [])
        parts = filter(None, [*split_at(",", inside), options])
        return {self.comparable(part): part for part in parts}

    def comparable(self, found: Sequence[Token]) -> tuple[str, ...]:
        """Double quotes around what is no column make a string, whose case matters."""
        return tuple(
            each.text
            if each.kind == "quoted" and folded(each.name) not in self.columns
            else comparable(each)
            for each in found
        )

    def twin_of(self, index: StoredIndex, apart_from: str = "") -> str:
        """An index here that serves every query, and refuses every row, that `index` could.

        To start with the same columns is not enough: `(a)` also yields each `a` in rowid order.
        """
        has_policy = any(token.syntax == "CONFLICT" for token in tokens(self.sql))
        for other in self.indexes.values():
            sorts_alike = other.keys[: len(index.keys)] == index.keys
            refuses_alike = other.is_unique and other.declared == index.declared and not has_policy
            if (
                other.name != apart_from
                and sorts_alike
                and other.condition == index.condition
                and (refuses_alike or not index.is_unique)
            ):
                return other.name
        return ""

    def extends(self, index: StoredIndex, was: "Table") -> bool:
        """Whether a new index has all its keys after some others, and no constraint needs it."""
        first = f'"{index.keys[0].what[0]}'
        points = any("REFERENCES" in each and first in each for each in self.definitions())
        return not (index.is_unique or points) and any(
            other.keys[-len(index.keys) :] == index.keys and other.condition == index.condition
            for name, other in self.indexes.items()
            if name not in was.indexes
        )


@dataclass
class Schema:
    """Each table in every form that it had while a program ran. The latest comes last."""

    known: dict[_Rows, Table] = field(default_factory=dict)  # which replays may share
    tables: dict[tuple[str, str, str], dict[_Rows, Table]] = field(default_factory=dict)

    def read(self, database: str, db: sqlite3.Connection) -> None:
        with suppress(sqlite3.Error):  # it is no database, as the program will find
            for _, part, _ in ask(db, "PRAGMA database_list"):
                grouped = defaultdict(list)
                query = f"SELECT tbl_name, type, name, sql FROM {identifier(part)}.sqlite_master"
                for table, kind, name, sql in ask(db, f"{query} WHERE sql NOT NULL"):
                    grouped[folded(table)].append((kind, name, sql))
                for table, listed in grouped.items():
                    if (rows := tuple(listed)) not in self.known:
                        self.known[rows] = _described(db, identifier(part), rows)
                    forms = self.tables.setdefault((database, part, table), {})
                    forms.pop(rows, None)
                    forms[rows] = self.known[rows]

    def latest(self) -> dict[tuple[str, str, str], Table]:
        return {key: next(reversed(forms.values())) for key, forms in self.tables.items()}

    def every_form(self) -> Iterator[Table]:
        return (table for forms in self.tables.values() for table in forms.values())

    def names(self) -> set[str]:
        """Folded."""
        return {
            name
            for table in self.every_form()
            for name in (folded(table.name), *table.columns, *table.indexes)
        }

    def required_indexes(self) -> set[str]:
        texts = {sql for each in self.every_form() for sql in (each.sql, *each.triggers.values())}
        return {name for sql in texts for name in indexes_named_by(sql)}


def _described(db: sqlite3.Connection, part: str, rows: _Rows) -> Table:
    kind, name, sql = min(rows, key=lambda row: row[0] in ("index", "trigger"))
    columns = []
    with suppress(sqlite3.Error):  # a view or a virtual table may need what the replay lacks
        columns = ask(db, f"PRAGMA {part}.table_xinfo({identifier(name)})")
    triggers = {name: sql for kind, name, sql in rows if kind == "trigger"}
    listed = ask(db, f"PRAGMA {part}.index_list({identifier(name)})") if kind == "table" else []
    has_own_key = any(origin == "pk" for _, _, _, origin, _ in listed)
    rowids = {-1} | {row[0] for row in columns if row[5] and not has_own_key}
    names = tuple(row[1] for row in columns)
    rowid = next((folded(row[1]) for row in columns if row[0] in rowids), "")
    table = Table(name, sql, frozenset(map(folded, names)), {}, triggers, names, rowid)
    texts = {name: sql for kind, name, sql in rows if kind == "index"}
    for _, index, is_unique, _, _ in listed:
        terms, condition = _parts_of(text := texts.get(index, ""))
        held, keys = ask(db, f"PRAGMA {part}.index_xinfo({identifier(index)})"), list[Key]()
        for place, number, column, is_descending, collation, is_declared in held:
            what: tuple[str, ...] = (folded(column),) if column else _ROWID
            if number == -2:
                what = table.comparable(terms[place])
            key = Key(_ROWID if number in rowids else what, folded(collation), bool(is_descending))
            if is_declared or key not in keys:
                keys.append(key)
        declared, where = sum(row[5] for row in held), table.comparable(condition)
        stored = StoredIndex(index, tuple(keys), declared, bool(is_unique), where, text)
        table.indexes[folded(index)] = stored
    return table


def _parts_of(index: str) -> tuple[list[list[Token]], list[Token]]:
    """Its terms, and its condition."""
    inside, rest = parenthesised(list(tokens(index)))
    terms = split_at(",", inside)
    return [t[:-1] if t and t[-1].syntax in ("ASC", "DESC") else t for t in terms], rest[1:]


def risks_of(
    before: Schema,
    after: Schema,
    required: Collection[str] = (),
    functions: Collection[str] = (),
    judged: Collection[str] = (),
) -> list[str]:
    """`required` are the indexes that statements name, and `functions` the program's own.

    `judged` are triggers whose risks are known, and indexes that were seen to mislead the planner.
    """
    risks: list[str] = []
    for key, forms in before.tables.items():
        changed = after.tables.get(key, {})
        if list(forms) == list(changed) or key[2].startswith("SQLITE_"):
            continue
        old, new = list(forms.values()), list(changed.values())
        if not new:
            risks.append(f"It drops {old[-1].name}, which other code may read.")
            continue
        risks += _losses(old, new, {*required, *after.required_indexes()}, judged)
        risks += _additions(old, new, functions, judged)
    return list(dict.fromkeys(risks))


def _losses(
    old: list[Table], new: list[Table], required: set[str], judged: Collection[str]
) -> Iterator[str]:
    was, now = old[-1], new[-1]
    ever = {name for table in new for name in table.indexes}
    lost = {name: i for table in old for name, i in table.indexes.items() if name not in ever}
    for name, index in (lost | was.indexes).items():
        if now.indexes.get(name) == index:
            continue
        if name in required:
            yield f"INDEXED BY names {index.name}, and can fail without it."
        elif not (now.twin_of(index) or (index.name in judged and now.extends(index, was))):
            work = (
                "keeps its rows unique" if index.is_unique else "serves every query that it could"
            )
            yield f"Other code may need {index.name}, and no other index {work}."
    for name in was.triggers.keys() - now.triggers.keys() - {*judged}:
        yield f"It drops the trigger {name}, which other writes may need."
    if was.sql != now.sql and was.definitions().keys() - now.definitions().keys():
        yield f"It changes a column or a constraint of {was.name}, on which other code may rely."


def _additions(
    old: list[Table], new: list[Table], functions: Collection[str], judged: Collection[str]
) -> Iterator[str]:
    indexes = {index for table in old for index in table.indexes.values()}
    triggers = {sql for table in old for sql in table.triggers.values()}
    texts = {table.sql for table in old}
    for table in new:
        refusal = f"can make later writes to {table.name} fail"
        for index in table.indexes.values():
            if index not in indexes:
                causes = _causes_in_index(index, table, old[-1], functions)
                yield from (f"{index.name} {refusal}: {cause}." for cause in causes)
        for name, sql in table.triggers.items():
            if sql not in triggers and name not in judged:
                yield f"The trigger {name} {refusal}."
        if table.sql not in texts:
            known = {definition for each in old for definition in each.definitions()}
            for found in (v for k, v in table.definitions().items() if k not in known):
                causes = _causes_in_definition(found, _checked_as_json(table), functions)
                yield from (f"A new column or option {refusal}: {cause}." for cause in causes)


def _causes_in_index(
    index: StoredIndex, table: Table, was: Table, functions: Collection[str]
) -> Iterator[str]:
    if index.is_unique and not _is_unique_already(index, was):
        yield "UNIQUE refuses a duplicate"
    for key in index.keys:
        if key.collation not in _COLLATIONS:
            yield f"only the program has the collation {key.collation}"
    (terms, condition), valid = _parts_of(index.sql), _checked_as_json(table)
    is_conjunction = not any(each.syntax in ("OR", "BETWEEN", "CASE") for each in condition)
    for test in split_at("AND", condition) if is_conjunction else [condition]:
        yield from _causes(test, valid, functions)
        valid |= _found_valid_by(test)  # SQLite stops at the first test that fails
    for term in terms:
        yield from _causes(term, valid, functions)


def _is_unique_already(index: StoredIndex, table: Table) -> bool:
    def columns(each: StoredIndex) -> set[tuple[object, str]]:
        return {(key.what, key.collation) for key in each.keys[: each.declared]}

    return (_ROWID, "BINARY") in columns(index) or any(
        other.is_unique
        and other.condition in ((), index.condition)
        and columns(other) <= columns(index)
        for other in table.indexes.values()
    )


def _causes_in_definition(
    found: list[Token], valid: set[str], functions: Collection[str]
) -> Iterator[str]:
    words = [token.syntax for token in found]
    needs_a_value = "NOT" in words and ("DEFAULT" not in words or "AS" in words)
    is_option = words[0] == "WITHOUT" or (len(found) == 1 and found[0].is_named("STRICT"))
    if needs_a_value or is_option or any(word in _CONSTRAINTS for word in words):
        yield "it is a constraint"
    if "AS" in words:
        yield from _causes(parenthesised(found[words.index("AS") :])[0], valid, functions)


def _bare(found: Sequence[Token]) -> list[Token]:
    return [token for token in found if token.syntax not in ("(", ")")]


def _found_valid_by(test: Sequence[Token]) -> set[str]:
    """The column, if the test is `json_valid(column)`."""
    match _bare(test):
        case [function, column, *rest] if function.is_named("json_valid") and is_name(column):
            if [each.text for each in rest] in ([], ["=", "1"]):
                return {folded(column.name)}
    return set()


def _checked_as_json(table: Table) -> set[str]:
    """The columns in which a CHECK already allows only JSON or NULL."""
    valid = set[str]()
    for found in table.definitions().values():
        for after_check in split_at("CHECK", found)[1:]:
            tests = split_at("OR", _bare(parenthesised(after_check)[0]))
            for column in {column for test in tests[:2] for column in _found_valid_by(test)}:
                is_null = [column, "IS", "NULL"]
                if all(
                    _found_valid_by(test) == {column} or [folded(t.name) for t in test] == is_null
                    for test in tests
                ):
                    valid.add(column)
    return valid


def _causes(found: list[Token], valid: set[str], functions: Collection[str]) -> Iterator[str]:
    """Why an expression might fail. The columns in `valid` are known to hold JSON."""
    guarded, checked = _guarded_in(found)
    padded = [NOTHING, NOTHING, *found, *[NOTHING] * 5]
    for place, token in enumerate(found):
        earlier, before, _, *after = padded[place : place + 8]
        name, known = folded(token.name), valid | checked if place in guarded else valid
        is_call = is_name(token) and after[0].syntax == "(" and before.syntax != "AS"
        if name in functions and (is_call or token.syntax in (*_ARROWS, *_MATCHING)):
            yield f"only the program has its {name.lower()}(), and it may raise"
        elif token.syntax in _ARROWS:
            stands_alone = earlier.syntax not in (*_ARROWS, "||", "-", "+", "~", "COLLATE")
            if not (stands_alone and _is_among(before, known) and _is_path(after[0])):
                yield _not_json(token.syntax)
        elif token.syntax in _MATCHING:
            is_fixed = after[0].kind == "string" and after[1].syntax not in ("||", "ESCAPE")
            if not is_fixed or token.syntax in ("REGEXP", "MATCH"):
                yield f"{token.syntax} refuses some patterns"
        elif not is_call or token.syntax or name in _NEVER_FAIL:
            continue
        elif name in _READ_JSON:
            has_path = after[2].syntax == "," and _is_path(after[3]) and after[4].syntax == ")"
            is_plain = after[2].syntax == ")" or (has_path and after[3].name.startswith("$"))
            if not (is_plain and _is_among(after[1], known)):
                yield _not_json(f"{name.lower()}()")
        elif name in _READ_DATES:
            yield f"in an index, {name.lower()}() refuses the text 'now'"
        elif name == "ABS":
            yield "abs() overflows on the smallest integer"
        else:
            yield f"{name.lower()}() is not known to accept every value"


def _guarded_in(found: list[Token]) -> tuple[range, set[str]]:
    """The places that `CASE WHEN json_valid(c) THEN` or `iif(json_valid(c),` guards, and `c`."""
    words = [token.syntax for token in found]
    if words[:2] == ["CASE", "WHEN"] and words[6:7] == ["THEN"]:
        end = next(n for n in range(7, len(words)) if words[n] in ("WHEN", "ELSE", "END"))
        return range(7, end), _found_valid_by(found[2:6])
    if words[6:7] == [","] and words[1] == "(" and found[0].is_named("iif"):
        branch = split_at(",", parenthesised(found)[0])[1:2]
        return range(7, 7 + sum(map(len, branch))), _found_valid_by(found[2:6])
    return range(0), set()


def _not_json(reader: str) -> str:
    return (
        f"{reader} refuses text that is not JSON. Guard it with json_valid(), in a CHECK on the "
        "column or in the WHERE of both the index and the query"
    )


def _is_among(token: Token, columns: set[str]) -> bool:
    return is_name(token) and folded(token.name) in columns


def _is_path(token: Token) -> bool:
    """SQLite only finds the fault in a path when a row leads it that far."""
    return token.kind in ("string", "number") and bool(_PATH.fullmatch(token.name))
