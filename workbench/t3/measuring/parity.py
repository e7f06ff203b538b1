"""Checking that two command models make the same decisions, and showing where they do not."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from itertools import groupby

from workbench.base.errors import InputError, unknown
from workbench.display.blocks import Block, Bullets, Item, Paragraph
from workbench.display.displayed import Displayed
from workbench.experiment.variants import resolve_variant
from workbench.t3.pipeline.clock import ManualClock, parse_timestamp, timestamp
from workbench.t3.pipeline.refusals import Refusal, Rejected
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.v1.decider import decide, decode_command
from workbench.t3.pipeline.v1.events import decode, thread_of
from workbench.t3.pipeline.v1.model import CommandModel, Ordered, empty_state, find
from workbench.t3.pipeline.v1.requests import REQUEST_KINDS, open_requests
from workbench.t3.pipeline.v1.variants import MODELS
from workbench.t3.workloads.timelines import (
    SCRIPTED_NOW,
    RandomTimeline,
    Step,
    history_import,
    missing_diff,
    scripted,
    with_prompt,
)

# One command model following a timeline, and what it answers along the way.

OPEN_REQUESTS = "open requests"  # asked like a command, but only reads the model


@dataclass(frozen=True)
class Reply:
    text: str
    events: list[Event] = field(default_factory=list, repr=False)


class RunningModel:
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


def _questions_about(event: Event) -> Iterator[Json]:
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


# Cutting a failing timeline down, and saying briefly what is left.

_SHORT_RUN = 16


def event_label(event: Event) -> str:
    if event.type == "thread.message-sent":
        return f"{event.payload['role']} message"
    if event.type != "thread.activity-appended":
        return event.type
    kind: str = event.payload["activity"]["kind"]
    return kind if kind in REQUEST_KINDS else "other activity"


def outline(events: Sequence[Event]) -> list[str]:
    return [f"{len(list(run)):,} × {name}" for name, run in groupby(events, event_label)]


def _shorten(events: list[Event], still_fails: Callable[[list[Event]], bool]) -> list[Event]:
    """Drop whole kinds of event, then stretches, and last what a long run can spare.

    Showing an eviction takes hundreds of like events, so trying each one alone would be slow.
    """

    def attempt(candidate: list[Event]) -> bool:
        nonlocal events
        if shorter := len(candidate) < len(events) and still_fails(candidate):
            events = candidate
        return shorter

    def runs() -> list[list[Event]]:
        return [list(run) for _, run in groupby(events, event_label)]

    def without(unwanted: Sequence[Event]) -> list[Event]:
        gone = set(map(id, unwanted))
        return [event for event in events if id(event) not in gone]

    while True:
        before = len(events)
        for name in dict.fromkeys(map(event_label, events)):
            attempt([event for event in events if event_label(event) != name])
        parts = runs()
        for width in _halvings(len(parts)):
            for start in range(0, len(parts), width):
                attempt(without([event for part in parts[start : start + width] for event in part]))
        for run in runs():
            for width in _halvings(len(run)):
                while attempt(without(run[:width])):
                    run = run[width:]
            for event in run if len(run) <= _SHORT_RUN else ():
                attempt(without([event]))
        if len(events) == before:
            return events


def _halvings(size: int) -> list[int]:
    return [2**power for power in reversed(range(size.bit_length()))]


# Finding the first step of a timeline at which two command models disagree.


@dataclass(frozen=True, repr=False)
class Parity(Displayed):
    """True if the models agreed throughout."""

    models: tuple[str, str]
    events: int  # folded, up to any disagreement
    decisions: int
    question: Json | None = None  # the command on which they disagree
    answers: tuple[str, ...] = ()  # after the example
    example: Sequence[Event] = ()  # a short timeline after which they disagree on it

    def __bool__(self) -> bool:
        return self.question is None

    def blocks(self) -> list[Block]:
        both = " and ".join(self.models)
        if self.question is None:
            extent = f"{self.decisions:,} decisions over {self.events:,} events"
            return [Paragraph(f"{both} agree on {extent}.")]
        after = "no event"
        if self.example:
            after = f"event {self.events:,} ({event_label(self.example[-1])})"
        answers = zip(self.models, self.answers, strict=True)
        lines: list[str | Item] = [
            f"{both} disagree on {self.question['type']} after {after}.",
            Item("This shorter timeline is enough:", outline(self.example)),
            *(f"{name} answers: {text}" for name, text in answers),
        ]
        return [Bullets(lines)]


def named_timeline(name: str) -> list[Step]:
    if name == "scripted":
        return list(scripted())
    if name.startswith("random-") and name.removeprefix("random-").isdecimal():
        return list(RandomTimeline(int(name.removeprefix("random-"))))
    raise unknown("timeline", name, ["scripted", "random-N"])


def check_parity(
    first: object,
    second: object,
    timeline: str | Iterable[Step] = "scripted",
    *,
    now: str | None = None,
) -> Parity:
    """Fold a timeline into two command models, and question both after every event.

    The timeline is `scripted`, `random-N`, or events with any commands among them. Commands are
    decided at `now`, or at the time of the last event, and are never applied.
    """
    known = (*MODELS.values(), Ordered())
    models = [resolve_variant(each, known, CommandModel) for each in (first, second)]
    if isinstance(timeline, str):
        now = now or (SCRIPTED_NOW if timeline == "scripted" else None)
        timeline = named_timeline(timeline)
    steps = [decode(step) if isinstance(step, Event) else step for step in timeline]
    try:
        found = _first_disagreement(models, steps, now)
    except Refusal as error:
        raise InputError(f"the timeline holds a bad command: {error}") from None
    if found.question is None:
        return found
    # The past is not asked about at every step, so the models may have parted before it was.
    found = _first_disagreement(models, steps, now, always=[found.question])
    answers = partial(_answers, models, now, found.question or {})
    example = _shorten(list(found.example), lambda events: bool(answers(events)))
    return replace(found, example=example, answers=answers(example))


def _answers(
    models: Sequence[CommandModel], now: str | None, question: Json, events: list[Event]
) -> tuple[str, ...]:
    """What each model says after these events; nothing if they agree."""
    one, other = (RunningModel(model, now) for model in models)
    for event in events:
        one.fold(event)
        other.fold(event)
    if (mine := one.ask(question)) == (theirs := other.ask(question)):
        return ()
    return mine.text, theirs.text + (", with other payloads" if mine.text == theirs.text else "")


def _first_disagreement(
    models: Sequence[CommandModel], steps: list[Step], now: str | None, always: Sequence[Json] = ()
) -> Parity:
    one, other = (RunningModel(model, now) for model in models)
    names, decisions = (models[0].name, models[1].name), 0
    folded: list[Event] = []
    about_the_past: list[Json] = []
    for number, step in enumerate(steps, start=1):
        if isinstance(step, Event):
            folded.append(step)
            one.fold(step)
            other.fold(step)
            about_the_past += (fresh := list(_questions_about(step)))
            recalled = about_the_past if step.type == "thread.reverted" else fresh
            questions = [*always, *one.questions(step), *recalled]
        else:
            questions = [step]
        for question in questions + (about_the_past if number == len(steps) else []):
            decisions += 1
            if one.ask(question) != other.ask(question):
                return Parity(names, len(folded), decisions, question, example=folded)
    return Parity(names, len(folded), decisions)
