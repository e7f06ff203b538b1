"""T3's scenario `thread-transfer-v1`, and the commands by which a provider's turn arrives."""

import random
from collections.abc import Iterable, Iterator
from itertools import count

from workbench.t3.pipeline.clock import ManualClock, seeded_ids
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.v1.delivery import BUFFERED, Delivery, HeldText
from workbench.t3.workloads.scribe import Scribe
from workbench.t3.workloads.text import Text

# The commands that a server dispatches as it hears from a provider.


class Provider:
    """Ids are built as T3 builds them, since they are much of what travels."""

    def __init__(self, scribe: Scribe, first_number: int = 1) -> None:
        self.scribe, self._numbers = scribe, count(first_number)

    def next_id(self) -> str:
        return f"scripted:{self.scribe.provider}:{self.scribe.thread_id}:{next(self._numbers)}"

    def command(self, type: str, origin: str = "", **fields: object) -> Json:
        scribe = self.scribe
        scribe.clock.advance(scribe.tick)
        origin = origin or f"provider:{self.next_id()}"
        return {
            "type": type,
            "commandId": f"{origin}:{type.replace('.', '-')}:{scribe.new_id()}",
            "threadId": scribe.thread_id,
            **fields,
            "createdAt": scribe.now,
        }

    def session(self, status: str, turn_id: str | None = None, origin: str = "") -> Json:
        session = self.scribe.session(status, turn_id).payload["session"]
        return self.command("thread.session.set", origin, session=session)

    def activity(
        self, kind: str, summary: str, payload: Json, turn_id: str, origin: str = ""
    ) -> Json:
        heard = self.scribe.new_id() if origin else self.next_id()
        written = self.scribe.activity(kind, payload, turn_id, id=heard, summary=summary)
        activity = written.payload["activity"]
        return self.command(
            "thread.activity.append", origin or f"provider:{heard}", activity=activity
        )

    def checkpoint(self, turn_id: str, turn_count: int, status: str, origin: str = "") -> Json:
        written = self.scribe.checkpoint(turn_id, turn_count, status=status)
        return self.command("thread.turn.diff.complete", origin, **written.payload)

    def answer(self, turn_id: str, deltas: Iterable[str], delivery: Delivery) -> Iterator[Json]:
        held, message = HeldText(delivery), {"messageId": f"assistant:{turn_id}", "turnId": turn_id}

        def store(text: str) -> list[Json]:
            type = "thread.message.assistant.delta"
            return [self.command(type, **message, delta=text)] if text else []

        for delta in deltas:
            yield from store(held.add(delta))
        yield from store(held.release())
        yield self.command("thread.message.assistant.complete", **message)


# T3's scenario `thread-transfer-v1`: ten turns of history, then the turn that is measured.
#
# The counts, sizes and shapes are T3's. The words are ours.

_THREAD_ID = "transfer-budget-thread"
SCENARIO: Json = {
    "id": "thread-transfer-v1",
    "historyTurns": 10,
    "historyCommandToolsPerTurn": 5,
    "historyMcpResultBytes": 900_000,
    "measuredCommandTools": 20,
    "measuredMcpResultBytes": 1_100_000,
}
# T3's own limits for it. Equality passes.
CEILINGS = {
    "total_wire_bytes": 15_500,
    "snapshot_wire_bytes": 7_500,
    "live_wire_bytes": 8_000,
    "live_decoded_bytes": 68_000,
    "live_messages": 21,
}
_OUTPUT_BYTES, _ANSWER_CHARACTERS, _DELTA_CHARACTERS = 1000, 4096, 256


def _scribe_for(provider: str, turn: int) -> Scribe:
    clock = ManualClock("2026-06-01T00:00:00.000Z")
    clock.advance(60 * turn)
    new_id = seeded_ids(f"{provider}:{turn}")
    return Scribe(_THREAD_ID, provider=provider, clock=clock, new_id=new_id, tick=0.001)


def history(provider: str) -> Iterator[Json]:
    scribe = _scribe_for(provider, 0)
    for type, event in (("project.create", scribe.project()), ("thread.create", scribe.created())):
        yield {"type": type, "commandId": type, **event.payload}
    sizes = SCENARIO["historyCommandToolsPerTurn"], SCENARIO["historyMcpResultBytes"]
    for turn in range(1, SCENARIO["historyTurns"] + 1):
        yield from _turn(provider, turn, *sizes)


def measured_turn(provider: str) -> Iterator[Json]:
    """The client's command, and then the provider's."""
    sizes = SCENARIO["measuredCommandTools"], SCENARIO["measuredMcpResultBytes"]
    return _turn(provider, SCENARIO["historyTurns"] + 1, *sizes)


def _turn(name: str, turn: int, commands: int, result_bytes: int) -> Iterator[Json]:
    provider, text = (
        Provider(_scribe_for(name, turn), 30 * turn),
        Text(random.Random(f"{name}{turn}")),
    )
    turn_id = f"turn-{turn}"

    def tool(item_type: str, title: str, item: Json) -> Iterator[Json]:
        about = {
            "itemType": item_type,
            "detail": "Checking what the snapshot and the stream each carry.",
        }
        yield provider.activity("tool.started", f"{title} started", about, turn_id)
        data = {"threadId": _THREAD_ID, "turnId": turn_id, "item": item | {"status": "completed"}}
        yield provider.activity("tool.completed", title, about | {"data": data}, turn_id)

    prompt = {"messageId": f"user-{turn}", "text": f"Look at what turn {turn} sends to the client."}
    yield provider.command("thread.turn.start", message=prompt) | {"commandId": f"start-{turn}"}
    yield provider.session("starting", origin="server")
    yield provider.session("running", turn_id)
    for number in range(1, commands + 1):
        run = {"id": f"tool-{turn}-{number}", "command": f"pytest -q tests/part_{number}.py"}
        output = {"aggregatedOutput": text.digests(_OUTPUT_BYTES), "exitCode": 0}
        yield from tool("command_execution", f"Ran the tests of part {number}", run | output)
    call = {"type": "mcpToolCall", "id": f"mcp-{turn}", "server": "logs", "tool": "read_log"}
    result = {"content": [{"type": "text", "text": text.digests(result_bytes)}]}
    outcome = {"arguments": {"turn": turn}, "durationMs": 1000, "error": None, "result": result}
    yield from tool("mcp_tool_call", "Read the diagnostic log", call | outcome)
    usage = {"usedTokens": 3500 * turn, "maxTokens": 200_000, "toolUses": commands}
    yield provider.activity("context-window.updated", "Context window updated", usage, turn_id)
    yield provider.checkpoint(turn_id, turn, "missing")
    yield provider.session("ready")
    yield from provider.answer(turn_id, answer_of(turn), BUFFERED)
    yield provider.checkpoint(turn_id, turn, "ready", origin="server")
    captured = {"turnCount": turn, "status": "ready"}
    yield provider.activity(
        "checkpoint.captured", "Checkpoint captured", captured, turn_id, "server"
    )


def answer_of(turn: int) -> list[str]:
    """One numbered pair of sentences, repeated, as the published scenario has it."""
    text = "".join(
        f"Check {number} followed part {number % 17} of turn {turn} from the log to the client. "
        "Every cursor moved forward, and nothing arrived that the client had already been sent. "
        for number in range(1, 40)
    )[:_ANSWER_CHARACTERS]
    return [text[at : at + _DELTA_CHARACTERS] for at in range(0, len(text), _DELTA_CHARACTERS)]
