"""One thread of a running server, as its client sees it, and the turns that are played in it."""

import random
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Self
from urllib.parse import quote

from workbench.experiment.study import Answer
from workbench.t3.pipeline.clock import seeded_ids
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.server import dialects
from workbench.t3.server.client import Response
from workbench.t3.server.codex import CodexTurn
from workbench.t3.server.dialects import Heard, dialect_of
from workbench.t3.server.faults import ServerFault, patience_seconds
from workbench.t3.server.live import LiveServer, Window
from workbench.t3.workloads.text import Text

PROJECT = seeded_ids("project")()
_DISPATCH = "orchestration.dispatchCommand"
_NO_SUCH_ROUTE = (400, 404, 405, 503)  # without a web build, an unknown page is a 503
_LISTEN_SECONDS = 0.02


def create_project(server: LiveServer) -> None:
    command = {"type": "project.create", "commandId": seeded_ids("create project")()}
    command |= {"projectId": PROJECT, "title": "Scratch", "workspaceRoot": str(server.workspace)}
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
        command |= {"threadId": id, "projectId": PROJECT, "title": "Scratch thread"}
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


# The turns that studies play. Each one checks that its client was told all of it.

DELTAS, DELTA_BYTES, OUTPUT_BYTES = 20, 20, 1000
ACTIVITIES_PER_COMMAND = 2  # its start and its end
_PROMPT_BYTES = 100


def play(
    thread: LiveThread, name: str, *, commands: int, deltas: int, output_bytes: int = OUTPUT_BYTES
) -> None:
    text = Text(random.Random(name))
    with thread.turn(name, text.prose(_PROMPT_BYTES)) as turn:
        for number, command in enumerate(commands_of(name, commands, output_bytes)):
            turn.run_command(number, *command)
        thread.expect("pass on every command", lambda heard: heard.commands >= commands)
        turn.begin_answer()
        _stream(thread, turn, text, deltas)
        turn.end_answer(thread.heard.text)


def commands_of(turn: str, count: int, output_bytes: int = OUTPUT_BYTES) -> list[tuple[str, str]]:
    """Each with its output."""
    text = Text(random.Random(f"commands of {turn}"))
    return [(text.command(), text.output(output_bytes)) for _ in range(count)]


def stream_an_answer(thread: LiveThread) -> Window:
    """The window holds only deltas: the first one, which opens the message, comes before it."""
    text = Text(random.Random("stream"))
    with thread.turn("stream", text.prose(_PROMPT_BYTES)) as turn:
        turn.begin_answer()
        _stream(thread, turn, text, 1)
        with thread.server.window() as window:
            _stream(thread, turn, text, DELTAS)
        turn.end_answer(thread.heard.text)
    return window


def _stream(thread: LiveThread, turn: CodexTurn, text: Text, deltas: int) -> None:
    """v2 merges deltas that come close together, so each waits for the last one's event."""
    for _ in range(deltas):
        turn.stream(delta := text.prose(DELTA_BYTES))
        whole = thread.heard.text + delta
        thread.expect("pass on a streamed delta", lambda heard: heard.text == whole)  # noqa: B023


def require_stored(thread: LiveThread) -> None:
    """A client that opened the thread now must find the last turn as it was streamed."""
    shown, heard = thread.dialect.shown(thread.open().json()), thread.heard
    if heard.text not in shown.texts or shown.commands < heard.commands:
        raise ServerFault("streamed a turn that its snapshot then lacked")


def what_was_streamed(thread: LiveThread) -> Answer:
    heard = thread.heard
    activities = sorted(Counter(heard.activities).items())
    return Answer.of("what the client was streamed", [heard.text, heard.updates, activities])
