"""Writes one thread's v2 events. Each method returns an event whose payload is a whole entity."""

from typing import Any

from workbench.t3.pipeline.clock import Clock, NewId, timestamp
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.v2.events import ITEM, new_event
from workbench.t3.pipeline.v2.statuses import TERMINAL_ITEM

BY_USER = {"createdBy": "user", "creationSource": "web"}


class Author:
    """Records belong to the current run and its root node, unless told otherwise."""

    def __init__(
        self, thread_id: str, clock: Clock, new_id: NewId, provider: str = "codex"
    ) -> None:
        self.thread_id, self.clock, self.new_id, self.provider = thread_id, clock, new_id, provider
        self.command_id: str | None = None
        self.run_id: str | None = None
        self.node_id: str | None = None
        self.provider_thread_id: str | None = None

    @property
    def now(self) -> str:
        return timestamp(self.clock())

    def event(self, type: str, payload: Json) -> Event:
        links = {"runId": self.run_id, "nodeId": self.node_id} if self.run_id else {}
        provider = dict.fromkeys(("driver", "providerInstanceId"), self.provider)
        envelope = {"id": self.new_id(), "threadId": self.thread_id, **links, **provider}
        described = {"occurredAt": self.now, "type": type, "payload": payload}
        return new_event(envelope | described, self.command_id)

    def update(self, earlier: Event | Json, type: str = "", **changes: Any) -> Event:
        """The same entity again, changed. A final status also sets its `completedAt`."""
        if isinstance(earlier, Event):
            earlier, type = earlier.payload, type or earlier.type.replace(".created", ".updated")
        ended = ["completedAt"] if changes.get("status") in TERMINAL_ITEM else []
        times = {field: self.now for field in ("updatedAt", *ended) if field in earlier}
        return self.event(type, earlier | times | changes)

    def thread(self, **fields: Any) -> Event:
        lineage = {
            "parentThreadId": None,
            "relationshipToParent": None,
            "rootThreadId": self.thread_id,
        }
        unset = """branch worktreePath activeProviderThreadId forkedFrom archivedAt deletedAt
            settledOverride settledAt lastVisitedAt"""
        thread = {
            **BY_USER,
            "id": self.thread_id,
            "projectId": "project-1",
            "title": "Thread",
            "providerInstanceId": self.provider,
            "modelSelection": self._model,
            "runtimeMode": "full-access",
            "interactionMode": "default",
            "lineage": lineage,
            **dict.fromkeys(unset.split()),
            **self._times("createdAt", "updatedAt"),
        }
        return self.event("thread.created", thread | fields)

    def run(self, ordinal: int, status: str, **fields: Any) -> Event:
        """Also makes it the current run."""
        self.run_id = fields.get("id") or self.id_of(f"run-{ordinal}")
        self.node_id = fields.get("rootNodeId") or f"node:{self.run_id}"
        run = {
            "id": self.run_id,
            "threadId": self.thread_id,
            "ordinal": ordinal,
            "providerInstanceId": self.provider,
            "modelSelection": self._model,
            "providerThreadId": self.provider_thread_id,
            "rootNodeId": self.node_id,
            **dict.fromkeys(("userMessageId", "activeAttemptId")),
            "status": status,
            "requestedAt": self.now,
            "startedAt": None,
            "completedAt": None,
        }
        return self.event("run.created", run | fields)

    def attempt(self, ordinal: int) -> Event:
        attempt = {
            "id": f"attempt:{self.run_id}:{ordinal}",
            "runId": self.run_id,
            "attemptOrdinal": ordinal,
            "rootNodeId": self.node_id,
            "providerInstanceId": self.provider,
            "providerTurnId": None,
            "providerThreadId": self.provider_thread_id or self.id_of("provider-thread"),
            **self._progress("pending"),
        }
        return self.event("run-attempt.created", attempt)

    def node(self, id: str, kind: str, status: str) -> Event:
        parent = None if id == self.node_id else self.node_id
        links = {"parentNodeId": parent, "rootNodeId": self.node_id or id, "kind": kind}
        provider = {"providerThreadId": self.provider_thread_id, "providerTurnId": None}
        return self.event(
            "node.updated", self.owned(id) | links | provider | self._progress(status)
        )

    def message(self, id: str, role: str, text: str, **fields: Any) -> Event:
        body: Json = {"nodeId": self.node_id, "role": role, "text": text, "attachments": []}
        state = {"streaming": False, **self._times("createdAt", "updatedAt")}
        return self.event("message.updated", BY_USER | self.owned(id) | body | state | fields)

    def item(self, id: str, type: str, status: str = "completed", **fields: Any) -> Event:
        """The store gives it its ordinal."""
        item = {
            **self.owned(id),
            "nodeId": self.node_id,
            "providerThreadId": self.provider_thread_id,
            **dict.fromkeys(("providerTurnId", "nativeItemRef", "parentItemId")),
            "ordinal": 0,
            "title": None,
            **self._progress(status),
            "updatedAt": self.now,
            "type": type,
        }
        return self.event(ITEM, item | fields)

    def prompt(self, message_id: str, text: str, intent: str) -> list[Event]:
        shown: Json = {
            "messageId": message_id,
            "inputIntent": intent,
            "text": text,
            "attachments": [],
        }
        return [
            self.message(message_id, "user", text),
            self.item(f"item:{message_id}", "user_message", **BY_USER, **shown),
        ]

    def provider_thread(self, status: str, **fields: Any) -> Event:
        self.provider_thread_id = self.id_of("provider-thread")
        thread: Json = {
            "id": self.provider_thread_id,
            "driver": self.provider,
            "providerInstanceId": self.provider,
            "providerSessionId": self.id_of("session"),
            "appThreadId": self.thread_id,
            "ownerNodeId": None,
            "status": status,
            "pendingBackgroundTasks": [],
            "updatedAt": self.now,
        }
        return self.event("provider-thread.updated", thread | fields)

    def start_turn(self, ordinal: int, message_id: str, text: str) -> list[Event]:
        """What dispatching a message to an idle thread writes."""
        provider_thread = self.provider_thread("not_loaded")
        run, attempt = self.run(ordinal, "starting", userMessageId=message_id), self.attempt(1)
        run.payload["activeAttemptId"] = attempt.payload["id"]
        scope = {"nodeId": self.node_id, "kind": "root_run", "ordinalWithinParent": 0}
        scope |= {"advancesAppRunCount": True, "createdAt": self.now}
        return [
            *(provider_thread, run, attempt, self.node(str(self.node_id), "root_turn", "pending")),
            self.event("checkpoint-scope.created", self.owned(self.id_of("scope")) | scope),
            *self.prompt(message_id, text, "turn_start"),
        ]

    def id_of(self, name: str) -> str:
        return f"{name}:{self.thread_id}"

    def owned(self, id: str) -> Json:
        return {"id": id, "threadId": self.thread_id, "runId": self.run_id}

    @property
    def _model(self) -> Json:
        return {"instanceId": self.provider, "model": "model-1"}

    def _times(self, *fields: str) -> Json:
        return dict.fromkeys(fields, self.now)

    def _progress(self, status: str) -> Json:
        ended = self.now if status in TERMINAL_ITEM else None
        return {"status": status, "startedAt": self.now, "completedAt": ended}
