"""What does start-up cost as an install ages?"""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

from workbench.experiment.study import Answer, Observation, Parameter, Point, Reading, Study, View
from workbench.probes.sql import record_sql
from workbench.results.metrics import counts
from workbench.results.row import describe
from workbench.t3.measuring import naive
from workbench.t3.measuring.histories import v2_copy
from workbench.t3.measuring.readings import sql_readings
from workbench.t3.pipeline.background.startup import start_up, threads_to_recover
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.v2.upkeep import unreadable
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.workloads.fixtures_v2 import finished_threads, unfinished_threads
from workbench.t3.workloads.render_v2 import as_stored


class Design(NamedTuple):
    name: str
    find_unreadable: Callable[[Database], list[str]]
    choose: Callable[[Database], list[str]]


def measure(point: Point[Design]) -> Iterator[Observation]:
    history = chain(finished_threads(point["threads"], point["history"]), unfinished_threads())
    path = v2_copy(point, describe(point.params), lambda: as_stored(history))
    with Store(path) as store, record_sql(store.db.driver) as trace:
        started = start_up(store, *point.variant[1:])
    yield from sql_readings(trace, {})
    yield Reading("projections_loaded", len(started.recovered))
    yield Reading("largest_read_rows", max(call.rows_read for call in trace.calls))
    yield Answer.of("whether it rebuilt", [started.rebuilt])
    yield Answer.of("unfinished threads", sorted(t for t in started.recovered if "done" not in t))


_BYTES_PER_ITEM = 4000  # its event, its row and their indexes

STUDY = Study(
    name="startup",
    question="What does start-up cost as an install ages?",
    parameters=(
        Parameter("threads", (4, 16, 64), (4, 16, 64, 600), about="that are finished", most=10_000),
        Parameter("history", (20,), (20, 200), about="items in each of them", most=100_000),
    ),
    variants=(
        Design("t3", unreadable, threads_to_recover),
        Design("naive", naive.unreadable, naive.every_thread),
    ),
    metrics=counts("scans projections_loaded largest_read_rows"),
    measure=measure,
    writes=lambda at: float(at["threads"]) * float(at["history"]) * _BYTES_PER_ITEM,
    method=(
        "A v2 server imports, verifies and recovers, with eight unfinished threads among the "
        "finished ones. The naive design loads every projection to verify, and again to recover."
    ),
    views=(
        View(
            ("projections_loaded", "bytes_read"),
            along="threads",
            about="T3 loads only unfinished threads, but still reads every row to check it.",
            finding=(
                "Beside {threads} finished threads, T3 loads {projections_loaded[t3]} whole "
                "threads to start. A naive server loads {projections_loaded[naive]}.",
            ),
        ),
    ),
)
