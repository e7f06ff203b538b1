"""The dispatch loop: one command at a time, from its receipt to its subscribers."""

from collections.abc import Callable, Iterable
from threading import RLock

from sqlalchemy import bindparam, func, select

from workbench.t3.pipeline.clock import Clock, NewId, random_id, timestamp, wall_clock
from workbench.t3.pipeline.refusals import Refusal, Rejected
from workbench.t3.pipeline.store import log, receipts
from workbench.t3.pipeline.store.database import Row, Statement, matching
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.v1.decider import aggregate_of, decide, decode_command, require
from workbench.t3.pipeline.v1.model import CommandModel, load_state
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.requests import QUESTION
from workbench.t3.pipeline.v1.snapshots import activity_object
from workbench.t3.pipeline.v1.tables import activities
from workbench.t3.pipeline.v1.variants import SLIM

Subscriber = Callable[[Event], None]

_LATER_EVENT = Statement(
    select(log.events.c.sequence)
    .where(matching(log.events, "aggregate_kind", "stream_id"))
    .where(log.events.c.sequence > bindparam("after"))
    .limit(1)
)
_NEWEST_OF_QUESTION = Statement(
    select(activities)
    .where(matching(activities, "thread_id"))
    .where((activities.c.kind == QUESTION.requested) | (activities.c.kind == QUESTION.resolved))
    .where(func.json_extract(activities.c.payload_json, "$.requestId") == bindparam("request_id"))
    .order_by(*(activities.c[name].desc() for name in ("sequence", "created_at", "activity_id")))
    .limit(1)
)


class Engine:
    def __init__(
        self,
        pipeline: Pipeline,
        model: CommandModel = SLIM,
        clock: Clock = wall_clock,
        new_id: NewId = random_id,
    ) -> None:
        self.pipeline, self.db = pipeline, pipeline.db
        self.clock, self.new_id = clock, new_id
        self.subscribers: list[Subscriber] = []
        self.threads_with_background_work: set[str] = set()
        self._one_at_a_time = RLock()
        for _ in pipeline.catch_up():
            pass
        self.model, self.state = model.start(load_state(self.db), self.db)

    def dispatch(self, command: Json) -> int:
        """The sequence of the command's last event. A failure changes neither tables nor model."""
        command = decode_command(command)
        with self._one_at_a_time:
            if receipt := self.db.one(receipts.GET, {"command_id": command["commandId"]}):
                return _answer_again(receipt, command)
            try:
                events = self._decide(command)
            except Rejected as error:
                at, sequence = timestamp(self.clock()), self.state["snapshotSequence"]
                self._write_receipt(command, aggregate_of(command), at, sequence, str(error))
                raise
            return self.commit(events, command)

    def commit(self, events: Iterable[Event], command: Json | None = None) -> int:
        """Store, fold and project events in one transaction, and only then publish them."""
        with self._one_at_a_time:
            state, stored = self.state, []
            with self.db.transaction():
                for event in events:
                    stored.append(last := self.pipeline.record(event))
                    state = self.model.fold(state, last)
                if command:
                    aggregate = last.aggregate_kind, last.aggregate_id
                    self._write_receipt(command, aggregate, last.occurred_at, last.sequence)
            self.state = state
            for event in stored:
                for subscriber in tuple(self.subscribers):
                    subscriber(event)
            return last.sequence

    def _decide(self, command: Json) -> list[Event]:
        kind, aggregate_id = aggregate_of(command)
        request = None
        if command["type"] == "thread.auto-settle":
            stream = {"aggregate_kind": kind, "stream_id": aggregate_id}
            later = self.db.one(_LATER_EVENT, stream | {"after": command["snapshotSequence"]})
            require(not later, "the thread has changed since that snapshot")
            require(aggregate_id not in self.threads_with_background_work, "work is still running")
        elif command["type"].startswith("thread.user-input."):
            # The model may have evicted the question, or lost it in a restart.
            key = {"thread_id": aggregate_id, "request_id": command["requestId"]}
            row = self.db.one(_NEWEST_OF_QUESTION, key)
            request = activity_object(row) if row else None
        state = self.model.recall(self.state, command)
        events = decide(state, command, self.clock(), self.new_id, request)
        require(events, "the command changes nothing")
        return events

    def _write_receipt(
        self, command: Json, aggregate: tuple[str, str], at: str, sequence: int, error: str = ""
    ) -> None:
        receipt = receipts.row(command["commandId"], aggregate, at, sequence, error)
        self.db.run(receipts.PUT, receipt)


def _answer_again(receipt: Row, command: Json) -> int:
    if (receipt["aggregate_kind"], receipt["aggregate_id"]) != aggregate_of(command):
        raise Refusal("the command id was used for another thread or project")
    return receipts.answer(receipt)
