"""How much does the command model keep, and in which fields?"""

import marshal
import math
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import compress, islice
from operator import attrgetter
from pathlib import Path

from workbench.experiment.study import (
    Answer,
    Observation,
    Parameter,
    Point,
    Reading,
    Study,
    View,
    ViewerFile,
)
from workbench.probes.memory import HeapUse, flame_graph_of_fields, heap_by_field, record_memory
from workbench.probes.timing import Timer
from workbench.results.metrics import sizes
from workbench.t3.measuring.histories import is_users_own, newest_thread, v2_copy
from workbench.t3.measuring.parity import as_the_decider_sees
from workbench.t3.measuring.readings import (
    GENERATION,
    KNOWN_KEYS,
    by_generation,
    model_readings,
    of_its_generation,
)
from workbench.t3.pipeline.clock import ManualClock, seeded_ids
from workbench.t3.pipeline.generations import generation_of
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.v1.events import decode
from workbench.t3.pipeline.v1.model import CommandModel, empty_state
from workbench.t3.pipeline.v1.requests import open_requests
from workbench.t3.pipeline.v1.variants import MODELS
from workbench.t3.pipeline.v2.author import Author
from workbench.t3.pipeline.v2.sequences import high_water
from workbench.t3.pipeline.v2.streams import ThreadStreams
from workbench.t3.pipeline.v2.wire import BOUNDED, RAW, WireV2, opening
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.workloads.fixtures import busy_threads
from workbench.t3.workloads.fixtures_v2 import busy_v2_threads
from workbench.t3.workloads.render_v2 import request

_WARM_UP_EVENTS, _TIMED_EVENTS, _SAMPLES, _MISSED_EVENTS = 50, 2500, 5, 20


def measure_v1(point: Point[CommandModel]) -> Iterator[Observation]:
    packed = _packed_events(point)
    _fold(*point.variant.start(empty_state()), _unpacked(packed[:_WARM_UP_EVENTS]))

    with record_memory(sites=False) as heap:  # the causes are fields
        model, state = point.variant.start(empty_state())
        state = _fold(model, state, _unpacked(packed))
    yield from model_readings(model, state)
    yield from _heap_readings(heap, model, state)
    creations = _unpacked(_creations(packed))
    created = (each.payload["threadId"] for each in creations if each.type == "thread.created")
    yield from _what_the_decider_reads(
        [as_the_decider_sees(model, state, each) for each in created]
    )


def time_v1(point: Point[CommandModel]) -> Iterator[Reading]:
    # In our models, an event's time depends on how many threads there are, not on their past.
    needs_the_past = point.thread or is_users_own(point.variant)
    packed, timer = (_packed_events if needs_the_past else _without_the_past)(point), Timer()
    model, state = point.variant.start(empty_state())
    if not point.thread:
        earlier, packed = packed[:-_TIMED_EVENTS], packed[-_TIMED_EVENTS:]
        state = _fold(model, state, _unpacked(earlier))
    events = _unpacked(packed)
    while batch := list(islice(events, math.ceil(len(packed) / _SAMPLES))):
        with timer.sample(len(batch)):
            state = _fold(model, state, batch)
    yield Reading.timing(timer.samples_ns)


def measure_v2(point: Point[WireV2]) -> Iterator[Observation]:
    """v2 has no command model: it reads a thread when asked, and keeps nothing afterwards."""
    path = v2_copy(
        point, f"busy {point.params.get('threads')}", lambda: busy_v2_threads(point["threads"])
    )
    with Store(path, clock=(clock := ManualClock())) as store:
        thread_id, streams = (
            newest_thread(point, store.db),
            ThreadStreams(store, point.variant, clock.timer),
        )
        if point.params.get("open_request"):
            store.write([request(Author(thread_id, clock, seeded_ids("open")), "approval")])
        behind = high_water(store.db, thread_id) - _MISSED_EVENTS
        resume = {"threadId": thread_id, "afterSequence": behind, "acceptBoundedSnapshot": True}
        opening(store.db, thread_id, point.variant)  # both once, to fill caches
        streams.subscribe(resume).close()
        with record_memory() as heap:
            opening(store.db, thread_id, point.variant)
        with record_memory() as resuming:
            streams.subscribe(resume).close()
    yield Reading("retained_bytes", heap.retained_bytes, heap.retained_by_site)
    yield Reading("peak_bytes", heap.peak_bytes, heap.peak_by_site)
    yield Reading("resume_peak_bytes", resuming.peak_bytes, resuming.peak_by_site)
    yield ViewerFile(".flamegraph.html", lambda: heap.flame_graph(peak=True))


def _fold(model: CommandModel, state: Json, events: Iterable[Event]) -> Json:
    return reduce(model.fold, events, state)


def _packed_events(point: Point) -> list[bytes]:
    def build(path: Path) -> int:
        if point.thread is None:
            events = busy_threads(point["threads"], open_request=point["open_request"])
            return path.write_bytes(_pack(events))
        with Database.open(point.thread.path) as db:
            return path.write_bytes(_pack(log.read(db)))

    return _split(point.fixture(f"fold {point.params}", build).read_bytes())


def _without_the_past(point: Point) -> list[bytes]:
    """The events that are timed, after those that create projects and threads."""

    def build(path: Path) -> int:
        packed = _packed_events(point)
        kept = [*_creations(packed[:-_TIMED_EVENTS]), *packed[-_TIMED_EVENTS:]]
        return path.write_bytes(marshal.dumps(kept))

    return _split(point.fixture(f"timed fold {point.params}", build).read_bytes())


def _heap_readings(heap: HeapUse, model: CommandModel, state: Json) -> Iterator[Observation]:
    retained, peak = heap.retained_bytes, heap.peak_bytes
    fields, freed = {}, {}
    if retained is not None and peak is not None:
        fields = heap_by_field(state, retained, KNOWN_KEYS, model)
        freed = {"(freed before the end)": peak - retained}
        yield ViewerFile(".flamegraph.html", lambda: flame_graph_of_fields(fields))
    yield Reading("retained_bytes", retained, fields)
    yield Reading("peak_bytes", peak, fields | freed)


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


# Decoded events as bytes, because decoding under memray takes longer than folding a model.

_FIELDS = attrgetter(*Event.__slots__)
_SETTERS = [getattr(Event, name).__set__ for name in Event.__slots__]


def _pack(events: Iterable[Event]) -> bytes:
    return marshal.dumps([marshal.dumps(_FIELDS(decode(each))) for each in events])


def _split(data: bytes) -> list[bytes]:
    """What `_pack` gave, an event at a time."""
    packed: list[bytes] = marshal.loads(data)
    return packed


def _unpacked(packed: Iterable[bytes]) -> Iterator[Event]:
    """Unpacked as they are folded, so that a body is on the heap only if the model keeps it."""
    for values in map(marshal.loads, packed):
        event = object.__new__(Event)  # a frozen class's `__init__` takes longer than unpacking
        for set_field, value in zip(_SETTERS, values, strict=True):
            set_field(event, value)
        yield event


def _creations(packed: Iterable[bytes]) -> Iterator[bytes]:
    """Only the events that create a project or a thread, without unpacking the rest."""
    candidates = [each for each in packed if b".created" in each]
    return compress(candidates, (e.type.endswith(".created") for e in _unpacked(candidates)))


_HOW = (
    "JSON bytes are the model in memory, encoded; shelved bytes are the JSON that lean keeps in "
    "temporary tables. Heap bytes are what memray finds still allocated "
    "after the fold, and at its peak. Time is per event, in a separate fold. "
    "In v2 one thread is opened, and then resumed from 20 events back; the others are left short."
)
_V2 = "v2 keeps no threads in memory. What it needs to open one is freed afterwards."
_V2_FINDING = (
    "In v2, opening one thread needs {peak_bytes[bounded]} of Python's heap. Sending all of it "
    "would need {peak_bytes[raw]}."
)
_METRICS = ("retained_bytes", "json_bytes", "shelved_bytes")

STUDY = Study(
    name="retained-memory",
    question="How much does the server keep in memory?",
    parameters=(
        Parameter(
            "threads",
            (1, 2, 4, 60),
            (1, 6, 20, 60, 180),
            about="busy since start-up",
            least=1,
            most=1000,
        ),
        Parameter("open_request", (False, True), about="whether each has an unanswered approval"),
        GENERATION,
    ),
    variants=(*MODELS.values(), RAW, BOUNDED),
    job=(CommandModel, WireV2),
    metrics=(*sizes("shelved_bytes"), *sizes("resume_peak_bytes", "heap")),
    applies=of_its_generation,
    replays_log=lambda variant: generation_of(variant) == "v1",
    measure=by_generation(measure_v1, measure_v2),
    time=by_generation(time_v1, lambda _: ()),
    method=(
        "Each thread has 300 deltas of 16 characters, 500 activities with 2,000 bytes of output, "
        "and 20 checkpoints of 50 files. Ids are 2 to 10 characters; UUIDs would make the slim "
        f"model larger. {_HOW}"
    ),
    views=(
        View(
            _METRICS,
            along="threads",
            about="While an approval is open, slim keeps a placeholder for every activity.",
            hold={"open_request": True},
            finding=(
                "With {threads} busy threads that each wait for an approval, T3's design kept "
                "{retained_bytes[full]} of Python's heap before its fix, and keeps "
                "{retained_bytes[slim]} now.",
                "As JSON, which is how T3 published it, that state went from {json_bytes[full]} "
                "to {json_bytes[slim]}.",
                "Our design keeps {retained_bytes[lean]} of heap, and moves {shelved_bytes[lean]} "
                "of JSON to temporary tables.",
            ),
        ),
        View(
            _METRICS[:2],
            along="threads",
            about="The same threads, with no approval open.",
            hold={"open_request": False},
            finding=(
                "When none is waiting, T3's design keeps {retained_bytes[slim]} of heap.",
                "As JSON, {threads} such threads are {json_bytes[slim]}.",
            ),
        ),
        View(("peak_bytes",), "threads", _V2, {"generation": "v2"}, (_V2_FINDING,)),
    ),
    on_source={
        "parameters": (GENERATION,),
        "method": f"Each thread's events are folded as if the server had never restarted. {_HOW}",
        "views": (
            View(
                _METRICS,
                "thread",
                "What each of these threads would leave in memory.",
                finding=(
                    "Thread {thread} keeps {retained_bytes[full]} of Python's heap without T3's "
                    "fix, and {retained_bytes[slim]} with it.",
                    "As JSON, thread {thread} is {json_bytes[full]} without the fix, and "
                    "{json_bytes[slim]} with it.",
                ),
            ),
            View(
                ("peak_bytes", "resume_peak_bytes"),
                "thread",
                _V2,
                {"generation": "v2"},
                (_V2_FINDING,),
            ),
        ),
    },
)
