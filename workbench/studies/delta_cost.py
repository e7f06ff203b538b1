"""What does one streamed delta cost, and does that depend on the thread behind it?"""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import func, select

from workbench.pipeline.store.event import Event
from workbench.pipeline.v1.pipeline import Pipeline
from workbench.pipeline.v1.projection.projector import Projection
from workbench.pipeline.v1.projection.variants import PROJECTIONS
from workbench.pipeline.v1.tables import activities, messages, threads
from workbench.probes.disk import record_disk
from workbench.probes.sql import record_sql
from workbench.probes.timing import Timer
from workbench.results.row import Params
from workbench.studies.rig import activities_copy, sql_readings, table_answers
from workbench.studies.study import Finding, Parameter, Point, Profile, Reading, Study, View
from workbench.workloads.scribe import Scribe
from workbench.workloads.text import Text

DELTA = "word"
_DISK_DELTAS, _SAMPLES, _SAMPLE_NS, _MOST_PER_SAMPLE = 5, 7, 3_000_000, 10

NextDelta = Callable[[str], Event]


def measure(point: Point) -> Iterator[Finding]:
    path = activities_copy(point)
    with streaming(path, point) as (pipeline, next_delta, found):
        delta = next_delta(DELTA)
        with record_sql(pipeline.engine) as trace:
            pipeline.apply(delta)
        yield from sql_readings(trace, found)
        yield Profile(".trace.json", trace.chrome_trace)
        writes = []
        for _ in range(_DISK_DELTAS):
            with record_disk(pipeline.db.connection, causes=True) as disk:
                pipeline.apply(next_delta(DELTA))
            writes.append(disk)
        # The median delta, since now and then one pays for a page split.
        typical = sorted(writes, key=lambda disk: disk.wal_bytes)[_DISK_DELTAS // 2]
        yield Reading("wal_bytes", typical.wal_bytes, typical.wal_bytes_by_owner, found)
        yield Reading("commits", typical.commits, typical.commits_by_tables, found)
    yield from table_answers(path)


def time(point: Point) -> Iterator[Reading]:
    with streaming(activities_copy(point), point) as (pipeline, next_delta, found):
        timer, count = Timer(), 1
        for _ in range(1 + _SAMPLES):
            deltas = [next_delta(DELTA) for _ in range(count)]
            with timer.sample(count):
                for delta in deltas:
                    pipeline.apply(delta)
            count = max(1, min(_SAMPLE_NS // timer.samples_ns[0], _MOST_PER_SAMPLE))
        yield Reading.timing(timer.samples_ns[1:], found)


@contextmanager
def streaming(path: Path, point: Point) -> Iterator[tuple[Pipeline, NextDelta, Params]]:
    """A pipeline in the middle of an answer, with its statements already prepared."""
    with Pipeline(path) as history:
        thread = history.db.connection.execute(select(threads)).one()
        scribe = Scribe(thread.thread_id)
        turn_id = (thread.latest_turn_id or "turn") if point["in_turn"] else None
        if point.thread:
            message_id, found = _newest_answer(history)
        else:
            # A turn of its own, so that the rows read are the same wherever the history stopped.
            history.apply(scribe.session("running", "turn"))
            message_id, turn_id, found = "answer", turn_id and "turn", {}
            so_far = Text(random.Random(0)).prose(point["message_bytes"])
            history.apply(scribe.delta(message_id, so_far, turn_id))
    with Pipeline(path, point.variant) as pipeline:
        pipeline.apply(scribe.delta(message_id, "", turn_id))
        yield pipeline, lambda text: scribe.delta(message_id, text, turn_id), found


def _newest_answer(history: Pipeline) -> tuple[str, Params]:
    execute = history.db.connection.execute
    answers = select(messages.c.message_id, messages.c.text).where(messages.c.role == "assistant")
    message_id, text = execute(answers.order_by(messages.c.created_at.desc())).first() or ("a", "")
    count = execute(select(func.count()).select_from(activities)).scalar_one()
    return message_id, {"activities": count, "message_bytes": len(text.encode())}


_IN_TURN = Parameter("in_turn", (True, False), about="whether the delta names its turn")
_HOW = (
    "Statements, rows and VM steps are those of one four-character delta, event insert included "
    "and transaction control left out. WAL bytes are the median of five more. Time is measured "
    "apart, with no probe attached and synchronous = OFF, where T3 keeps FULL."
)

STUDY = Study(
    name="delta-cost",
    question="What does one streamed delta cost?",
    parameters=(
        Parameter(
            "activities",
            quick=(4, 30, 200, 1000),
            full=(4, 30, 200, 1000, 14_625, 30_000),
            about="in the thread's history",
        ),
        Parameter(
            "message_bytes",
            quick=(1000, 25_000, 200_000),
            about="of text that the message holds so far",
        ),
        _IN_TURN,
    ),
    variants=tuple(PROJECTIONS.values()),
    job=Projection,
    measure=measure,
    time=time,
    method=f"The history is a light user's average turns, built beforehand. {_HOW}",
    views=(
        View(
            ("vm_steps", "statements", "bytes_read", "elapsed_ns"),
            along="activities",
            about="Statement counts stay level while the work inside them can grow.",
        ),
        View(
            ("wal_bytes",),
            along="message_bytes",
            about="Appending to a message rewrites its whole row, which VM steps do not show.",
        ),
    ),
    on_source={
        "parameters": (_IN_TURN,),
        "method": f"The delta continues the newest answer in a copy of each thread. {_HOW}",
        "views": (
            View(
                ("vm_steps", "statements", "bytes_read", "elapsed_ns"),
                along="thread",
                about="What the next streamed token would cost in each of these threads.",
            ),
        ),
    },
)
