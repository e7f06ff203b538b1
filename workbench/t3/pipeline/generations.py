"""Both generations side by side: reading an event of either, and whose a thread is."""

from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.transport.shapes import Trimmed, decoder
from workbench.t3.pipeline.v1 import events as v1
from workbench.t3.pipeline.v2 import events as v2
from workbench.t3.pipeline.v2.sequences import high_water
from workbench.t3.pipeline.v2.tables import THREADS

_HAS_V2_ROW = Statement(f"SELECT 1 FROM {THREADS.name} WHERE thread_id = coalesce(:id, thread_id)")


def decode(event: Event) -> Event:
    return v2.decode(event) if event.is_v2 else v1.decode(event)


def to_json(event: Event) -> Json:
    return v2.to_json(event) if event.is_v2 else v1.to_json(event)


def is_known(event: Event) -> bool:
    if event.is_v2 and event.type in v2.AMENDMENTS:
        return v2.amendment_of(event) is not None
    return event.type in (v2.TYPES if event.is_v2 else v1.PAYLOADS)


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


def generation_of(design: object) -> str:
    """A design that does not say is v1's."""
    return getattr(design, "generation", "v1")
