"""One command model following a timeline, and what it answers along the way."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta

from workbench.t3.pipeline.clock import ManualClock, parse_timestamp, timestamp
from workbench.t3.pipeline.refusals import Rejected
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v1.commands.decider import decide, decode_command
from workbench.t3.pipeline.v1.events import thread_of
from workbench.t3.pipeline.v1.model.state import CommandModel, empty_state, find
from workbench.t3.pipeline.v1.requests import open_requests
from workbench.t3.workloads.timelines import history_import, missing_diff, with_prompt

OPEN_REQUESTS = "open requests"  # asked like a command, but only reads the model


@dataclass(frozen=True)
class Reply:
    text: str
    events: list[Event] = field(default_factory=list, repr=False)


class Witness:
    def __init__(self, model: CommandModel, now: str | None = None) -> None:
        """Without a fixed `now`, the clock shows the time of the last event."""
        self.model, self.state = model.start(empty_state())
        self._fixed_now, self.now = parse_timestamp(now), parse_timestamp(now) or ManualClock()()

    def fold(self, event: Event) -> None:
        self.state = self.model.fold(self.state, event)
        self.now = self._fixed_now or parse_timestamp(event.occurred_at) or self.now

    def thread(self, thread_id: str) -> Json:
        return as_the_decider_sees(self.model, self.state, thread_id)

    def ask(self, question: Json) -> Reply:
        if question["type"] == OPEN_REQUESTS:
            return Reply(
                ", ".join(open_requests(self.thread(question["threadId"]).get("activities", [])))
                or "none"
            )
        command = decode_command({"commandId": "parity"} | question)
        try:
            events = decide(self.model.recall(self.state, command), command, self.now, lambda: "id")
        except Rejected as error:
            return Reply(f"{error.code}: {error}")
        return Reply(f"accepted: {', '.join(event.type for event in events)}", events)

    def questions(self, event: Event) -> Iterator[Json]:
        """Whatever could tell two models apart just after this event."""
        if (thread_id := thread_of(event)) is None:
            return
        now, tomorrow = timestamp(self.now), timestamp(self.now + timedelta(days=1))
        for question in (
            {"type": OPEN_REQUESTS},
            {"type": "thread.settle"},
            {"type": "thread.auto-settle", "snapshotSequence": 0, "settledAt": now},
            {"type": "thread.snooze", "snoozedUntil": tomorrow},
            history_import(now),
        ):
            yield question | {"threadId": thread_id}


def as_the_decider_sees(model: CommandModel, state: Json, thread_id: str) -> Json:
    """Settling reads the most of a thread."""
    state = model.recall(state, {"type": "thread.settle", "threadId": thread_id})
    return find(state["threads"], thread_id) or {}


def recollections(event: Event) -> Iterator[Json]:
    """Commands whose outcome depends on whether a model still remembers this event."""
    payload, questions = event.payload, []
    if event.type == "thread.message-sent" and payload["role"] == "user":
        questions = [with_prompt("thread.message.user.append", payload["messageId"])]
    elif event.type == "thread.turn-diff-completed":
        questions = [missing_diff(payload["turnId"], 0, event.occurred_at)]
    elif event.type == "thread.proposed-plan-upserted":
        cited = {"threadId": payload["threadId"], "planId": payload["proposedPlan"]["id"]}
        questions = [with_prompt("thread.turn.start", "probe") | {"sourceProposedPlan": cited}]
    return (question | {"threadId": payload["threadId"]} for question in questions)
