"""Moved to `workbench.sqlite.files`. This goes once nothing imports it."""

from workbench.sqlite.files import (
    DAMAGED,
    MAX_VALUE_BYTES,
    connect_read_only,
    database_in,
    explaining_sql,
    is_in_use,
)

__all__ = [
    "DAMAGED",
    "MAX_VALUE_BYTES",
    "connect_read_only",
    "database_in",
    "explaining_sql",
    "is_in_use",
]
