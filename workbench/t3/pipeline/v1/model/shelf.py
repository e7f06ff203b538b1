"""Temporary tables for the parts of a command model that are seldom read.

They are on the pipeline's own connection, so they commit and roll back with its events, and like
the model they do not outlive the process.
"""

import json
import weakref
from collections.abc import Iterator

from workbench.t3.pipeline.store.database import Database, Statement, connect
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v1.payloads import Activity
from workbench.t3.pipeline.v1.requests import REQUEST_KINDS

_CACHE_KIB = 128
_TABLES = {
    "shelf_threads": "position INTEGER PRIMARY KEY, thread_id TEXT UNIQUE, body TEXT",
    "shelf_activities": "thread_id TEXT PRIMARY KEY, requests TEXT, body TEXT",
    "shelf_queue": "thread_id TEXT, position INTEGER, body TEXT, PRIMARY KEY (thread_id, position)",
}
_OWN = "WHERE thread_id = :id"
_PUT_THREAD = Statement("""INSERT INTO shelf_threads (thread_id, body) VALUES (:id, :body)
    ON CONFLICT (thread_id) DO UPDATE SET body = excluded.body""")
_THREAD = Statement(f"SELECT body FROM shelf_threads {_OWN}")
_THREADS = Statement("SELECT body FROM shelf_threads ORDER BY position")
_PUT_ACTIVITIES = Statement("REPLACE INTO shelf_activities VALUES (:id, :requests, :body)")
_ACTIVITIES = Statement(f"SELECT body FROM shelf_activities {_OWN}")
_REQUESTS = Statement(f"SELECT requests FROM shelf_activities {_OWN}")
_ENQUEUE = Statement("INSERT INTO shelf_queue VALUES (:id, :position, :body)")
_QUEUE = Statement(f"SELECT body FROM shelf_queue {_OWN} ORDER BY position")
_CLEAR_QUEUE = Statement(f"DELETE FROM shelf_queue {_OWN}")
_WEIGHTS = {
    name: Statement(f"""SELECT coalesce(sum(length(body)
        {"+ length(requests)" if "requests" in columns else ""}), 0) FROM {name}""")
    for name, columns in _TABLES.items()
}


class Shelf:
    def __init__(self, db: Database | None = None) -> None:
        """Without a database, it uses a nameless file that SQLite deletes afterwards."""
        self.db = db or Database(lambda: connect(""))
        if db is None:
            weakref.finalize(self, self.db.close)
        execute = self.db.connection.exec_driver_sql
        for name, columns in _TABLES.items():
            execute(f"DROP TABLE IF EXISTS temp.{name}")
            execute(f"CREATE TABLE temp.{name} ({columns})")
        execute(f"PRAGMA temp.cache_size = -{_CACHE_KIB}")

    def bytes_by_table(self) -> dict[str, int]:
        """The JSON that it holds."""
        return {name: self.db.value(_WEIGHTS[name]) for name in _TABLES}

    def put_thread(self, thread: Json) -> None:
        self.db.run(_PUT_THREAD, {"id": thread["id"], "body": json.dumps(thread)})

    def thread(self, thread_id: str) -> Json | None:
        found: Json | None = json.loads(self.db.value(_THREAD, {"id": thread_id}) or "null")
        return found

    def threads(self) -> Iterator[Json]:
        """In the order in which each was first put."""
        return (json.loads(body) for (body,) in self.db.run(_THREADS))

    def put_activities(self, thread_id: str, activities: list[Activity]) -> None:
        """This empties the thread's queue."""
        requests = [each for each in activities if each["kind"] in REQUEST_KINDS]
        row = {"id": thread_id, "requests": json.dumps(requests), "body": json.dumps(activities)}
        self.db.run(_PUT_ACTIVITIES, row)
        self.db.run(_CLEAR_QUEUE, row)

    def activities(self, thread_id: str, *, requests_only: bool = False) -> list[Activity]:
        body = self.db.value(_REQUESTS if requests_only else _ACTIVITIES, {"id": thread_id})
        return list(json.loads(body))

    def enqueue(self, thread_id: str, position: int, activity: Activity) -> None:
        self.db.run(_ENQUEUE, {"id": thread_id, "position": position, "body": json.dumps(activity)})

    def queue(self, thread_id: str) -> list[Activity]:
        return [json.loads(body) for (body,) in self.db.run(_QUEUE, {"id": thread_id})]
