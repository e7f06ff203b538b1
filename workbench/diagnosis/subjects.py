"""What an event is about: its kind, and the one message, call or record that it updates."""

from collections.abc import Hashable
from typing import Any

from workbench.diagnosis.names import Names

ACTIVITY, MESSAGE, ITEM = b"thread.activity-appended", b"thread.message-sent", b"turn-item.updated"

Subject = tuple[bytes, Any, Any]  # the event's type, its activity's or item's kind, and the tool's


def classify(type: bytes, is_v2: bool, payload: Any) -> tuple[Subject, Hashable]:
    """The second value is the same for events that update the same thing, and None for others."""
    try:
        if is_v2:
            subject = type, payload.get("type") if type == ITEM else None, None
            return _hashable(subject, (type, payload.get("id")))
        if type == MESSAGE:
            subject = type, "delta" if payload.get("streaming") else None, None
            return _hashable(subject, payload.get("messageId"))
        if type == ACTIVITY:
            return _hashable(*_activity(payload["activity"]))
    except (KeyError, TypeError, AttributeError):
        pass  # a fork's own shape
    return (type, None, None), None


def _activity(activity: Any) -> tuple[Subject, Hashable]:
    kind, body = activity["kind"], activity.get("payload")
    if type(body) is not dict:
        return (ACTIVITY, kind, None), None
    tool, turn = body.get("itemType"), activity.get("turnId")
    if kind in ("tool.updated", "tool.completed"):
        data = body["data"] if type(body.get("data")) is dict else {}
        item = data["item"] if type(data.get("item")) is dict else {}
        call = data.get("toolCallId") or body.get("toolCallId") or item.get("id")
        return (ACTIVITY, kind, tool), (turn, call or (tool, str(body.get("detail"))[:200]))
    about = kind == "context-window.updated" or body.get("taskId")
    return (ACTIVITY, kind, tool), (turn, kind, about) if about else None


def _hashable(subject: Subject, key: Hashable) -> tuple[Subject, Hashable]:
    hash((subject, key))
    return subject, key


def described(subject: Subject, names: Names) -> dict[str, str]:
    type, *kinds = subject
    kind = " ".join(each if each == "delta" else names.word(each) for each in kinds if each)
    return {"type": names.word(type.decode(errors="replace")), "kind": kind}
