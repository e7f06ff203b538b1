"""A thread of a running server, its turns and the sidebar, as a scenario plays them."""

import json
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any
from urllib.parse import quote

from workbench.base.errors import InputError
from workbench.t3.pipeline.clock import seeded_ids
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.server import dialects
from workbench.t3.server.agents import CODEX, AgentTurn
from workbench.t3.server.client import SIDEBAR, THREADS, Request, Response
from workbench.t3.server.dialects import Heard, dialect_of
from workbench.t3.server.faults import ServerFault
from workbench.t3.server.launch import Server
from workbench.t3.workloads.text import Text

DISPATCH = "orchestration.dispatchCommand"
NO_SUCH_ROUTE = (400, 404, 405, 503)  # without a web build, an unknown page is a 503
DELTA_BYTES, OUTPUT_BYTES = 20, 1000
_PROMPT_BYTES = 100
_PARAGRAPH_SECONDS = 0.45  # a later server drops an update that follows the last within 400 ms


class Subscription:
    """A stream that can be left, and resumed from the last event that it carried."""

    def __init__(self, server: Server, method: str, wanted: Json, channel: str) -> None:
        self.server, self._method, self._wanted, self._channel = server, method, wanted, channel
        self._request: Request | None = None
        self.last_sequence: int | None = None

    def watch(self) -> None:
        """Subscribe, and wait until the server has caught the client up."""
        if self._request is None:
            after = {} if self.last_sequence is None else {"afterSequence": self.last_sequence}
            wanted = self._wanted | after | {"requestCompletionMarker": True}
            request = self.server.client.start(self._method, wanted, self._channel, self._hear)
            self._request = request
            if not self.server.client.wait(lambda: request.is_synchronized, 2):
                self.server.wait_until_idle()  # an early server sends no marker

    def leave(self) -> None:
        if self._request and self.server.is_running:
            self.server.client.cancel(self._request)
        self._request = None

    @contextmanager
    def paused(self) -> Iterator[None]:
        """The client acknowledges nothing until the server is idle, as on a slow link."""
        self.watch()
        request = self._request
        assert request is not None
        request.holds_back = True
        yield
        self.server.wait_until_idle()
        self.server.client.catch_up(request)

    @property
    def is_paused(self) -> bool:
        return bool(self._request and self._request.holds_back)

    def _hear(self, item: Json) -> None:
        for part in (item, item.get("event", {}), item.get("snapshot", {})):
            self.last_sequence = (
                part.get("sequence") or part.get("snapshotSequence") or self.last_sequence
            )


class Sidebar(Subscription):
    """The list of threads. Its first `watch` is sent all of it."""

    def __init__(self, server: Server) -> None:
        super().__init__(server, "orchestration.subscribeShell", {}, SIDEBAR)


class Thread(Subscription):
    def __init__(self, server: Server, id: str, provider: str = CODEX) -> None:
        super().__init__(server, "orchestration.subscribeThread", {"threadId": id}, THREADS)
        self.id, self.provider, self.heard, self.is_deleted = id, provider, Heard(), False
        self._path = f"/api/orchestration/threads/{quote(id, '')}"
        self._growth: list[tuple[int, int, int]] = []  # of the answer: length, sequence and time
        snapshot = self._snapshot(turnLimit=1)
        self.dialect, self.last_sequence = dialect_of(snapshot), snapshot["snapshotSequence"]
        # A server takes a command whose id it has seen for a repeat, and does nothing.
        earlier = self.last_sequence if self.dialect.shown(snapshot).texts else 0
        self._new_id, self._turns = seeded_ids(f"commands of {id} after {earlier}"), count()
        self._openings = list(self.dialect.openings())  # less those that were refused

    def send(self, type: str, **fields: object) -> Any:
        """Any command of T3's for this thread."""
        command = {"type": type, "commandId": self._new_id(), "threadId": self.id}
        return self.server.client.call(DISPATCH, command | dialects.now() | fields)

    def open(self, *, whole: bool = False) -> Response:
        """The request that this generation's client makes, or else that for all of the thread."""
        with self.server.doing("open a thread"):
            for ending, query in [("", {})] if whole else list(self._openings):
                answer = self.server.client.request("GET", self._path + ending, params=query)
                if answer.status not in NO_SUCH_ROUTE:
                    break
                self._openings = self._openings[1:] or self._openings
            answer.json()
        return answer

    def rename(self, title: str) -> None:
        self.send(self.dialect.renaming, title=title)

    def stop(self) -> None:
        """End its session with the agent."""
        for command in self.dialect.stopping(self._snapshot(turnLimit=1)):
            self.send(**command)

    def delete(self) -> None:
        self.leave()
        self.send("thread.delete")
        self.is_deleted = True

    def play(self, *, commands: int = 0, output_bytes: int = OUTPUT_BYTES, deltas: int = 1) -> None:
        """A whole turn of the usual kind."""
        with self.turn() as turn:
            turn.commands(commands, output_bytes)
            turn.stream(deltas)

    @contextmanager
    def turn(self, prompt: str | None = None) -> Iterator["Turn"]:
        """Send a prompt. In the block, the scenario is the agent."""
        server, name = self.server, f"turn {next(self._turns)} of {self.id}"
        text, new_id = Text(random.Random(name)), seeded_ids(self._new_id())
        prompt, server.agents.new_id = prompt or text.prose(_PROMPT_BYTES), new_id
        with server.doing("start a turn"):
            self.watch()
            self.heard, self._growth = Heard(), []
            self.send(**self.dialect.prompt(new_id(), prompt, self.provider))
            agent = self._agent_asked(prompt)
            agent.begin()
            server.expect("start the turn", lambda: self.heard.is_running)
        with server.doing("play a turn"):
            yield (turn := Turn(self, agent, text))
        with server.doing("end a turn"):
            turn._end()
            server.expect("end the turn", lambda: self.heard.has_ended)
            turn._require_heard()

    def require_stored(self) -> None:
        """A client that opened the thread now must find the last turn as it was streamed."""
        shown, heard = self.dialect.shown(self._snapshot(turnLimit=10)), self.heard
        has_text = not heard.text or heard.text.strip() in map(str.strip, shown.texts)
        if not has_text or shown.tools < min(len(heard.tools), 100):  # a server may cap them
            raise ServerFault("streamed a turn that its snapshot then lacked")

    def _snapshot(self, **query: int) -> Json:
        with self.server.doing("read a thread"):
            answer = self.server.client.request("GET", self._path, params=query)
            if answer.status == 400:
                answer = self.server.client.request("GET", self._path)
            snapshot: Json = answer.json()
        return snapshot

    def _agent_asked(self, prompt: str) -> AgentTurn:
        """A server may also start turns of its own, which go unanswered."""
        asked, ending = self.server.agents.asked_for, json.dumps(prompt.strip()[-40:])[1:-1]
        while True:
            self.server.expect("ask its agent for a turn", lambda: not asked.empty())
            given, agent = asked.get()
            if ending in given:
                return agent

    def _hear(self, item: Json) -> None:
        super()._hear(item)
        if item["kind"] == "event":
            self.dialect.hear(item["event"], self.heard)
            if not self._growth or len(self.heard.text) > self._growth[-1][0]:
                grown = len(self.heard.text), self.last_sequence or 0, time.perf_counter_ns()
                self._growth.append(grown)


@dataclass(frozen=True)
class Arrival:
    wait_ns: int  # from the agent to the client
    events_ahead: int  # that were stored meanwhile, of any thread


class Turn:
    """What the agent does. Each step waits until the client has heard of it, unless told not to,
    which is what makes counts repeat.
    """

    def __init__(self, thread: Thread, agent: AgentTurn, text: Text) -> None:
        self._thread, self._server, self._agent, self._text = thread, thread.server, agent, text
        self._tools, self._answer = 0, ""
        self._subagents: list[Turn] = []
        self._is_a_subagent = False
        # v2 takes Claude's text only when it is whole.
        self._is_streamed = thread.provider == CODEX or thread.dialect.name == "v1"

    def command(
        self,
        output: str | int = OUTPUT_BYTES,
        *,
        command: str = "",
        pieces: int = 1,
        wait: bool = True,
    ) -> None:
        """Run one. Its output is a text, or so many bytes of logs, and comes in so many pieces."""
        whole = self._text.output(output) if isinstance(output, int) else output
        cuts = [len(whole) * n // pieces for n in range(pieces + 1)]
        parts = [whole[cuts[n] : cuts[n + 1]] for n in range(pieces)]
        self._tools += 1
        self._agent.command(self._tools, command or self._text.command(), parts)
        self._await_tools(wait)

    def commands(self, count: int, output: str | int = OUTPUT_BYTES, *, wait: bool = True) -> None:
        """As fast as the agent can write."""
        for _ in range(count):
            self.command(output, wait=False)
        self._await_tools(wait)

    def mcp_call(self, result: str | int, *, wait: bool = True) -> None:
        """Call a tool of another server, whose result is a text or so many bytes."""
        self._tools += 1
        whole = self._text.digests(result) if isinstance(result, int) else result
        self._agent.mcp_call(self._tools, whole)
        self._await_tools(wait)

    def usage(self, tokens: int) -> None:
        """Report how full the context is, as an agent does after each step."""
        self._agent.usage(tokens)

    def stream(self, deltas: int = 1, *, wait: bool = True) -> None:
        """So many pieces of its answer. v2 merges those that come close, so each is awaited."""
        for _ in range(deltas):
            arrival = self.say()
            if wait and not self._thread.is_paused:
                arrival()

    def say(self, text: str | None = None) -> Callable[[], Arrival]:
        """One piece of its answer, without waiting. Call the result to wait for it."""
        text = text or self._text.prose(DELTA_BYTES)
        if self._server.streams_paragraphs:
            text += "\n\n"
            time.sleep(_PARAGRAPH_SECONDS if self._answer else 0)
        if not self._answer:
            self._agent.begin_answer()
        self._answer += text
        thread, whole, head = self._thread, self._answer.rstrip(), self._server.head()
        sent_ns = time.perf_counter_ns()
        self._agent.delta(text)

        def arrival() -> Arrival:
            if self._is_a_subagent or not self._is_streamed:
                return Arrival(0, 0)
            if thread.is_paused:
                raise InputError("a paused client hears nothing: wait for a delta after the block")
            self._server.expect(
                "pass on a streamed delta", lambda: thread.heard.text.startswith(whole)
            )
            _, sequence, heard_ns = next(each for each in thread._growth if each[0] >= len(whole))
            return Arrival(heard_ns - sent_ns, max(sequence - head - 1, 0))

        return arrival

    def subagents(self, count: int) -> list["Turn"]:
        """Start them, each in a turn. Nothing waits for what they do, since it may be merged."""
        for _ in range(count):
            child = Turn(self._thread, self._agent.subagent(len(self._subagents) + 1), self._text)
            child._is_a_subagent = True
            child._agent.begin()
            self._subagents.append(child)
        self._server.wait_until_idle()
        return self._subagents[len(self._subagents) - count :]

    def _await_tools(self, wait: bool) -> None:
        if wait and not (self._is_a_subagent or self._thread.is_paused):
            heard = self._thread.heard
            self._server.expect("pass on every tool call", lambda: len(heard.tools) >= self._tools)

    def _end(self) -> None:
        for child in self._subagents:
            child._end()
        if self._answer:
            self._agent.end_answer(self._answer)
        self._agent.end()

    def _require_heard(self) -> None:
        self._await_tools(wait=True)
        answer, heard = self._answer.strip(), self._thread.heard
        self._server.expect("pass on the answer", lambda: heard.text.strip() == answer)
