"""Does the slim command model decide as the full one does?"""

from collections.abc import Iterator, Sequence

from workbench.experiment.study import Parameter, Point, Reading, Study, View
from workbench.results.metrics import counts
from workbench.results.row import Row
from workbench.t3.measuring.parity import RunningModel, check_parity, event_label, named_timeline
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v1.model import CommandModel
from workbench.t3.pipeline.v1.requests import REQUEST_KINDS, open_requests
from workbench.t3.pipeline.v1.variants import FULL, MODELS, SLIM


def measure(point: Point[CommandModel]) -> Iterator[Reading]:
    parity = check_parity(FULL, point.variant, point["timeline"])
    yield Reading("disagreements", int(not parity), {} if parity else {repr(parity): 1})
    yield Reading("decisions", parity.decisions)
    events = [step for step in named_timeline(point["timeline"]) if isinstance(step, Event)]
    yield from _coverage(events)


def _coverage(events: list[Event]) -> Iterator[Reading]:
    """How much of the timeline is spent in the states where the models could differ."""
    running, opened = RunningModel(SLIM), set[str]()
    with_open = with_placeholders = evictions = 0
    for event in events:
        running.fold(event)
        activities = running.thread(event.aggregate_id).get("activities", [])
        before, opened = opened, set(open_requests(activities))
        with_open += bool(opened)
        with_placeholders += any(each["kind"] not in REQUEST_KINDS for each in activities)
        evictions += event_label(event) == "other activity" and bool(before - opened)
    yield Reading("events", len(events))
    yield Reading("events_with_a_request_open", with_open)
    yield Reading("events_with_placeholders", with_placeholders)
    yield Reading("evictions", evictions)


def verdicts(rows: Sequence[Row]) -> Iterator[str]:
    for variant in dict.fromkeys(row.variant for row in rows):
        own = [row for row in rows if row.variant == variant]
        decisions = sum(row.value or 0 for row in own if row.metric == "decisions")
        faults = [cause for row in own if row.metric == "disagreements" for cause in row.causes]
        yield from (" ".join(fault.split()) for fault in faults)
        if not faults:
            yield f"The {variant} model made the same {decisions:,} decisions as the full one."


STUDY = Study(
    name="parity",
    question="Does a server that remembers less still decide the same?",
    parameters=(
        Parameter(
            "timeline",
            quick=("scripted", "random-4"),
            full=("scripted", "random-3", "random-4", "random-5"),
            about="scripted, or random-N for a generator state",
        ),
    ),
    variants=tuple(model for model in MODELS.values() if model is not FULL),
    job=CommandModel,
    metrics=(
        *counts("disagreements decisions evictions"),
        *counts("events events_with_a_request_open events_with_placeholders"),
    ),
    measure=measure,
    conclude=verdicts,
    method=(
        "Each timeline, scripted or random as in T3's own tests, is folded into the full model and "
        "into the variant. After every event both list their open requests and decide the "
        "commands that read the model."
    ),
    views=(
        View(
            ("decisions", "evictions"),
            along="timeline",
            about="An eviction is the hard case: a tool call pushes an open request out of memory.",
        ),
    ),
)
