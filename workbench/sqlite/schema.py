"""`Schema`: what a database says of its tables, indexes, keys, triggers and views.

It is read whole, and holds no connection. What SQLite cannot describe, because of damage or a
module that it lacks, is still listed, with no columns. Names are spelt as they are stored.
"""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from workbench.base.text import quoted
from workbench.sqlite.stopping import is_interrupted
from workbench.sqlite.text import Token, folded, tokens

_ROWID_NAMES = ("rowid", "_rowid_", "oid")
_EXPRESSION = -2  # in the place of a column's number
# Those of FTS3 to FTS5, R-Tree and sqlite-vec. SQLite cannot list them for a module that it lacks.
_SHADOW_SUFFIX = re.compile(
    r"_(data|idx|content|docsize|config|segments|segdir|stat|node|parent|rowid"
    r"|info|rowids|auxiliary|\w*chunks\d*|metadatatext\d+)"
)


class Entry(NamedTuple):
    """A row of `sqlite_master`."""

    kind: str  # table, index, view or trigger
    name: str
    table: str
    root_page: int  # 0 for what has no pages
    sql: str  # empty for an index that a constraint made


class Column(NamedTuple):
    name: str
    type: str
    is_not_null: bool
    default: str | None  # as SQL
    key_position: int  # in the primary key, from 1. 0 if it is no part of that
    hidden: int  # 1 in a virtual table, 2 if computed on reading, 3 if computed and stored

    @property
    def is_stored(self) -> bool:
        return self.hidden != 2

    @property
    def is_plain(self) -> bool:
        """Neither hidden nor generated, so an INSERT can give it a value."""
        return not self.hidden


class Key(NamedTuple):
    column: str | None  # None for an expression, and for the rowid
    is_descending: bool
    collation: str  # folded
    expression: str = ""  # as SQL, without ASC or DESC


class Index(NamedTuple):
    name: str
    table: str
    keys: tuple[Key, ...]  # as declared
    row_keys: tuple[Key, ...]  # what SQLite adds to find the row: the rowid, or the primary key
    is_unique: bool
    origin: str  # `c` for CREATE INDEX, `u` for UNIQUE, `pk` for PRIMARY KEY
    where: str  # empty unless it is partial
    sql: str

    @property
    def is_partial(self) -> bool:
        return bool(self.where)

    @property
    def columns(self) -> tuple[str | None, ...]:
        return tuple(key.column for key in self.keys)


class ForeignKey(NamedTuple):
    columns: tuple[str, ...]
    parent: str  # as written, so perhaps in another case, or missing
    parent_columns: tuple[str, ...]  # empty if it means the parent's primary key
    on_delete: str


@dataclass(frozen=True)
class Table:
    name: str
    kind: Literal["stored", "virtual", "view"]
    sql: str
    columns: tuple[Column, ...]
    indexes: tuple[Index, ...]
    foreign_keys: tuple[ForeignKey, ...]
    triggers: tuple[Entry, ...]

    @property
    def stored_columns(self) -> list[str]:
        return [column.name for column in self.columns if column.is_stored]

    @property
    def primary_key(self) -> list[Column]:
        parts = (column for column in self.columns if column.key_position)
        return sorted(parts, key=lambda column: column.key_position)

    @property
    def has_rowids(self) -> bool:
        own = [index.row_keys for index in self.indexes if index.origin == "pk"]
        return self.kind == "stored" and all([key.column for key in row] == [None] for row in own)

    @property
    def rowid_alias(self) -> str | None:
        """Its INTEGER PRIMARY KEY, which is the one kind of key that needs no index."""
        if self.kind != "stored" or any(index.origin == "pk" for index in self.indexes):
            return None
        return next((column.name for column in self.primary_key), None)

    @property
    def rowid_name(self) -> str | None:
        """None if it has no rowids, or if its columns have taken every name for them."""
        taken = {folded(column.name) for column in self.columns}
        free = (name for name in _ROWID_NAMES if folded(name) not in taken)
        return next(free, None) if self.has_rowids else None

    @property
    def module(self) -> str:
        """Of a virtual table, folded, such as `FTS5`."""
        if self.kind != "virtual":
            return ""
        pairs = pairwise(tokens(self.sql))
        return next((folded(after.name) for token, after in pairs if token.syntax == "USING"), "")


@dataclass(frozen=True)
class Schema:
    entries: tuple[Entry, ...]  # in the order in which they were made
    relations: dict[str, Table]  # tables of both kinds, and views, by folded name

    def find(self, name: str) -> Table | None:
        """In any case, as SQLite would."""
        return self.relations.get(folded(name))

    @cached_property
    def tables(self) -> dict[str, Table]:
        """Those with pages of their own, shadow tables and SQLite's own among them."""
        return self._of_kind("stored")

    @cached_property
    def stored_columns(self) -> dict[str, list[str]]:
        """Of each of the `tables`."""
        return {name: table.stored_columns for name, table in self.tables.items()}

    @cached_property
    def virtual_tables(self) -> dict[str, Table]:
        return self._of_kind("virtual")

    @cached_property
    def views(self) -> dict[str, Table]:
        return self._of_kind("view")

    @cached_property
    def indexes(self) -> dict[str, Index]:
        return {index.name: index for table in self.tables.values() for index in table.indexes}

    @property
    def triggers(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind == "trigger"]

    def shadows_of(self, virtual_table: str) -> list[str]:
        """The ordinary tables that hold its data."""
        own = (name for name in self.tables if name.startswith(virtual_table))
        return [name for name in own if _SHADOW_SUFFIX.fullmatch(name, len(virtual_table))]

    def required_indexes(self) -> set[str]:
        """Folded. A view or a trigger with `INDEXED BY` fails once that index is dropped."""
        texts = (entry.sql for entry in self.entries if entry.kind in ("view", "trigger"))
        return {name for sql in texts for name in indexes_named_by(sql)}

    def _of_kind(self, kind: str) -> dict[str, Table]:
        return {table.name: table for table in self.relations.values() if table.kind == kind}


def indexes_named_by(sql: str) -> set[str]:
    """With `INDEXED BY`. Folded."""
    pairs = pairwise(token for token in tokens(sql) if token.syntax != "BY")
    return {folded(token.name) for before, token in pairs if before.syntax == "INDEXED"}


def read_entries(db: sqlite3.Connection, database: str = "main") -> tuple[Entry, ...]:
    """One query, for a caller that needs no more. It raises if the file is no database."""
    query = f"SELECT type, name, tbl_name, rootpage, sql FROM {quoted(database)}.sqlite_master"
    return tuple(
        Entry(str(kind), str(name), str(table), page if isinstance(page, int) else 0, sql or "")
        for kind, name, table, page, sql in _rows(db, query)
    )


def read_schema(db: sqlite3.Connection, database: str = "main") -> Schema:
    """`database` is `main`, `temp`, or the name of one that is attached."""
    entries = read_entries(db, database)
    by_table = defaultdict(list)
    for entry in entries:
        by_table[folded(entry.table)].append(entry)
    relations = {
        folded(entry.name): _table(db, database, entry, by_table[folded(entry.name)])
        for entry in entries
        if entry.kind in ("table", "view")
    }
    return Schema(entries, relations)


def _rows(db: sqlite3.Connection, query: str) -> list[tuple[Any, ...]]:
    """Whatever factories the connection has, and even if a name is not UTF-8."""
    text_factory, db.text_factory = db.text_factory, bytes
    try:
        cursor = db.cursor()
        cursor.row_factory = None
        rows = cursor.execute(query).fetchall()
    finally:
        db.text_factory = text_factory
    return [
        tuple(each.decode(errors="replace") if isinstance(each, bytes) else each for each in row)
        for row in rows
    ]


def _table(db: sqlite3.Connection, database: str, entry: Entry, own: list[Entry]) -> Table:
    def ask(pragma: str, name: str = entry.name) -> list[tuple[Any, ...]]:
        try:
            return _rows(db, f"PRAGMA {quoted(database)}.{pragma}({quoted(name)})")
        except sqlite3.DatabaseError as error:
            if is_interrupted(error):
                raise
            return []
        except UnicodeDecodeError:  # SQLite's message quoted a damaged name
            return []

    columns = tuple(
        Column(name, kind, bool(is_not_null), default, key_position, hidden)
        for _, name, kind, is_not_null, default, key_position, hidden in ask("table_xinfo")
    )
    triggers = tuple(each for each in own if each.kind == "trigger")
    if entry.kind == "view":
        return Table(entry.name, "view", entry.sql, columns, (), (), triggers)
    if not entry.root_page:
        return Table(entry.name, "virtual", entry.sql, columns, (), (), triggers)
    texts, indexes = {each.name: each.sql for each in own if each.kind == "index"}, []
    for _, name, is_unique, origin, _ in ask("index_list"):
        sql, keys, row_keys = texts.get(name, ""), list[Key](), list[Key]()
        terms, where = _terms_and_condition(sql)
        for place, number, column, is_descending, collation, is_declared in ask(
            "index_xinfo", name
        ):
            expression = terms.get(place, "") if number == _EXPRESSION else ""
            key = Key(column, bool(is_descending), folded(collation), expression)
            (keys if is_declared else row_keys).append(key)
        indexes.append(
            Index(name, entry.name, (*keys,), (*row_keys,), bool(is_unique), origin, where, sql)
        )
    foreign_keys = tuple(_foreign_keys(ask("foreign_key_list")))
    return Table(entry.name, "stored", entry.sql, columns, (*indexes,), foreign_keys, triggers)


def _foreign_keys(rows: Iterable[tuple[Any, ...]]) -> Iterator[ForeignKey]:
    by_number = defaultdict(list)
    for number, _, parent, column, parent_column, _, on_delete, _ in rows:
        by_number[number, parent, on_delete].append((column, parent_column))
    for (_, parent, on_delete), pairs in by_number.items():
        columns, parent_columns = zip(*pairs, strict=True)
        yield ForeignKey(
            columns, parent, () if None in parent_columns else parent_columns, on_delete
        )


def _terms_and_condition(sql: str) -> tuple[dict[int, str], str]:
    """Of a CREATE INDEX. The terms are by position."""

    def text_of(part: list[Token]) -> str:
        return sql[part[0].start : part[-1].end] if part else ""

    terms, depth, rest = [list[Token]()], 0, tokens(sql)
    for token in rest:
        depth -= token.syntax == ")"
        if depth == 0 and token.syntax == ")":
            break
        if depth == 1 and token.syntax == ",":
            terms.append([])
        elif depth > 1 or (depth == 1 and token.syntax not in ("ASC", "DESC")):
            terms[-1].append(token)
        depth += token.syntax == "("
    return dict(enumerate(map(text_of, terms))), text_of([*rest][1:])
