"""Our own command model: the slim one, with what is seldom read kept in temporary tables.

The tables are on the pipeline's own connection, so they commit and roll back with its events, and
like the model they do not outlive the process.
"""

import json
import weakref
from collections.abc import Iterator

from workbench.t3.pipeline.store.database import Database, Statement, connect
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.v1.events import Activity, thread_of
from workbench.t3.pipeline.v1.model import MAX_ACTIVITIES, CommandModel, Slim, find
from workbench.t3.pipeline.v1.requests import REQUEST_KINDS, open_requests

_CACHE_KIB = 128
# Saved results name these tables as causes.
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


class TemporaryTables:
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


# Memory holds the threads touched most recently. While a request is open, a thread's activities are
# in the tables, and its `queued` field counts the placeholders that wait to be sorted into them.

THREADS_IN_MEMORY = 64
_READ_REQUESTS = ("thread.settle", "thread.auto-settle", "thread.snooze", "thread.history.import")


class LeanModel(Slim):
    name = "lean"

    def start(self, state: Json, db: Database | None = None) -> tuple[CommandModel, Json]:
        tables = TemporaryTables(db)
        with tables.db.transaction():
            for thread in state["threads"]:
                tables.put_thread(thread)
        return StartedLeanModel(tables), state | {"threads": []}


class StartedLeanModel(LeanModel):
    def __init__(self, tables: TemporaryTables) -> None:
        self.tables = tables

    def fold(self, state: Json, event: Event) -> Json:
        if (thread_id := thread_of(event)) is None:
            return super().fold(state, event)
        own = self._thread(state, thread_id)
        others = [thread for thread in state["threads"] if thread is not own]
        state = super().fold(state | {"threads": [own] if own else []}, event)
        if event.type == "thread.created":  # to fix its place in the order of creation
            self.tables.put_thread(state["threads"][0])
        recent = others + state["threads"]
        for idle in recent[:-THREADS_IN_MEMORY]:
            self.tables.put_thread(idle)
        return state | {"threads": recent[-THREADS_IN_MEMORY:]}

    def recall(self, state: Json, command: Json) -> Json:
        if command["type"] == "project.delete":
            threads = (find(state["threads"], each["id"]) or each for each in self.tables.threads())
            return state | {
                "threads": [t for t in threads if t["projectId"] == command["projectId"]]
            }
        named = command.get("threadId"), (command.get("sourceProposedPlan") or {}).get("threadId")
        found = [thread for each in named if each and (thread := self._thread(state, each))]
        if found and command["type"] in _READ_REQUESTS and found[0].get("queued") is not None:
            self._sort_queue(thread_id := found[0]["id"])
            requests = self.tables.activities(thread_id, requests_only=True)
            found[0] = found[0] | {"activities": requests}
        return state | {"threads": found}

    def on_activity(self, thread: Json, activity: Activity) -> Json:
        queued, is_plain = thread.get("queued"), activity["kind"] not in REQUEST_KINDS
        if is_plain and queued is None:
            return {}
        if is_plain and queued is not None and queued < MAX_ACTIVITIES:
            self.tables.enqueue(thread["id"], queued, activity | {"payload": None})
            return {"queued": queued + 1}
        thread = self._with_activities(thread)
        return self._moved_to_tables(thread | super().on_activity(thread, activity))

    def on_revert(self, thread: Json, count: int) -> Json:
        thread = self._with_activities(thread)
        return self._moved_to_tables(thread | super().on_revert(thread, count))

    def _thread(self, state: Json, thread_id: str) -> Json | None:
        return find(state["threads"], thread_id) or self.tables.thread(thread_id)

    def _with_activities(self, thread: Json) -> Json:
        if thread.get("queued") is None:
            return thread
        self._sort_queue(thread["id"])
        return thread | {"activities": self.tables.activities(thread["id"])}

    def _sort_queue(self, thread_id: str) -> None:
        if queue := self.tables.queue(thread_id):
            held = {"activities": self.tables.activities(thread_id)}
            for placeholder in queue:
                held |= super().on_activity(held, placeholder)
            self.tables.put_activities(thread_id, held["activities"])

    def _moved_to_tables(self, thread: Json) -> Json:
        if not open_requests(thread["activities"]):
            return thread | {"queued": None}
        self.tables.put_activities(thread["id"], thread["activities"])
        return thread | {"activities": [], "queued": 0}
