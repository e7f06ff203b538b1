"""Databases that already hold a history, for a point or for a notebook."""

import random
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import func, select

from workbench.base.files import scratch_directory
from workbench.experiment.study import Point
from workbench.experiment.variants import resolve_variant
from workbench.results.row import Params
from workbench.t3.pipeline.clock import ManualClock, seeded_ids, timestamp
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import encode
from workbench.t3.pipeline.v1.pipeline import Pipeline, build_history
from workbench.t3.pipeline.v1.projectors import Projection
from workbench.t3.pipeline.v1.tables import activities, messages, threads
from workbench.t3.pipeline.v1.variants import PROJECTIONS
from workbench.t3.pipeline.v2.author import Author
from workbench.t3.pipeline.v2.tables import ITEMS, THREADS
from workbench.t3.pipeline.v2.timeline import OWN, records
from workbench.t3.pipeline.v2.upkeep import rebuild
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.workloads.fixtures import thread_with_activities, v2_thread_with_activities
from workbench.t3.workloads.render_v2 import answer_update
from workbench.t3.workloads.scribe import Scribe
from workbench.t3.workloads.text import Text

_NEWEST_THREAD = Statement(f"SELECT thread_id FROM {THREADS.name} ORDER BY rowid DESC")


@contextmanager
def scratch_pipeline(
    history: Iterable[Event] = (), variant: object = "routed"
) -> Iterator[Pipeline]:
    """A throwaway v1 database that already holds `history`, ready to apply events as `variant`."""
    projection = resolve_variant(variant, PROJECTIONS.values(), Projection)
    with scratch_directory() as scratch:
        build_history(scratch / "state.sqlite", history)
        with continuing(scratch / "state.sqlite", projection) as pipeline:
            yield pipeline


def is_users_own(variant: object) -> bool:
    """Our designs make the same of a history whoever projected it. Of another, we cannot know."""
    is_ours = type(variant).__module__.startswith("workbench.")
    return not is_ours or any(
        hasattr(type(variant), name) for name in getattr(variant, "__dict__", ())
    )


@contextmanager
def continuing(path: Path, projection: Projection) -> Iterator[Pipeline]:
    """A pipeline on a scratch database, as if `projection` had been there from the first event.

    A user's design is given every event, and stays attached: it may keep what it learnt in memory.
    """
    earlier = path.replace(path.with_suffix(".earlier")) if is_users_own(projection) else None
    with Pipeline(path, projection) as pipeline:
        if earlier:
            with Database.open(earlier) as db:
                pipeline.load(log.read(db))
        yield pipeline


def private_fixture(point: Point, key: str, build: Callable[[Path], object]) -> Path:
    """The point's own copy of its source thread, or of a database that is built once."""
    original = point.thread.path if point.thread else point.fixture(key, build)
    return Path(shutil.copyfile(original, point.scratch / "state.sqlite"))


def history_copy(point: Point, key: str, events: Callable[[], Iterable[Event]]) -> Path:
    return private_fixture(point, key, lambda path: build_history(path, events()))


def build_v2(path: Path, events: Iterable[Event]) -> None:
    """In bulk, by a rebuild. Items must already carry their positions."""
    with path.open("xb") as file:
        file.write(_empty_v2())
    with Store(path) as store:
        store.v1.append(events)
        list(store.v1.catch_up())
        rebuild(store.db, timestamp(ManualClock()()))


@cache
def _empty_v2() -> bytes:
    """Creating its tables and indexes takes longer than filling them with a short history."""
    with scratch_directory() as scratch:
        with Store(path := scratch / "empty.sqlite"):
            pass
        return path.read_bytes()


def v2_copy(point: Point, key: str, events: Callable[[], Iterable[Event]]) -> Path:
    return private_fixture(point, f"v2 {key}", lambda path: build_v2(path, events()))


def newest_thread(point: Point, db: Database) -> str:
    """The v2 thread to measure: the source's, or else the last that the fixture made."""
    return str(point.thread.id if point.thread else db.value(_NEWEST_THREAD))


def activities_copy(point: Point) -> Path:
    return history_copy(
        point,
        f"activities={point.params.get('activities')}",
        lambda: thread_with_activities(point["activities"]),
    )


# A store of either generation in the middle of an answer, ready for its next delta.

DELTA = "word"
_LATE_RUN = 1_000_000
_V2_ITEMS = Statement(f"SELECT count(*) FROM {ITEMS.name} WHERE {OWN}")


class V2Updates:
    """v2 has one design. Each update stores the whole text so far, twice, in three commits."""

    name, generation = "v2", "v2"


class Streaming(NamedTuple):
    db: Database
    next_delta: Callable[[], Callable[[], object]]  # gives the work of storing it
    found: Params


def streaming(point: Point[Projection]) -> AbstractContextManager[Streaming]:
    return _streaming_v2(point) if point["generation"] == "v2" else _streaming_v1(point)


@contextmanager
def _streaming_v1(point: Point[Projection]) -> Iterator[Streaming]:
    with Pipeline(path := activities_copy(point)) as history:
        thread = history.db.connection.execute(select(threads)).one()
        scribe = Scribe(thread.thread_id, new_id=seeded_ids("next delta"))
        turn_id = (thread.latest_turn_id or "turn") if point["in_turn"] else None
        if point.thread:
            message_id, found = _newest_answer(history)
        else:
            # A turn of its own, so that the rows read are the same wherever the history stopped.
            history.apply(scribe.session("running", "turn"))
            message_id, turn_id, found = "answer", turn_id and "turn", {}
            history.apply(scribe.delta(message_id, _text_so_far(point), turn_id))
    with continuing(path, point.variant) as pipeline:
        pipeline.apply(scribe.delta(message_id, "", turn_id))
        yield Streaming(
            pipeline.db,
            lambda: partial(pipeline.apply, scribe.delta(message_id, DELTA, turn_id)),
            found,
        )


@contextmanager
def _streaming_v2(point: Point) -> Iterator[Streaming]:
    size, clock = point.params.get("activities"), ManualClock()
    path = v2_copy(
        point, f"activities={size}", lambda: v2_thread_with_activities(point["activities"])
    )
    with Store(path, clock=clock) as store:
        author = Author(newest_thread(point, store.db), clock, seeded_ids("delta"))
        key = {"thread_id": author.thread_id}
        if point.thread:
            answers = records(store.db, "messages", f"{OWN} AND role = 'assistant'", key)
            text = str(answers[-1].get("text")) if answers else ""
            found = {
                "activities": store.db.value(_V2_ITEMS, key),
                "message_bytes": len(encode(text)) - 2,
            }
        else:
            text, found = _text_so_far(point), {}
        if point["in_turn"]:
            store.write([author.run(_LATE_RUN, "running")])

        def next_delta() -> Callable[[], object]:
            nonlocal text
            text += DELTA
            update = answer_update(author, "answer", text, streaming=True)
            return lambda: [store.write([event]) for event in update]

        next_delta()()
        yield Streaming(store.db, next_delta, found)


def _text_so_far(point: Point) -> str:
    return Text(random.Random(0)).prose(point["message_bytes"])


def _newest_answer(history: Pipeline) -> tuple[str, Params]:
    execute = history.db.connection.execute
    answers = select(messages.c.message_id, messages.c.text).where(messages.c.role == "assistant")
    message_id, text = execute(answers.order_by(messages.c.created_at.desc())).first() or ("a", "")
    count = execute(select(func.count()).select_from(activities)).scalar_one()
    return message_id, {"activities": count, "message_bytes": len(text.encode())}
