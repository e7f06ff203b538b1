"""Conversation steps as the v2 events that T3 would store for them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timedelta

from workbench.t3.pipeline.clock import ManualClock, seeded_ids
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.v1.delivery import STREAMING, Delivery
from workbench.t3.pipeline.v2.author import Author
from workbench.t3.pipeline.v2.events import ATTACHED, ITEM
from workbench.t3.pipeline.v2.writer import PER_RUN
from workbench.t3.workloads import steps
from workbench.t3.workloads.scribe import Scribe, numbered

_STEP_SECONDS, _THROTTLE = 0.01, timedelta(milliseconds=50)
_SKILLS = ("supportsActiveSteering", "supportsQueuedMessages", "supportsSteeringByInterruptRestart")


def render_v2(script: Iterable[steps.Step], delivery: Delivery, seed: int = 0) -> Iterator[Event]:
    return as_stored(_render(script, delivery, seed))


def as_stored(events: Iterable[Event]) -> Iterator[Event]:
    """With the sequences and item positions that the store would give them."""
    runs: dict[object, int] = {}
    places: dict[str, int] = {}
    taken: Counter[tuple[str, int]] = Counter()
    for event in numbered(events):
        payload = event.payload
        if event.type == "run.created":
            runs[payload["id"]] = payload["ordinal"]
        if event.type == ITEM and payload["id"] not in places:
            taken[band := (event.aggregate_id, runs.get(payload["runId"], 0))] += 1
            places[payload["id"]] = band[1] * PER_RUN + taken[band]
        if event.type == ITEM:
            event = replace(event, payload=payload | {"ordinal": places[payload["id"]]})
        yield event


def answer_update(author: Author, id: str, text: str, *, streaming: bool) -> list[Event]:
    status, node = "running" if streaming else "completed", f"node:{id}"
    body: Json = {"nodeId": node, "streaming": streaming}
    return [
        author.node(node, "assistant_message", status),
        author.message(id, "assistant", text, **body),
        author.item(f"item:{id}", "assistant_message", status, messageId=id, text=text, **body),
    ]


def request(author: Author, kind: str) -> Event:
    asked = {"id": author.new_id(), "nodeId": author.node_id or "node", "status": "pending"}
    details = {"kind": "command" if kind == "approval" else "user_input", "createdAt": author.now}
    return author.event("runtime-request.updated", asked | details)


def session(author: Author, status: str = "ready") -> Event:
    provider = {"driver": author.provider, "providerInstanceId": author.provider}
    state = {"status": status, "lastError": None, "updatedAt": author.now}
    able = {"capabilities": {"turns": dict.fromkeys(_SKILLS, True)}}
    return author.event(ATTACHED, {"id": author.id_of("session"), **provider, **state, **able})


def provider_turn(author: Author, attempt_id: str, ordinal: int) -> Event:
    links = {"providerThreadId": author.provider_thread_id, "nodeId": author.node_id}
    state = {"ordinal": ordinal, "status": "running", "startedAt": author.now, "completedAt": None}
    turn = {"id": f"turn:{attempt_id}", **links, "runAttemptId": attempt_id, **state}
    return author.event("provider-turn.updated", turn)


def checkpoint(author: Author, ordinal: int, paths: Iterable[str] = ()) -> list[Event]:
    files = [{"path": path, "kind": "modified", "additions": 12, "deletions": 3} for path in paths]
    id, scope = f"checkpoint:{author.run_id}", {"scopeId": author.id_of("scope"), "files": files}
    place = {"nodeId": author.node_id, "ordinalWithinScope": ordinal, "appRunOrdinal": ordinal}
    captured = author.owned(id) | scope | place | {"status": "ready", "capturedAt": author.now}
    shown: Json = {"checkpointId": id, **scope}
    return [
        author.event("checkpoint.captured", captured),
        author.item(f"item:{id}", "checkpoint", **shown),
    ]


def _render(script: Iterable[steps.Step], delivery: Delivery, seed: int) -> Iterator[Event]:
    clock, new_id = ManualClock(), seeded_ids(f"v2:{seed}")
    yield replace(Scribe(clock=clock, new_id=new_id).project(), generation=2)
    thread: _Thread
    for step in script:
        clock.advance(_STEP_SECONDS)
        if isinstance(step, steps.ThreadOpened):
            thread = _Thread(Author(step.thread_id, clock, new_id, step.provider), delivery)
            yield thread.author.thread(title=step.title)
        elif isinstance(step, steps.Forked):
            source = thread.author
            thread = _Thread(Author(step.thread_id, clock, new_id, source.provider), delivery)
            fork = {"type": "run", "threadId": source.thread_id, "runId": source.run_id or "none"}
            yield thread.author.thread(forkedFrom=fork, lineage=_lineage(source, "fork"))
        else:
            yield from thread.render(step)


def _lineage(parent: Author, relationship: str) -> Json:
    ids = dict.fromkeys(("parentThreadId", "rootThreadId"), parent.thread_id)
    return ids | {"relationshipToParent": relationship}


class _Thread:
    def __init__(self, author: Author, delivery: Delivery) -> None:
        self.author, self._streams = author, delivery is STREAMING
        self._ordinal, self._text, self._message_id = 0, "", ""
        self._last_update = author.clock()
        self._open: dict[str, Event] = {}  # the turn's records, by event type

    def render(self, step: steps.Step) -> Iterator[Event]:
        author = self.author
        match step:
            case steps.TurnStarted(prompt):
                yield from self._start(prompt)
            case steps.TextStreamed(delta):
                self._text, self._message_id = (
                    self._text + delta,
                    self._message_id or author.new_id(),
                )
                if self._streams and author.clock() - self._last_update >= _THROTTLE:
                    self._last_update = author.clock()
                    yield from answer_update(author, self._message_id, self._text, streaming=True)
            case steps.MessageEnded():
                yield from answer_update(author, self._message_id, self._text, streaming=False)
                self._text = self._message_id = ""
            case steps.ToolCalled():
                yield from self._tool(step)
            case steps.RequestOpened(kind):
                yield (opened := self._open.setdefault("request", request(author, kind)))
                shown = "approval_request" if kind == "approval" else "user_input_request"
                yield author.item(author.new_id(), shown, requestId=opened.payload["id"])
            case steps.RequestResolved():
                yield author.update(self._open.pop("request"), status="resolved")
            case steps.PlanProposed(markdown):
                plan = {"nodeId": author.node_id, "kind": "proposed_plan", "status": "completed"}
                id = f"plan:{author.run_id}"
                yield author.event("plan.updated", author.owned(id) | plan | {"markdown": markdown})
                yield author.item(f"item:{id}", "proposed_plan", planId=id, markdown=markdown)
            case steps.SubagentRan():
                yield from self._subagent(step)
            case steps.TurnEnded(paths):
                yield from self._end(paths)
            case steps.Reverted():
                named = {"scopeId": author.id_of("scope"), "checkpointId": "earlier"}
                yield author.event(
                    "checkpoint.rollback-requested", named | {"requestedAt": author.now}
                )
                yield author.update(self._open["checkpoint.captured"], status="stale")
                yield from self._change("rolled_back", "run.updated", "node.updated")

    def _start(self, prompt: str) -> Iterator[Event]:
        author = self.author
        self._ordinal += 1
        started = author.start_turn(self._ordinal, author.new_id(), prompt)
        self._open = {event.type.replace(".created", ".updated"): event for event in started}
        yield from started
        attached = session(author)  # on every turn: the ids that follow it are in saved baselines
        if self._ordinal == 1:
            yield attached
        yield author.update(session(author), "provider-session.updated", status="running")
        yield author.provider_thread("active")
        yield from self._change("running", "run.updated", "run-attempt.updated", "node.updated")
        turn = provider_turn(author, self._open["run-attempt.updated"].payload["id"], self._ordinal)
        yield self._open.setdefault(turn.type, turn)

    def _end(self, paths: Iterable[str]) -> Iterator[Event]:
        yield from self._change("completed", "provider-turn.updated", "run-attempt.updated")
        yield from self._change("waiting", "run.updated", "node.updated")
        yield self.author.provider_thread("idle")
        captured = checkpoint(self.author, self._ordinal, paths)
        self._open[captured[0].type] = captured[0]
        yield from captured
        yield from self._change("completed", "run.updated", "node.updated")

    def _change(self, status: str, *types: str) -> Iterator[Event]:
        for type in types:
            self._open[type] = self.author.update(self._open[type], status=status)
            yield self._open[type]

    def _tool(self, call: steps.ToolCalled) -> Iterator[Event]:
        shapes: dict[str, tuple[str, Json, Json]] = {
            "command_execution": (
                call.kind,
                {"input": call.subject},
                {"output": call.output, "exitCode": 0},
            ),
            "file_change": (call.kind, {"fileName": call.subject}, {"diffStr": call.output}),
            "mcp_tool_call": (
                "dynamic_tool",
                {"toolName": "docs.search", "input": {"query": call.subject}},
                {"output": {"content": [{"type": "text", "text": call.output}]}},
            ),
        }
        (type, given, result), id = shapes[call.kind], self.author.new_id()
        for status, fields in (("running", given), ("completed", given | result)):
            yield self.author.node(f"node:{id}", "tool_call", status)
            yield self.author.item(id, type, status, nodeId=f"node:{id}", **fields)

    def _subagent(self, step: steps.SubagentRan) -> Iterator[Event]:
        author, id = self.author, f"subagent:{step.thread_id}"
        child = Author(step.thread_id, author.clock, author.new_id, author.provider)
        task: Json = {
            "childThreadId": child.thread_id,
            "prompt": step.prompt,
            "result": step.result,
        }
        state = {"origin": "provider", "status": "completed", "updatedAt": author.now}
        place = {"parentNodeId": author.node_id, "providerInstanceId": author.provider}
        yield author.node(id, "subagent", "completed")
        yield author.event("subagent.updated", author.owned(id) | place | state | task)
        yield author.item(f"item:{id}", "subagent", nodeId=id, subagentId=id, **task)
        yield child.thread(
            forkedFrom={"type": "node", "nodeId": id}, lineage=_lineage(author, "subagent")
        )
        yield from answer_update(child, f"result:{id}", step.result, streaming=False)
