"""Our stand-in for Codex. It answers T3's requests, and then says whatever a study has it say."""

from collections.abc import Callable
from dataclasses import dataclass
from queue import SimpleQueue

from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.server.control_socket import Line

MODEL = "gpt-5.4"
_VERSION = "0.150.0"
_AT_MS = 1_780_000_000_000
_NO_SUCH_METHOD = {"code": -32601, "message": "the stand-in does not do that"}
_FIXED_ANSWERS: dict[str, Json] = {
    "initialize": {
        "userAgent": f"standin/{_VERSION}",
        "codexHome": "/",
        "platformFamily": "unix",
        "platformOs": "linux",
    },
    "account/read": {"requiresOpenaiAuth": False},
    "skills/list": {"data": []},
    "model/list": {"data": []},
    "config/mcpServer/reload": {},
}


@dataclass(frozen=True)
class CodexTurn:
    """T3 drops a notification that lacks a field without a word, so each one here is whole."""

    line: Line
    thread_id: str
    id: str

    def begin(self) -> None:
        self._notify("turn/started", turn=_turn(self.id, "inProgress"))

    def end(self) -> None:
        self._notify("turn/completed", turn=_turn(self.id, "completed"))

    def run_command(self, number: int, command: str, output: str) -> None:
        item = {"type": "commandExecution", "id": f"{self.id}-c{number:05}", "command": command}
        call: Json = item | {"commandActions": [], "cwd": "/"}
        self._item("started", call | {"status": "inProgress"})
        self._item(
            "completed", call | {"status": "completed", "aggregatedOutput": output, "exitCode": 0}
        )

    def begin_answer(self) -> None:
        self._item("started", self._answer(""))

    def stream(self, delta: str) -> None:
        item_id = self._answer("")["id"]
        self._notify("item/agentMessage/delta", turnId=self.id, itemId=item_id, delta=delta)

    def end_answer(self, text: str) -> None:
        self._item("completed", self._answer(text))

    def _answer(self, text: str) -> Json:
        return {"type": "agentMessage", "id": f"{self.id}-m", "text": text}

    def _item(self, stage: str, item: Json) -> None:
        self._notify(f"item/{stage}", turnId=self.id, item=item, **{f"{stage}AtMs": _AT_MS})

    def _notify(self, method: str, **params: object) -> None:
        self.line.send({"method": method, "params": {"threadId": self.thread_id, **params}})


class Codex:
    def __init__(self, new_id: Callable[[], str]) -> None:
        self.new_id = new_id
        self.asked_for: SimpleQueue[CodexTurn] = SimpleQueue()

    def serve(self, line: Line) -> None:
        """One process that T3 started."""
        for request in (each for each in line if "id" in each and "method" in each):
            method, params, turn = request["method"], request.get("params") or {}, None
            result = _FIXED_ANSWERS.get(method)
            if method in ("thread/start", "thread/resume"):
                result = _session(params.get("threadId") or self.new_id(), params.get("cwd") or "/")
            elif method == "turn/start":
                turn = CodexTurn(line, params["threadId"], self.new_id())
                result = {"turn": _turn(turn.id, "inProgress")}
            answer = {"error": _NO_SUCH_METHOD} if result is None else {"result": result}
            line.send({"id": request["id"], **answer})
            if turn:
                self.asked_for.put(turn)


def _turn(id: str, status: str) -> Json:
    return {"id": id, "items": [], "status": status}


def _session(id: str, folder: str) -> Json:
    shared = {"cwd": folder, "modelProvider": "openai"}
    thread = {"id": id, "sessionId": id, "cliVersion": _VERSION, "createdAt": 0, "updatedAt": 0}
    thread |= {"ephemeral": False, "preview": "", "source": "appServer", "turns": []}
    return {
        **shared,
        "approvalPolicy": "never",
        "approvalsReviewer": "user",
        "model": MODEL,
        "sandbox": {"type": "dangerFullAccess"},
        "thread": thread | shared | {"status": {"type": "idle"}},
    }
