"""How each generation takes a prompt, and how its events and snapshots tell of a turn."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Protocol

from workbench.t3.pipeline.clock import timestamp
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.server.codex import MODEL
from workbench.t3.server.faults import ServerFault

SELECTION = {"instanceId": "codex", "model": MODEL}
MODES = {"runtimeMode": "full-access", "interactionMode": "default"}
FROM_A_USER = {"createdBy": "user", "creationSource": "web"}  # which v2 requires, and v1 ignores


def now() -> Json:
    return {"createdAt": timestamp(datetime.now(UTC))}


@dataclass
class Heard:
    """What a client has been told of one turn."""

    is_running: bool = False
    has_ended: bool = False
    text: str = ""
    updates: int = 0  # of the text, while it streamed
    commands: int = 0  # that finished
    activities: list[str] = field(default_factory=list)  # the kind of each


@dataclass(frozen=True)
class Shown:
    """What a snapshot gives a client to show."""

    texts: list[str]
    activities: list[str]
    commands: int


class Dialect(Protocol):
    name: str

    def prompt(self, message_id: str, text: str) -> Json: ...
    def hear(self, event: Json, heard: Heard) -> None: ...
    def shown(self, snapshot: Json) -> Shown: ...

    def openings(self) -> Iterator[tuple[str, Json]]:
        """The route's ending and the query that its client uses, then those of older commits."""


class V1:
    name = "v1"

    def prompt(self, message_id: str, text: str) -> Json:
        message = {"messageId": message_id, "role": "user", "text": text, "attachments": []}
        return {"type": "thread.turn.start", "message": message, **MODES, **now()}

    def hear(self, event: Json, heard: Heard) -> None:
        payload = event["payload"]
        if event["type"] == "thread.session-set":
            status = payload["session"]["status"]
            if status == "error":
                raise ServerFault(f"failed a turn: {payload['session'].get('lastError')!r}")
            heard.has_ended |= heard.is_running and status == "ready"
            heard.is_running |= status == "running"
        elif event["type"] == "thread.message-sent" and payload["role"] == "assistant":
            heard.updates += payload["streaming"]
            whole = payload["text"] or heard.text
            heard.text = heard.text + payload["text"] if payload["streaming"] else whole
        elif event["type"] == "thread.activity-appended":
            heard.activities.append(payload["activity"]["kind"])
            heard.commands += payload["activity"]["kind"] == "tool.completed"

    def shown(self, snapshot: Json) -> Shown:
        kinds = [each["kind"] for each in snapshot["thread"]["activities"]]
        texts = [each["text"] for each in snapshot["thread"]["messages"]]
        return Shown(texts, kinds, kinds.count("tool.completed"))

    def openings(self) -> Iterator[tuple[str, Json]]:
        yield from (("", {"turnLimit": 10}), ("", {}))


class V2:
    name = "v2"

    def prompt(self, message_id: str, text: str) -> Json:
        message: Json = {"messageId": message_id, "text": text, "attachments": []}
        mode = {"dispatchMode": {"type": "start_immediately"}, "modelSelection": SELECTION}
        return {"type": "message.dispatch", **message, **mode, **FROM_A_USER}

    def hear(self, event: Json, heard: Heard) -> None:
        payload = event["payload"]
        if event["type"] == "run.updated":
            if payload["status"] == "failed":
                raise ServerFault("failed a turn")
            heard.is_running |= payload["status"] == "running"
            heard.has_ended |= heard.is_running and payload["status"] == "completed"
        elif event["type"] == "turn-item.updated" and payload["type"] == "assistant_message":
            heard.updates += payload["text"] != heard.text
            heard.text = payload["text"]
        elif event["type"] == "turn-item.updated" and payload["type"] == "command_execution":
            heard.activities.append(f"{payload['type']} {payload['status']}")
            heard.commands += payload["status"] == "completed"

    def shown(self, snapshot: Json) -> Shown:
        items = [row["item"] for row in snapshot["projection"]["visibleTurnItems"]]
        kinds = [each["type"] for each in items if not each["type"].endswith("_message")]
        texts = [each["text"] for each in items if each["type"].endswith("_message")]
        return Shown(texts, kinds, kinds.count("command_execution"))

    def openings(self) -> Iterator[tuple[str, Json]]:
        yield from (("/bounded", {}), ("", {}))


def dialect_of(snapshot: Json) -> Dialect:
    """A server's version does not tell its generation, but its snapshot does."""
    if "projection" not in snapshot and "thread" not in snapshot:
        raise ServerFault("sent a snapshot of neither generation")
    return V2() if "projection" in snapshot else V1()
