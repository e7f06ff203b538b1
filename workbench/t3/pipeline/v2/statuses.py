"""The groups of statuses and item types that v2's rules speak of."""

from collections.abc import Iterable

WORKING_RUN = ("preparing", "starting", "running")
ACTIVE_RUN = (*WORKING_RUN, "waiting")
UNFINISHED_RUN = (*ACTIVE_RUN, "queued")
BUSY = ("pending", "running", "waiting")
TERMINAL_ITEM = ("completed", "interrupted", "failed", "cancelled")
BACKGROUND_TYPES = ("command_execution", "dynamic_tool", "subagent")


def one_of(column: str, values: Iterable[str]) -> str:
    """With literals, because SQLite uses a partial index only if it can see that it applies."""
    return f"{column} IN ({', '.join(map(repr, values))})"


IS_BACKGROUND = one_of("type", BACKGROUND_TYPES)
IS_UNFINISHED_BACKGROUND = f"{IS_BACKGROUND} AND {one_of('status NOT', TERMINAL_ITEM)}"
IS_BUSY_BACKGROUND = f"{IS_BACKGROUND} AND {one_of('status', BUSY)}"
