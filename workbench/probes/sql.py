"""The SQL probe: every statement that runs on Python's `sqlite3`, whatever sent it.

One statement that returns one row can still hide a scan, so the probe also counts the steps of
SQLite's virtual machine, and the pages that it touches.
"""

import gc
import sqlite3
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from time import perf_counter_ns
from typing import Any

from workbench.base.errors import InputError
from workbench.probes.python import children, installation
from workbench.probes.python.callers import is_coverages
from workbench.probes.python.collector import METRICS, Collector, Locked, Transaction
from workbench.probes.python.cpython import Patches
from workbench.probes.python.installation import watching
from workbench.probes.python.other_drivers import why_unseen
from workbench.probes.python.statement_info import StatementInfo
from workbench.probes.sql_trace import Call, SqlTrace, Written

_DRIVERS = ("pysqlite", "aiosqlite")


class Unwatchable(InputError, ValueError):
    """The probe was given something that does not run on `sqlite3`."""


class Target:
    def __init__(self, connections: Iterable[sqlite3.Connection] | None) -> None:
        self.is_everything = connections is None
        self._connections = {id(each): each for each in connections or ()}

    def includes(self, address: int) -> bool:
        if self.is_everything:
            return not (is_coverages() or _keeps_ipythons_history(address))
        return address in self._connections

    def open_connections(self) -> Iterable[sqlite3.Connection]:
        return (
            installation.open_connections()
            if self.is_everything
            else list(self._connections.values())
        )

    def add(self, given: object) -> None:
        if (found := _driver_connection(given)) and id(found) not in self._connections:
            self._connections[id(found)] = found
            installation.refresh(found)


def _keeps_ipythons_history(address: int) -> bool:
    """IPython saves each cell's text in SQLite, from a thread of its own, while the cell runs."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    history = getattr(shell, "history_manager", None)
    owners = history, getattr(history, "save_thread", None)
    return any(id(getattr(each, "db", None)) == address for each in owners)


@contextmanager
def _target_of(given: Any) -> Iterator[Target]:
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


class _Recorder(Collector):
    def __init__(self, trace: SqlTrace, target: Target) -> None:
        super().__init__()
        self._trace, self._target = trace, target
        self.other_drivers: set[str] = set()

    def wants(self, address: int) -> bool:
        return self._target.includes(address)

    def begin(self, statement: StatementInfo) -> Call:
        self._trace.calls.append(call := Call(statement, perf_counter_ns()))
        return call

    def transaction(self, opener: StatementInfo, writer: StatementInfo, it: Transaction) -> None:
        written = Written(opener, writer, int(it.is_committed), it.wal_bytes, it.held_ns)
        self._trace.transactions.append(written)

    def failed(self, statement: StatementInfo, locked: Locked | None) -> None:
        self._trace.failures.append(statement)

    def miss(self, metrics: Iterable[str], reason: str) -> None:
        self._trace.unseen |= dict.fromkeys(metrics, reason)

    def other_driver(self, module: str) -> None:
        if self._target.is_everything:
            self.other_drivers.add(module)


@contextmanager
def record_sql(engine: object = None) -> Iterator[SqlTrace]:
    """Record every statement in the process, from any thread; or only those of one `engine`.

    That may be a SQLAlchemy engine, sync or async, or a connection of `sqlite3`, aiosqlite,
    SQLAlchemy or Django. A total that could not be seen whole is None, and `unseen` says why.
    """
    trace = SqlTrace()
    with _target_of(engine) as target:
        recorder = _Recorder(trace, target)
        try:
            with watching(recorder, target.open_connections()), Patches() as patches:
                if target.is_everything:
                    children.noticing(partial(recorder.miss, METRICS), patches)
                yield trace
        finally:
            if reason := why_unseen(recorder.other_drivers, saw_statements=bool(trace.calls)):
                recorder.miss(METRICS, reason)
