"""One command being decided: what it may read, and how it writes its events."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from workbench.t3.pipeline.clock import NewId, parse_timestamp, timestamp
from workbench.t3.pipeline.refusals import Rejected
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v1.model.state import find, is_reserved
from workbench.t3.pipeline.v1.payloads import Activity

LIVE_STATUSES = ("starting", "running")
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
        return self._session_status in LIVE_STATUSES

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
