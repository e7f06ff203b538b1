"""Drivers that the probe cannot count. It notices their use, so that it never reports a zero."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from workbench.probes.python.cpython import Method, Patches, after_import, seen_through

# Each module's classes whose methods run SQL.
OTHER_SQLITES = {
    "apsw": ("Connection", "Cursor"),
    "pysqlite3.dbapi2": ("Cursor",),
    "sqlcipher3.dbapi2": ("Cursor",),
    "sqlean.dbapi2": ("Cursor",),
    "libsql": ("Connection", "Cursor"),
    "libsql_experimental": ("Connection", "Cursor"),
    "turso": ("Connection", "Cursor"),
    "adbc_driver_manager.dbapi": ("Cursor",),
}
OTHER_DATABASES = {
    "psycopg": ("Cursor", "AsyncCursor"),
    "psycopg2.extensions": ("cursor",),
    "asyncpg.connection": ("Connection",),
    "pymysql.cursors": ("Cursor",),
    "MySQLdb.cursors": ("BaseCursor",),
    "duckdb": ("DuckDBPyConnection",),
}
_DRIVERS = OTHER_SQLITES | OTHER_DATABASES
_METHODS = ("execute", "executemany", "executescript", "prepare", "_execute")


@contextmanager
def noticing_other_drivers(used: Callable[[str], None]) -> Iterator[None]:
    """`used` hears the module of each driver that runs something."""

    def wrapper_of(module: str, original: Method) -> Method:
        @seen_through
        def method(self: Any, /, *arguments: Any, **named: Any) -> Any:
            used(module)
            return original(self, *arguments, **named)

        return method

    def wrap(module: str) -> None:
        for owner in filter(
            None, (getattr(sys.modules[module], n, None) for n in _DRIVERS[module])
        ):
            for name in vars(owner).keys() & set(_METHODS):
                with suppress(TypeError):
                    patches.wrap(owner, name, partial(wrapper_of, module))

    with Patches() as patches:
        after_import(_DRIVERS, wrap, patches)
        yield


def why_unseen(modules: Iterable[str], *, saw_statements: bool) -> str:
    """Empty if the counts are whole. Beside SQLite, another kind of database is not our concern."""
    unseen = {m for m in modules if m not in OTHER_DATABASES or not saw_statements}
    return f"SQL ran on {' and '.join(sorted(unseen))}, which cannot be watched" if unseen else ""
