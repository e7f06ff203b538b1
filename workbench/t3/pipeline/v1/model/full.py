"""The full model keeps whole threads, up to a cap on each collection, until the server restarts."""

from bisect import bisect, insort
from operator import itemgetter
from typing import Any

from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v1 import lifecycle
from workbench.t3.pipeline.v1.events import thread_of
from workbench.t3.pipeline.v1.model import latest_turn
from workbench.t3.pipeline.v1.model.state import CommandModel, find, is_reserved, upserted
from workbench.t3.pipeline.v1.payloads import Activity, MessageSent, Plan, Session
from workbench.t3.pipeline.v1.requests import QUESTION, is_async_question, text_field

MAX_MESSAGES, MAX_ACTIVITIES, MAX_CHECKPOINTS, MAX_PLANS = 2000, 500, 500, 200

_UNSET_THREAD_FIELDS = (
    *("latestTurn", "archivedAt", "settledOverride", "settledAt", "snoozedUntil", "snoozedAt"),
    *("pinnedAt", "pinOrderKey", "titleRegeneration", "deletedAt", "session"),
)
_CHECKPOINT_FIELDS = (
    *("turnId", "checkpointTurnCount", "checkpointRef", "status", "files"),
    *("assistantMessageId", "completedAt"),
)
_AUTO_SETTLE_FIELDS = ("autoSettleDisabledAt", "updatedAt")
_REPLACED_MESSAGE_FIELDS = ("attachments", "turnId", "streaming", "updatedAt")
_OLDEST_FIRST = itemgetter("createdAt", "id")


class Full:
    """Each `on_…` method returns the thread fields that its event changes."""

    name = "full"
    pinned_kinds: tuple[str, ...] = ("worktree-setup",)
    topped_up_roles: tuple[str, ...] = ("user", "assistant")

    def start(self, state: Json, db: Database | None = None) -> tuple[CommandModel, Json]:
        return self, state

    def recall(self, state: Json, command: Json) -> Json:
        return state

    def fold(self, state: Json, event: Event) -> Json:
        state = state | {"snapshotSequence": event.sequence, "updatedAt": event.occurred_at}
        if project := _project_after(state["projects"], event):
            return state | {"projects": upserted(state["projects"], project)}
        if event.type == "thread.created":
            return state | {"threads": upserted(state["threads"], _new_thread(event.payload))}
        if thread := find(state["threads"], thread_of(event)):
            changed = thread | self._changes(thread, event)
            return state | {"threads": upserted(state["threads"], changed)}
        return state

    def _changes(self, thread: Json, event: Event) -> Json:
        payload = event.payload
        match event.type:
            case "thread.message-sent":
                changes = self.on_message(thread, payload)
            case "thread.activity-appended":
                changes = self.on_activity(thread, payload["activity"])
            case "thread.session-set":
                changes = self.on_session(thread, payload["session"])
            case "thread.proposed-plan-upserted":
                changes = self.on_plan(thread, payload["proposedPlan"])
            case "thread.turn-diff-completed":
                held = find(thread["checkpoints"], payload["turnId"], key="turnId")
                if held and held["status"] != "missing" and payload["status"] == "missing":
                    return {}
                checkpoint = {name: payload[name] for name in _CHECKPOINT_FIELDS}
                changes = self.on_checkpoint(thread, checkpoint)
            case "thread.reverted":
                changes = self.on_revert(thread, payload["turnCount"])
            case "thread.auto-settle-set":
                return {key: payload[key] for key in _AUTO_SETTLE_FIELDS if key in payload}
            case other:
                change = lifecycle.THREAD_CHANGES.get(other)
                return change(payload) if change else {}
        return changes | {"updatedAt": event.occurred_at}

    def on_message(self, thread: Json, sent: MessageSent) -> Json:
        message = find(thread["messages"], sent["messageId"]) or {
            "id": sent["messageId"],
            "role": sent["role"],
            "text": "",
            "createdAt": sent["createdAt"],
        }
        so_far = message["text"]
        message = message | {
            "text": so_far + sent["text"] if sent["streaming"] else sent["text"] or so_far,
            **{key: value for key, value in sent.items() if key in _REPLACED_MESSAGE_FIELDS},
        }
        return {"messages": upserted(thread["messages"], message)[-MAX_MESSAGES:]}

    def on_activity(self, thread: Json, activity: Activity) -> Json:
        activity_id = activity["id"]
        activities = [held for held in thread["activities"] if held["id"] != activity_id]
        activities.insert(self.place(activities, activity), activity)
        excess = len(activities) - MAX_ACTIVITIES
        if excess > 0:
            activities[:excess] = [
                old for old in activities[:excess] if self._pins(old, activities)
            ]
        return {"activities": activities}

    def on_session(self, thread: Json, session: Session) -> Json:
        turn = latest_turn.after_session(thread["latestTurn"], session)
        return {"session": session, "latestTurn": turn}

    def on_plan(self, thread: Json, plan: Plan) -> Json:
        plans = sorted(upserted(thread["proposedPlans"], plan), key=_OLDEST_FIRST)
        return {"proposedPlans": plans[-MAX_PLANS:]}

    def on_checkpoint(self, thread: Json, checkpoint: Json) -> Json:
        others = [held for held in thread["checkpoints"] if held["turnId"] != checkpoint["turnId"]]
        insort(others, checkpoint, key=itemgetter("checkpointTurnCount"))
        turn = latest_turn.after_checkpoint(thread["latestTurn"], thread["session"], checkpoint)
        return {"checkpoints": others[-MAX_CHECKPOINTS:], "latestTurn": turn}

    def on_revert(self, thread: Json, count: int) -> Json:
        checkpoints = [
            each for each in thread["checkpoints"] if each["checkpointTurnCount"] <= count
        ]
        turns = {checkpoint["turnId"] for checkpoint in checkpoints}
        last = latest_turn.after_checkpoint(None, None, checkpoints[-1]) if checkpoints else None
        return {
            "checkpoints": checkpoints,
            "latestTurn": last,
            "messages": self._surviving_messages(thread["messages"], turns, count),
            **{
                key: [each for each in thread[key] if each["turnId"] in turns or not each["turnId"]]
                for key in ("activities", "proposedPlans")
            },
        }

    def place(self, activities: list[Activity], activity: Activity) -> int:
        return bisect(activities, self.activity_order(activity), key=self.activity_order)

    def activity_order(self, activity: Activity) -> tuple[Any, ...]:
        """Unsequenced activities come first, however late they happened."""
        sequence = activity.get("sequence")
        return sequence is not None, sequence or 0, activity["createdAt"], activity["id"]

    def _pins(self, activity: Activity, activities: list[Activity]) -> bool:
        """An async question outlives the cap until resolved. A stale failure does not count."""
        if not is_async_question(activity):
            return activity["kind"] in self.pinned_kinds
        request_id = text_field(activity["payload"], "requestId")
        for later in reversed(activities):
            supersedes = later["kind"] == QUESTION.resolved or is_async_question(later)
            if supersedes and text_field(later["payload"], "requestId") == request_id:
                return later is activity and request_id is not None
        return False

    def _surviving_messages(self, messages: list[Json], turns: set[str], count: int) -> list[Json]:
        kept = {
            message["id"]
            for message in messages
            if message["role"] == "system"
            or is_reserved(message["id"])
            or message["turnId"] in turns
        }
        for role in self.topped_up_roles:
            own = [
                each for each in messages if each["role"] == role and not is_reserved(each["id"])
            ]
            spare = sorted((each for each in own if each["turnId"] is None), key=_OLDEST_FIRST)
            shortfall = count - sum(each["id"] in kept for each in own)
            kept.update(each["id"] for each in spare[: max(shortfall, 0)])
        return [message for message in messages if message["id"] in kept]


def _project_after(projects: list[Json], event: Event) -> Json | None:
    payload = event.payload
    if event.type == "project.created":
        fields = {name: payload.get(name) for name in lifecycle.NEW_PROJECT_FIELDS}
        return {"id": payload["projectId"], **fields}
    if (change := lifecycle.PROJECT_CHANGES.get(event.type)) is None:
        return None
    project = find(projects, payload["projectId"])
    return project and project | change(payload)


def _new_thread(payload: Json) -> Json:
    return {
        "id": payload["threadId"],
        **{name: payload[name] for name in lifecycle.NEW_THREAD_FIELDS},
        **dict.fromkeys(_UNSET_THREAD_FIELDS),
        **{name: [] for name in ("messages", "proposedPlans", "activities", "checkpoints")},
    }
