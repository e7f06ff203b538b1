"""What does one streamed delta cost, and does that depend on the thread behind it?"""

import random
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache, partial
from typing import NamedTuple

from sqlalchemy import func, select

from workbench.experiment.study import (
    Observation,
    Parameter,
    Point,
    Reading,
    Study,
    View,
    ViewerFile,
)
from workbench.probes.disk import DiskWrites, find_causes, growing_wal
from workbench.probes.sql import record_sql
from workbench.probes.timing import Timer
from workbench.results.metrics import counts
from workbench.results.row import Params
from workbench.t3.measuring.histories import (
    activities_copy,
    continuing,
    is_users_own,
    newest_thread,
    v2_copy,
)
from workbench.t3.measuring.readings import (
    GENERATION,
    of_its_generation,
    sql_readings,
    table_answers,
)
from workbench.t3.pipeline.clock import ManualClock, seeded_ids
from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.transport.javascript import encode
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.projectors import Projection
from workbench.t3.pipeline.v1.tables import activities, messages, threads
from workbench.t3.pipeline.v1.variants import PROJECTIONS
from workbench.t3.pipeline.v2.author import Author
from workbench.t3.pipeline.v2.tables import ITEMS
from workbench.t3.pipeline.v2.timeline import OWN, records
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.workloads.fixtures import v2_thread_with_activities
from workbench.t3.workloads.render_v2 import answer_update
from workbench.t3.workloads.scribe import Scribe
from workbench.t3.workloads.text import Text

_DISK_DELTAS, _SAMPLES, _SAMPLE_NS, _MOST_PER_SAMPLE = 20, 7, 3_000_000, 10


def measure(point: Point[Projection]) -> Iterator[Observation]:
    with _mid_answer(point) as (db, next_delta, found):
        store_delta = next_delta()
        with record_sql(db.driver) as trace:
            store_delta()
        yield from sql_readings(trace, found)
        yield ViewerFile(".trace.json", trace.chrome_trace)
        typical = _steady_write(db, next_delta)
        yield Reading("wal_bytes", typical.wal_bytes, typical.wal_bytes_by_owner, found)
        yield Reading("commits", typical.commits, typical.commits_by_tables, found)
    if point["generation"] == "v1":
        # How many deltas that took depends on page splits, so variants are compared after just one.
        with _mid_answer(point) as (_, next_delta, _):
            next_delta()()
        yield from table_answers(point.scratch / "state.sqlite")


def _steady_write(db: Database, next_delta: Callable[[], Callable[[], object]]) -> DiskWrites:
    """A delta that splits no page. Splits come in runs, which can outnumber the other deltas."""

    def write() -> DiskWrites:
        next_delta()()
        weigh(disk := DiskWrites())
        return disk

    quarter, sizes = _DISK_DELTAS // 4, list[int]()
    with growing_wal(db.connection) as weigh:
        for _ in range(_DISK_DELTAS):
            sizes.append((disk := write()).wal_bytes)
            if sizes.count(min(sizes)) > quarter:  # the least so far fills the cheapest quarter
                break
        else:
            for _ in range(_DISK_DELTAS):
                if (disk := write()).wal_bytes <= sorted(sizes)[quarter]:
                    break
    find_causes(db.driver, disk)  # which reads the whole file, so only for this one
    return disk


def time(point: Point[Projection]) -> Iterator[Reading]:
    with _mid_answer(point) as (_, next_delta, found):
        timer, count = Timer(), 1
        for _ in range(1 + _SAMPLES):
            deltas = [next_delta() for _ in range(count)]
            with timer.sample(count):
                for store_delta in deltas:
                    store_delta()
            count = max(1, min(_SAMPLE_NS // timer.samples_ns[0], _MOST_PER_SAMPLE))
        yield Reading.timing(timer.samples_ns[1:], found)


# A store of either generation in the middle of an answer, ready for its next delta.

_DELTA = "word"
_LATE_RUN = 1_000_000
_V2_ITEMS = Statement(f"SELECT count(*) FROM {ITEMS.name} WHERE {OWN}")


class V2Updates:
    """v2 has one design. Each update stores the whole text so far, twice, in three commits."""

    name, generation = "v2", "v2"


class _MidAnswer(NamedTuple):
    db: Database
    next_delta: Callable[[], Callable[[], object]]  # gives the work of storing it
    found: Params


def _mid_answer(point: Point[Projection]) -> AbstractContextManager[_MidAnswer]:
    return _mid_answer_v2(point) if point["generation"] == "v2" else _mid_answer_v1(point)


@contextmanager
def _mid_answer_v1(point: Point[Projection]) -> Iterator[_MidAnswer]:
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
            history.apply(scribe.delta(message_id, _text_so_far(point["message_bytes"]), turn_id))
    with continuing(path, point.variant) as pipeline:
        pipeline.apply(scribe.delta(message_id, "", turn_id))
        yield _MidAnswer(
            pipeline.db,
            lambda: partial(pipeline.apply, scribe.delta(message_id, _DELTA, turn_id)),
            found,
        )


@contextmanager
def _mid_answer_v2(point: Point) -> Iterator[_MidAnswer]:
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
            text, found = _text_so_far(point["message_bytes"]), {}
        if point["in_turn"]:
            store.write([author.run(_LATE_RUN, "running")])

        def next_delta() -> Callable[[], object]:
            nonlocal text
            text += _DELTA
            update = answer_update(author, "answer", text, streaming=True)
            return lambda: [store.write([event]) for event in update]

        next_delta()()
        yield _MidAnswer(store.db, next_delta, found)


@lru_cache(maxsize=4)
def _text_so_far(size: int) -> str:
    return Text(random.Random(0)).prose(size)


def _newest_answer(history: Pipeline) -> tuple[str, Params]:
    execute = history.db.connection.execute
    answers = select(messages.c.message_id, messages.c.text).where(messages.c.role == "assistant")
    message_id, text = execute(answers.order_by(messages.c.created_at.desc())).first() or ("a", "")
    count = execute(select(func.count()).select_from(activities)).scalar_one()
    return message_id, {"activities": count, "message_bytes": len(text.encode())}


_IN_TURN = Parameter("in_turn", (True, False), about="whether the delta names its turn")
_BOTH = {"generation": None}
_HOW = (
    "Statements, rows and VM steps are those of one four-character delta, event insert included "
    "and transaction control left out. WAL bytes are those of a delta in the cheapest quarter of "
    "up to twenty more, which leaves page splits out. Time is measured "
    "apart, with no probe attached and synchronous = OFF, where T3 keeps FULL."
)

STUDY = Study(
    name="delta-cost",
    question="What does it cost to store one streamed piece of an answer?",
    parameters=(
        Parameter(
            "activities",
            quick=(4, 200, 1000),
            full=(4, 30, 200, 1000, 14_625, 30_000),
            about="in the thread's history",
            most=1_000_000,
        ),
        Parameter(
            "message_bytes",
            quick=(1000, 25_000, 200_000),
            about="of text that the message holds so far",
            most=64_000_000,
        ),
        _IN_TURN,
        GENERATION,
    ),
    variants=(*PROJECTIONS.values(), V2Updates()),
    job=Projection,
    metrics=counts("scans"),
    applies=of_its_generation,
    replays_log=is_users_own,
    measure=measure,
    time=time,
    method=f"The history is a light user's average turns, built beforehand. {_HOW}",
    views=(
        View(
            ("vm_steps", "statements", "bytes_read", "elapsed_ns"),
            along="activities",
            about="The number of statements stays level, even where the work inside them grows.",
            hold=_BOTH,
            finding=(
                "In a thread of {activities} activities, storing one delta took SQLite "
                "{vm_steps[rescan]} steps before T3's fix, and takes {vm_steps[routed]} after it.",
                "Our design takes {vm_steps[lean]}.",
                "T3's v2 takes {vm_steps[v2]}.",
            ),
        ),
        View(
            ("wal_bytes",),
            along="message_bytes",
            about="T3 rewrites a message's whole row to add to it, which VM steps do not show.",
            hold=_BOTH,
            finding=(
                "Once an answer is {message_bytes} long, T3 writes {wal_bytes[routed]} to disk to "
                "add four characters to it.",
                "Its v2 writes {wal_bytes[v2]}.",
                "Our design leaves the text in the event log, and writes {wal_bytes[lean]}.",
            ),
        ),
    ),
    on_source={
        "parameters": (_IN_TURN, GENERATION),
        "method": f"The delta continues the newest answer in a copy of each thread. {_HOW}",
        "views": (
            View(
                ("vm_steps", "statements", "bytes_read", "elapsed_ns"),
                along="thread",
                about="What the next streamed token would cost in each of these threads.",
                hold=_BOTH,
                finding=(
                    "In thread {thread}, one more delta takes SQLite {vm_steps[rescan]} steps on a "
                    "server without T3's streaming fix, and {vm_steps[routed]} on one with it.",
                    "In the v2 thread {thread}, it takes {vm_steps[v2]} steps.",
                ),
            ),
        ),
    },
)
