"""How much does the command model keep, and in which fields?"""

import marshal
import math
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import islice
from operator import attrgetter
from pathlib import Path

from workbench.pipeline.store import log
from workbench.pipeline.store.database import Database
from workbench.pipeline.store.event import Event
from workbench.pipeline.transport.jsontext import Json
from workbench.pipeline.v1.events import decode
from workbench.pipeline.v1.model.state import CommandModel, empty_state
from workbench.pipeline.v1.model.variants import MODELS
from workbench.pipeline.v1.requests import open_requests
from workbench.probes.memory import record_memory
from workbench.probes.timing import Timer
from workbench.studies.fields import json_reading
from workbench.studies.study import Answer, Finding, Parameter, Point, Profile, Reading, Study, View
from workbench.workloads.fixtures import busy_threads

_WARM_UP_EVENTS, _SAMPLES = 50, 5
_FIELDS = attrgetter(*Event.__slots__)


def measure(point: Point) -> Iterator[Finding]:
    packed = _packed_events(point)
    _fold(point.variant, empty_state(), _arriving_events(packed[:_WARM_UP_EVENTS]))
    with record_memory() as heap:
        state = _fold(point.variant, empty_state(), _arriving_events(packed))
    yield json_reading(state)
    yield Reading("retained_bytes", heap.retained_bytes, heap.retained_by_site)
    yield Reading("peak_bytes", heap.peak_bytes, heap.peak_by_site)
    yield Profile(".flamegraph.html", heap.flame_graph)
    yield from _what_the_decider_reads(state["threads"])


def time(point: Point) -> Iterator[Reading]:
    packed, timer, state = _packed_events(point), Timer(), empty_state()
    events = _arriving_events(packed)
    while batch := list(islice(events, math.ceil(len(packed) / _SAMPLES))):
        with timer.sample(len(batch)):
            state = _fold(point.variant, state, batch)
    yield Reading.timing(timer.samples_ns)


def _fold(model: CommandModel, state: Json, events: Iterable[Event]) -> Json:
    return reduce(model.fold, events, state)


def _packed_events(point: Point) -> list[bytes]:
    """Decoded events as bytes, because decoding under memray takes longer than the fold."""

    def pack(path: Path, events: Iterable[Event]) -> None:
        path.write_bytes(marshal.dumps([marshal.dumps(_FIELDS(decode(each))) for each in events]))

    def build(path: Path) -> None:
        if point.thread is None:
            return pack(path, busy_threads(point["threads"], open_request=point["open_request"]))
        with Database.open(point.thread.path) as db:
            return pack(path, log.read(db))

    packed: list[bytes] = marshal.loads(point.fixture(f"fold {point.params}", build).read_bytes())
    return packed


def _arriving_events(packed: list[bytes]) -> Iterator[Event]:
    """Unpacked as they are folded, so that a body is on the heap only if the model keeps it."""
    for values in map(marshal.loads, packed):
        yield Event(**dict(zip(Event.__slots__, values, strict=True)))


def _what_the_decider_reads(threads: list[Json]) -> Iterator[Answer]:
    yield Answer.of("open requests", (list(open_requests(each["activities"])) for each in threads))
    yield Answer.of(
        "user messages",
        ([m["id"] for m in each["messages"] if m["role"] == "user"] for each in threads),
    )
    yield Answer.of(
        "checkpoint statuses",
        ([(c["turnId"], c["status"]) for c in each["checkpoints"]] for each in threads),
    )
    for key in ("latestTurn", "session", "proposedPlans"):
        yield Answer.of(key, (each[key] for each in threads))


_HOW = (
    "JSON bytes are the whole model, encoded. Heap bytes are what memray finds still allocated "
    "after the fold, and at its peak. Time is per event, over fifths of a separate fold."
)
_METRICS = ("json_bytes", "retained_bytes")

STUDY = Study(
    name="retained-memory",
    question="How much does the command model keep in memory?",
    parameters=(
        Parameter("threads", (1, 6, 60), (1, 6, 20, 60, 180), about="busy since start-up", least=1),
        Parameter("open_request", (False, True), about="whether each has an unanswered approval"),
    ),
    variants=tuple(MODELS.values()),
    job=CommandModel,
    measure=measure,
    time=time,
    method=(
        "Each thread has 300 deltas of 16 characters, 500 activities with 2,000 bytes of output, "
        "and 20 checkpoints of 50 files. Ids are 2 to 10 characters; UUIDs would make the slim "
        f"model larger. {_HOW}"
    ),
    views=(
        View(
            _METRICS,
            along="threads",
            about="While a request is open, the slim model keeps a placeholder for each activity.",
            hold={"open_request": None},
        ),
    ),
    on_source={
        "parameters": (),
        "method": f"Each thread's events are folded as if the server had never restarted. {_HOW}",
        "views": (View(_METRICS, "thread", "What each of these threads would leave in memory."),),
    },
)
