"""A store of either generation in the middle of an answer, ready for its next delta."""

import random
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import NamedTuple

from sqlalchemy import func, select

from workbench.experiment.point import Point
from workbench.results.row import Params
from workbench.t3.measuring.histories import activities_copy, continuing, newest_thread, v2_copy
from workbench.t3.pipeline.clock import ManualClock, seeded_ids
from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.transport.jsontext import encode
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.projection.projector import Projection
from workbench.t3.pipeline.v1.tables import activities, messages, threads
from workbench.t3.pipeline.v2.author import Author
from workbench.t3.pipeline.v2.read.projection import OWN, records
from workbench.t3.pipeline.v2.store.entities import ITEMS
from workbench.t3.pipeline.v2.store.writer import Store
from workbench.t3.workloads.fixtures import v2_thread_with_activities
from workbench.t3.workloads.render_v2 import answer_update
from workbench.t3.workloads.scribe import Scribe
from workbench.t3.workloads.text import Text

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
