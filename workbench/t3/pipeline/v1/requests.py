"""Approvals and questions: the activities that open them, and those that close them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

AnyActivity = TypeVar("AnyActivity", bound=Mapping[str, Any])


@dataclass(frozen=True)
class RequestKind:
    requested: str
    resolved: str
    failed: str
    stale_markers: tuple[str, ...]

    @property
    def activity_kinds(self) -> tuple[str, str, str]:
        return self.requested, self.resolved, self.failed


APPROVAL = RequestKind(
    "approval.requested",
    "approval.resolved",
    "provider.approval.respond.failed",
    (
        "stale pending approval request",
        "unknown pending approval request",
        "unknown pending permission request",
    ),
)
QUESTION = RequestKind(
    "user-input.requested",
    "user-input.resolved",
    "provider.user-input.respond.failed",
    (
        "stale pending user-input request",
        "unknown pending user-input request",
        "unknown pending user input request",
        "unknown pending codex user input request",
    ),
)

OPENING_KINDS = frozenset({APPROVAL.requested, QUESTION.requested})
RESOLVING_KINDS = frozenset({APPROVAL.resolved, QUESTION.resolved})
REQUEST_KINDS = frozenset(APPROVAL.activity_kinds + QUESTION.activity_kinds)
STALE_MARKERS = APPROVAL.stale_markers + QUESTION.stale_markers


def text_field(payload: object, name: str) -> str | None:
    """A string field of a free-form activity payload, which may be any JSON at all."""
    value = payload.get(name) if isinstance(payload, dict) else None
    return value if isinstance(value, str) else None


def is_stale(payload: object, markers: Iterable[str]) -> bool:
    """Whether a failure says that the provider no longer knows the request."""
    detail = (text_field(payload, "detail") or "").lower()
    return any(marker in detail for marker in markers)


def is_async_question(activity: Mapping[str, Any]) -> bool:
    """A question that is answered by a later message, and so does not hold up its turn."""
    return (
        activity["kind"] == QUESTION.requested
        and text_field(activity["payload"], "responseMode") == "message"
    )


def open_requests(
    activities: Iterable[AnyActivity], stale_markers: Iterable[str] = STALE_MARKERS
) -> dict[str, AnyActivity]:
    """Walk activities in order, and return the opening activity of each request left open."""
    opened: dict[str, AnyActivity] = {}
    for activity in activities:
        if activity["kind"] not in REQUEST_KINDS:
            continue
        request_id = text_field(activity["payload"], "requestId")
        if request_id is None:
            continue
        if activity["kind"] in OPENING_KINDS:
            opened[request_id] = activity
        elif activity["kind"] in RESOLVING_KINDS or is_stale(activity["payload"], stale_markers):
            opened.pop(request_id, None)
    return opened
