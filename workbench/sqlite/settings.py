"""Settings whose defaults differ between builds of SQLite, as Node's build has them."""

import sqlite3

# Debian and Apple zero freed pages, which nearly doubles the WAL bytes of a large rewrite.
_NODE_DEFAULTS = {
    "secure_delete": "OFF",
    "cache_size": -2000,
    "wal_autocheckpoint": 1000,
    "journal_size_limit": -1,
    "mmap_size": 0,
}


def use_node_defaults(connection: sqlite3.Connection) -> None:
    for name, value in _NODE_DEFAULTS.items():
        connection.execute(f"PRAGMA {name} = {value}").fetchall()
