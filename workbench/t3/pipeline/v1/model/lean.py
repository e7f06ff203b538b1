"""The lean model is the slim one, with what is seldom read kept on a shelf in SQL.

Memory holds the threads touched most recently. While a request is open, a thread's activities are
on the shelf, and its `queued` field counts the placeholders that wait to be sorted into them.
"""

from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v1.events import thread_of
from workbench.t3.pipeline.v1.model.full import MAX_ACTIVITIES
from workbench.t3.pipeline.v1.model.shelf import Shelf
from workbench.t3.pipeline.v1.model.slim import Slim
from workbench.t3.pipeline.v1.model.state import CommandModel, find
from workbench.t3.pipeline.v1.payloads import Activity
from workbench.t3.pipeline.v1.requests import REQUEST_KINDS, open_requests

THREADS_IN_MEMORY = 64
_READ_REQUESTS = ("thread.settle", "thread.auto-settle", "thread.snooze", "thread.history.import")


class Lean(Slim):
    name = "lean"

    def start(self, state: Json, db: Database | None = None) -> tuple[CommandModel, Json]:
        shelf = Shelf(db)
        with shelf.db.transaction():
            for thread in state["threads"]:
                shelf.put_thread(thread)
        return Shelving(shelf), state | {"threads": []}


class Shelving(Lean):
    def __init__(self, shelf: Shelf) -> None:
        self.shelf = shelf

    def fold(self, state: Json, event: Event) -> Json:
        if (thread_id := thread_of(event)) is None:
            return super().fold(state, event)
        own = self._thread(state, thread_id)
        others = [thread for thread in state["threads"] if thread is not own]
        state = super().fold(state | {"threads": [own] if own else []}, event)
        if event.type == "thread.created":  # to fix its place in the order of creation
            self.shelf.put_thread(state["threads"][0])
        recent = others + state["threads"]
        for idle in recent[:-THREADS_IN_MEMORY]:
            self.shelf.put_thread(idle)
        return state | {"threads": recent[-THREADS_IN_MEMORY:]}

    def recall(self, state: Json, command: Json) -> Json:
        if command["type"] == "project.delete":
            threads = (find(state["threads"], each["id"]) or each for each in self.shelf.threads())
            return state | {
                "threads": [t for t in threads if t["projectId"] == command["projectId"]]
            }
        named = command.get("threadId"), (command.get("sourceProposedPlan") or {}).get("threadId")
        found = [thread for each in named if each and (thread := self._thread(state, each))]
        if found and command["type"] in _READ_REQUESTS and found[0].get("queued") is not None:
            self._sort_queue(thread_id := found[0]["id"])
            requests = self.shelf.activities(thread_id, requests_only=True)
            found[0] = found[0] | {"activities": requests}
        return state | {"threads": found}

    def on_activity(self, thread: Json, activity: Activity) -> Json:
        queued, is_plain = thread.get("queued"), activity["kind"] not in REQUEST_KINDS
        if is_plain and queued is None:
            return {}
        if is_plain and queued is not None and queued < MAX_ACTIVITIES:
            self.shelf.enqueue(thread["id"], queued, activity | {"payload": None})
            return {"queued": queued + 1}
        thread = self._with_activities(thread)
        return self._put_away(thread | super().on_activity(thread, activity))

    def on_revert(self, thread: Json, count: int) -> Json:
        thread = self._with_activities(thread)
        return self._put_away(thread | super().on_revert(thread, count))

    def _thread(self, state: Json, thread_id: str) -> Json | None:
        return find(state["threads"], thread_id) or self.shelf.thread(thread_id)

    def _with_activities(self, thread: Json) -> Json:
        if thread.get("queued") is None:
            return thread
        self._sort_queue(thread["id"])
        return thread | {"activities": self.shelf.activities(thread["id"])}

    def _sort_queue(self, thread_id: str) -> None:
        if queue := self.shelf.queue(thread_id):
            held = {"activities": self.shelf.activities(thread_id)}
            for placeholder in queue:
                held |= super().on_activity(held, placeholder)
            self.shelf.put_activities(thread_id, held["activities"])

    def _put_away(self, thread: Json) -> Json:
        if not open_requests(thread["activities"]):
            return thread | {"queued": None}
        self.shelf.put_activities(thread["id"], thread["activities"])
        return thread | {"activities": [], "queued": 0}
