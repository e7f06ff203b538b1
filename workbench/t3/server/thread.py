"""One thread of a running server, as its client sees it, and the turns that are played in it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Self
from urllib.parse import quote

from workbench.t3.pipeline.clock import seeded_ids
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.server import dialects
from workbench.t3.server.client import Response
from workbench.t3.server.codex import CodexTurn
from workbench.t3.server.dialects import Heard, dialect_of
from workbench.t3.server.faults import ServerFault, patience_seconds
from workbench.t3.server.live import LiveServer

PROJECT = seeded_ids("project")()
_DISPATCH = "orchestration.dispatchCommand"
_NO_SUCH_ROUTE = (400, 404, 405, 503)  # without a web build, an unknown page is a 503
_LISTEN_SECONDS = 0.02


def create_project(server: LiveServer) -> None:
    command = {"type": "project.create", "commandId": seeded_ids("create project")()}
    command |= {"projectId": PROJECT, "title": "Bench", "workspaceRoot": str(server.workspace)}
    answer = server.client.request("POST", "/api/projects/mutate", json=command)  # v2's way
    if answer.status in _NO_SUCH_ROUTE:
        server.client.call(_DISPATCH, command | dialects.now())
    else:
        answer.json()


class LiveThread:
    def __init__(self, server: LiveServer, id: str) -> None:
        self.server, self.id, self.heard = server, id, Heard()
        self._path = f"/api/orchestration/threads/{quote(id, '')}"
        snapshot = self._first_snapshot()
        self.dialect = dialect_of(snapshot)
        self._after, self._stream = snapshot["snapshotSequence"], 0

    @classmethod
    def create(cls, server: LiveServer, id: str) -> Self:
        # A thread called "New thread" would have a title generated for it.
        command: Json = {"type": "thread.create", "commandId": seeded_ids(f"create {id}")()}
        command |= {"threadId": id, "projectId": PROJECT, "title": "Bench thread"}
        command |= {"modelSelection": dialects.SELECTION, "branch": None, "worktreePath": None}
        server.client.call(
            _DISPATCH, command | dialects.MODES | dialects.FROM_A_USER | dialects.now()
        )
        return cls(server, id)

    def open(self) -> Response:
        """The request that this generation's client makes."""
        for ending, query in self.dialect.openings():
            answer = self.server.client.request("GET", self._path + ending, params=query)
            if answer.status not in _NO_SUCH_ROUTE:
                break
        return answer

    @contextmanager
    def turn(self, name: str, prompt: str) -> Iterator[CodexTurn]:
        """Its `name` fixes every id that is ours to choose, so no two turns may share one."""
        new_id = self.server.codex.new_id = seeded_ids(f"{self.id} {name}")
        self._subscribe()
        self.heard = Heard()
        command = {"commandId": new_id(), "threadId": self.id}
        self.server.client.call(_DISPATCH, command | self.dialect.prompt(new_id(), prompt))
        self.expect("ask Codex for a turn", lambda _: not self.server.codex.asked_for.empty())
        turn = self.server.codex.asked_for.get()
        turn.begin()
        self.expect("start the turn", lambda heard: heard.is_running)
        yield turn
        turn.end()
        self.expect("end the turn", lambda heard: heard.has_ended)

    def expect(self, what: str, has_happened: Callable[[Heard], bool]) -> None:
        deadline, client = time.monotonic() + patience_seconds(), self.server.client
        while not has_happened(self.heard):
            if time.monotonic() > deadline:
                self.server.probe.ask("activity", patience=0.1)  # if it hangs, that is the news
                raise ServerFault(f"did not {what} within {patience_seconds():g} s")
            with suppress(TimeoutError):
                for item in client.next_chunk(self._stream, _LISTEN_SECONDS):
                    if item["kind"] == "event":
                        self.dialect.hear(item["event"], self.heard)

    def leave(self) -> None:
        self.server.client.cancel(self._stream)

    def _first_snapshot(self) -> Json:
        answer = self.server.client.request("GET", self._path, params={"turnLimit": 1})
        if answer.status == 400:
            answer = self.server.client.request("GET", self._path)
        snapshot: Json = answer.json()
        return snapshot

    def _subscribe(self) -> None:
        if not self._stream:
            wanted = {"threadId": self.id, "afterSequence": self._after}
            client = self.server.client
            self._stream = client.start(
                "orchestration.subscribeThread", wanted | {"requestCompletionMarker": True}
            )
            while {"kind": "synchronized"} not in client.next_chunk(
                self._stream, patience_seconds()
            ):
                pass
