"""Does the command model grow for as long as the server runs?"""

from collections.abc import Iterator
from contextlib import closing
from functools import reduce

from workbench.pipeline.store.database import Database, connect
from workbench.pipeline.v1.events import decode
from workbench.pipeline.v1.model.state import CommandModel, empty_state
from workbench.pipeline.v1.model.variants import MODELS
from workbench.probes.sql import record_sql
from workbench.studies.fields import json_reading
from workbench.studies.parity.witness import as_the_decider_sees
from workbench.studies.study import Answer, Finding, Parameter, Point, Reading, Study, View
from workbench.workloads.fixtures import nine_days


def measure(point: Point) -> Iterator[Finding]:
    with closing(Database(lambda: connect(""))) as db:
        model, state = point.variant.start(empty_state(), db)
        state = reduce(model.fold, map(decode, nine_days(point["threads"])), state)
        yield json_reading(state)
        yield Reading("threads_in_memory", len(state["threads"]))
        with record_sql(db.engine) as trace:
            oldest = as_the_decider_sees(model, state, "t0")
    for metric in ("statements", "bytes_read"):
        yield Reading(f"decision_{metric}", getattr(trace, metric), trace.causes(metric))
    asked = [each["id"] for each in oldest["activities"] if each["tone"] == "approval"]
    yield Answer.of("the oldest thread", [oldest["latestTurn"], oldest["session"], asked])


STUDY = Study(
    name="uptime",
    question="Does the command model grow for as long as the server runs?",
    parameters=(
        Parameter(
            "threads", (20, 80, 320), (20, 80, 320, 1250, 5000), about="over nine days", least=1
        ),
    ),
    variants=tuple(MODELS.values()),
    job=CommandModel,
    measure=measure,
    method=(
        "Each thread has one short turn and is never used again. Every tenth is left with an open "
        "approval. The decision is whether the oldest thread, which is one of those, may settle."
    ),
    views=(
        View(
            ("json_bytes", "decision_statements"),
            "threads",
            "T3 never drops a thread. Lean keeps the 64 most recent, and asks SQL for any other.",
        ),
    ),
)
