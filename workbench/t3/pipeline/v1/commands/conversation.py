"""Prompts, turns, and what a provider reports back."""

from dataclasses import replace

from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v1.commands.decision import LIVE_STATUSES, Decision, require
from workbench.t3.pipeline.v1.model.state import find, is_reserved
from workbench.t3.pipeline.v1.payloads import Activity
from workbench.t3.pipeline.v1.requests import OPENING_KINDS, open_requests, text_field


def append_prompt(d: Decision) -> list[Event]:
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


def stream_text(role: str, d: Decision) -> list[Event]:
    return [_message(d, _unreserved(d["messageId"]), role, d["delta"], streaming=True)]


def complete_text(role: str, d: Decision) -> list[Event]:
    return [_message(d, _unreserved(d["messageId"]), role, "")]


def set_session(d: Decision) -> list[Event]:
    woken = d.wake() if d["session"]["status"] in LIVE_STATUSES else []
    return [*woken, d.event("thread.session-set", session=d["session"])]


def stop_session(d: Decision) -> list[Event]:
    if d["onlyIfSettled"]:
        require(d.thread["settledOverride"] == "settled", "the thread is not settled")
        require(not d.is_live and not d.is_queued, "the thread is in use again")
    return [d.event("thread.session-stop-requested", createdAt=d.at)]


def complete_diff(d: Decision) -> list[Event]:
    held = find(d.thread["checkpoints"], d["turnId"], key="turnId")
    downgrade = held and held["status"] != "missing" and d["status"] == "missing"
    require(not downgrade, "a missing checkpoint cannot replace a captured one")
    fields = d.given("turnId", "checkpointTurnCount", "checkpointRef", "status", "files")
    ending = d.given("assistantMessageId", "completedAt")
    return [d.event("thread.turn-diff-completed", **fields, **ending)]


def append_activity(d: Decision) -> list[Event]:
    woken = d.wake() if d["activity"]["kind"] in OPENING_KINDS else []
    return [*woken, activity_event(d, d["activity"])]


def activity_event(d: Decision, activity: Activity) -> Event:
    request_id = text_field(activity["payload"], "requestId")
    metadata = {} if request_id is None else {"requestId": request_id}
    return d.event("thread.activity-appended", metadata=metadata, activity=activity)


def import_history(d: Decision) -> list[Event]:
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
