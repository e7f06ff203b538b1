"""What does one streamed delta cost, and does that depend on the thread behind it?"""

from collections.abc import Callable, Iterator

from workbench.experiment.study import (
    Observation,
    Parameter,
    Point,
    Reading,
    Study,
    View,
    ViewerFile,
)
from workbench.probes.disk import DiskWrites, find_causes, record_disk
from workbench.probes.sql import record_sql
from workbench.probes.timing import Timer
from workbench.results.metrics import counts
from workbench.t3.measuring.histories import V2Updates, is_users_own, streaming
from workbench.t3.measuring.readings import (
    GENERATION,
    of_its_generation,
    sql_readings,
    table_answers,
)
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.v1.projectors import Projection
from workbench.t3.pipeline.v1.variants import PROJECTIONS

_DISK_DELTAS, _SAMPLES, _SAMPLE_NS, _MOST_PER_SAMPLE = 20, 7, 3_000_000, 10


def measure(point: Point[Projection]) -> Iterator[Observation]:
    with streaming(point) as (db, next_delta, found):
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
        with streaming(point) as (_, next_delta, _):
            next_delta()()
        yield from table_answers(point.scratch / "state.sqlite")


def _steady_write(db: Database, next_delta: Callable[[], Callable[[], object]]) -> DiskWrites:
    """A delta that splits no page. Splits come in runs, which can outnumber the other deltas."""

    def write() -> DiskWrites:
        with record_disk(db.connection) as disk:
            next_delta()()
        return disk

    steady = sorted(write().wal_bytes for _ in range(_DISK_DELTAS))[_DISK_DELTAS // 4]
    for _ in range(_DISK_DELTAS):
        if (disk := write()).wal_bytes <= steady:
            break
    find_causes(db.driver, disk)  # which reads the whole file, so only for this one
    return disk


def time(point: Point[Projection]) -> Iterator[Reading]:
    with streaming(point) as (_, next_delta, found):
        timer, count = Timer(), 1
        for _ in range(1 + _SAMPLES):
            deltas = [next_delta() for _ in range(count)]
            with timer.sample(count):
                for store_delta in deltas:
                    store_delta()
            count = max(1, min(_SAMPLE_NS // timer.samples_ns[0], _MOST_PER_SAMPLE))
        yield Reading.timing(timer.samples_ns[1:], found)


_IN_TURN = Parameter("in_turn", (True, False), about="whether the delta names its turn")
_BOTH = {"generation": None}
_HOW = (
    "Statements, rows and VM steps are those of one four-character delta, event insert included "
    "and transaction control left out. WAL bytes are those of a delta in the cheapest quarter of "
    "twenty more, which leaves page splits out. Time is measured "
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
