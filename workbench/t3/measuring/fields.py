"""JSON sizes by field, naming only the keys that T3 and its providers define."""

from typing import Any

from workbench.experiment.study import Reading
from workbench.probes.wire import bytes_by_field
from workbench.results.row import Params
from workbench.t3.pipeline.transport import shapes
from workbench.t3.pipeline.transport.jsontext import encode
from workbench.t3.pipeline.transport.packing import is_packed
from workbench.t3.pipeline.v1.events import Envelope
from workbench.t3.pipeline.v1.payloads import PAYLOADS
from workbench.t3.pipeline.v1.wire import slimming
from workbench.t3.pipeline.v2.store.entities import ENTITIES, LISTS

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
