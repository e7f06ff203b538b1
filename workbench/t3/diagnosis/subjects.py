"""What an event is about: its kind, and the one message, call or record that it updates."""

from collections.abc import Hashable
from typing import Any

from workbench.diagnosis.names import Names

ACTIVITY, MESSAGE, ITEM = b"thread.activity-appended", b"thread.message-sent", b"turn-item.updated"

Subject = tuple[bytes, Any, Any]  # the event's type, its activity's or item's kind, and the tool's
_DELTA: Subject = MESSAGE, "delta", None


def classify(type: bytes, is_v2: bool, payload: Any) -> tuple[Subject, Hashable]:
    """The second value is the same for events that update the same thing, and None for others."""
    subject: Subject = type, None, None
    try:
        if type == MESSAGE:
            found = (_DELTA if payload.get("streaming") else subject), payload.get("messageId")
        elif type == ACTIVITY:
            found = _activity(payload["activity"])
        elif is_v2:
            kind = payload.get("type") if type == ITEM else None
            found = (type, kind, None), (type, payload.get("id"))
        else:
            return subject, None
        hash(found)
    except (KeyError, TypeError, AttributeError):
        return subject, None  # a fork's own shape
    return found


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
    # An id that is made of the task's is that of a row, which each such activity overwrites.
    id = activity.get("id")
    is_the_tasks = isinstance(about, str) and isinstance(id, str) and about in id.split(":")
    if is_the_tasks or (not about and str(kind).endswith(".progress")):
        return (ACTIVITY, kind, tool), (kind, id)
    return (ACTIVITY, kind, tool), (turn, kind, about) if about else None


def described(subject: Subject, names: Names) -> dict[str, str]:
    type, *kinds = subject
    kind = " ".join(each if each == "delta" else names.word(each) for each in kinds if each)
    return {"type": names.word(type.decode(errors="replace")), "kind": kind}
