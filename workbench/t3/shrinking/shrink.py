"""`shrink`, for any SQLite file, with T3 as the schema whose rows it can drop."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from workbench.shrinking.droppable import Checks, Plan
from workbench.shrinking.result import Shrinkage
from workbench.shrinking.shrink import shrink_file
from workbench.t3.files.homes import stale_warning
from workbench.t3.shrinking.layout import EVENTS, Layout, find_references
from workbench.t3.shrinking.superseded import drop_superseded_updates
from workbench.t3.shrinking.threads import drop_threads
from workbench.t3.shrinking.verifying import Witness

_DROPS = {
    "deleted": "Deleted threads",
    "archived": "Archived threads",
    "superseded": "Superseded updates",
}


class T3:
    name = "T3 Code"
    drops: Mapping[str, str] = _DROPS

    def recognises(self, db: sqlite3.Connection) -> bool:
        return Layout(db).is_t3

    def plan(self, db: sqlite3.Connection, drops: Sequence[str]) -> Plan:
        db.execute("CREATE TABLE plan.events (sequence INTEGER PRIMARY KEY)")  # those that go
        for threads in ("gone", "kept"):
            db.execute(f"CREATE TABLE plan.{threads} (thread_id TEXT PRIMARY KEY)")
        layout, plan = Layout(db), Plan({EVENTS: "sequence IN plan.events"})
        find_references(layout)
        if states := {"deleted", "archived"}.intersection(drops):
            drop_threads(layout, states, plan)
        if "superseded" in drops:
            drop_superseded_updates(layout, plan)
        return plan

    def witness(self, original: Path, drops: Sequence[str]) -> Callable[[Path], Checks]:
        return Witness(original, drops).check


def shrink(
    source: str | os.PathLike[str],
    into: str | os.PathLike[str] | None = None,
    *,
    drop: str | Iterable[str] = (),
    dry_run: bool = False,
) -> Shrinkage:
    """Write a smaller, verified copy of a SQLite file. The source is only read.

    Nothing is lost but what `drop` names, for T3: "deleted", "archived" or "superseded".
    A `dry_run` measures each saving, and needs no `into`.
    """
    drops = [drop] if isinstance(drop, str) else list(drop)
    source, into = Path(source).expanduser(), None if into is None else Path(into).expanduser()
    result = shrink_file(source, into, drops, T3(), dry_run=dry_run)
    result.notes += filter(None, [stale_warning(source)])
    return result
