"""Our stand-ins for Codex and Claude. They answer T3, and say what a scenario tells them.

T3 drops a message that lacks a field without a word, so each one here is whole.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count, pairwise
from queue import SimpleQueue
from typing import Protocol

from workbench.base.errors import InputError
from workbench.t3.pipeline.clock import seeded_ids
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.server.control_socket import Line

CODEX, CLAUDE = "codex", "claudeAgent"
MODELS = {CODEX: "gpt-5.4", CLAUDE: "claude-sonnet-4-6"}
CLAUDE_VERSION = "2.1.200 (Claude Code)"
_CODEX_VERSION = "0.159.0"
_AT_MS = 1_780_000_000_000
_NO_SUCH_METHOD = {"code": -32601, "message": "the stand-in does not do that"}
_FIXED_ANSWERS: dict[str, Json] = {
    "initialize": {
        "userAgent": f"standin/{_CODEX_VERSION}",
        "codexHome": "/",
        "platformFamily": "unix",
        "platformOs": "linux",
    },
    "account/read": {"requiresOpenaiAuth": False},
    "skills/list": {"data": []},
    "model/list": {"data": []},
    "config/mcpServer/reload": {},
}


class AgentTurn(Protocol):
    def begin(self) -> None: ...
    def end(self) -> None: ...
    def command(self, number: int, command: str, output: Sequence[str]) -> None: ...
    def mcp_call(self, number: int, result: str) -> None: ...
    def usage(self, tokens: int) -> None: ...
    def begin_answer(self) -> None: ...
    def delta(self, text: str) -> None: ...
    def end_answer(self, text: str) -> None: ...
    def subagent(self, number: int) -> "AgentTurn": ...


class Agents:
    """Each `serve` method talks to one process that T3 started."""

    def __init__(self) -> None:
        self.new_id: Callable[[], str] = seeded_ids("agents")
        self.asked_for: SimpleQueue[tuple[str, AgentTurn]] = SimpleQueue()  # with its prompt

    def serve_codex(self, line: Line) -> None:
        for request in (each for each in line if "id" in each and "method" in each):
            method, params, turn = request["method"], request.get("params") or {}, None
            result = _FIXED_ANSWERS.get(method)
            if method in ("thread/start", "thread/resume"):
                result = _session(params.get("threadId") or self.new_id(), params.get("cwd") or "/")
            elif method == "turn/start":
                turn = _CodexTurn(line, params["threadId"], self.new_id())
                result = {"turn": _turn(turn.id, "inProgress")}
            answer = {"error": _NO_SUCH_METHOD} if result is None else {"result": result}
            line.send({"id": request["id"], **answer})
            if turn:
                self.asked_for.put((json.dumps(params.get("input")), turn))

    def serve_claude(self, line: Line) -> None:
        session_id = ""
        for request in line:
            if "arguments" in request:
                words = [part for word in request["arguments"] for part in word.split("=", 1)]
                options = dict(pairwise(words))
                session_id = options.get("--session-id") or options.get("--resume") or ""
            elif request.get("type") == "control_request":
                known: Json = {"commands": [], "models": [], "agents": [], "account": {}}
                answer = {"subtype": "success", "request_id": request["request_id"]}
                line.send({"type": "control_response", "response": answer | {"response": known}})
            elif request.get("type") == "user":
                turn = _ClaudeTurn(line, session_id or self.new_id(), self.new_id())
                self.asked_for.put((json.dumps(request.get("message")), turn))


@dataclass(frozen=True)
class _CodexTurn:
    line: Line
    thread_id: str
    id: str

    def begin(self) -> None:
        self._notify("turn/started", turn=_turn(self.id, "inProgress"))

    def end(self) -> None:
        self._notify("turn/completed", turn=_turn(self.id, "completed"))

    def command(self, number: int, command: str, output: Sequence[str]) -> None:
        call: Json = {"type": "commandExecution", "id": f"{self.id}-c{number:05}"}
        call |= {"command": command, "commandActions": [], "cwd": "/"}
        self._item("started", call | {"status": "inProgress"})
        for piece in output if len(output) > 1 else ():
            method = "item/commandExecution/outputDelta"
            self._notify(method, turnId=self.id, itemId=call["id"], delta=piece)
        outcome = {"status": "completed", "aggregatedOutput": "".join(output), "exitCode": 0}
        self._item("completed", call | outcome)

    def mcp_call(self, number: int, result: str) -> None:
        call: Json = {"type": "mcpToolCall", "id": f"{self.id}-c{number:05}", "arguments": {}}
        call |= {"server": "logs", "tool": "read_log"}
        self._item("started", call | {"status": "inProgress"})
        content = [{"type": "text", "text": result}]
        self._item("completed", call | {"status": "completed", "result": {"content": content}})

    def usage(self, tokens: int) -> None:
        counts = dict.fromkeys(("cachedInputTokens", "outputTokens", "reasoningOutputTokens"), 0)
        counts |= {"inputTokens": tokens, "totalTokens": tokens}
        usage = {"last": counts, "total": counts, "modelContextWindow": 200_000}
        self._notify("thread/tokenUsage/updated", turnId=self.id, tokenUsage=usage)

    def begin_answer(self) -> None:
        self._item("started", self._answer(""))

    def delta(self, text: str) -> None:
        item_id = self._answer("")["id"]
        self._notify("item/agentMessage/delta", turnId=self.id, itemId=item_id, delta=text)

    def end_answer(self, text: str) -> None:
        self._item("completed", self._answer(text))

    def subagent(self, number: int) -> AgentTurn:
        new_id = seeded_ids(f"{self.id} {number}")
        child = replace(self, thread_id=new_id(), id=new_id())
        item = {"type": "subAgentActivity", "id": f"{self.id}-s{number:05}", "kind": "started"}
        self._item(
            "completed", item | {"agentThreadId": child.thread_id, "agentPath": f"/root/w{number}"}
        )
        return child

    def _answer(self, text: str) -> Json:
        return {"type": "agentMessage", "id": f"{self.id}-m", "text": text}

    def _item(self, moment: str, item: Json) -> None:
        self._notify(f"item/{moment}", turnId=self.id, item=item, **{f"{moment}AtMs": _AT_MS})

    def _notify(self, method: str, **params: object) -> None:
        self.line.send({"method": method, "params": {"threadId": self.thread_id, **params}})


def _turn(id: str, status: str) -> Json:
    return {"id": id, "items": [], "status": status}


def _session(id: str, folder: str) -> Json:
    shared = {"cwd": folder, "modelProvider": "openai"}
    thread: Json = {"id": id, "sessionId": id, "cliVersion": _CODEX_VERSION, "projectId": None}
    thread |= {"createdAt": 0, "updatedAt": 0, "ephemeral": False, "preview": "", "turns": []}
    return {
        **shared,
        "approvalPolicy": "never",
        "approvalsReviewer": "user",
        "model": MODELS[CODEX],
        "sandbox": {"type": "dangerFullAccess"},
        "thread": thread | shared | {"source": "appServer", "status": {"type": "idle"}},
    }


class _ClaudeTurn:
    """Claude says everything twice: piece by piece, which v1 reads, and whole, which v2 does."""

    def __init__(self, line: Line, session_id: str, id: str) -> None:
        self._line, self._session_id, self._id = line, session_id, id
        self._new_id, self._blocks = seeded_ids(id), count()
        self._answer_block, self._answer, self._tokens = -1, "", 0

    def begin(self) -> None:
        self._say("system", subtype="init", model=MODELS[CLAUDE], tools=[], mcp_servers=[])

    def end(self) -> None:
        usage = {"input_tokens": self._tokens, "output_tokens": 0}
        self._say("result", subtype="success", is_error=False, result=self._answer, usage=usage)

    def command(self, number: int, command: str, output: Sequence[str]) -> None:
        """Its output arrives only at the end, however it was written."""
        self._use_tool(number, "Bash", {"command": command}, "".join(output))

    def mcp_call(self, number: int, result: str) -> None:
        content = [{"type": "text", "text": result}]
        self._use_tool(number, "mcp__logs__read_log", {"lines": "all"}, content)

    def usage(self, tokens: int) -> None:
        """It is reported with the turn's result."""
        self._tokens = tokens

    def begin_answer(self) -> None:
        self._answer_block = self._start({"type": "text", "text": ""})

    def delta(self, text: str) -> None:
        self._stream("delta", self._answer_block, delta={"type": "text_delta", "text": text})

    def end_answer(self, text: str) -> None:
        self._answer = text
        self._finish(self._answer_block, {"type": "text", "text": text})

    def subagent(self, number: int) -> AgentTurn:
        raise InputError("only the stand-in for Codex has subagents")

    def _use_tool(self, number: int, name: str, given: Json, result: object) -> None:
        use: Json = {"type": "tool_use", "id": f"{self._id}-c{number:05}", "name": name}
        index = self._start(use | {"input": {}})
        piece = {"type": "input_json_delta", "partial_json": json.dumps(given)}
        self._stream("delta", index, delta=piece)
        self._finish(index, use | {"input": given})
        block = {"type": "tool_result", "tool_use_id": use["id"], "content": result}
        self._say("user", message={"role": "user", "content": [block]})

    def _start(self, block: Json) -> int:
        self._stream("start", index := next(self._blocks), content_block=block)
        return index

    def _finish(self, index: int, block: Json) -> None:
        message = {"id": self._new_id(), "role": "assistant", "model": MODELS[CLAUDE]}
        self._say("assistant", message=message | {"content": [block]})
        self._stream("stop", index)

    def _stream(self, moment: str, index: int, **fields: object) -> None:
        event = {"type": f"content_block_{moment}", "index": index, **fields}
        self._say("stream_event", event=event)

    def _say(self, type: str, **fields: object) -> None:
        ids = {"session_id": self._session_id, "uuid": self._new_id(), "parent_tool_use_id": None}
        self._line.send({"type": type, **fields, **ids})
