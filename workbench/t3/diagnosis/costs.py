"""What clients and the command model would cost, measured by replaying excerpts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from workbench.files import scratch_directory
from workbench.probes.sql import record_sql
from workbench.t3.diagnosis.excerpts import Excerpts, self_contained
from workbench.t3.measuring.bodies import THE_SAME_PACKED, WHAT_T3_SENDS, body_for_a_client
from workbench.t3.measuring.fixes import model_bytes
from workbench.t3.measuring.histories import scratch_pipeline
from workbench.t3.pipeline.clock import ManualClock
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json, encode
from workbench.t3.pipeline.transport.service import Stream
from workbench.t3.pipeline.v1.engine import Engine
from workbench.t3.pipeline.v1.model.variants import MODELS
from workbench.t3.pipeline.v1.service import LONGEST_REPLAY, v1_service
from workbench.t3.pipeline.v1.wire.pages import OPENING_TURNS
from workbench.t3.pipeline.v2.store.writer import Store
from workbench.t3.pipeline.v2.wire.thread_stream import Subscription, ThreadStreams
from workbench.t3.pipeline.v2.wire.variants import BOUNDED

MISSED_EVENTS = 100


def serving_costs(events: list[Event], excerpts: Excerpts) -> Json:
    """Opening one thread, and coming back to it after missing its last events."""
    last, replayed = events[-1], self_contained([*excerpts.inherited(events), *events])
    missed = min(MISSED_EVENTS, len(events) - 1)
    wanted: Subscription = {"threadId": last.aggregate_id, "acceptBoundedSnapshot": True}
    # v1 counts other threads' events toward its limit too.
    if last.is_v2 or last.sequence - events[-1 - missed].sequence <= LONGEST_REPLAY:
        wanted["afterSequence"] = len(replayed) - missed
    with _subscribed(replayed, wanted) as (db, stream):
        items = stream.take()
        with record_sql(db.driver, vm_steps=False) as trace:
            opened = body_for_a_client(db, last.aggregate_id, WHAT_T3_SENDS)
        lean = body_for_a_client(db, last.aggregate_id, THE_SAME_PACKED)
    return {
        "open_read_bytes": trace.bytes_read,
        "open_json_bytes": len(encode(opened)),
        "lean_json_bytes": len(encode(lean)),
        "reconnect_json_bytes": len(encode(items)),
        "reconnect_by": "snapshot" if items and items[0]["kind"] == "snapshot" else "replay",
    }


@contextmanager
def _subscribed(events: Sequence[Event], wanted: Subscription) -> Iterator[tuple[Database, Stream]]:
    if events[-1].is_v2:
        with scratch_directory() as scratch, Store(scratch / "thread.sqlite") as store:
            store.load(events)
            yield store.db, ThreadStreams(store, BOUNDED, ManualClock().timer).subscribe(wanted)
    else:
        with scratch_pipeline(events) as pipeline:
            subscribe = v1_service(Engine(pipeline)).methods["orchestration.subscribeThread"]
            stream = subscribe({**wanted, "turnLimit": OPENING_TURNS})
            assert isinstance(stream, Stream)
            yield pipeline.db, stream


def model_costs(events: list[Event]) -> Json:
    replayed = self_contained(events)
    return {f"{name}_json_bytes": model_bytes(replayed, each) for name, each in MODELS.items()}
