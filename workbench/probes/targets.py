"""Which of the process's `sqlite3` connections a user means by an engine or a connection."""

import gc
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from workbench.errors import InputError
from workbench.probes.sqlite import hub

_DRIVERS = ("pysqlite", "aiosqlite")


class Unwatchable(InputError, ValueError):
    """The probe was given something that does not run on `sqlite3`."""


class Target:
    def __init__(self, connections: Iterable[sqlite3.Connection] | None) -> None:
        self.is_everything = connections is None
        self._connections = {id(each): each for each in connections or ()}

    def includes(self, address: int) -> bool:
        return self.is_everything or address in self._connections

    def open_connections(self) -> Iterable[sqlite3.Connection]:
        return hub.open_connections() if self.is_everything else list(self._connections.values())

    def add(self, given: object) -> None:
        if (found := _driver_connection(given)) and id(found) not in self._connections:
            self._connections[id(found)] = found
            hub.refresh(found)


@contextmanager
def target_of(given: Any) -> Iterator[Target]:
    engine = getattr(given, "sync_engine", given)
    if given is None:
        yield Target(None)
    elif hasattr(engine, "pool") and hasattr(engine, "dialect"):
        with _following(engine) as target:
            yield target
    elif hasattr(given, "ensure_connection"):
        with _following_django(given.alias) as target:
            yield target
    elif connection := _driver_connection(given):
        yield Target([connection])
    else:
        kind = f"{type(given).__module__}.{type(given).__name__}"
        raise Unwatchable(f"{_needs_sqlite3(kind)}. If it wraps a sqlite3 connection, pass that")


@contextmanager
def _following(engine: Any) -> Iterator[Target]:
    """The connections that an engine's pool has now, and any that it hands out later."""
    from sqlalchemy import event

    if engine.dialect.driver not in _DRIVERS:
        raise Unwatchable(_needs_sqlite3(engine.dialect.driver))
    if engine.dialect.driver == "pysqlite" and engine.dialect.dbapi.Cursor is not sqlite3.Cursor:
        raise Unwatchable(_needs_sqlite3(engine.dialect.dbapi.__name__))
    target = Target(())
    # A pool does not list the connections that are checked out, but their records refer to it.
    for record in gc.get_referrers(engine.pool):
        if type(record).__name__ == "_ConnectionRecord":
            target.add(record.dbapi_connection)

    def on_checkout(connection: object, *_: object) -> None:
        target.add(connection)

    event.listen(engine, "checkout", on_checkout)
    try:
        yield target
    finally:
        event.remove(engine, "checkout", on_checkout)


@contextmanager
def _following_django(alias: str) -> Iterator[Target]:
    """Django opens a connection for each thread, and opens it again after closing it."""
    own = import_module("django.db").connections[alias]
    if own.vendor != "sqlite":
        raise Unwatchable(_needs_sqlite3(own.vendor))
    target, created = Target(()), import_module("django.db.backends.signals").connection_created

    def add(connection: Any, **_: object) -> None:
        if type(connection) is type(own) and connection.alias == alias:
            target.add(connection.connection)

    for each in gc.get_referrers(type(own)):
        add(each)
    created.connect(add)
    try:
        yield target
    finally:
        created.disconnect(add)


def _driver_connection(given: Any) -> sqlite3.Connection | None:
    """Each library keeps the layer below it under one of these names."""
    if given is None or isinstance(given, sqlite3.Connection):
        return given
    for name in ("sync_connection", "dbapi_connection", "driver_connection", "connection", "_conn"):
        if (inner := getattr(given, name, None)) is not None and inner is not given:
            return _driver_connection(inner)
    return None


def _needs_sqlite3(found: str) -> str:
    return f"the SQL probe needs the sqlite3 driver, not {found}, so no metric can be measured"
