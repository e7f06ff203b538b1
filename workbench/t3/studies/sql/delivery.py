"""What does it cost to store an answer as it streams?"""

import random
from collections.abc import Iterator
from itertools import islice

from workbench.experiment.study import Answer, Parameter, Point, Reading, Study, View
from workbench.probes.disk import record_disk
from workbench.results.metrics import Metric, counts, sizes
from workbench.t3.pipeline.clock import seeded_ids
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.transport.javascript import encode
from workbench.t3.pipeline.v1.delivery import DELIVERIES, Delivery
from workbench.t3.pipeline.v1.engine import Engine
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.tables import MESSAGES_OF_THREAD
from workbench.t3.workloads.scribe import Scribe
from workbench.t3.workloads.text import Text
from workbench.t3.workloads.transfer_v1 import Provider

_COMMANDS_PER_CHECKPOINT = 100  # or the WAL of a long answer would fill gigabytes


def measure(point: Point[Delivery]) -> Iterator[Reading | Answer]:
    size, step, scribe = point["message_bytes"], point["delta_bytes"], Scribe()
    text = Text(random.Random(0)).prose(size)
    deltas = (text[at : at + step] for at in range(0, size, step))
    commands, wal_bytes = Provider(scribe).answer("turn", deltas, point.variant), 0
    with Pipeline(point.scratch / "state.sqlite") as pipeline:
        pipeline.load([scribe.created(), scribe.session("running", "turn")])
        engine, start = Engine(pipeline, new_id=seeded_ids("delivery")), log.head(pipeline.db)
        while batch := list(islice(commands, _COMMANDS_PER_CHECKPOINT)):
            with record_disk(pipeline.db.connection) as disk:
                for command in batch:
                    engine.dispatch(command)
            wal_bytes += disk.wal_bytes
        payloads = [len(encode(event.payload)) for event in log.read(pipeline.db, start)]
        messages = pipeline.db.all(MESSAGES_OF_THREAD, {"thread_id": scribe.thread_id})
    totals = {"events": len(payloads), "stored_bytes": sum(payloads), "wal_bytes": wal_bytes}
    yield from (Reading(metric, total) for metric, total in totals.items())
    yield from (Reading(f"{metric}_per_byte", total / size) for metric, total in totals.items())
    yield Answer.of("the stored text", (row["text"] for row in messages))


STUDY = Study(
    name="delivery",
    question="What does it cost to store an answer as it streams?",
    parameters=(
        Parameter(
            "message_bytes",
            quick=(250, 1000, 4000),
            full=(250, 1000, 4000, 16_000, 64_000),
            about="of text in the finished answer",
            least=1,
            most=1_000_000,
        ),
        Parameter(
            "delta_bytes", (4,), about="in each of the provider's deltas", least=1, most=1_000_000
        ),
    ),
    variants=tuple(DELIVERIES.values()),
    job=Delivery,
    metrics=(
        *counts("events"),
        *sizes("stored_bytes"),
        *(Metric(f"{name}_per_byte", "ratio") for name in ("events", "stored_bytes", "wal_bytes")),
    ),
    measure=measure,
    writes=lambda at: float(at["message_bytes"]) ** 2 / float(at["delta_bytes"]) / 2,
    method=(
        "One answer is dispatched through the engine and the routed projection. Streaming stores "
        "every delta; buffered holds text until the answer ends or 24,000 characters are waiting."
    ),
    views=(
        View(
            ("wal_bytes", "wal_bytes_per_byte"),
            along="message_bytes",
            about=(
                "Each stored event is a commit, which writes a page of every index it touches. A "
                "piece costs more here than a bare delta: its command's receipt and its share of "
                "page splits count too."
            ),
            finding=(
                "Storing an answer of {message_bytes} piece by piece writes {wal_bytes[streaming]} "
                "to disk. Holding the text back until it ends writes {wal_bytes[buffered]}.",
            ),
        ),
    ),
)
