"""How much memory does the real server keep?"""

from collections.abc import Iterator

from workbench.experiment.study import Observation, Parameter, Point, Reading, Study, View
from workbench.results.metrics import Metric
from workbench.t3.server.heap import COMMANDS, OUTPUT_BYTES
from workbench.t3.server.visit import HeapVisit


def measure(point: Point[HeapVisit]) -> Iterator[Observation]:
    heap = point.variant.heap
    heap.grow_to(point["threads"])
    size, causes = heap.size(), heap.causes()
    yield Reading("heap_bytes", size, causes)
    yield Reading("heap_growth_bytes", size - heap.at_start, causes)


def measure_own_database(point: Point[HeapVisit]) -> Iterator[Observation]:
    yield Reading("heap_bytes", point.variant.heap.at_start, point.variant.heap.causes())


_HOW = "V8's used heap, after full collections, with the server idle."

STUDY = Study(
    name="server-memory",
    question="How much memory does the real server keep?",
    parameters=(
        Parameter(
            "threads",
            (1, 4, 12),
            (1, 4, 12, 60),
            about="that each had one turn",
            least=1,
            most=1000,
        ),
    ),
    variants=(),
    job=HeapVisit,
    is_live=True,
    metrics=(
        Metric("heap_bytes", "bytes", "heap", tolerance=0.015),
        Metric("heap_growth_bytes", "bytes", "heap", tolerance=0.3),
    ),
    measure=measure,
    method=(
        f"Each thread has one turn of {COMMANDS} commands with {OUTPUT_BYTES:,} bytes of output, "
        f"and then its client leaves. {_HOW} Growth is since the end of its start-up."
    ),
    views=(
        View(
            ("heap_growth_bytes", "heap_bytes"),
            "threads",
            "What finished turns leave behind.",
            finding=(
                "After {threads} threads of one turn, the heap has grown by {heap_growth_bytes}.",
            ),
        ),
    ),
    on_source={
        "parameters": (),
        "measure": measure_own_database,
        "method": f"Just after it has started on the copy. {_HOW}",
        "views": (),
    },
)
