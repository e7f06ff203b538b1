"""The timelines on which T3 checked that its slim command model decides as the full one does."""

from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from itertools import count
from typing import TypeVar

from workbench.t3.pipeline.clock import ManualClock, timestamp
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.v1.requests import APPROVAL, QUESTION, RequestKind
from workbench.t3.workloads.scribe import Scribe

T = TypeVar("T")
Step = Event | Json  # an event to fold, or a command to decide and not apply


def second(offset: float) -> str:
    return timestamp(ManualClock()() + timedelta(seconds=offset))


SCRIPTED_NOW = second(1000)


def missing_diff(turn_id: str, turn_count: int, at: str) -> Json:
    checkpoint = {"checkpointTurnCount": turn_count, "checkpointRef": "ref", "status": "missing"}
    fields = {"turnId": turn_id, **checkpoint, "files": [], "completedAt": at}
    return {"type": "thread.turn.diff.complete", **fields}


def with_prompt(type: str, message_id: str) -> Json:
    return {"type": type, "message": {"messageId": message_id, "text": "Go on."}}


def history_import(at: str) -> Json:
    message = {"messageId": "import:probe", "role": "user", "text": "Earlier.", "createdAt": at}
    return {"type": "thread.history.import", "messages": [message]}


def scripted() -> Iterator[Step]:
    """Seven stages of one conversation, each followed by the same nine commands."""
    commands: list[Json] = [
        {"type": "thread.settle"},
        {"type": "thread.auto-settle", "snapshotSequence": 0, "settledAt": second(500)},
        {"type": "thread.snooze", "snoozedUntil": second(100_000)},
        with_prompt("thread.message.user.append", "user-1"),
        with_prompt("thread.message.user.append", "user-2"),
        with_prompt("thread.turn.start", "user-3"),
        missing_diff("turn-1", 1, second(995)),
        missing_diff("turn-2", 2, second(995)),
        history_import(second(995)) | {"threadId": "imported"},
    ]
    for stage in _stages():
        yield from stage
        yield from ({"threadId": "main", "createdAt": second(995)} | each for each in commands)


def _stages() -> Iterator[list[Event]]:
    clock = ManualClock()
    main, imported = Scribe("main", clock=clock), Scribe("imported", clock=clock)

    def at(offset: float, scribe: Scribe = main) -> Scribe:
        clock.now = ManualClock(second(offset))()
        return scribe

    def tools(start: float, number: int, turn: str) -> list[Event]:
        return [_tool(at(start + n / 1000), "tool.completed", turn) for n in range(number)]

    def failure(offset: float, detail: str) -> Event:
        return at(offset).activity(APPROVAL.failed, {"requestId": "approval-2", "detail": detail})

    def request(offset: float, kind: str, request_id: str, turn: str) -> Event:
        mode = {"responseMode": "message"} if request_id.startswith("async") else {}
        return at(offset).activity(kind, {"requestId": request_id, **mode}, turn)

    yield [
        *(at(0).project(), at(0).created(), at(0, imported).created()),
        *(at(1).prompt("user-1"), at(2).session("running", "turn-1")),
        *(at(offset).delta("answer-1", "Hm. ", "turn-1") for offset in (3, 4)),
        at(5).message("answer-1", "", "turn-1"),
        *(_tool(at(6), "tool.started", "turn-1"), *tools(7, 1, "turn-1")),
        request(8, APPROVAL.requested, "approval-1", "turn-1"),
    ]
    yield [
        request(9, APPROVAL.resolved, "approval-1", "turn-1"),
        request(10, QUESTION.requested, "callback", "turn-1"),
        request(11, "user-input.answer-submitted", "callback", "turn-1"),
        request(12, QUESTION.resolved, "callback", "turn-1"),
        *(at(13).checkpoint("turn-1", 1, ["a.py"]), at(14).session("ready")),
        at(15, imported).message("import:answer", "Earlier."),
    ]
    yield [
        *(at(20).prompt("user-2"), at(21).session("running", "turn-2")),
        *(at(22).message("answer-2", "Done.", "turn-2"), *tools(23, 1, "turn-2")),
        request(24, QUESTION.requested, "async-1", "turn-2"),
        *(request(25, APPROVAL.requested, "approval-2", "turn-2"), failure(26, "timed out")),
        *(at(27).checkpoint("turn-2", 2, ["b.py"]), at(28).session("stopped")),
    ]
    yield [failure(30, APPROVAL.stale_markers[0])]
    yield [at(40).reverted(1), at(990).prompt("user-3")]
    yield [
        *(at(991).session("running", "turn-3"), *tools(991.1, 3, "turn-3")),
        request(992, QUESTION.requested, "async-2", "turn-3"),
        request(992.5, APPROVAL.requested, "approval-3", "turn-3"),
        *(*tools(993, 499, "turn-3"), at(996).session("ready")),
    ]
    yield tools(997, 1, "turn-3")


def _tool(scribe: Scribe, kind: str, turn: str) -> Event:
    return scribe.activity(kind, {"data": {"output": "x" * 2000}}, turn)


def mulberry32(state: int) -> Callable[[], float]:
    """The generator of T3's test, so that a state gives the timeline that it gives there."""

    def draw() -> float:
        nonlocal state
        state = (state + 0x6D2B79F5) % 2**32
        mixed = (state ^ state >> 15) * (state | 1) % 2**32
        mixed ^= (mixed + (mixed ^ mixed >> 7) * (mixed | 61)) % 2**32
        return (mixed ^ mixed >> 14) / 2**32

    return draw


_Request = tuple[RequestKind, Json, str]  # its kind, its payload and its turn


class RandomTimeline:
    """250 weighted steps, with bursts of tools long enough to evict an open request."""

    def __init__(self, state: int) -> None:
        self._draw, self._scribe, self._ids = mulberry32(state), Scribe(tick=0.001), count()
        self._issued: list[_Request] = []
        self._open: list[_Request] = []
        self._turn, self._turn_count = "turn", 1

    def __iter__(self) -> Iterator[Event]:
        scribe, draw = self._scribe, self._draw
        steps: list[tuple[int, Callable[[], list[Event]]]] = [
            (30, lambda: self._tools(1)),
            (2, lambda: self._tools(100 + int(501 * draw()))),
            (5, lambda: self._ask(APPROVAL)),
            (3, lambda: self._ask(QUESTION)),
            (3, lambda: self._ask(QUESTION, responseMode="message")),
            (14, self._resolve),
            (6, self._fail),
            (8, lambda: [scribe.message(self._id(), "Hm.", self._turn, streaming=draw() < 0.5)]),
            (4, lambda: [scribe.prompt(self._id())]),
            (5, self._checkpoint),
            (1, self._revert),
        ]
        weighted = [step for weight, step in steps for _ in range(weight)]
        yield scribe.created()
        for _ in range(250):
            yield from self._pick(weighted)()

    def _id(self) -> str:
        return f"id-{next(self._ids)}"

    def _pick(self, choices: Sequence[T]) -> T:
        return choices[int(self._draw() * len(choices))]

    def _tools(self, number: int) -> list[Event]:
        kinds = [self._pick(("tool.started", "tool.completed")) for _ in range(number)]
        return [_tool(self._scribe, kind, self._turn) for kind in kinds]

    def _ask(self, kind: RequestKind, **fields: str) -> list[Event]:
        request = kind, {"requestId": self._id(), **fields}, self._turn
        self._issued.append(request)
        self._open.append(request)
        return [self._scribe.activity(kind.requested, *request[1:])]

    def _target(self) -> _Request:
        return self._pick(self._open if self._open and self._draw() < 0.8 else self._issued)

    def _close(self, request: _Request) -> None:
        self._open = [each for each in self._open if each is not request]

    def _resolve(self) -> list[Event]:
        if not self._issued:
            return self._tools(1)
        kind, payload, turn = request = self._target()
        self._close(request)
        return [self._scribe.activity(kind.resolved, payload, turn)]

    def _fail(self) -> list[Event]:
        if not self._issued:
            return self._tools(1)
        kind, payload, _ = request = self._target()
        phrase = self._pick(kind.stale_markers)
        if stale := "responseMode" not in payload and self._draw() < 0.5:
            self._close(request)
        detail = {"detail": phrase if stale else "timed out"}
        return [self._scribe.activity(kind.failed, payload | detail)]

    def _checkpoint(self) -> list[Event]:
        event = self._scribe.checkpoint(self._turn, self._turn_count, ["a.py"])
        self._turn, self._turn_count = self._id(), self._turn_count + 1
        return [event]

    def _revert(self) -> list[Event]:
        kept = int(self._draw() * self._turn_count)
        self._turn, self._turn_count = self._id(), kept + 1
        return [self._scribe.reverted(kept)]
