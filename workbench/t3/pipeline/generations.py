"""Both generations side by side: events of either, and a server over a log that holds both."""

from collections.abc import Callable, Mapping
from typing import Any

from workbench.t3.pipeline.clock import timestamp
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.transport.service import Service, limited_stream
from workbench.t3.pipeline.transport.shapes import Trimmed, decoder
from workbench.t3.pipeline.v1 import events as v1
from workbench.t3.pipeline.v1.engine import Engine
from workbench.t3.pipeline.v1.events import PAYLOADS
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.projection import move_cursors
from workbench.t3.pipeline.v1.service import v1_service
from workbench.t3.pipeline.v1.tables import THREAD_BY_ID
from workbench.t3.pipeline.v2 import events as v2
from workbench.t3.pipeline.v2.commands import Orchestrator
from workbench.t3.pipeline.v2.events import AMENDMENTS, amendment_of
from workbench.t3.pipeline.v2.sequences import high_water
from workbench.t3.pipeline.v2.service import v2_service
from workbench.t3.pipeline.v2.tables import THREADS
from workbench.t3.pipeline.v2.writer import Store

_HAS_V2_ROW = Statement(f"SELECT 1 FROM {THREADS.name} WHERE thread_id = coalesce(:id, thread_id)")


def decode(event: Event) -> Event:
    return v2.decode(event) if event.is_v2 else v1.decode(event)


def to_json(event: Event) -> Json:
    return v2.to_json(event) if event.is_v2 else v1.to_json(event)


def is_known(event: Event) -> bool:
    if event.is_v2 and event.type in AMENDMENTS:
        return amendment_of(event) is not None
    return event.type in (v2.TYPES if event.is_v2 else PAYLOADS)


def thread_of(event: Event) -> str | None:
    if event.is_v2:
        return event.aggregate_id
    return (thread_id := v1.thread_of(event)) and decoder(Trimmed)(thread_id)


def owned_by_v2(db: Database, thread_id: str | None) -> bool:
    """An imported thread has events of both generations, and is v2's. None asks for the shell."""
    if not log.is_shared(db):
        return False
    if high_water(db, thread_id):
        return True
    # Pruning may have left it no event at all.
    has_table = "thread_id" in db.columns_of(THREADS.name)
    return has_table and bool(db.value(_HAS_V2_ROW, {"id": thread_id}))


def service_over(writer: Store | Pipeline) -> Service:
    if isinstance(writer, Store):
        return _mixed_service(writer)
    return v1_service(Engine(writer), new_stream=limited_stream)


def _mixed_service(store: Store) -> Service:
    """v2's API, except that a thread which was never imported is still served by v1."""
    db, engine = store.db, Engine(store.v1)
    engine.subscribers.append(store.publish)
    old, new = v1_service(engine, new_stream=limited_stream), v2_service(Orchestrator(store))

    def either(first: Callable[[Any], Any], second: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def handle(given: Any) -> Any:
            fields = given if isinstance(given, Mapping) else {}
            thread_id = str(fields.get("threadId"))
            legacy = db.one(THREAD_BY_ID, {"thread_id": thread_id}) and not owned_by_v2(
                db, thread_id
            )
            if not legacy and not str(fields.get("type")).startswith("project."):
                return second(given)
            move_cursors(db, log.head(db), timestamp(store.clock()))
            return first(given)

        return handle

    def merged(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
        return {k: either(first[k], each) if k in first else each for k, each in second.items()}

    return Service(merged(old.routes, new.routes), merged(old.methods, new.methods), new.headers)


def generation_of(design: object) -> str:
    """A design that does not say is v1's."""
    return getattr(design, "generation", "v1")
