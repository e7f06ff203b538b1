"""Readings and answers from a trace, a database or a body of T3's."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic_core import to_json
from sqlalchemy import LargeBinary, cast, func, select

from workbench.base.errors import InputError
from workbench.experiment.study import Answer, Measure, Parameter, Reading
from workbench.experiment.variants import Variant, resolve_variants
from workbench.probes.sql import record_sql
from workbench.probes.sql_trace import Call, SqlTrace
from workbench.probes.wire import bytes_by_field
from workbench.results.row import Params
from workbench.sqlite.plan import QueryPlan
from workbench.t3.files.vocabulary import EVENT_TYPES
from workbench.t3.pipeline.generations import generation_of, owned_by_v2
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.transport import shapes
from workbench.t3.pipeline.transport.javascript import Json, encode
from workbench.t3.pipeline.transport.packing import as_sent, is_packed
from workbench.t3.pipeline.v1 import slimming, snapshots, tables
from workbench.t3.pipeline.v1 import wire as v1
from workbench.t3.pipeline.v1.events import PAYLOADS, Envelope
from workbench.t3.pipeline.v1.lean_model import StartedLeanModel
from workbench.t3.pipeline.v1.model import CommandModel
from workbench.t3.pipeline.v2 import wire as v2
from workbench.t3.pipeline.v2.streams import shell_snapshot
from workbench.t3.pipeline.v2.tables import ENTITIES, LISTS

# JSON sizes by field, naming only the keys that T3 and its providers define.

_SNAPSHOT_KEYS = """
    snapshotSequence snapshot projects threads thread latestTurn state requestedAt messages
    proposedPlans activities checkpoints settledOverride _tag values kind event exit value
"""
_PROVIDER_KEYS = """
    itemType detail title data toolName toolCallId command cwd processId commandActions exitCode
    aggregatedOutput output rawOutput stdout stderr content text diff query description prompt
    file_path old_string new_string tool_use_id structuredContent completedAtMs questions question
    header label usedTokens maxTokens inputTokens cachedInputTokens outputTokens toolUses plan step
    taskId taskType message requestKind requestType responseMode totalFiles truncated usage
"""
_V2_KEYS = """
    projection visibleTurnItems position visibility sourceItemId item historyCursor hasMoreHistory
    latestLocalTurnOrdinal payloadBudgetExceeded nextCursor items driver rawEventId nativeId
    strength inputIntent createdBy creationSource parentThreadId relationshipToParent rootThreadId
    fileName diffStr oldStr newStr outputIndicatesFailure subagentId progress markdown summaryText
    steps explanation checkpointId scopeId contextHandoffId historyOrigin lastVisitedAt ref source
    targetThreadId delegatedCompletion delivery completionDelivery nativeThreadRef nativeTurnRef
"""


def _declared(shape: Any) -> set[str]:
    own = shapes.fields(shape)
    inner = filter(None, map(shapes.record_in, own.values()))
    return set(own).union(*map(_declared, inner))


# Any other key may be someone's words: a question is the key of its answer, for one.
KNOWN_KEYS = frozenset().union(
    *map(_declared, (Envelope, *PAYLOADS.values())),
    *(slimming.MCP_ITEM_KEYS, slimming.PATH_KEYS, slimming.NESTING_KEYS),
    *(entity.fields for entity in ENTITIES),
    LISTS,
    (_SNAPSHOT_KEYS + _PROVIDER_KEYS + _V2_KEYS).split(),
)


def json_bytes_by_field(value: object) -> dict[str, int]:
    """Where the bytes of a snapshot, frame or command model are. Unknown keys show as `*`."""
    if is_packed(value):
        return {"packed rows": len(encode(value))}
    return bytes_by_field(value, encode, KNOWN_KEYS, whole=is_packed)


def json_reading(value: object, metric: str = "json_bytes", at: Params | None = None) -> Reading:
    parts = json_bytes_by_field(value)
    return Reading(metric, sum(parts.values()), parts, at or {})


def model_readings(model: CommandModel, state: Json) -> Iterator[Reading]:
    yield json_reading(state)
    if isinstance(model, StartedLeanModel):
        sizes = model.tables.bytes_by_table()
        yield Reading("shelved_bytes", sum(sizes.values()), sizes)


# The wire designs of both generations, and the body that one of them gives for a database.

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
        return shell_snapshot(db) if has_v2 else snapshots.shell_snapshot(db)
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


# Studies that measure both of T3's generations, each with its own variants.

GENERATION = Parameter("generation", ("v1", "v2"), about="of T3's pipeline", closed=True)


def of_its_generation(variant: Variant, params: Params) -> bool:
    return params["generation"] == generation_of(variant)


def by_generation(v1: Measure, v2: Measure) -> Measure:
    return lambda point: (v2 if generation_of(point.variant) == "v2" else v1)(point)


# SQL traces, and what a database holds.

_STORED_BY_TYPE = (
    select(
        log.events.c.event_type, func.sum(func.length(cast(log.events.c.payload_json, LargeBinary)))
    )
    .where(log.events.c.aggregate_kind == "thread")
    .group_by(log.events.c.event_type)
)
_V1_COLLECTIONS = tables.messages, tables.activities, tables.plans, tables.approvals
_COLLECTIONS = {table.name for table in _V1_COLLECTIONS} | {each.name for each in LISTS.values()}


def traced(db: Database, work: Callable[[], object]) -> SqlTrace:
    with record_sql(db.driver) as trace:
        work()
    return trace


def stored_bytes_by_type(db: Database) -> dict[str, int]:
    """The payloads of the threads' events. A type that T3 does not define shows as `*`."""
    sizes: Counter[str] = Counter()
    for type, size in db.connection.execute(_STORED_BY_TYPE):
        sizes[type if type in EVENT_TYPES else "*"] += size
    return dict(sizes)


def is_scan(call: Call) -> bool:
    """Whether SQLite's plan reads all of a thread's messages, activities, plans or approvals."""
    statement = call.statement
    deletes = statement.fingerprint.upper().startswith("DELETE")
    return not deletes and any(
        step.name in _COLLECTIONS and (step.kind == "scan" or step.constraints == ("thread_id=?",))
        for step in QueryPlan.of(statement.plan).steps
    )


def sql_readings(trace: SqlTrace, at: Params) -> Iterator[Reading]:
    scans = SqlTrace([call for call in trace.calls if is_scan(call)])
    for metric in ("statements", "rows_read", "bytes_read", "vm_steps"):
        yield Reading(metric, getattr(trace, metric), trace.causes(metric), at)
        if metric == "statements":
            yield Reading("scans", scans.statements, scans.causes(metric), at)


def table_answers(path: Path) -> Iterator[Answer]:
    with Database.open(path) as db:
        for table in tables.TABLES:
            columns = [column for column in table.c if column.name != "row_id"]
            order = columns[:2] if table is tables.turns else table.primary_key
            rows = db.connection.execute(select(*columns).order_by(*order))
            encoded = (to_json(tuple(row), bytes_mode="hex") for row in rows)
            yield Answer.of(table.name.removeprefix("projection_"), encoded)


def events_decoded(trace: SqlTrace) -> int:
    whole_rows = f"SELECT * FROM {log.events.name}"
    return sum(c.rows_read for c in trace.calls if c.statement.fingerprint.startswith(whole_rows))
