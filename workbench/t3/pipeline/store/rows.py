"""The few statement shapes that T3's repositories are made of."""

from sqlalchemy import ColumnElement, Table, and_, bindparam, delete, select
from sqlalchemy.dialects.sqlite import insert

from workbench.t3.pipeline.store.database import Statement


def matching(table: Table, *columns: str) -> ColumnElement[bool]:
    return and_(*(table.c[column] == bindparam(column) for column in columns))


def select_by(table: Table, *columns: str, order: tuple[str, ...] = ()) -> Statement:
    return Statement(
        select(table).where(matching(table, *columns)).order_by(*(table.c[name] for name in order))
    )


def delete_by(table: Table, *columns: str) -> Statement:
    return Statement(delete(table).where(matching(table, *columns)))


def upsert(table: Table, *, on: tuple[str, ...] = (), guard: tuple[str, ...] = ()) -> Statement:
    """Write a whole row. An existing one is left alone unless its `guard` columns are the same."""
    keys = on or tuple(table.primary_key.columns.keys())
    columns = [column.name for column in table.c if column is not table.autoincrement_column]
    statement = insert(table).values({name: bindparam(name) for name in columns})
    same_owner = [table.c[name] == statement.excluded[name] for name in guard]
    return Statement(
        statement.on_conflict_do_update(
            index_elements=keys,
            set_={name: statement.excluded[name] for name in columns if name not in keys},
            where=and_(*same_owner) if guard else None,
        )
    )
