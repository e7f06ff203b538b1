"""Writes one thread's v1 events by hand, for workloads, fixtures and experiments."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from workbench.t3.pipeline.clock import ManualClock, NewId, seeded_ids, timestamp
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.v1.requests import text_field

PROJECT_ID = "project-1"


class Scribe:
    """Each event is `tick` seconds after the last, and has no sequence until it is stored."""

    def __init__(
        self,
        thread_id: str = "thread-1",
        *,
        provider: str = "codex",
        clock: ManualClock | None = None,
        new_id: NewId | None = None,
        tick: float = 0.01,
    ) -> None:
        self.thread_id, self.provider, self.tick = thread_id, provider, tick
        self.clock = clock or ManualClock()
        self.new_id = new_id or seeded_ids(f"scribe:{thread_id}")
        self._prompt_times: dict[str, str] = {}  # by message id, until its turn is requested

    @property
    def now(self) -> str:
        return timestamp(self.clock())

    def event(
        self, type: str, *, origin: str = "", metadata: Json | None = None, **fields: Any
    ) -> Event:
        """Any event, from its type and payload fields. `origin` prefixes the command id."""
        kind = type.partition(".")[0]
        aggregate_id = PROJECT_ID if kind == "project" else self.thread_id
        command_id = f"{origin}:{self.new_id()}" if origin else self.new_id()
        event = Event(
            event_id=self.new_id(),
            aggregate_kind=kind,
            aggregate_id=aggregate_id,
            occurred_at=self.now,
            command_id=command_id,
            correlation_id=command_id,
            metadata=metadata or {},
            type=type,
            payload={f"{kind}Id": aggregate_id, **fields},
        )
        self.clock.advance(self.tick)
        return event

    def project(self) -> Event:
        return self.event(
            "project.created",
            title="Project",
            workspaceRoot="/workspace/project",
            defaultModelSelection=None,
            scripts=[],
            **self._times(),
        )

    def created(self, title: str = "Thread") -> Event:
        return self.event(
            "thread.created",
            projectId=PROJECT_ID,
            title=title,
            modelSelection={"instanceId": self.provider, "model": "model-1"},
            runtimeMode="full-access",
            interactionMode="default",
            branch=None,
            worktreePath=None,
            **self._times(),
        )

    def message(
        self,
        message_id: str,
        text: str,
        turn_id: str | None = None,
        *,
        role: str = "assistant",
        streaming: bool = False,
    ) -> Event:
        attachments: Json = {"attachments": []} if role == "user" else {}
        return self.event(
            "thread.message-sent",
            origin="" if role == "user" else "provider",
            messageId=message_id,
            role=role,
            text=text,
            **attachments,
            turnId=turn_id,
            streaming=streaming,
            **self._times(),
        )

    def prompt(self, message_id: str, text: str = "Go on.") -> Event:
        self._prompt_times[message_id] = self.now
        return self.message(message_id, text, role="user")

    def delta(self, message_id: str, text: str, turn_id: str | None = None) -> Event:
        return self.message(message_id, text, turn_id, streaming=True)

    def turn_requested(self, message_id: str) -> Event:
        """As in T3, a turn has its prompt's time, which is what puts the two on one page."""
        modes: Json = {"runtimeMode": "full-access", "interactionMode": "default"}
        created_at = self._prompt_times.pop(message_id, self.now)
        return self.event(
            "thread.turn-start-requested", messageId=message_id, **modes, createdAt=created_at
        )

    def session(self, status: str, turn_id: str | None = None) -> Event:
        session = {
            "threadId": self.thread_id,
            "status": status,
            "providerName": self.provider,
            "providerInstanceId": self.provider,
            "runtimeMode": "full-access",
            "activeTurnId": turn_id,
            "lastError": None,
            "updatedAt": self.now,
        }
        return self.event("thread.session-set", origin="provider", session=session)

    def activity(
        self, kind: str, payload: object = None, turn_id: str | None = None, **fields: object
    ) -> Event:
        """`fields` replace the activity's own, such as `id`, `summary` or `sequence`."""
        family = kind.partition(".")[0]
        activity = {
            "id": self.new_id(),
            "tone": family if family in ("tool", "approval") else "info",
            "kind": kind,
            "summary": kind.replace(".", " ").capitalize(),
            "payload": payload,
            "turnId": turn_id,
            "createdAt": self.now,
        }
        request_id = text_field(payload, "requestId")
        return self.event(
            "thread.activity-appended",
            origin="provider",
            metadata={"requestId": request_id} if request_id else {},
            activity=activity | fields,
        )

    def plan(
        self, plan_id: str, markdown: str, turn_id: str | None = None, **fields: object
    ) -> Event:
        plan = {
            "id": plan_id,
            "turnId": turn_id,
            "planMarkdown": markdown,
            "implementedAt": None,
            "implementationThreadId": None,
            **self._times(),
        }
        return self.event(
            "thread.proposed-plan-upserted", origin="provider", proposedPlan=plan | fields
        )

    def checkpoint(
        self,
        turn_id: str,
        count: int,
        paths: Sequence[str] = (),
        *,
        status: str = "ready",
        message_id: str | None = None,
    ) -> Event:
        return self.event(
            "thread.turn-diff-completed",
            origin="server",
            turnId=turn_id,
            checkpointTurnCount=count,
            checkpointRef=f"refs/t3/checkpoints/{self.thread_id}/turn/{count}",
            status=status,
            files=[
                {"path": path, "kind": "modified", "additions": 12, "deletions": 3}
                for path in paths
            ],
            assistantMessageId=message_id,
            completedAt=self.now,
        )

    def reverted(self, turn_count: int) -> Event:
        return self.event("thread.reverted", origin="server", turnCount=turn_count)

    def _times(self) -> Json:
        return dict.fromkeys(("createdAt", "updatedAt"), self.now)


def numbered(events: Iterable[Event]) -> Iterator[Event]:
    return (replace(event, sequence=number) for number, event in enumerate(events, start=1))
