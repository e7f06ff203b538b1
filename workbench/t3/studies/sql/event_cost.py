"""Which types of event read a thread's history?"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from sqlalchemy import func, select

from workbench.experiment.study import Answer, Parameter, Point, Reading, Study, View
from workbench.probes.sql import record_sql
from workbench.results.growth import growths
from workbench.results.headlines import listed
from workbench.results.metrics import counts
from workbench.results.row import Row
from workbench.t3.files.vocabulary import WORDS
from workbench.t3.measuring.histories import activities_copy, continuing, is_users_own
from workbench.t3.measuring.readings import sql_readings, table_answers
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v1.pipeline import Pipeline, build_history
from workbench.t3.pipeline.v1.projection import ROUTED
from workbench.t3.pipeline.v1.projectors import Projection
from workbench.t3.pipeline.v1.tables import threads, turns
from workbench.t3.pipeline.v1.variants import PROJECTIONS
from workbench.t3.workloads.fixtures import every_event_type


def measure(point: Point[Projection]) -> Iterator[Reading | Answer]:
    path = activities_copy(point)
    with Database.open(path) as db:
        thread_id = db.connection.scalars(select(threads.c.thread_id)).one()
        checkpoints = db.connection.scalars(select(func.count(turns.c.checkpoint_ref))).one()
    script = every_event_type(thread_id, checkpoints)
    yield from _last_of_each_kind(path, point, lambda: script)


def measure_own_thread(point: Point[Projection]) -> Iterator[Reading | Answer]:
    assert point.thread
    build_history(point.scratch / "state.sqlite", ())
    with Database.open(point.thread.path) as thread:
        yield from _last_of_each_kind(
            point.scratch / "state.sqlite", point, lambda: log.read(thread)
        )


def kind_of_event(event: Event) -> str:
    """The type, and whatever else decides which projectors do what."""
    name, payload = _known(event.type).removeprefix("thread."), event.payload
    match name:
        case "activity-appended":
            return f"activity: {_known(payload['activity']['kind'])}"
        case "session-set":
            return f"session: {_known(payload['session']['status'])}"
        case "message-sent":
            return f"message: {_known(payload['role'])}{' delta' if payload['streaming'] else ''}"
    return name


def _known(word: str) -> str:
    """No rule reads any other word, and it could be someone's own."""
    return word if word in WORDS else "other"


def _last_of_each_kind(
    path: Path, point: Point[Projection], events: Callable[[], Iterable[Event]]
) -> Iterator[Reading | Answer]:
    """Probe the last event of each kind as the variant. The rest only have to get there."""
    last, counts = {}, Counter[str]()
    for index, event in enumerate(events()):
        last[kind_of_event(event)] = index
        counts[kind_of_event(event)] += 1
    probed = set(last.values())
    with continuing(path, point.variant) if is_users_own(point.variant) else nullcontext() as own:
        for is_probed, run in groupby(enumerate(events()), lambda each: each[0] in probed):
            stretch = (replace(event, sequence=0) for _, event in run)
            design = point.variant if is_probed else ROUTED
            with nullcontext(own) if own else Pipeline(path, design) as pipeline:
                if not is_probed:
                    pipeline.load(stretch)
                    continue
                for event in stretch:
                    with record_sql(pipeline.db.driver) as trace:
                        pipeline.apply(event)
                    kind = kind_of_event(event)
                    found = {"occurrences": counts[kind]} if point.thread else {}
                    yield from sql_readings(trace, {"event": kind, **found})
    yield from table_answers(path)


def growing_events(rows: Sequence[Row]) -> Iterator[str]:
    series = growths((row for row in rows if row.metric == "vm_steps"), "activities")
    growing: dict[str, list[str]] = {each.rows[0].variant: [] for each in series}
    for each in (each for each in series if each.values[-1] > 1.1 * each.values[0]):
        growing[each.rows[0].variant].append(f"“{each.held['event']}”")
    if growing:
        kinds = len({each.held["event"] for each in series})
        counted = listed([f"{len(own)} under {variant}" for variant, own in growing.items()])
        yield f"Kinds of event that cost more as their thread grows, out of {kinds}: {counted}."
    if left := growing.get(ROUTED.name):
        yield f"After T3's fix, those are {listed(left)}."


_ABOUT = "A long bar is an event that reads its thread's history."
_FINDING = ("After T3's fix, the costliest event is “{event}”, at {vm_steps[routed]} VM steps.",)

STUDY = Study(
    name="event-cost",
    question="Which events read a thread's history?",
    parameters=(
        Parameter(
            "activities",
            quick=(40, 200, 1000),
            full=(40, 200, 1000, 14_625),
            about="in the thread's history",
            most=1_000_000,
        ),
    ),
    variants=tuple(PROJECTIONS.values()),
    job=Projection,
    metrics=counts("scans"),
    measure=measure,
    replays_log=lambda _: True,
    conclude=growing_events,
    method=(
        "One event of every type is appended and projected after a light user's history. "
        "The revert undoes only the last turn. The delta is its message's first. `delta-cost` "
        "measures a later one, which costs more in some designs and less in others."
    ),
    views=(
        View(
            ("vm_steps",), along="event", about=_ABOUT, hold={"activities": 1000}, finding=_FINDING
        ),
    ),
    on_source={
        "parameters": (),
        "conclude": None,
        "measure": measure_own_thread,
        "method": "Each thread is replayed, and its last event of each type is measured in place.",
        "views": (View(("vm_steps",), along="event", about=_ABOUT, finding=_FINDING),),
    },
)
