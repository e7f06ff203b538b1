"""How each generation takes a command, and how its events and snapshots tell of a turn."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Protocol

from workbench.t3.pipeline.clock import timestamp
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.server.agents import CODEX, MODELS
from workbench.t3.server.faults import ServerFault

MODES = {"runtimeMode": "full-access", "interactionMode": "default"}
FROM_A_USER = {"createdBy": "user", "creationSource": "web"}  # which v2 requires, and v1 ignores
_V2_TOOLS = ("command_execution", "dynamic_tool")
# What the client of a later v2 asks for. Earlier servers ignore these.
_COMPACT = dict.fromkeys(("compactTurnItems", "dedupeBodies", "compactIds", "deferWork"), 1)


def now() -> Json:
    return {"createdAt": timestamp(datetime.now(UTC))}


def selection(provider: str) -> Json:
    return {"modelSelection": {"instanceId": provider, "model": MODELS[provider]}}


SELECTION = selection(CODEX)["modelSelection"]


@dataclass
class Heard:
    """What a client has been told of one turn."""

    is_running: bool = False
    has_ended: bool = False
    text: str = ""
    tools: set[str] = field(default_factory=set)  # that finished


@dataclass(frozen=True)
class Shown:
    """What a snapshot gives a client to show."""

    texts: list[str]
    activities: list[str]  # the kind of each
    tools: int


class Dialect(Protocol):
    name: str
    renaming: str

    def prompt(self, message_id: str, text: str, provider: str) -> Json: ...
    def hear(self, event: Json, heard: Heard) -> None: ...
    def shown(self, snapshot: Json) -> Shown: ...

    def stopping(self, snapshot: Json) -> Iterator[Json]:
        """The commands that end a thread's sessions with its agent."""

    def openings(self) -> Iterator[tuple[str, Json]]:
        """The route's ending and the query that its client uses, then those of older commits."""


class V1:
    name, renaming = "v1", "thread.meta.update"

    def prompt(self, message_id: str, text: str, provider: str) -> Json:
        message = {"messageId": message_id, "role": "user", "text": text, "attachments": []}
        return {"type": "thread.turn.start", "message": message, **MODES}

    def hear(self, event: Json, heard: Heard) -> None:
        payload = event["payload"]
        if event["type"] == "thread.session-set":
            status = payload["session"]["status"]
            if status == "error":
                raise ServerFault(f"failed a turn: {payload['session'].get('lastError')!r}")
            heard.has_ended |= heard.is_running and status == "ready"
            heard.is_running |= status == "running"
        elif event["type"] == "thread.message-sent" and payload["role"] == "assistant":
            whole = payload["text"] or heard.text
            heard.text = heard.text + payload["text"] if payload["streaming"] else whole
        elif event["type"] == "thread.activity-appended":
            activity = payload["activity"]
            if activity["kind"] == "tool.completed":
                heard.tools.add(activity["id"])
            elif activity["kind"] == "provider.turn.start.failed":
                raise ServerFault(f"failed a turn: {activity['payload'].get('detail')!r}")

    def shown(self, snapshot: Json) -> Shown:
        kinds = [each["kind"] for each in snapshot["thread"]["activities"]]
        texts = [each["text"] for each in snapshot["thread"]["messages"]]
        return Shown(texts, kinds, kinds.count("tool.completed"))

    def stopping(self, snapshot: Json) -> Iterator[Json]:
        yield {"type": "thread.session.stop"}

    def openings(self) -> Iterator[tuple[str, Json]]:
        yield from (("", {"turnLimit": 10}), ("", {}))


class V2:
    name, renaming = "v2", "thread.metadata.update"

    def prompt(self, message_id: str, text: str, provider: str) -> Json:
        message: Json = {"messageId": message_id, "text": text, "attachments": []}
        mode = {"dispatchMode": {"type": "start_immediately"}, **selection(provider)}
        return {"type": "message.dispatch", **message, **mode, **FROM_A_USER}

    def hear(self, event: Json, heard: Heard) -> None:
        payload = event["payload"]
        if event["type"] == "run.updated":
            if payload["status"] == "failed":
                raise ServerFault("failed a turn")
            heard.is_running |= payload["status"] == "running"
            heard.has_ended |= heard.is_running and payload["status"] == "completed"
        elif event["type"] == "turn-item.updated":
            if payload["type"] == "assistant_message":
                heard.text = payload["text"]
            elif payload["type"] in _V2_TOOLS and payload["status"] == "completed":
                heard.tools.add(payload["id"])

    def shown(self, snapshot: Json) -> Shown:
        items = [row["item"] for row in snapshot["projection"]["visibleTurnItems"]]
        kinds = [each["type"] for each in items if not each["type"].endswith("_message")]
        texts = [each["text"] for each in items if each["type"].endswith("_message")]
        return Shown(texts, kinds, sum(kind in _V2_TOOLS for kind in kinds))

    def stopping(self, snapshot: Json) -> Iterator[Json]:
        for session in snapshot["projection"].get("providerSessions", ()):
            yield {"type": "provider-session.detach", "providerSessionId": session["id"]}

    def openings(self) -> Iterator[tuple[str, Json]]:
        yield from (("/bounded", _COMPACT), ("/bounded", {}), ("", {}))


def dialect_of(snapshot: Json) -> Dialect:
    """A server's version does not tell its generation, but its snapshot does."""
    if "projection" not in snapshot and "thread" not in snapshot:
        raise ServerFault("sent a snapshot of neither generation")
    return V2() if "projection" in snapshot else V1()
