"""v2's events, and the entity that each type carries whole or amends."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NotRequired, TypedDict

from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.transport.shapes import Decoder, ShapeError, decoder, record_decoder
from workbench.t3.pipeline.v2.tables import (
    ATTEMPTS,
    CHECKPOINTS,
    HANDOFFS,
    ITEMS,
    MESSAGES,
    NODES,
    PLANS,
    PROVIDER_THREADS,
    PROVIDER_TURNS,
    REQUESTS,
    RUNS,
    SCOPES,
    SESSIONS,
    SUBAGENTS,
    THREADS,
    TRANSFERS,
    Entity,
)

# Event types that later builds of T3 and its forks add, and how each changes one stored record.
#
# No release fixes their payloads, so one of another shape is treated as an unknown type would be.

_CANCELLED = "restartCancelledBackgroundWork"


@dataclass(frozen=True)
class Amendment:
    entity: Entity
    decode: Decoder
    apply: Callable[[Json, Json], Json]  # to the stored record, given the decoded payload
    names_record_in: str | None = None  # a field of the payload; otherwise it is the thread


def _link_key(link: object) -> list[str]:
    fields = link if isinstance(link, dict) else {}
    return [str(fields.get(name)).lower() for name in ("host", "repository", "number")]


def _replace_link(thread: Json, link: Json) -> Json:
    if not isinstance(links := thread.get("pullRequests"), list):
        return thread
    updated = [link if _link_key(each) == _link_key(link) else each for each in links]
    return thread | {"pullRequests": updated}


_WHOLE_THREAD = Amendment(THREADS, THREADS.decode, lambda _, thread: thread)
AMENDMENTS = {
    "thread.tags-updated": _WHOLE_THREAD,
    "thread.guest-share-updated": _WHOLE_THREAD,
    "thread.pull-request-link-updated": Amendment(
        THREADS, record_decoder({"host": str, "repository": str, "number": int}), _replace_link
    ),
    "run.background-work-cancelled": Amendment(
        RUNS,
        record_decoder({"runId": str, _CANCELLED: list}),
        lambda run, note: run | {_CANCELLED: note[_CANCELLED]},
        names_record_in="runId",
    ),
}


def amendment_of(event: Event) -> Amendment | None:
    try:
        if amendment := AMENDMENTS.get(event.type):
            amendment.decode(event.payload)
    except ShapeError:
        return None
    return amendment


# v2 events as JSON, and the entity that each type carries whole.

_THREAD_EVENTS = """
    created archived unarchived deleted settled unsettled snoozed unsnoozed pinned unpinned visited
    marked-unread metadata-updated runtime-mode-updated interaction-mode-updated provider-switched
    model-selection-updated pull-request-synced auto-settle-set pin-reordered active-reordered
"""
CARRIES = {
    f"{subject}.{verb}": entity
    for subject, verbs, entity in (
        ("thread", _THREAD_EVENTS, THREADS),
        ("run", "created updated", RUNS),
        ("run-attempt", "created updated", ATTEMPTS),
        ("turn-item", "updated", ITEMS),
        ("node", "updated", NODES),
        ("subagent", "updated", SUBAGENTS),
        ("provider-session", "attached updated", SESSIONS),
        ("provider-thread", "updated", PROVIDER_THREADS),
        ("provider-turn", "updated", PROVIDER_TURNS),
        ("runtime-request", "updated", REQUESTS),
        ("message", "updated", MESSAGES),
        ("plan", "updated", PLANS),
        ("checkpoint-scope", "created", SCOPES),
        ("checkpoint", "captured", CHECKPOINTS),
        ("context-handoff", "updated", HANDOFFS),
        ("context-transfer", "created updated", TRANSFERS),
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
