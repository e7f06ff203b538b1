"""Databases that already hold a history, for a point or for a notebook."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from workbench.base.files import scratch_directory
from workbench.experiment.study import Point
from workbench.experiment.variants import resolve_variant
from workbench.t3.pipeline.clock import ManualClock, timestamp
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v1.pipeline import Pipeline, build_history
from workbench.t3.pipeline.v1.projectors import Projection
from workbench.t3.pipeline.v1.variants import PROJECTIONS
from workbench.t3.pipeline.v2.tables import THREADS
from workbench.t3.pipeline.v2.upkeep import rebuild
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.workloads.fixtures import thread_with_activities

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
