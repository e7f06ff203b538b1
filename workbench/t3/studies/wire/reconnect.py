"""When is a resume cheaper than a snapshot?"""

from collections.abc import Iterator
from typing import NamedTuple

from workbench.experiment.study import Parameter, Point, Reading, Study, View
from workbench.probes.memory import record_memory
from workbench.probes.sql import record_sql
from workbench.results.metrics import counts
from workbench.results.row import describe
from workbench.t3.measuring.histories import v2_copy
from workbench.t3.measuring.naive import DecodesThenMeasures
from workbench.t3.measuring.readings import events_decoded, json_reading
from workbench.t3.pipeline.clock import ManualClock, seeded_ids
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.v2.sequences import high_water
from workbench.t3.pipeline.v2.streams import ThreadStreams
from workbench.t3.pipeline.v2.wire import BOUNDED
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.workloads.fixtures_v2 import author_of, command_item, plain_thread
from workbench.t3.workloads.render_v2 import as_stored


class Policy(NamedTuple):
    name: str
    streams: type[ThreadStreams]


class _NeverReplays(ThreadStreams):
    def replay(self, thread_id: str, after: int) -> list[Json] | None:
        return None


def measure(point: Point[Policy]) -> Iterator[Reading]:
    author, output = author_of("thread"), "x" * point["output_bytes"]
    author.new_id = seeded_ids("missed")
    missed = [author.run(11, "running")]
    missed += [
        command_item(author, f"missed-{n}", n, output) for n in range(point["missed_events"])
    ]
    history = as_stored([*plain_thread("thread", 100), *missed])
    with Store(v2_copy(point, describe(point.params), lambda: history)) as store:
        streams = point.variant.streams(store, BOUNDED, ManualClock().timer)
        after = high_water(store.db, "thread") - point["missed_events"]
        wanted = {"threadId": "thread", "afterSequence": after, "acceptBoundedSnapshot": True}
        with record_sql(store.db.driver) as trace:
            items = streams.subscribe(wanted).take()
        with record_memory() as heap:
            streams.subscribe(wanted).take()
    yield json_reading(items)
    yield Reading("events_decoded", events_decoded(trace))
    yield Reading("bytes_read", trace.bytes_read, trace.causes("bytes_read"))
    yield Reading("peak_bytes", heap.peak_bytes, heap.peak_by_site)


STUDY = Study(
    name="reconnect",
    question="What does it cost a client to reconnect?",
    parameters=(
        Parameter(
            "missed_events", (1, 16, 128, 512), about="while the client was away", most=100_000
        ),
        Parameter(
            "output_bytes",
            (1000,),
            (1000, 100_000),
            about="stored with each of them",
            most=64_000_000,
        ),
    ),
    variants=(
        Policy("resume", ThreadStreams),
        Policy("snapshot", _NeverReplays),
        Policy("unweighed", DecodesThenMeasures),
    ),
    metrics=counts("events_decoded"),
    measure=measure,
    writes=lambda at: float(at["missed_events"]) * float(at["output_bytes"]),
    method=(
        "A v2 client of a 100-item thread subscribes from before some finished commands. `resume` "
        "is T3's rule: replay up to 128 events and 1 MiB, weighed before decoding. `snapshot` "
        "never replays, and `unweighed` decodes everything first and limits only the frame."
    ),
    views=(
        View(
            ("json_bytes", "peak_bytes"),
            "missed_events",
            "Replaying is cheaper after a short absence, and a fresh snapshot after a long one.",
            finding=(
                "A v2 client that has missed {missed_events} events downloads "
                "{json_bytes[resume]} to catch up. Sending it every event would take "
                "{json_bytes[unweighed]}.",
            ),
        ),
    ),
)
