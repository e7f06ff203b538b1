"""v2 events as JSON, and the entity that each type carries whole."""

from dataclasses import replace
from typing import NotRequired, TypedDict

from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.transport.shapes import ShapeError, decoder, record_decoder
from workbench.t3.pipeline.v2.amendments import AMENDMENTS
from workbench.t3.pipeline.v2.store import entities

_THREAD_EVENTS = """
    created archived unarchived deleted settled unsettled snoozed unsnoozed pinned unpinned visited
    marked-unread metadata-updated runtime-mode-updated interaction-mode-updated provider-switched
    model-selection-updated pull-request-synced auto-settle-set pin-reordered active-reordered
"""
CARRIES = {
    f"{subject}.{verb}": entity
    for subject, verbs, entity in (
        ("thread", _THREAD_EVENTS, entities.THREADS),
        ("run", "created updated", entities.RUNS),
        ("run-attempt", "created updated", entities.ATTEMPTS),
        ("turn-item", "updated", entities.ITEMS),
        ("node", "updated", entities.NODES),
        ("subagent", "updated", entities.SUBAGENTS),
        ("provider-session", "attached updated", entities.SESSIONS),
        ("provider-thread", "updated", entities.PROVIDER_THREADS),
        ("provider-turn", "updated", entities.PROVIDER_TURNS),
        ("runtime-request", "updated", entities.REQUESTS),
        ("message", "updated", entities.MESSAGES),
        ("plan", "updated", entities.PLANS),
        ("checkpoint-scope", "created", entities.SCOPES),
        ("checkpoint", "captured", entities.CHECKPOINTS),
        ("context-handoff", "updated", entities.HANDOFFS),
        ("context-transfer", "created updated", entities.TRANSFERS),
    )
    for verb in verbs.split()
}
ITEM, ATTACHED, DETACHED = (
    "turn-item.updated",
    "provider-session.attached",
    "provider-session.detached",
)
TYPES = frozenset({*CARRIES, *AMENDMENTS, DETACHED, "checkpoint.rollback-requested"})

OPTIONAL_FIELDS = ("runId", "nodeId", "driver", "providerInstanceId", "rawEventId")
_check_detachment = record_decoder({"providerSessionId": str})


class Envelope(TypedDict):
    id: str
    threadId: str
    runId: NotRequired[str | None]
    nodeId: NotRequired[str | None]
    driver: NotRequired[str | None]
    providerInstanceId: NotRequired[str | None]
    rawEventId: NotRequired[str | None]
    occurredAt: str
    type: str
    payload: Json


class Stored(TypedDict):
    sequence: int
    commandId: str | None
    event: Envelope


def new_event(envelope: Json, command_id: str | None = None, sequence: int = 0) -> Event:
    return Event(
        sequence=sequence,
        event_id=envelope["id"],
        aggregate_kind="thread",
        aggregate_id=envelope["threadId"],
        occurred_at=envelope["occurredAt"],
        command_id=command_id,
        correlation_id=command_id,
        metadata={field: envelope[field] for field in OPTIONAL_FIELDS if field in envelope},
        type=envelope["type"],
        payload=envelope["payload"],
        generation=2,
    )


def envelope_of(event: Event) -> Json:
    return {
        "id": event.event_id,
        "threadId": event.aggregate_id,
        **{field: event.metadata[field] for field in OPTIONAL_FIELDS if field in event.metadata},
        "occurredAt": event.occurred_at,
        "type": event.type,
        "payload": event.payload,
    }


def to_json(event: Event) -> Json:
    return {"sequence": event.sequence, "commandId": event.command_id, "event": envelope_of(event)}


def from_json(value: object) -> Event:
    stored = decoder(Stored)(value)
    return new_event(stored["event"], stored["commandId"], stored["sequence"])


def decode(event: Event) -> Event:
    """An unknown type passes through. A known one with a bad payload raises `ShapeError`."""
    try:
        if event.type == DETACHED:
            _check_detachment(event.payload)
        payload = CARRIES[event.type].decode(event.payload) if event.type in CARRIES else None
    except ShapeError as error:
        raise error.under("payload") from None
    return event if payload is None or payload is event.payload else replace(event, payload=payload)
