"""What a v1 projection design spends on one more delta, and on a backlog."""

from collections.abc import Iterator
from contextlib import contextmanager

from workbench.files import scratch_directory
from workbench.probes.disk import record_disk
from workbench.probes.sql import record_sql
from workbench.t3.measuring.fixes.checking import Events, require, require_live_tables
from workbench.t3.measuring.histories import scratch_pipeline
from workbench.t3.pipeline.clock import seeded_ids
from workbench.t3.pipeline.store.database import Database, Row
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v1 import queries, streams
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.projection.projector import Projection
from workbench.t3.pipeline.v1.projection.t3 import ROUTED
from workbench.t3.workloads.scribe import Scribe

_TOKEN = "word"


def delta_rows(events: Events, projection: Projection) -> int:
    with (
        _next_delta(events, projection) as (pipeline, delta),
        record_sql(pipeline.db.driver) as trace,
    ):
        pipeline.apply(delta)
    return trace.rows_read


def delta_wal_bytes(events: Events, projection: Projection) -> int:
    with (
        _next_delta(events, projection) as (pipeline, delta),
        record_disk(pipeline.db.connection) as disk,
    ):
        pipeline.apply(delta)
    return disk.wal_bytes


def catch_up_statements(events: Events, projection: Projection) -> int:
    with scratch_directory() as scratch:
        with Pipeline(path := scratch / "state.sqlite", projection) as pipeline:
            pipeline.append(events)
            with record_sql(pipeline.db.driver, vm_steps=False) as trace:
                list(pipeline.catch_up())
        # T3's replay is the cost to beat, though its tables can differ from its live ones.
        if projection is not ROUTED:
            require_live_tables(path, events)
    return trace.statements


@contextmanager
def _next_delta(events: Events, projection: Projection) -> Iterator[tuple[Pipeline, Event]]:
    """One more token for the last thread's last message, which a reader must then see."""
    own = (event for event in events if event.aggregate_id == events[-1].aggregate_id)
    sent = [event.payload for event in own if event.type == "thread.message-sent"]
    scribe = Scribe(events[-1].aggregate_id, new_id=seeded_ids("next delta"))
    is_answering = sent and sent[-1]["role"] == "assistant"
    message_id = sent[-1]["messageId"] if is_answering else scribe.new_id()
    with scratch_pipeline(events, projection) as pipeline:
        thread, texts = _as_read(pipeline.db, scribe.thread_id)
        pipeline.apply(scribe.delta(message_id, ""))
        yield pipeline, (delta := scribe.delta(message_id, _TOKEN))
        texts[message_id] = texts.get(message_id, "") + _TOKEN
        new_thread, new_texts = _as_read(pipeline.db, scribe.thread_id)
        require(new_texts == texts, "the delta did not reach its message")
        touched = thread | {"updated_at": delta.occurred_at}
        require(new_thread == touched, "the thread's summary is wrong after the delta")


def _as_read(db: Database, thread_id: str) -> tuple[Row, dict[str, str]]:
    key = {"thread_id": thread_id}
    messages = streams.with_streamed_text(db, thread_id, db.all(queries.MESSAGES, key))
    return db.one(queries.THREAD, key) or {}, {row["message_id"]: row["text"] for row in messages}
