"""The API over a log that may hold both generations."""

from collections.abc import Callable, Mapping
from typing import Any

from workbench.t3.pipeline.clock import timestamp
from workbench.t3.pipeline.generations import owned_by_v2
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.transport.service import Service, limited_stream
from workbench.t3.pipeline.v1.engine import Engine
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.projection import move_cursors
from workbench.t3.pipeline.v1.service import v1_service
from workbench.t3.pipeline.v1.tables import THREAD_BY_ID
from workbench.t3.pipeline.v2.commands import Orchestrator
from workbench.t3.pipeline.v2.service import v2_service
from workbench.t3.pipeline.v2.writer import Store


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
            has_v1_row = db.one(THREAD_BY_ID, {"thread_id": thread_id})
            legacy = has_v1_row and not owned_by_v2(db, thread_id)
            if not legacy and not str(fields.get("type")).startswith("project."):
                return second(given)
            move_cursors(db, log.head(db), timestamp(store.clock()))
            return first(given)

        return handle

    def merged(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
        return {k: either(first[k], each) if k in first else each for k, each in second.items()}

    return Service(merged(old.routes, new.routes), merged(old.methods, new.methods), new.headers)
