"""Every v1 command: the function that decides it, and the fields that it carries."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Annotated, Any, NamedTuple, NotRequired, TypedDict

from workbench.t3.pipeline.clock import NewId
from workbench.t3.pipeline.refusals import Refusal
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.transport.shapes import (
    Default,
    ShapeError,
    Trimmed,
    fields,
    record_decoder,
)
from workbench.t3.pipeline.v1 import payloads
from workbench.t3.pipeline.v1.commands import conversation, projects, questions, sidebar
from workbench.t3.pipeline.v1.commands.decision import Decision
from workbench.t3.pipeline.v1.payloads import Activity

Handler = Callable[[Decision], list[Event]]
Off = Annotated[bool, Default(False)]


class Prompt(TypedDict):
    messageId: Trimmed
    text: str
    attachments: Annotated[list[payloads.Attachment], Default([])]


class Imported(TypedDict):
    messageId: Trimmed
    role: str
    text: str
    createdAt: str


class _Kind(NamedTuple):
    handler: Handler
    hints: Json


def _takes(handler: Handler, like: Any = None, but: str = "", **hints: Any) -> _Kind:
    """The command has the fields of the payload that it is `like`, less its times and `but`."""
    omitted = ("createdAt", "updatedAt", *but.split())
    inherited = (
        {key: hint for key, hint in fields(like).items() if key not in omitted} if like else {}
    )
    return _Kind(handler, inherited | hints)


def _relays(type: str, **fixed: Any) -> _Kind:
    """A command with no guard, whose fields become those of one event."""
    declared = fields(payloads.PAYLOADS[type])
    times = [key for key in declared if key in ("createdAt", "updatedAt", "deletedAt")]

    def relay(d: Decision) -> list[Event]:
        values = d.given(*declared) | dict.fromkeys(times, d.at) | fixed
        payload: Json = {key: values[key] for key in declared if key in values}
        return [d.event(type, **payload)]

    return _takes(relay, payloads.PAYLOADS[type], but="deletedAt restoreFiles")


_TEXT: Json = {"messageId": Trimmed, "turnId": Trimmed | None}
_DELTA: Json = {"delta": str}
COMMANDS = {
    "project.create": _takes(projects.create_project, payloads.ProjectCreated, but="scripts"),
    "project.meta.update": _takes(projects.update_project, payloads.ProjectMetaUpdated),
    "project.delete": _takes(projects.delete_project, force=Off),
    "thread.create": _takes(projects.create_thread, payloads.ThreadCreated),
    "thread.delete": _relays("thread.deleted"),
    "thread.meta.update": _relays("thread.meta-updated"),
    "thread.runtime-mode.set": _relays("thread.runtime-mode-set"),
    "thread.interaction-mode.set": _relays("thread.interaction-mode-set"),
    "thread.archive": _takes(sidebar.archive),
    "thread.unarchive": _takes(sidebar.unarchive),
    "thread.settle": _takes(sidebar.settle),
    "thread.auto-settle": _takes(sidebar.auto_settle, snapshotSequence=int, settledAt=str),
    "thread.auto-settle.set": _takes(sidebar.set_auto_settle, enabled=bool),
    "thread.unsettle": _takes(sidebar.unsettle),
    "thread.snooze": _takes(sidebar.snooze, snoozedUntil=str),
    "thread.unsnooze": _takes(sidebar.unsnooze),
    "thread.pin": _takes(sidebar.pin, orderKey=Trimmed | None),
    "thread.unpin": _takes(sidebar.unpin),
    "thread.pin.reorder": _takes(sidebar.reorder_pin, orderKey=Trimmed),
    "thread.message.user.append": _takes(conversation.append_prompt, message=Prompt),
    "thread.turn.start": _takes(
        conversation.start_turn, payloads.TurnStartRequested, but="messageId", message=Prompt
    ),
    "thread.turn.interrupt": _relays("thread.turn-interrupt-requested"),
    "thread.approval.respond": _takes(questions.answer_approval, requestId=Trimmed, decision=str),
    "thread.user-input.respond": _takes(questions.answer_question, requestId=Trimmed, answers=Json),
    "thread.user-input.dismiss": _takes(questions.dismiss_question, requestId=Trimmed),
    "thread.checkpoint.revert": _relays("thread.checkpoint-revert-requested"),
    "thread.conversation.revert": _relays("thread.checkpoint-revert-requested", restoreFiles=False),
    "thread.revert.complete": _relays("thread.reverted"),
    "thread.session.set": _takes(conversation.set_session, payloads.SessionSet),
    "thread.session.stop": _takes(conversation.stop_session, onlyIfSettled=Off),
    **{
        f"thread.message.{role}.{step}": _takes(partial(handler, role), **_TEXT, **extra)
        for role in ("assistant", "reasoning")
        for step, handler, extra in (
            ("delta", conversation.stream_text, _DELTA),
            ("complete", conversation.complete_text, {}),
        )
    },
    "thread.proposed-plan.upsert": _relays("thread.proposed-plan-upserted"),
    "thread.turn.diff.complete": _takes(conversation.complete_diff, payloads.TurnDiffCompleted),
    "thread.activity.append": _takes(conversation.append_activity, payloads.ActivityAppended),
    "thread.history.import": _takes(conversation.import_history, messages=list[Imported]),
}
_COMMON: Json = {"type": str, "commandId": Trimmed, "createdAt": NotRequired[str]}
_DECODERS = {
    type: record_decoder(_COMMON | {f"{type.partition('.')[0]}Id": Trimmed} | kind.hints)
    for type, kind in COMMANDS.items()
}


class InvalidCommand(Refusal):
    """It is not a command at all, so it gets no receipt."""


def decode_command(value: object) -> Json:
    type = value.get("type") if isinstance(value, dict) else None
    if not isinstance(type, str) or type not in COMMANDS:
        raise InvalidCommand(f"unknown command type {str(type)[:80]!r}")
    try:
        command: Json = _DECODERS[type](value)
    except ShapeError as error:
        raise InvalidCommand(f"{type}: {error}") from None
    return command


def aggregate_of(command: Json) -> tuple[str, str]:
    kind = command["type"].partition(".")[0]
    return kind, command[f"{kind}Id"]


def decide(
    state: Json, command: Json, now: datetime, new_id: NewId, request: Activity | None = None
) -> list[Event]:
    """The events of a decoded command, or else `Rejected`."""
    decision = Decision(state, command, now, new_id, request)
    if not command["type"].endswith(".create"):
        getattr(decision, aggregate_of(command)[0])  # which must exist
    return COMMANDS[command["type"]].handler(decision)
