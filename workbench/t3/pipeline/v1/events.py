"""v1 events as JSON, and the decoding that a stored event gets before anything reads it."""

from typing import Annotated, TypedDict

from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.transport.shapes import Default, ShapeError, decoder
from workbench.t3.pipeline.v1.payloads import PAYLOADS


class Envelope(TypedDict):
    sequence: int
    eventId: str
    aggregateKind: str
    aggregateId: str
    occurredAt: str
    commandId: str | None
    causationEventId: str | None
    correlationId: str | None
    metadata: Annotated[Json, Default({})]
    type: str
    payload: Json


def to_json(event: Event) -> Json:
    return {
        "sequence": event.sequence,
        "eventId": event.event_id,
        "aggregateKind": event.aggregate_kind,
        "aggregateId": event.aggregate_id,
        "occurredAt": event.occurred_at,
        "commandId": event.command_id,
        "causationEventId": event.causation_event_id,
        "correlationId": event.correlation_id,
        "metadata": event.metadata,
        "type": event.type,
        "payload": event.payload,
    }


def from_json(value: object) -> Event:
    envelope: Envelope = decoder(Envelope)(value)
    return Event(
        sequence=envelope["sequence"],
        event_id=envelope["eventId"],
        aggregate_kind=envelope["aggregateKind"],
        aggregate_id=envelope["aggregateId"],
        occurred_at=envelope["occurredAt"],
        command_id=envelope["commandId"],
        causation_event_id=envelope["causationEventId"],
        correlation_id=envelope["correlationId"],
        metadata=envelope["metadata"],
        type=envelope["type"],
        payload=envelope["payload"],
    )


def decode(event: Event, sequence: int = 0) -> Event:
    """The event as projectors see it, optionally with the sequence that the log just gave it.

    An unknown type passes through. A known one with a bad payload raises `ShapeError`.
    """
    try:
        payload = decoder(PAYLOADS.get(event.type, dict))(event.payload)
    except ShapeError as error:
        raise error.under("payload") from None
    # `dataclasses.replace` takes three times as long, and this runs for every event.
    return Event(
        sequence=sequence or event.sequence,
        event_id=event.event_id,
        aggregate_kind=event.aggregate_kind,
        aggregate_id=event.aggregate_id,
        occurred_at=event.occurred_at,
        command_id=event.command_id,
        causation_event_id=event.causation_event_id,
        correlation_id=event.correlation_id,
        metadata=event.metadata,
        type=event.type,
        payload=payload,
        generation=event.generation,
    )


def thread_of(event: Event) -> str | None:
    """The thread that an event changes: projectors go by the payload, not by the aggregate."""
    thread_id = event.payload.get("threadId") if event.type.startswith("thread.") else None
    return thread_id if isinstance(thread_id, str) else None
