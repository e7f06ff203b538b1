"""The wire designs of both generations, and the body that one of them gives for a database."""

from collections.abc import Mapping
from typing import Any

from workbench.errors import InputError
from workbench.experiment.variants import Variant, resolve_variants
from workbench.t3.pipeline.generations import generation_of, owned_by_v2
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.transport.packing import as_sent
from workbench.t3.pipeline.v1.wire import snapshots
from workbench.t3.pipeline.v1.wire import variants as v1
from workbench.t3.pipeline.v2.wire import shell_stream
from workbench.t3.pipeline.v2.wire import variants as v2

ALL_WIRES: tuple[Variant, ...] = (*v1.WIRES.values(), *v2.WIRES.values())
WHAT_T3_SENDS = {"v1": v1.PAGED, "v2": v2.BOUNDED}
THE_SAME_PACKED = {"v1": v1.LEAN_PAGED, "v2": v2.LEAN}


def wires_named(name: str | None) -> dict[str, Any]:
    """By generation. With no name, each generation's default."""
    job = v1.Wire, v2.WireV2
    wires = [v1.SLIMMED, v2.BOUNDED] if name is None else resolve_variants(name, ALL_WIRES, job)
    return {generation_of(wire): wire for wire in wires}


def body_for_a_client(
    db: Database, thread_id: str | None, wires: Mapping[str, Any], **page: Any
) -> Json:
    """A thread's snapshot, or with no thread the shell. Only v1 takes a `page`."""
    if thread_id is None:
        has_v2 = owned_by_v2(db, None)
        return shell_stream.shell_snapshot(db) if has_v2 else snapshots.shell_snapshot(db)
    generation = "v2" if owned_by_v2(db, thread_id) else "v1"
    if generation not in wires:
        raise InputError(f"thread {thread_id!r} is not one of that variant's generation")
    wire = wires[generation]
    if generation == "v1":
        v1.attach(wire, db)
        return as_sent(wire, snapshots.thread_snapshot(db, thread_id, wire, **page))
    if any(page.values()):
        raise InputError(f"thread {thread_id!r} is v2's, which has no turn pages")
    return as_sent(wire, v2.opening(db, thread_id, wire))
