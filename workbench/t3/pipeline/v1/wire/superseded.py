"""Drop the activities that a later one in the same turn makes pointless."""

import re
from collections.abc import Hashable

from workbench.t3.pipeline.transport import jstext
from workbench.t3.pipeline.v1.payloads import Activity
from workbench.t3.pipeline.v1.wire.slimming import is_finite_number, nonblank

_COMPLETED_SUFFIX = re.compile(rf"(?<=[{jstext.WHITESPACE}])completed?\Z", re.IGNORECASE | re.ASCII)


def drop_superseded(activities: list[Activity]) -> list[Activity]:
    kept: list[Activity] = []
    turns_with_usage: set[str | None] = set()
    completed_calls: set[Hashable] = set()
    for activity in reversed(activities):
        kind, turn_id = activity["kind"], activity["turnId"]
        if kind == "context-window.updated" and _reports_usage(activity["payload"]):
            if turn_id in turns_with_usage:
                continue
            turns_with_usage.add(turn_id)
        elif kind == "tool.completed" and (call := _identity(activity)):
            completed_calls.add((turn_id, call))
        elif kind == "tool.updated" and (turn_id, _identity(activity)) in completed_calls:
            continue
        kept.append(activity)
    return kept[::-1]


def _reports_usage(payload: object) -> bool:
    used = payload.get("usedTokens") if isinstance(payload, dict) else None
    return is_finite_number(used) and used >= 0


def _identity(activity: Activity) -> Hashable:
    """What tells one tool call from another: its id, or failing that how it is described."""
    payload = activity["payload"]
    if not isinstance(payload, dict):
        return None
    data = payload.get("data")
    if isinstance(data, dict) and (call_id := nonblank(data.get("toolCallId"))):
        return call_id
    title = payload.get("title")
    label = title if isinstance(title, str) else activity["summary"]
    description = (
        nonblank(payload.get("itemType")),
        nonblank(_COMPLETED_SUFFIX.sub("", label.rstrip(jstext.WHITESPACE))),
        nonblank(payload.get("detail")),
    )
    return description if any(description) else None
