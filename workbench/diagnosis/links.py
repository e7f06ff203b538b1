"""Which columns point to another table's rows, by a foreign key or only by their names."""

import re
from typing import NamedTuple

from workbench.sqlite.schema import Schema, Table


class Link(NamedTuple):
    column: str
    parent: str
    key: str
    is_declared: bool  # or else guessed from the names


def links_of(schema: Schema, table: str) -> list[Link]:
    """Those by one column, to a parent's key that can be looked up quickly."""
    by_lower = {name.lower(): each for name, each in schema.tables.items()}
    links = {}
    for column in schema.stored_columns[table]:
        parent = _named_after(column, by_lower)
        if parent and parent.name != table and (key := _only_key(parent)):
            links[column] = Link(column, parent.name, key, is_declared=False)
    for (column, *more), named, to, _ in schema.tables[table].foreign_keys:
        parent = by_lower.get(named.lower())
        if parent and not more:
            key = to[0] if to else _only_key(parent)
            if key and _is_indexed(parent, key):
                links[column] = Link(column, parent.name, key, is_declared=True)
    return list(links.values())


def _only_key(table: Table) -> str | None:
    return table.primary_key[0].name if len(table.primary_key) == 1 else None


def _named_after(column: str, tables: dict[str, Table]) -> Table | None:
    """`session_id` and `sessionId` point to `session`, `sessions` or `app_sessions`.

    So does a column with just a table's name, as Core Data writes them.
    """
    if not (found := re.fullmatch(r"(.+?)(?:_id|Id|ID)", column)):
        return tables.get(column.lower())
    stem = re.compile(rf"(.+_)?{re.escape(found[1].lower())}(s|es)?")
    named = [table for lower, table in tables.items() if stem.fullmatch(lower)]
    return named[0] if len(named) == 1 else None


def _is_indexed(table: Table, column: str) -> bool:
    leading = (each.keys[0].column for each in table.indexes if each.keys and not each.is_partial)
    return column.lower() in {name.lower() for name in (_only_key(table), *leading) if name}
