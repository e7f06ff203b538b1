"""What a file's schema says: its indexes, the links between its tables, and its virtual tables."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from workbench.diagnosis.reader import Reader, as_text
from workbench.sqlite.text import folded, tokens

_VIRTUAL = "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND NOT rootpage"
_VIEWS_AND_TRIGGERS = "SELECT sql FROM sqlite_master WHERE type IN ('view', 'trigger')"
_INDEXES = 'SELECT name, "unique", partial FROM pragma_index_list(?)'
_INDEX_KEYS = 'SELECT name, "desc", coll FROM pragma_index_xinfo(?) WHERE key ORDER BY seqno'
_FOREIGN_KEYS = """SELECT "from", "table", "to" FROM pragma_foreign_key_list(?)
    GROUP BY id HAVING count(*) = 1"""
_PRIMARY_KEY = "SELECT name FROM pragma_table_info(?) WHERE pk"
# Those of FTS3 to FTS5, R-Tree and sqlite-vec. SQLite cannot list them for a module that it lacks.
_SHADOW_SUFFIX = re.compile(
    r"_(data|idx|content|docsize|config|segments|segdir|stat|node|parent|rowid"
    r"|info|rowids|auxiliary|\w*chunks\d*|metadatatext\d+)"
)


class Key(NamedTuple):
    column: str | None  # None for an expression
    is_descending: bool
    collation: str


class Index(NamedTuple):
    name: str
    keys: tuple[Key, ...]
    is_unique: bool
    is_partial: bool


class Link(NamedTuple):
    column: str
    parent: str
    key: str
    is_declared: bool  # or else guessed from the names


class VirtualTable(NamedTuple):
    name: str
    sql: str
    shadows: list[str]  # the ordinary tables that hold its data

    @property
    def has_trigrams(self) -> bool:
        pairs = pairwise(token for token in tokens(self.sql) if token.syntax != "=")
        settings = (setting.name for name, setting in pairs if name.is_named("tokenize"))
        return any(word.is_named("trigram") for each in settings for word in tokens(each))


def indexes_of(reader: Reader, table: str) -> Iterator[Index]:
    for name, is_unique, is_partial in reader.ask(_INDEXES, table, pause=False) or ():
        keys = tuple(
            Key(column and as_text(column), bool(is_descending), as_text(collation).upper())
            for column, is_descending, collation in (
                reader.ask(_INDEX_KEYS, as_text(name), pause=False) or ()
            )
        )
        yield Index(as_text(name), keys, bool(is_unique), bool(is_partial))


def indexes_named_in_sql(reader: Reader) -> set[str]:
    """Folded. A view or a trigger with `INDEXED BY` fails once that index is dropped."""
    return {
        folded(token.name)
        for (sql,) in reader.ask(_VIEWS_AND_TRIGGERS) or ()
        for before, token in pairwise(e for e in tokens(as_text(sql)) if e.syntax != "BY")
        if before.syntax == "INDEXED"
    }


def primary_key(reader: Reader, table: str) -> str | None:
    """If it is one column."""
    columns = reader.ask(_PRIMARY_KEY, table, pause=False) or ()
    return as_text(columns[0][0]) if len(columns) == 1 else None


def virtual_tables(reader: Reader) -> Iterator[VirtualTable]:
    for name, sql in (map(as_text, row) for row in reader.ask(_VIRTUAL) or ()):
        own = (table for table in reader.columns if table.startswith(name))
        shadows = [table for table in own if _SHADOW_SUFFIX.fullmatch(table, len(name))]
        yield VirtualTable(name, sql, shadows)


def links_of(reader: Reader, table: str) -> list[Link]:
    """Those by one column, to a parent's key that can be looked up quickly."""
    by_lower = {name.lower(): name for name in reader.columns}
    links = {}
    for column in reader.columns[table]:
        parent = _named_after(column, by_lower)
        if parent and parent != table and (key := primary_key(reader, parent)):
            links[column] = Link(column, parent, key, is_declared=False)
    for column, named, to in reader.ask(_FOREIGN_KEYS, table, pause=False) or ():
        parent = by_lower.get(as_text(named).lower())
        key = parent and (as_text(to) if to else primary_key(reader, parent))
        if parent and key and _is_indexed(reader, parent, key):
            links[as_text(column)] = Link(as_text(column), parent, key, is_declared=True)
    return list(links.values())


def _named_after(column: str, tables: dict[str, str]) -> str | None:
    """`session_id` and `sessionId` point to `session`, `sessions` or `app_sessions`.

    So does a column with just a table's name, as Core Data writes them.
    """
    if not (found := re.fullmatch(r"(.+?)(?:_id|Id|ID)", column)):
        return tables.get(column.lower())
    stem = re.compile(rf"(.+_)?{re.escape(found[1].lower())}(s|es)?")
    named = [name for lower, name in tables.items() if stem.fullmatch(lower)]
    return named[0] if len(named) == 1 else None


def _is_indexed(reader: Reader, table: str, column: str) -> bool:
    leading = (each.keys[0].column for each in indexes_of(reader, table) if not each.is_partial)
    return column.lower() in {
        name.lower() for name in (primary_key(reader, table), *leading) if name
    }
