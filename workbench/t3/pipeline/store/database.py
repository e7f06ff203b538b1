"""One SQLite connection, and the few shapes of table and statement that T3 is made of.

SQLAlchemy Core builds every statement at import. Running them through its `Connection` would take
as long again as SQLite does, so they go straight to the driver.
"""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Self

from sqlalchemy import (
    ClauseElement,
    Column,
    ColumnElement,
    Index,
    Integer,
    SelectBase,
    StaticPool,
    Table,
    Text,
    and_,
    bindparam,
    create_engine,
    delete,
    event,
    literal,
    select,
    text,
)
from sqlalchemy.dialects import sqlite
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.schema import CreateIndex, CreateTable
from sqlalchemy.sql.compiler import SQLCompiler

from workbench.base.files import sqlite_uri
from workbench.probes.python.installation import unwatched
from workbench.sqlite.files import use_node_defaults
from workbench.t3.pipeline.transport.javascript import well_formed

# Plumbing: whoever asks where a statement came from wants the caller of this module.
__tracebackhide__ = True

Row = dict[str, Any]

_CACHED_STATEMENTS = 200


class Statement:
    """A Core construct, or SQL text, whose named parameters are filled from a mapping."""

    def __init__(self, construct: ClauseElement | str) -> None:
        if isinstance(construct, str):
            construct = text(" ".join(construct.split()))
        compiled = construct.compile(dialect=sqlite.dialect())
        assert isinstance(compiled, SQLCompiler)
        self.sql = compiled.string
        self.columns = (
            construct.selected_columns.keys() if isinstance(construct, SelectBase) else []
        )
        self.names = compiled.positiontup or []
        self._constants = {
            name: bind.value for bind, name in compiled.bind_names.items() if bind.value is not None
        }

    def arguments(self, values: Mapping[str, Any]) -> tuple[Any, ...]:
        if self._constants:
            values = {**self._constants, **values}
        return tuple(
            [
                well_formed(value) if type(value) is str and not value.isascii() else value
                for value in map(values.__getitem__, self.names)
            ]
        )


class Database:
    def __init__(self, connect: Callable[[], sqlite3.Connection]) -> None:
        self.driver = connect()
        self.engine = create_engine(
            "sqlite://",
            creator=lambda: self.driver,
            poolclass=StaticPool,
            pool_reset_on_return=None,
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
        )
        event.listen(self.engine, "handle_error", _stay_connected)
        self.connection = self.engine.connect()

    @classmethod
    def open(cls, path: Path, *, durable: bool = False) -> Self:
        """Open or create a file with T3's pragmas. Only a `durable` one waits for the disk."""
        database = cls(lambda: connect(sqlite_uri(path.absolute())))
        with unwatched(driver := database.driver):
            use_node_defaults(driver)
            driver.execute("PRAGMA page_size = 4096")
            driver.execute(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'}")
            driver.execute("PRAGMA foreign_keys = ON")
            driver.execute("PRAGMA journal_mode = WAL")
        return database

    def run(self, statement: Statement, values: Mapping[str, Any] = {}) -> sqlite3.Cursor:
        return self.driver.cursor().execute(statement.sql, statement.arguments(values))

    def run_many(self, statement: Statement, rows: Iterable[Mapping[str, Any]]) -> None:
        if arguments := list(map(statement.arguments, rows)):
            self.driver.cursor().executemany(statement.sql, arguments)

    def all(self, statement: Statement, values: Mapping[str, Any] = {}) -> list[Row]:
        columns = statement.columns
        return [dict(zip(columns, row, strict=True)) for row in self.run(statement, values)]

    def one(self, statement: Statement, values: Mapping[str, Any] = {}) -> Row | None:
        row = self.run(statement, values).fetchone()
        return None if row is None else dict(zip(statement.columns, row, strict=True))

    def value(self, statement: Statement, values: Mapping[str, Any] = {}) -> Any:
        """The first column of the first row, if there is one."""
        row = self.run(statement, values).fetchone()
        return None if row is None else row[0]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """A plain `BEGIN`, or a savepoint inside one. An exception undoes the block."""
        nested = self.driver.in_transaction
        self.driver.execute("SAVEPOINT nested" if nested else "BEGIN")
        try:
            yield
            self.driver.execute("RELEASE nested" if nested else "COMMIT")
        except BaseException:
            # On a full disk SQLite has already rolled everything back.
            if self.driver.in_transaction:
                undo = ("ROLLBACK TO nested", "RELEASE nested") if nested else ("ROLLBACK",)
                for statement in undo:
                    self.driver.execute(statement)
            raise

    def columns_of(self, table: str) -> set[str]:
        return set(self._ask_the_schema("SELECT name FROM pragma_table_info(?)", table))

    def has_index(self, name: str) -> bool:
        return bool(self._ask_the_schema("SELECT name FROM pragma_index_info(?)", name))

    def _ask_the_schema(self, query: str, name: str) -> list[str]:
        """T3 knows its schema without asking, so no probe counts this."""
        with unwatched(self.driver):
            return [found for (found,) in self.driver.execute(query, [name])]

    def copy_to(self, path: Path) -> None:
        with closing(sqlite3.connect(path)) as copy:
            self.driver.backup(copy)

    def close(self) -> None:
        self.connection.close()
        self.engine.dispose()
        self.driver.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _stay_connected(context: Any) -> None:
    """On Ctrl-C SQLAlchemy would close the connection, under the rollback that follows."""
    context.is_disconnect = False


def connect(uri: str) -> sqlite3.Connection:
    # A server opens its database on one thread and then uses it only on its event loop's.
    return sqlite3.connect(
        uri, uri=True, cached_statements=_CACHED_STATEMENTS, check_same_thread=False
    )


# The few statement shapes that T3's repositories are made of.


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


# A brief way to declare T3's tables, and to create them with their indexes in a fixed order.


def key_column(name: str) -> Column[Any]:
    # T3 declares text keys without NOT NULL, which SQLite does not imply.
    return Column(name, Text, primary_key=True, nullable=True)


def serial_column(name: str) -> Column[Any]:
    return Column(name, Integer, primary_key=True, nullable=True)


def texts(*names: str, default: str | None = None) -> list[Column[Any]]:
    return [Column(name, Text, nullable=False, server_default=default) for name in names]


def integers(*names: str, default: int | None = None) -> list[Column[Any]]:
    value = None if default is None else literal(default)
    return [Column(name, Integer, nullable=False, server_default=value) for name in names]


def nullables(*names: str) -> list[Column[Any]]:
    return [Column(name, Text) for name in names]


def index(table: Table, name: str, *columns: str, unique: bool = False) -> Index:
    return Index(name, *(table.c[column] for column in columns), unique=unique)


def create_schema(db: Database, tables: Iterable[Table], indexes: Iterable[Index]) -> None:
    """`MetaData.create_all` orders indexes by chance, and SQLite breaks ties by that order."""
    existing = set(db.connection.exec_driver_sql("SELECT name FROM sqlite_master").scalars())
    with db.transaction():
        for table in tables:
            if table.name not in existing:
                db.connection.execute(CreateTable(table))
        for each in indexes:
            if each.name not in existing:
                db.connection.execute(CreateIndex(each))
