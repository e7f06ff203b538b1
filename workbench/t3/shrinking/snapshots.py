"""A thread as the model of T3 would serve it, to be compared before and after a drop."""

import json
import sqlite3

from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.v1.events import Activity
from workbench.t3.pipeline.v1.slimming import drop_superseded
from workbench.t3.pipeline.v1.snapshots import thread_snapshot
from workbench.t3.pipeline.v1.wire import Raw
from workbench.t3.pipeline.v2.timeline import thread_projection


class _Unslimmed(Raw):
    """The activities that a client is sent, with the whole of their payloads."""

    def snapshot_activities(self, activities: list[Activity]) -> list[Activity]:
        return drop_superseded(activities)


class Snapshots:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.model = Database(lambda: db)

    def as_json(self, thread_id: str, *, is_v2: bool) -> str:
        if is_v2:
            return json.dumps(thread_projection(self.model, thread_id))
        return json.dumps(thread_snapshot(self.model, thread_id, _Unslimmed()))
