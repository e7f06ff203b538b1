"""Conversation steps as the v1 events that T3 would store for them."""

from collections.abc import Iterable, Iterator

from workbench.t3.pipeline.clock import ManualClock, seeded_ids
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.v1.delivery import Delivery, HeldText
from workbench.t3.workloads import steps
from workbench.t3.workloads.scribe import Scribe, numbered

_TOOL_TITLES = {
    "command_execution": "Ran command",
    "file_change": "File change",
    "mcp_tool_call": "MCP tool call",
}


def render_v1(script: Iterable[steps.Step], delivery: Delivery, seed: int = 0) -> Iterator[Event]:
    return numbered(_render(script, delivery, seed))


def _render(script: Iterable[steps.Step], delivery: Delivery, seed: int) -> Iterator[Event]:
    clock, new_id = ManualClock(), seeded_ids(f"v1:{seed}")
    yield Scribe(clock=clock, new_id=new_id).project()
    for step in script:
        if isinstance(step, steps.ThreadOpened):
            scribe = Scribe(step.thread_id, provider=step.provider, clock=clock, new_id=new_id)
            thread = _Thread(scribe, delivery)
        yield from thread.render(step)


class _Thread:
    def __init__(self, scribe: Scribe, delivery: Delivery) -> None:
        self._scribe, self._held = scribe, HeldText(delivery)
        self._turn_id, self._turn_count = "", 0
        self._message_id: str | None = None
        self._message_open = False
        self._request = ("", "")

    def render(self, step: steps.Step) -> Iterator[Event]:
        scribe = self._scribe
        match step:
            case steps.ThreadOpened(title=title):
                yield scribe.created(title)
            case steps.TurnStarted(prompt):
                message_id, self._turn_id = scribe.new_id(), scribe.new_id()
                self._message_id = None
                yield scribe.prompt(message_id, prompt)
                yield scribe.turn_requested(message_id)
                yield scribe.session("starting")
                yield scribe.session("running", self._turn_id)
            case steps.TextStreamed(delta):
                if not self._message_open:
                    self._message_id, self._message_open = f"assistant:{scribe.new_id()}", True
                yield from self._text(self._held.add(delta))
            case steps.MessageEnded():
                yield from self._end_message()
            case steps.ToolCalled():
                yield from self._tool(step)
            case steps.UsageReported(tokens):
                usage = {"usedTokens": tokens, "maxTokens": 200_000}
                yield self._activity("context-window.updated", usage)
            case steps.RequestOpened(kind, detail):
                yield from self._text(self._held.release())
                self._request = kind, scribe.new_id()
                request = {"requestId": self._request[1], "detail": detail}
                yield self._activity(f"{kind}.requested", request)
            case steps.RequestResolved():
                yield from self._resolve(*self._request)
            case steps.SubagentRan(task_id, prompt, result):
                yield self._activity("task.started", {"taskId": task_id, "detail": prompt})
                yield self._activity("task.completed", {"taskId": task_id, "detail": result})
            case steps.PlanProposed(markdown):
                yield scribe.plan(f"plan:{self._turn_id}", markdown, self._turn_id)
            case steps.TurnEnded(paths):
                self._turn_count += 1
                yield scribe.session("ready")
                yield from self._end_message()
                yield scribe.checkpoint(
                    self._turn_id, self._turn_count, paths, message_id=self._message_id
                )
                captured = {"turnCount": self._turn_count, "status": "ready"}
                yield self._activity("checkpoint.captured", captured)
            case steps.Reverted(count):
                self._turn_count = count
                yield scribe.event(
                    "thread.checkpoint-revert-requested", turnCount=count, createdAt=scribe.now
                )
                yield scribe.reverted(count)

    def _text(self, text: str) -> Iterator[Event]:
        if text and self._message_id:
            yield self._scribe.delta(self._message_id, text, self._turn_id)

    def _end_message(self) -> Iterator[Event]:
        if self._message_open and self._message_id:
            yield from self._text(self._held.release())
            yield self._scribe.message(self._message_id, "", self._turn_id)
        self._message_open = False

    def _resolve(self, kind: str, request_id: str) -> Iterator[Event]:
        answer: Json = {"decision": "accept"} if kind == "approval" else {"answers": {"q": "yes"}}
        yield self._scribe.event(
            f"thread.{kind}-response-requested",
            metadata={"requestId": request_id},
            requestId=request_id,
            **answer,
            createdAt=self._scribe.now,
        )
        yield self._activity(f"{kind}.resolved", {"requestId": request_id, **answer})

    def _tool(self, call: steps.ToolCalled) -> Iterator[Event]:
        title, call_id = _TOOL_TITLES[call.kind], f"call_{self._scribe.new_id()[-12:]}"
        about: Json = {"itemType": call.kind, "detail": call.subject}
        yield self._activity("tool.started", about, summary=f"{title} started")
        if self._scribe.provider == "codex":
            data = {"turnId": self._turn_id, "item": {"id": call_id, **_codex_item(call)}}
        else:
            data = _claude_input(call)
            progress = about | {"status": "inProgress", "data": data}
            yield self._activity("tool.updated", progress, summary=title)
            result = {"type": "tool_result", "tool_use_id": call_id, "content": call.output}
            data = data | {"result": result}
        yield self._activity("tool.completed", about | {"data": data}, summary=title)

    def _activity(self, kind: str, payload: Json, **fields: object) -> Event:
        return self._scribe.activity(kind, payload, self._turn_id, **fields)


def _codex_item(call: steps.ToolCalled) -> Json:
    match call.kind:
        case "file_change":
            item: Json = {"changes": [{"path": call.subject, "diff": call.output}]}
        case "mcp_tool_call":
            item = {"server": "docs", "tool": "search", "arguments": {"query": call.subject}}
            item["result"] = {"content": [{"type": "text", "text": call.output}]}
        case _:
            item = {"command": call.subject, "aggregatedOutput": call.output, "exitCode": 0}
    return {"status": "completed", **item}


def _claude_input(call: steps.ToolCalled) -> Json:
    tool, argument = {
        "command_execution": ("Bash", "command"),
        "file_change": ("Edit", "file_path"),
        "mcp_tool_call": ("mcp__docs__search", "query"),
    }[call.kind]
    return {"toolName": tool, "input": {argument: call.subject}}
