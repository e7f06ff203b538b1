"""What `shrink --drop` can take out of one of T3's databases."""

import sqlite3
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from workbench.shrinking.droppable import Checks, Removal
from workbench.t3.files.known_schema import EVENTS
from workbench.t3.files.tables import T3Tables
from workbench.t3.shrinking.layout import Layout, find_references
from workbench.t3.shrinking.superseded import drop_superseded_updates
from workbench.t3.shrinking.threads import drop_threads
from workbench.t3.shrinking.verifying import Invariants

_DROPS = {
    "deleted": "Deleted threads",
    "archived": "Archived threads",
    "superseded": "Superseded updates",
}


class T3Dropper:
    name = "T3 Code"
    drops: Mapping[str, str] = _DROPS

    def recognises(self, columns: Mapping[str, Collection[str]]) -> bool:
        return T3Tables(columns).has_log_and_threads

    def plan(self, db: sqlite3.Connection, drops: Sequence[str]) -> Removal:
        db.execute("CREATE TABLE plan.events (sequence INTEGER PRIMARY KEY)")  # those that go
        for threads in ("gone", "kept"):
            db.execute(f"CREATE TABLE plan.{threads} (thread_id TEXT PRIMARY KEY)")
        layout, plan = Layout(db), Removal({EVENTS: "sequence IN plan.events"})
        find_references(layout)
        if states := {"deleted", "archived"}.intersection(drops):
            drop_threads(layout, states, plan)
        if "superseded" in drops:
            drop_superseded_updates(layout, plan)
        return plan

    def check_for(self, original: Path, drops: Sequence[str]) -> Callable[[Path], Checks]:
        return Invariants(original, drops).check
