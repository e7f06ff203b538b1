"""Every v1 event type with its payload, and the decoding that a stored event gets."""

from typing import Annotated, Any, NotRequired, TypedDict

from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.transport.shapes import Default, ShapeError, Trimmed, decoder

# The payload of every v1 event type. Fields are declared in their order on the wire.

RuntimeMode = Annotated[str, Default("full-access")]
InteractionMode = Annotated[str, Default("default")]


class ModelSelection(TypedDict):
    instanceId: NotRequired[Trimmed]
    model: NotRequired[Trimmed]
    options: NotRequired[Any]


class Attachment(TypedDict):
    type: NotRequired[str]
    id: NotRequired[Trimmed]
    name: NotRequired[Trimmed]
    mimeType: NotRequired[Trimmed]
    sizeBytes: NotRequired[int]


class Script(TypedDict):
    id: NotRequired[Trimmed]
    name: NotRequired[Trimmed]
    command: NotRequired[Trimmed]
    icon: NotRequired[str]
    runOnWorktreeCreate: NotRequired[bool]
    previewUrl: NotRequired[Trimmed | None]
    autoOpenPreview: NotRequired[bool]


class TitleRegeneration(TypedDict):
    requestId: Trimmed
    startedAt: str


class PlanReference(TypedDict):
    threadId: Trimmed
    planId: Trimmed


class Session(TypedDict):
    threadId: Trimmed
    status: str
    providerName: Trimmed | None
    providerInstanceId: NotRequired[Trimmed | None]
    runtimeMode: RuntimeMode
    activeTurnId: Trimmed | None
    lastError: Trimmed | None
    updatedAt: str


class Plan(TypedDict):
    id: Trimmed
    turnId: Trimmed | None
    planMarkdown: Trimmed
    implementedAt: str | None
    implementationThreadId: Trimmed | None
    createdAt: str
    updatedAt: str


class CheckpointFile(TypedDict):
    path: Trimmed
    kind: Trimmed
    additions: int
    deletions: int


class Activity(TypedDict):
    id: Trimmed
    tone: str
    kind: Trimmed
    summary: Trimmed
    payload: Any
    turnId: Trimmed | None
    sequence: NotRequired[int | None]
    createdAt: str


class OnProject(TypedDict):
    projectId: Trimmed


class ProjectCreated(OnProject):
    title: Trimmed
    workspaceRoot: Trimmed
    repositoryIdentity: NotRequired[Any]
    defaultModelSelection: ModelSelection | None
    faviconPath: NotRequired[Trimmed | None]
    scripts: list[Script]
    createdAt: str
    updatedAt: str


class ProjectMetaUpdated(OnProject):
    title: NotRequired[Trimmed]
    workspaceRoot: NotRequired[Trimmed]
    repositoryIdentity: NotRequired[Any]
    defaultModelSelection: NotRequired[ModelSelection | None]
    defaultThreadEnvMode: NotRequired[str | None]
    faviconPath: NotRequired[Trimmed | None]
    scripts: NotRequired[list[Script]]
    updatedAt: str


class ProjectDeleted(OnProject):
    deletedAt: str


class OnThread(TypedDict):
    threadId: Trimmed


class ThreadCreated(OnThread):
    projectId: Trimmed
    title: Trimmed
    modelSelection: ModelSelection | None
    runtimeMode: RuntimeMode
    interactionMode: InteractionMode
    branch: Trimmed | None
    worktreePath: Trimmed | None
    createdAt: str
    updatedAt: str


class ThreadDeleted(OnThread):
    deletedAt: str


class Updated(OnThread):
    updatedAt: str


class Archived(OnThread):
    archivedAt: str
    updatedAt: str


class Settled(OnThread):
    settledAt: str
    updatedAt: str


class Woken(OnThread):
    reason: str
    updatedAt: str


class Snoozed(OnThread):
    snoozedUntil: str
    snoozedAt: str
    updatedAt: str


class Pinned(OnThread):
    pinnedAt: str
    pinOrderKey: NotRequired[Trimmed | None]
    updatedAt: str


class PinReordered(OnThread):
    orderKey: Trimmed
    updatedAt: str


class AutoSettleSet(OnThread):
    autoSettleDisabledAt: str | None
    updatedAt: NotRequired[str]


class MetaUpdated(OnThread):
    title: NotRequired[Trimmed]
    regenerateTitle: NotRequired[bool]
    previousTitle: NotRequired[Trimmed]
    titleRegeneration: NotRequired[TitleRegeneration | None]
    modelSelection: NotRequired[ModelSelection | None]
    branch: NotRequired[Trimmed | None]
    worktreePath: NotRequired[Trimmed | None]
    updatedAt: str


class RuntimeModeSet(OnThread):
    runtimeMode: RuntimeMode
    updatedAt: str


class InteractionModeSet(OnThread):
    interactionMode: InteractionMode
    updatedAt: str


class MessageSent(OnThread):
    messageId: Trimmed
    role: str
    text: str
    attachments: NotRequired[list[Attachment]]
    turnId: Trimmed | None
    streaming: bool
    createdAt: str
    updatedAt: str


class TurnStartRequested(OnThread):
    messageId: Trimmed
    modelSelection: NotRequired[ModelSelection | None]
    titleSeed: NotRequired[Trimmed]
    runtimeMode: RuntimeMode
    interactionMode: InteractionMode
    sourceProposedPlan: NotRequired[PlanReference | None]
    createdAt: str


class TurnInterruptRequested(OnThread):
    turnId: NotRequired[Trimmed | None]
    createdAt: str


class ApprovalResponseRequested(OnThread):
    requestId: Trimmed
    decision: str
    createdAt: str


class UserInputResponseRequested(OnThread):
    requestId: Trimmed
    answers: Json
    createdAt: str


class RevertRequested(OnThread):
    turnCount: int
    restoreFiles: NotRequired[bool]
    createdAt: str


class Reverted(OnThread):
    turnCount: int


class SessionStopRequested(OnThread):
    createdAt: str


class SessionSet(OnThread):
    session: Session


class PlanUpserted(OnThread):
    proposedPlan: Plan


class TurnDiffCompleted(OnThread):
    turnId: Trimmed
    checkpointTurnCount: int
    checkpointRef: Trimmed
    status: str
    files: list[CheckpointFile]
    assistantMessageId: Trimmed | None
    completedAt: str


class ActivityAppended(OnThread):
    activity: Activity


PAYLOADS: dict[str, type] = {
    "project.created": ProjectCreated,
    "project.meta-updated": ProjectMetaUpdated,
    "project.deleted": ProjectDeleted,
    "thread.created": ThreadCreated,
    "thread.deleted": ThreadDeleted,
    "thread.archived": Archived,
    "thread.unarchived": Updated,
    "thread.settled": Settled,
    "thread.unsettled": Woken,
    "thread.snoozed": Snoozed,
    "thread.unsnoozed": Woken,
    "thread.pinned": Pinned,
    "thread.unpinned": Updated,
    "thread.pin-reordered": PinReordered,
    "thread.auto-settle-set": AutoSettleSet,
    "thread.meta-updated": MetaUpdated,
    "thread.runtime-mode-set": RuntimeModeSet,
    "thread.interaction-mode-set": InteractionModeSet,
    "thread.message-sent": MessageSent,
    "thread.turn-start-requested": TurnStartRequested,
    "thread.turn-interrupt-requested": TurnInterruptRequested,
    "thread.approval-response-requested": ApprovalResponseRequested,
    "thread.user-input-response-requested": UserInputResponseRequested,
    "thread.checkpoint-revert-requested": RevertRequested,
    "thread.reverted": Reverted,
    "thread.session-stop-requested": SessionStopRequested,
    "thread.session-set": SessionSet,
    "thread.proposed-plan-upserted": PlanUpserted,
    "thread.turn-diff-completed": TurnDiffCompleted,
    "thread.activity-appended": ActivityAppended,
}


# v1 events as JSON, and the decoding that a stored event gets before anything reads it.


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
