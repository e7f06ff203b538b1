"""What clients and the command model would cost, read from tables or from replayed excerpts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from workbench.files import scratch_directory
from workbench.probes.sql import record_sql
from workbench.t3.diagnosis.excerpts import Excerpts, self_contained
from workbench.t3.measuring.bodies import THE_SAME_PACKED, WHAT_T3_SENDS, body_for_a_client
from workbench.t3.measuring.fixes import model_bytes
from workbench.t3.measuring.histories import scratch_pipeline
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json, encode
from workbench.t3.pipeline.v1.model.variants import MODELS
from workbench.t3.pipeline.v1.service import LONGEST_REPLAY, event_item
from workbench.t3.pipeline.v1.wire.pages import STREAMED_TYPES
from workbench.t3.pipeline.v1.wire.variants import SLIMMED
from workbench.t3.pipeline.v2.store.writer import Store
from workbench.t3.pipeline.v2.wire.thread_stream import Replays
from workbench.t3.pipeline.v2.wire.variants import BOUNDED

MISSED_EVENTS = 100


def serving_costs(db: Database, thread: str, newest: Sequence[Event], spans: int) -> Json:
    """Opening a thread, and coming back to it having seen only the first of its `newest` events.

    `spans` is how far apart their ends are in the real log, since v1 counts other threads' too.
    """
    with record_sql(db.driver, vm_steps=False) as trace:
        opened = body_for_a_client(db, thread, WHAT_T3_SENDS)
    items: list[Json] | None = None
    if newest and newest[0].is_v2:
        items = Replays(db, BOUNDED).replay(thread, newest[0].sequence)
    elif newest and spans <= LONGEST_REPLAY:
        items = [event_item(each, SLIMMED) for each in newest[1:] if each.type in STREAMED_TYPES]
    snapshot = {"kind": "snapshot", **(opened if "projection" in opened else {"snapshot": opened})}
    return {
        "open_read_bytes": trace.bytes_read,
        "open_json_bytes": len(encode(opened)),
        "lean_json_bytes": len(encode(body_for_a_client(db, thread, THE_SAME_PACKED))),
        "reconnect_json_bytes": len(encode([snapshot] if items is None else items)),
        "reconnect_by": "snapshot" if items is None else "replay",
    }


def span_of(events: Sequence[Event]) -> int:
    newest = events[-1 - MISSED_EVENTS :]
    return newest[-1].sequence - newest[0].sequence if newest else 0


def replayed_serving_costs(events: list[Event], excerpts: Excerpts) -> Json:
    replayed = self_contained([*excerpts.inherited(events), *events])
    newest = replayed[-min(1 + MISSED_EVENTS, len(events)) :]
    with _stored(replayed) as db:
        return serving_costs(db, events[-1].aggregate_id, newest, span_of(events))


@contextmanager
def _stored(events: Sequence[Event]) -> Iterator[Database]:
    if events[-1].is_v2:
        with scratch_directory() as scratch, Store(scratch / "thread.sqlite") as store:
            store.load(events)
            yield store.db
    else:
        with scratch_pipeline(events) as pipeline:
            yield pipeline.db


def model_costs(events: list[Event]) -> Json:
    replayed = self_contained(events)
    return {f"{name}_json_bytes": model_bytes(replayed, each) for name, each in MODELS.items()}
