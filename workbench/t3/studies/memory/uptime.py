"""Does memory grow for as long as the server runs?"""

from collections.abc import Iterator
from contextlib import closing
from functools import reduce

from workbench.experiment.study import Answer, Observation, Parameter, Point, Reading, Study, View
from workbench.probes.sql import record_sql
from workbench.results.metrics import counts, sizes
from workbench.t3.measuring.parity import as_the_decider_sees
from workbench.t3.measuring.readings import model_readings
from workbench.t3.pipeline.store.database import Database, connect
from workbench.t3.pipeline.v1.events import decode
from workbench.t3.pipeline.v1.model import CommandModel, empty_state
from workbench.t3.pipeline.v1.variants import MODELS
from workbench.t3.workloads.fixtures import nine_days


def measure(point: Point[CommandModel]) -> Iterator[Observation]:
    with closing(Database(lambda: connect(""))) as db:
        model, state = point.variant.start(empty_state(), db)
        state = reduce(model.fold, map(decode, nine_days(point["threads"])), state)
        yield from model_readings(model, state)
        yield Reading("threads_in_memory", len(state["threads"]))
        with record_sql(db.driver) as trace:
            oldest = as_the_decider_sees(model, state, "t0")
    for metric in ("statements", "bytes_read"):
        yield Reading(f"decision_{metric}", getattr(trace, metric), trace.causes(metric))
    asked = [each["id"] for each in oldest["activities"] if each["tone"] == "approval"]
    yield Answer.of("the oldest thread", [oldest["latestTurn"], oldest["session"], asked])


STUDY = Study(
    name="uptime",
    question="Does memory grow for as long as the server runs?",
    parameters=(
        Parameter(
            "threads",
            (20, 80, 320),
            (20, 80, 320, 1250, 5000),
            about="over nine days",
            least=1,
            most=100_000,
        ),
    ),
    variants=tuple(MODELS.values()),
    job=CommandModel,
    metrics=(
        *counts("threads_in_memory decision_statements"),
        *sizes("shelved_bytes decision_bytes_read"),
    ),
    measure=measure,
    method=(
        "Each thread has one short turn and is never used again. Every tenth is left with an open "
        "approval. The decision is whether the oldest thread, which is one of those, may settle."
    ),
    views=(
        View(
            ("json_bytes", "shelved_bytes", "decision_statements"),
            "threads",
            "T3 never drops a thread. Lean keeps the 64 most recent, and asks SQL for any other.",
            finding=(
                "After {threads} short threads without a restart, what T3 holds in memory is "
                "{json_bytes[slim]} as JSON.",
                "Our design holds {json_bytes[lean]}, and has moved {shelved_bytes[lean]} to "
                "temporary tables.",
            ),
        ),
    ),
)
