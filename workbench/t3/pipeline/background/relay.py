"""Telling a relay what each thread is up to, so that a phone can show it."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection, HTTPException
from urllib.parse import quote, urlsplit

from workbench.t3.pipeline.clock import Cancel, Timer
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json, encode
from workbench.t3.pipeline.v1.tables import PROJECT_BY_ID
from workbench.t3.pipeline.v2.shell import shell_row
from workbench.t3.pipeline.v2.writer import Store

_THREAD_TRIGGERS = """
    created archived unarchived deleted metadata-updated pull-request-synced model-selection-updated
    provider-switched
"""
_TRIGGERS = {"run.created", "run.updated", "runtime-request.updated"}
_TRIGGERS |= {f"thread.{verb}" for verb in _THREAD_TRIGGERS.split()}
_PHASES = {
    **dict.fromkeys(("preparing", "starting"), "starting"),
    **dict.fromkeys(("running", "waiting"), "running"),
    "completed": "completed",
    "failed": "failed",
}
_CONFIRM_SECONDS = 5


@dataclass(frozen=True)
class Link:
    url: str
    issuer: str
    credential: str


def post(link: Link, thread_id: str, state: Json | None) -> None:
    headers = {"Authorization": f"Bearer {link.credential}", "Content-Type": "application/json"}
    with closing(HTTPConnection(urlsplit(link.url).netloc, timeout=5)) as connection:
        connection.request("POST", f"/threads/{quote(thread_id, '')}", encode(state), headers)
        if (status := connection.getresponse().status) >= 300:
            raise ConnectionError(f"the relay answered {status}")


def awareness(db: Database, thread_id: str) -> Json | None:
    row = shell_row(db, thread_id)
    project = row and db.one(PROJECT_BY_ID, {"project_id": row["projectId"]})
    if not row or not project or row["archivedAt"]:
        return None
    asking = (row["pendingRuntimeRequest"] or {}).get("kind", "auth_refresh")
    waiting = {"user_input": "waiting_for_input", "auth_refresh": None}.get(
        asking, "waiting_for_approval"
    )
    if (phase := waiting or _PHASES.get(row["activityRunStatus"] or row["status"])) is None:
        return None
    titles = {"threadTitle": row["title"], "projectTitle": project["title"]}
    model = (row["modelSelection"] or {}).get("model")
    return {
        "threadId": thread_id,
        **titles,
        "model": model,
        "phase": phase,
        "updatedAt": row["updatedAt"],
    }


class Publisher:
    """One serial worker. `link` is None while publishing is disabled or the server is unlinked."""

    retry_seconds: tuple[float, ...] = (1, 2, 4, 8, 16)

    def __init__(
        self,
        store: Store,
        timer: Timer,
        link: Link | None,
        send: Callable[[Link, str, Json | None], None] = post,
    ) -> None:
        self.link, self.queue = link, list[str]()
        self._db, self._timer, self._send = store.db, timer, send
        self._used_link = link
        self._published: dict[str, Json | None] = {}
        self._confirmed: dict[str, Json | None] = {}
        self._failures: dict[str, int] = {}
        self._waits: dict[str, Cancel] = {}  # for a retry or a confirmation
        store.subscribers.append(self._hear)

    def is_relevant(self, event: Event) -> bool:
        imported = (
            event.type == "thread.created" and event.payload.get("historyOrigin") == "v1_import"
        )
        return event.is_v2 and event.type in _TRIGGERS and not imported

    def enqueue(self, thread_id: str) -> None:
        if thread_id not in self.queue:
            self.queue.append(thread_id)
            self._timer(0, self.work)

    def work(self) -> None:
        # It leaves the queue as it starts, so a change during the send queues one follow-up.
        thread_id = self.queue.pop(0)
        if self.link != self._used_link:
            self._published.clear()
            self._confirmed.clear()
            self._used_link = self.link
        if self.link is None:
            for waiting in tuple(self._waits):
                self._reset(waiting)
        else:
            self._publish(self.link, thread_id)

    def _hear(self, event: Event) -> None:
        if self.is_relevant(event):
            self._reset(event.aggregate_id)
            self.enqueue(event.aggregate_id)

    def _publish(self, link: Link, thread_id: str) -> None:
        state = awareness(self._db, thread_id)
        identity = state and state | {"updatedAt": None}
        if (thread_id, identity) in self._published.items():
            return self._reset(thread_id)
        # A null, or a first state that is already over, may be a moment between two events.
        doubtful = not state or (state["phase"] == "completed" and thread_id not in self._published)
        if doubtful and (thread_id, identity) not in self._confirmed.items():
            return self._wait(
                thread_id, _CONFIRM_SECONDS, partial(self._confirm, thread_id, identity)
            )
        try:
            self._send(link, thread_id, state)
        except (OSError, HTTPException):
            failures = self._failures[thread_id] = self._failures.get(thread_id, 0) + 1
            for seconds in self.retry_seconds[failures - 1 : failures]:
                self._wait(thread_id, seconds, partial(self.enqueue, thread_id))
            return None
        self._published[thread_id] = identity
        return self._reset(thread_id)

    def _confirm(self, thread_id: str, identity: Json | None) -> None:
        self._confirmed[thread_id] = identity
        self.enqueue(thread_id)

    def _wait(self, thread_id: str, seconds: float, work: Callable[[], object]) -> None:
        self._waits.pop(thread_id, int)()
        self._waits[thread_id] = self._timer(seconds, work)

    def _reset(self, thread_id: str) -> None:
        self._waits.pop(thread_id, int)()
        self._failures.pop(thread_id, None)
        self._confirmed.pop(thread_id, None)
