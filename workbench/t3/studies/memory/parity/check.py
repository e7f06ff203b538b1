"""Finding the first step of a timeline at which two command models disagree."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from workbench.errors import InputError, unknown
from workbench.experiment.variants import resolve_variant
from workbench.t3.pipeline.refusals import Refusal
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v1.events import decode
from workbench.t3.pipeline.v1.model.ordered import Ordered
from workbench.t3.pipeline.v1.model.state import CommandModel
from workbench.t3.pipeline.v1.model.variants import MODELS
from workbench.t3.studies.memory.parity.shrink import label, outline, shrink
from workbench.t3.studies.memory.parity.witness import Witness, recollections
from workbench.t3.workloads.timelines import SCRIPTED_NOW, RandomTimeline, Step, scripted
from workbench.text import printable


@dataclass(frozen=True, repr=False)
class Parity:
    """True if the models agreed throughout."""

    models: tuple[str, str]
    events: int  # folded, up to any disagreement
    decisions: int
    question: Json | None = None  # the command on which they disagree
    answers: tuple[str, ...] = ()  # after the example
    example: Sequence[Event] = ()  # a short timeline after which they disagree on it

    def __bool__(self) -> bool:
        return self.question is None

    def __repr__(self) -> str:
        both = " and ".join(self.models)
        if self.question is None:
            return f"{both} agree on {self.decisions:,} decisions over {self.events:,} events."
        after = f"event {self.events:,} ({label(self.example[-1])})" if self.example else "no event"
        lines = [
            f"{both} disagree on {self.question['type']} after {after}.",
            "This shorter timeline is enough:",
            *(f"  {line}" for line in outline(self.example)),
            *(
                f"{name} answers: {text}"
                for name, text in zip(self.models, self.answers, strict=True)
            ),
        ]
        return "\n".join(map(printable, lines))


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
    # A memory is not tested at every step, so the models may have parted before it was.
    found = _first_disagreement(models, steps, now, always=[found.question])
    answers = partial(_answers, models, now, found.question or {})
    example = shrink(list(found.example), lambda events: bool(answers(events)))
    return replace(found, example=example, answers=answers(example))


def _answers(
    models: Sequence[CommandModel], now: str | None, question: Json, events: list[Event]
) -> tuple[str, ...]:
    """What each model says after these events; nothing if they agree."""
    one, other = (Witness(model, now) for model in models)
    for event in events:
        one.fold(event)
        other.fold(event)
    if (mine := one.ask(question)) == (theirs := other.ask(question)):
        return ()
    return mine.text, theirs.text + (", with other payloads" if mine.text == theirs.text else "")


def _first_disagreement(
    models: Sequence[CommandModel], steps: list[Step], now: str | None, always: Sequence[Json] = ()
) -> Parity:
    one, other = (Witness(model, now) for model in models)
    names, decisions = (models[0].name, models[1].name), 0
    folded: list[Event] = []
    memories: list[Json] = []
    for number, step in enumerate(steps, start=1):
        if isinstance(step, Event):
            folded.append(step)
            one.fold(step)
            other.fold(step)
            memories += (fresh := list(recollections(step)))
            recalled = memories if step.type == "thread.reverted" else fresh
            questions = [*always, *one.questions(step), *recalled]
        else:
            questions = [step]
        for question in questions + (memories if number == len(steps) else []):
            decisions += 1
            if one.ask(question) != other.ask(question):
                return Parity(names, len(folded), decisions, question, example=folded)
    return Parity(names, len(folded), decisions)
