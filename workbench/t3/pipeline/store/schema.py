"""A brief way to declare T3's tables, and to create them with their indexes in a fixed order."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import Column, Index, Integer, Table, Text, literal
from sqlalchemy.schema import CreateIndex, CreateTable

from workbench.t3.pipeline.store.database import Database


def key(name: str) -> Column[Any]:
    # T3 declares text keys without NOT NULL, which SQLite does not imply.
    return Column(name, Text, primary_key=True, nullable=True)


def serial(name: str) -> Column[Any]:
    return Column(name, Integer, primary_key=True, nullable=True)


def text(*names: str, default: str | None = None) -> list[Column[Any]]:
    return [Column(name, Text, nullable=False, server_default=default) for name in names]


def integer(*names: str, default: int | None = None) -> list[Column[Any]]:
    value = None if default is None else literal(default)
    return [Column(name, Integer, nullable=False, server_default=value) for name in names]


def nullable(*names: str) -> list[Column[Any]]:
    return [Column(name, Text) for name in names]


def index(table: Table, name: str, *columns: str, unique: bool = False) -> Index:
    return Index(name, *(table.c[column] for column in columns), unique=unique)


def create(db: Database, tables: Iterable[Table], indexes: Iterable[Index]) -> None:
    """`MetaData.create_all` orders indexes by chance, and SQLite breaks ties by that order."""
    existing = set(db.connection.exec_driver_sql("SELECT name FROM sqlite_master").scalars())
    with db.transaction():
        for table in tables:
            if table.name not in existing:
                db.connection.execute(CreateTable(table))
        for each in indexes:
            if each.name not in existing:
                db.connection.execute(CreateIndex(each))
