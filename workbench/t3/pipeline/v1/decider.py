"""Commands become events. `COMMANDS` lists them, and nothing here does I/O."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property, partial
from typing import Annotated, Any, NamedTuple, NotRequired, TypedDict

from workbench.t3.pipeline.clock import NewId, parse_timestamp, timestamp
from workbench.t3.pipeline.refusals import Blocked, Refusal, Rejected
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.transport.shapes import (
    Default,
    ShapeError,
    Trimmed,
    fields,
    record_decoder,
)
from workbench.t3.pipeline.v1.events import (
    PAYLOADS,
    Activity,
    ActivityAppended,
    Attachment,
    ProjectCreated,
    ProjectMetaUpdated,
    SessionSet,
    ThreadCreated,
    TurnDiffCompleted,
    TurnStartRequested,
)
from workbench.t3.pipeline.v1.model import find, is_reserved
from workbench.t3.pipeline.v1.requests import (
    OPENING_KINDS,
    QUESTION,
    is_async_question,
    open_requests,
    text_field,
)
from workbench.t3.pipeline.v1.slimming import nonblank

# One command being decided: what it may read, and how it writes its events.

_LIVE_STATUSES = ("starting", "running")
_QUEUED_WITHIN = timedelta(seconds=120)


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Rejected(problem)


@dataclass
class Decision:
    state: Json
    command: Json
    now: datetime
    new_id: NewId
    request: Activity | None = None  # the newest stored activity of the question that is answered

    def __getitem__(self, field: str) -> Any:
        return self.command[field]

    def given(self, *fields: str) -> Json:
        return {field: self.command[field] for field in fields if field in self.command}

    @cached_property
    def at(self) -> str:
        return self.command.get("createdAt") or timestamp(self.now)

    @cached_property
    def thread(self) -> Json:
        """A deleted thread still exists."""
        return self._existing("thread")

    @cached_property
    def project(self) -> Json:
        return self._existing("project")

    def event(
        self, type: str, *, metadata: Json | None = None, cause: Event | None = None, **fields: Any
    ) -> Event:
        key = f"{type.partition('.')[0]}Id"
        payload = self.given(key) | fields
        return Event(
            event_id=self.new_id(),
            aggregate_kind=key.removesuffix("Id"),
            aggregate_id=payload[key],
            occurred_at=self.at,
            command_id=self["commandId"],
            causation_event_id=cause.event_id if cause else None,
            correlation_id=self["commandId"],
            metadata=metadata or {},
            type=type,
            payload=payload,
        )

    def change(self, type: str, *, repeated: object = False, **fields: Any) -> Event:
        """An event with `updatedAt`. Repeating a change must not make the thread look recent."""
        return self.event(
            type, **fields, updatedAt=self.thread["updatedAt"] if repeated else self.at
        )

    def wake(self) -> list[Event]:
        if self.thread["settledOverride"] is None:
            return []
        return [self.change("thread.unsettled", reason="activity")]

    def end_snooze(self, reason: str) -> list[Event]:
        if self.thread["snoozedUntil"] is None:
            return []
        return [self.change("thread.unsnoozed", reason=reason)]

    def require_unarchived(self) -> None:
        require(self.thread["archivedAt"] is None, "the thread is archived")

    @property
    def is_live(self) -> bool:
        return self._session_status in _LIVE_STATUSES

    @property
    def is_queued(self) -> bool:
        """Whether a recent prompt is still waiting for a turn to pick it up."""
        prompts = (
            parse_timestamp(message["createdAt"])
            for message in self.thread["messages"]
            if message["role"] == "user" and not is_reserved(message["id"])
        )
        sent = max(filter(None, prompts), default=None)
        if not sent or abs(self.now - sent) > _QUEUED_WITHIN or self._session_status == "error":
            return False
        turn = self.thread["latestTurn"] or {}
        times = (
            parse_timestamp(turn.get(key)) for key in ("requestedAt", "startedAt", "completedAt")
        )
        return all(time is None or time < sent for time in times)

    @property
    def _session_status(self) -> str | None:
        return (self.thread["session"] or {}).get("status")

    def _existing(self, kind: str) -> Json:
        wanted = self[f"{kind}Id"]
        found: Json | None = find(self.state[f"{kind}s"], wanted)
        if found is None:
            raise Rejected(f"{kind} {wanted!r} does not exist")
        return found


# Prompts, turns, and what a provider reports back.


def _append_prompt(d: Decision) -> list[Event]:
    message_id = _unreserved(d["message"]["messageId"])
    require(not find(d.thread["messages"], message_id), "the message already exists")
    return [replace(_prompt(d, d["message"]), metadata={"deferredTurn": True})]


def start_turn(d: Decision, message: Json | None = None) -> list[Event]:
    thread, message = d.thread, message or d["message"]
    message_id = _unreserved(message["messageId"])
    if cited := d.command.get("sourceProposedPlan"):
        source = find(d.state["threads"], cited["threadId"]) or {"proposedPlans": []}
        require(find(source["proposedPlans"], cited["planId"]), "the cited plan does not exist")
        require(source["projectId"] == thread["projectId"], "the cited plan is another project's")
    held = find(thread["messages"], message_id)
    is_held = held and held["role"] == "user" and held["turnId"] is None
    prompt = None if is_held else _prompt(d, message)
    request = d.event(
        "thread.turn-start-requested",
        cause=prompt,
        messageId=message_id,
        **d.given("modelSelection", "titleSeed"),
        runtimeMode=thread["runtimeMode"],
        interactionMode=thread["interactionMode"],
        **d.given("sourceProposedPlan"),
        createdAt=d.at,
    )
    return [*d.wake(), *d.end_snooze("activity"), *([prompt] if prompt else []), request]


def _stream_text(role: str, d: Decision) -> list[Event]:
    return [_message(d, _unreserved(d["messageId"]), role, d["delta"], streaming=True)]


def _complete_text(role: str, d: Decision) -> list[Event]:
    return [_message(d, _unreserved(d["messageId"]), role, "")]


def set_session(d: Decision) -> list[Event]:
    woken = d.wake() if d["session"]["status"] in _LIVE_STATUSES else []
    return [*woken, d.event("thread.session-set", session=d["session"])]


def _stop_session(d: Decision) -> list[Event]:
    if d["onlyIfSettled"]:
        require(d.thread["settledOverride"] == "settled", "the thread is not settled")
        require(not d.is_live and not d.is_queued, "the thread is in use again")
    return [d.event("thread.session-stop-requested", createdAt=d.at)]


def _complete_diff(d: Decision) -> list[Event]:
    held = find(d.thread["checkpoints"], d["turnId"], key="turnId")
    downgrade = held and held["status"] != "missing" and d["status"] == "missing"
    require(not downgrade, "a missing checkpoint cannot replace a captured one")
    fields = d.given("turnId", "checkpointTurnCount", "checkpointRef", "status", "files")
    ending = d.given("assistantMessageId", "completedAt")
    return [d.event("thread.turn-diff-completed", **fields, **ending)]


def _append_activity(d: Decision) -> list[Event]:
    woken = d.wake() if d["activity"]["kind"] in OPENING_KINDS else []
    return [*woken, _activity_event(d, d["activity"])]


def _activity_event(d: Decision, activity: Activity) -> Event:
    request_id = text_field(activity["payload"], "requestId")
    metadata = {} if request_id is None else {"requestId": request_id}
    return d.event("thread.activity-appended", metadata=metadata, activity=activity)


def _import_history(d: Decision) -> list[Event]:
    thread = d.thread
    require(thread["deletedAt"] is None, "the thread is deleted")
    d.require_unarchived()
    used = thread["messages"] or thread["latestTurn"] or thread["session"]
    require(not used and not open_requests(thread["activities"]), "the thread is not empty")
    require(d["messages"], "there is no history to import")

    def at(time: str) -> Decision:
        return replace(d, command=d.command | {"createdAt": time})

    latest = max(each["createdAt"] for each in d["messages"])
    events = [
        _message(at(each["createdAt"]), each["messageId"], each["role"], each["text"])
        for each in d["messages"]
    ]
    events.append(at(latest).change("thread.settled", settledAt=latest))
    return [replace(event, metadata={"historyImport": True}) for event in events]


def _prompt(d: Decision, message: Json) -> Event:
    attachments = {"attachments": message["attachments"]}
    return _message(d, message["messageId"], "user", message["text"], extra=attachments)


def _message(
    d: Decision,
    message_id: str,
    role: str,
    text: str,
    *,
    streaming: bool = False,
    extra: Json | None = None,
) -> Event:
    return d.change(
        "thread.message-sent",
        messageId=message_id,
        role=role,
        text=text,
        **extra or {},
        turnId=None if role == "user" else d.command.get("turnId"),
        streaming=streaming,
        createdAt=d.at,
    )


def _unreserved(message_id: str) -> str:
    require(not is_reserved(message_id), "the message id is reserved for imported history")
    return message_id


# Creating, changing and deleting projects, and creating threads in them.


def create_project(d: Decision) -> list[Event]:
    require(not find(d.state["projects"], d["projectId"]), "the project already exists")
    _require_unused_root(d)
    fields = d.given("title", "workspaceRoot", "defaultModelSelection")
    return [d.change("project.created", **fields, faviconPath=None, scripts=[], createdAt=d.at)]


def _update_project(d: Decision) -> list[Event]:
    _require_unused_root(d)
    fields = d.given("title", "workspaceRoot", "defaultModelSelection", "defaultThreadEnvMode")
    return [d.change("project.meta-updated", **fields, **d.given("faviconPath", "scripts"))]


def _delete_project(d: Decision) -> list[Event]:
    threads = [
        thread["id"]
        for thread in d.state["threads"]
        if thread["projectId"] == d["projectId"] and thread["deletedAt"] is None
    ]
    require(d["force"] or not threads, "the project still has threads; pass force to delete them")
    return [
        *(d.event("thread.deleted", threadId=thread, deletedAt=d.at) for thread in threads),
        d.event("project.deleted", deletedAt=d.at),
    ]


def create_thread(d: Decision) -> list[Event]:
    project_id, earlier = d.project["id"], find(d.state["threads"], d["threadId"])
    require(not earlier or earlier["deletedAt"], "the thread already exists")
    fields = d.given(
        "title", "modelSelection", "runtimeMode", "interactionMode", "branch", "worktreePath"
    )
    return [d.change("thread.created", projectId=project_id, **fields, createdAt=d.at)]


def _require_unused_root(d: Decision) -> None:
    roots = {
        project["workspaceRoot"]
        for project in d.state["projects"]
        if project["deletedAt"] is None and project["id"] != d["projectId"]
    }
    require(d.command.get("workspaceRoot") not in roots, "another project has that workspace root")


# Answering approvals and questions.


def _answer_approval(d: Decision) -> list[Event]:
    return [_response(d, "approval", "decision")]


def _answer_question(d: Decision) -> list[Event]:
    """A callback question's answer goes to the provider. An async one's starts a new turn."""
    request = d.request
    if request is None or text_field(request["payload"], "responseMode") != "message":
        return [_response(d, "user-input", "answers")]
    require(is_async_question(request), "the question is resolved already")
    questions, replies = request["payload"].get("questions"), []
    for question in questions if isinstance(questions, list) else ():
        reply = nonblank(d["answers"].get(text_field(question, "id")))
        require(reply, "every question needs an answer")
        replies.append(f"{text_field(question, 'question') or ''}\n{reply}")
    both_ids = f"async-answer:{d['requestId']}"
    message = {"messageId": both_ids, "text": "\n\n".join(replies), "attachments": []}
    resolved = _resolution(d, both_ids, request, "Question answered", d.given("answers"))
    return [resolved, *start_turn(d, message)]


def _dismiss_question(d: Decision) -> list[Event]:
    if (request := d.request) is None or not is_async_question(request):
        raise Rejected("no such async question is open")
    return [_dismissal(d, f"async-dismiss:{d['requestId']}", request)]


def _dismissal(d: Decision, activity_id: str, request: Activity) -> Event:
    return _resolution(d, activity_id, request, "Question dismissed", {})


def _resolution(
    d: Decision, activity_id: str, request: Activity, summary: str, extra: Json
) -> Event:
    activity: Activity = {
        "id": activity_id,
        "tone": "info",
        "kind": QUESTION.resolved,
        "summary": summary,
        "payload": {
            "requestId": request["payload"]["requestId"],
            "responseMode": "message",
            **extra,
        },
        "turnId": request["turnId"],
        "createdAt": d.at,
    }
    return _activity_event(d, activity)


def _response(d: Decision, kind: str, answer: str) -> Event:
    return d.event(
        f"thread.{kind}-response-requested",
        metadata=d.given("requestId"),
        **d.given("requestId", answer),
        createdAt=d.at,
    )


# Commands that decide where a thread shows: archived, settled, snoozed or pinned.


def archive(d: Decision) -> list[Event]:
    d.require_unarchived()
    return [d.change("thread.archived", archivedAt=d.at)]


def unarchive(d: Decision) -> list[Event]:
    require(d.thread["archivedAt"], "the thread is not archived")
    return [d.change("thread.unarchived")]


def settle(d: Decision) -> list[Event]:
    d.require_unarchived()
    return _settle(d, d.at, may_dismiss=True)


def auto_settle(d: Decision) -> list[Event]:
    d.require_unarchived()
    require(d.thread["settledOverride"] is None, "the thread was settled or unsettled already")
    require(not d.thread.get("autoSettleDisabledAt"), "auto-settle is off for the thread")
    return _settle(d, d["settledAt"], may_dismiss=False)


def _settle(d: Decision, settled_at: str, *, may_dismiss: bool) -> list[Event]:
    thread, requests = d.thread, open_requests(d.thread["activities"])
    if d.is_live:
        raise Blocked("the thread's session is live")
    if any(not (may_dismiss and is_async_question(each)) for each in requests.values()):
        raise Blocked("the thread has an open request")
    if d.is_queued:
        raise Blocked("the thread has a queued prompt")
    earlier = thread["settledOverride"] == "settled" and thread["settledAt"]
    return [
        d.change("thread.settled", repeated=earlier, settledAt=earlier or settled_at),
        *(
            _dismissal(d, f"settle:{d['commandId']}:{request_id}", request)
            for request_id, request in requests.items()
        ),
        *([d.change("thread.unpinned")] if thread["pinnedAt"] else []),
        *d.end_snooze("user"),
    ]


def unsettle(d: Decision) -> list[Event]:
    d.require_unarchived()
    repeated = d.thread["settledOverride"] == "active"
    return [d.change("thread.unsettled", repeated=repeated, reason="user")]


def _set_auto_settle(d: Decision) -> list[Event]:
    d.require_unarchived()
    earlier = d.thread.get("autoSettleDisabledAt")
    disabled_at = None if d["enabled"] else earlier or d.at
    repeated = disabled_at == earlier
    return [d.change("thread.auto-settle-set", repeated=repeated, autoSettleDisabledAt=disabled_at)]


def snooze(d: Decision) -> list[Event]:
    d.require_unarchived()
    until, wake_time = d["snoozedUntil"], parse_timestamp(d["snoozedUntil"])
    require(wake_time and wake_time > d.now, "the wake time is not in the future")
    require(not open_requests(d.thread["activities"]), "the thread has an open request")
    require(not d.is_queued, "the thread has a queued prompt")
    earlier = d.thread["snoozedUntil"] == until and d.thread["snoozedAt"]
    return [
        d.change("thread.snoozed", repeated=earlier, snoozedUntil=until, snoozedAt=earlier or d.at)
    ]


def unsnooze(d: Decision) -> list[Event]:
    d.require_unarchived()
    return [d.change("thread.unsnoozed", repeated=not d.thread["snoozedUntil"], reason="user")]


def pin(d: Decision) -> list[Event]:
    d.require_unarchived()
    earlier, settled = d.thread["pinnedAt"], d.thread["settledOverride"] == "settled"
    order = {"pinOrderKey": d["orderKey"]} if d["orderKey"] and not earlier else {}
    return [
        d.change("thread.pinned", repeated=earlier, pinnedAt=earlier or d.at, **order),
        *([d.change("thread.unsettled", reason="user")] if settled else []),
        *d.end_snooze("user"),
    ]


def unpin(d: Decision) -> list[Event]:
    d.require_unarchived()
    return [d.change("thread.unpinned", repeated=not d.thread["pinnedAt"])]


def _reorder_pin(d: Decision) -> list[Event]:
    d.require_unarchived()
    require(d.thread["pinnedAt"], "the thread is not pinned")
    return [d.change("thread.pin-reordered", orderKey=d["orderKey"])]


# Every v1 command: the function that decides it, and the fields that it carries.

Handler = Callable[[Decision], list[Event]]
Off = Annotated[bool, Default(False)]


class Prompt(TypedDict):
    messageId: Trimmed
    text: str
    attachments: Annotated[list[Attachment], Default([])]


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
    declared = fields(PAYLOADS[type])
    times = [key for key in declared if key in ("createdAt", "updatedAt", "deletedAt")]

    def relay(d: Decision) -> list[Event]:
        values = d.given(*declared) | dict.fromkeys(times, d.at) | fixed
        payload: Json = {key: values[key] for key in declared if key in values}
        return [d.event(type, **payload)]

    return _takes(relay, PAYLOADS[type], but="deletedAt restoreFiles")


_TEXT: Json = {"messageId": Trimmed, "turnId": Trimmed | None}
_DELTA: Json = {"delta": str}
COMMANDS = {
    "project.create": _takes(create_project, ProjectCreated, but="scripts"),
    "project.meta.update": _takes(_update_project, ProjectMetaUpdated),
    "project.delete": _takes(_delete_project, force=Off),
    "thread.create": _takes(create_thread, ThreadCreated),
    "thread.delete": _relays("thread.deleted"),
    "thread.meta.update": _relays("thread.meta-updated"),
    "thread.runtime-mode.set": _relays("thread.runtime-mode-set"),
    "thread.interaction-mode.set": _relays("thread.interaction-mode-set"),
    "thread.archive": _takes(archive),
    "thread.unarchive": _takes(unarchive),
    "thread.settle": _takes(settle),
    "thread.auto-settle": _takes(auto_settle, snapshotSequence=int, settledAt=str),
    "thread.auto-settle.set": _takes(_set_auto_settle, enabled=bool),
    "thread.unsettle": _takes(unsettle),
    "thread.snooze": _takes(snooze, snoozedUntil=str),
    "thread.unsnooze": _takes(unsnooze),
    "thread.pin": _takes(pin, orderKey=Trimmed | None),
    "thread.unpin": _takes(unpin),
    "thread.pin.reorder": _takes(_reorder_pin, orderKey=Trimmed),
    "thread.message.user.append": _takes(_append_prompt, message=Prompt),
    "thread.turn.start": _takes(start_turn, TurnStartRequested, but="messageId", message=Prompt),
    "thread.turn.interrupt": _relays("thread.turn-interrupt-requested"),
    "thread.approval.respond": _takes(_answer_approval, requestId=Trimmed, decision=str),
    "thread.user-input.respond": _takes(_answer_question, requestId=Trimmed, answers=Json),
    "thread.user-input.dismiss": _takes(_dismiss_question, requestId=Trimmed),
    "thread.checkpoint.revert": _relays("thread.checkpoint-revert-requested"),
    "thread.conversation.revert": _relays("thread.checkpoint-revert-requested", restoreFiles=False),
    "thread.revert.complete": _relays("thread.reverted"),
    "thread.session.set": _takes(set_session, SessionSet),
    "thread.session.stop": _takes(_stop_session, onlyIfSettled=Off),
    **{
        f"thread.message.{role}.{step}": _takes(partial(handler, role), **_TEXT, **extra)
        for role in ("assistant", "reasoning")
        for step, handler, extra in (
            ("delta", _stream_text, _DELTA),
            ("complete", _complete_text, {}),
        )
    },
    "thread.proposed-plan.upsert": _relays("thread.proposed-plan-upserted"),
    "thread.turn.diff.complete": _takes(_complete_diff, TurnDiffCompleted),
    "thread.activity.append": _takes(_append_activity, ActivityAppended),
    "thread.history.import": _takes(_import_history, messages=list[Imported]),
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
