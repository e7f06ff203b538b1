"""Deleting rows from a copy of ours, without the schema's triggers changing anything else."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from workbench.shrinking.compacting import CannotShrink
from workbench.shrinking.connections import is_unsupported
from workbench.shrinking.contents import stored_tables
from workbench.sqlite.text import mentions
from workbench.text import quoted

_ABOUT_THE_SCHEMA = ("no such ", "unknown function", "unrecognized option", "vtable constructor")
_VIRTUAL = "SELECT name FROM main.sqlite_master WHERE type = 'table' AND rootpage = 0"
_TRIGGERS = """SELECT name, lower(tbl_name), sql FROM main.sqlite_master WHERE type = 'trigger'
    ORDER BY rowid"""


def count_rows(db: sqlite3.Connection, removals: Mapping[str, str]) -> dict[str, int]:
    """Tables that lose nothing are left out."""
    counts = {
        table: db.execute(f"SELECT count(*) FROM main.{quoted(table)} WHERE {where}").fetchone()[0]
        for table, where in removals.items()
    }
    return {table: count for table, count in counts.items() if count}


def _drop_triggers(db: sqlite3.Connection) -> list[tuple[str, str, str]]:
    triggers = db.execute(_TRIGGERS).fetchall()
    for name, *_ in triggers:
        db.execute(f"DROP TRIGGER main.{quoted(name)}")
    return triggers


@contextmanager
def suspended_triggers(db: sqlite3.Connection) -> Iterator[list[tuple[str, str, str]]]:
    """Gives each one's name, table and SQL. For a file that any failure throws away."""
    triggers = _drop_triggers(db)
    yield triggers
    _drop_triggers(db)
    for *_, sql in triggers:
        db.execute(sql)


def adjust(db: sqlite3.Connection, statements: list[str]) -> None:
    with suspended_triggers(db):
        for statement in statements:
            db.execute(statement)


def remove(db: sqlite3.Connection, removals: Mapping[str, str]) -> list[str]:
    """The tables behind each search index that was told of the deletions, and so has changed.

    Only a trigger that writes to a virtual table fires. Without it, an index would go on finding
    rows that are gone, or the new ones that take their rowids.
    """
    virtual = [name for (name,) in db.execute(_VIRTUAL)]
    told = set[str]()
    with suspended_triggers(db) as triggers:
        for _, table, sql in triggers:
            indexes = {name for name in virtual if mentions(sql, name)}
            if indexes and table in map(str.lower, removals):
                told |= indexes
                db.execute(sql)
        for table, where in removals.items():
            _delete(db, table, where)
    return [name for name in stored_tables(db) if name.rpartition("_")[0] in told]


def _delete(db: sqlite3.Connection, table: str, where: str) -> None:
    try:
        db.execute(f"DELETE FROM main.{quoted(table)} WHERE {where}")
    except sqlite3.Error as error:
        if not is_unsupported(error):
            raise
        # Other messages, such as that of a bad JSON path, may quote a row.
        cause = f" ({error})" if str(error).startswith(_ABOUT_THE_SCHEMA) else ""
        raise CannotShrink(
            f"SQLite {sqlite3.sqlite_version} cannot delete from {table}{cause}; "
            "use a Python with a newer SQLite, or leave out --drop"
        ) from None
