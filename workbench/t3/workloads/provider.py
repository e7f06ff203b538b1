"""The commands that a server dispatches as it hears from a provider."""

from collections.abc import Iterable, Iterator
from itertools import count

from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v1.delivery import Delivery, HeldText
from workbench.t3.workloads.scribe import Scribe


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
