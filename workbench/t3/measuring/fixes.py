"""Pairs of designs, and the counter that shows what the second saves on some events."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from workbench.files import scratch_directory
from workbench.probes.disk import record_disk
from workbench.probes.sql import record_sql
from workbench.t3.measuring.histories import scratch_pipeline
from workbench.t3.measuring.readings import stored_bytes_by_type
from workbench.t3.pipeline.clock import seeded_ids
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import encode
from workbench.t3.pipeline.transport.packing import Packed, Packer
from workbench.t3.pipeline.v1.delivery import BUFFERED, STREAMING, Delivery, HeldText
from workbench.t3.pipeline.v1.model.state import CommandModel
from workbench.t3.pipeline.v1.model.variants import FULL, SLIM, fold_all
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.projection.projector import Projection
from workbench.t3.pipeline.v1.projection.variants import PROJECTIONS
from workbench.t3.pipeline.v1.wire import variants as v1
from workbench.t3.pipeline.v2.store.writer import Store
from workbench.t3.pipeline.v2.upkeep.compaction import compact
from workbench.t3.pipeline.v2.wire import variants as v2
from workbench.t3.pipeline.v2.wire.thread_stream import event_item
from workbench.t3.workloads.scribe import Scribe

Events = Sequence[Event]


class Fix(NamedTuple):
    counter: str
    measure: Callable[[Events, Any], float]
    before: Any  # like `after`, anything with a name
    after: Any


class Step(NamedTuple):
    name: str
    run: Callable[[Database], object]


@contextmanager
def _next_delta(events: Events, projection: Projection) -> Iterator[tuple[Pipeline, Event]]:
    """One more token for the last message in these events."""
    sent = [event.payload for event in events if event.type == "thread.message-sent"]
    message_id = sent[-1]["messageId"] if sent and sent[-1]["role"] == "assistant" else "answer"
    scribe = Scribe(events[-1].aggregate_id, new_id=seeded_ids("next delta"))
    with scratch_pipeline(events, projection) as pipeline:
        pipeline.apply(scribe.delta(message_id, ""))
        yield pipeline, scribe.delta(message_id, "word")


def _delta_rows(events: Events, projection: Projection) -> int:
    with (
        _next_delta(events, projection) as (pipeline, delta),
        record_sql(pipeline.db.driver) as trace,
    ):
        pipeline.apply(delta)
    return trace.rows_read


def _delta_wal_bytes(events: Events, projection: Projection) -> int:
    with (
        _next_delta(events, projection) as (pipeline, delta),
        record_disk(pipeline.db.connection) as disk,
    ):
        pipeline.apply(delta)
    return disk.wal_bytes


def _delta_events(events: Events, delivery: Delivery) -> int:
    held: defaultdict[str, HeldText] = defaultdict(partial(HeldText, delivery))
    sent = (event.payload for event in events if event.type == "thread.message-sent")
    stored = [held[each["messageId"]].add(each["text"]) for each in sent if each["streaming"]]
    return sum(map(bool, stored + [text.release() for text in held.values()]))


def _activity_bytes(events: Events, wire: v1.Wire) -> int:
    activities = (event.payload.get("activity") for event in events)
    return sum(len(encode(wire.stream_activity(each))) for each in activities if each)


def _streamed_bytes(events: Events, wire: v2.WireV2) -> int:
    items = [event_item(event, wire) for event in events]
    return len(encode(Packer().pack(items) if isinstance(wire, Packed) else items))


def _stored_bytes(events: Events, step: Step) -> int:
    with scratch_directory() as scratch, Store(scratch / "state.sqlite") as store:
        store.v1.append(events)
        step.run(store.db)
        return sum(stored_bytes_by_type(store.db).values())


def _catch_up_statements(events: Events, projection: Projection) -> int:
    with scratch_pipeline((), projection) as pipeline:
        pipeline.append(events)
        with record_sql(pipeline.db.driver, vm_steps=False) as trace:
            list(pipeline.catch_up())
    return trace.statements


def model_bytes(events: Events, model: CommandModel) -> int:
    return len(encode(fold_all(model, events)))


_RESCAN, _ROUTED, _LEAN = (PROJECTIONS[name] for name in ("rescan", "routed", "lean"))
AS_STORED = Step("as stored", lambda _: None)

SCOPED_SUMMARIES = Fix("rows_read_for_a_delta", _delta_rows, _RESCAN, _ROUTED)
TEXT_IN_THE_LOG = Fix("wal_bytes_for_a_delta", _delta_wal_bytes, _ROUTED, _LEAN)
BUFFERING = Fix("delta_events", _delta_events, STREAMING, BUFFERED)
SLIMMING = Fix("activity_bytes", _activity_bytes, v1.RAW, v1.SLIMMED)
STRIPPING = Fix("streamed_bytes", _streamed_bytes, v2.RAW, v2.BOUNDED)
PACKING = Fix("streamed_bytes", _streamed_bytes, v2.BOUNDED, v2.LEAN)
COMPACTION = Fix("stored_bytes", _stored_bytes, AS_STORED, Step("compacted", compact))
ONE_PASS = Fix("catch_up_statements", _catch_up_statements, _ROUTED, _LEAN)
SLIM_MODEL = Fix("model_json_bytes", model_bytes, FULL, SLIM)
