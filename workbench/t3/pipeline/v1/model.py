"""The command model: what a server keeps in memory so that it can decide without reading SQL."""

from bisect import bisect, insort
from collections import defaultdict
from collections.abc import Mapping
from operator import itemgetter
from typing import Any, Protocol, TypeVar, runtime_checkable

from sqlalchemy import select

from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.v1 import lifecycle
from workbench.t3.pipeline.v1.events import Activity, MessageSent, Plan, Session, thread_of
from workbench.t3.pipeline.v1.lifecycle import TURN_ENDINGS
from workbench.t3.pipeline.v1.projection import lowest_cursor
from workbench.t3.pipeline.v1.requests import (
    OPENING_KINDS,
    QUESTION,
    REQUEST_KINDS,
    RESOLVING_KINDS,
    is_async_question,
    open_requests,
    text_field,
)
from workbench.t3.pipeline.v1.snapshots import (
    IS_LATEST_TURN,
    by_thread,
    plan_object,
    project_object,
    session_object,
    thread_object,
)
from workbench.t3.pipeline.v1.tables import plans, projects, sessions, threads, turns

# The model's state is plain JSON that is never changed in place: a fold returns a new one.

_RESERVED_PREFIX = "import:"  # of the ids of imported messages

Item = TypeVar("Item", bound=Mapping[str, Any])


@runtime_checkable
class CommandModel(Protocol):
    @property
    def name(self) -> str: ...

    def start(self, state: Json, db: Database | None = None) -> tuple["CommandModel", Json]:
        """The model and the state to go on with. A design may keep part of that state in SQL."""

    def recall(self, state: Json, command: Json) -> Json:
        """A state that holds whatever deciding this command reads."""

    def fold(self, state: Json, event: Event) -> Json:
        """The state after one decoded event. The old state must stay as it was."""


def empty_state() -> Json:
    return {"snapshotSequence": 0, "projects": [], "threads": [], "updatedAt": None}


def find(items: list[Item], value: object, key: str = "id") -> Item | None:
    for item in items:
        if item[key] == value:
            return item
    return None


def upserted(items: list[Item], new: Item) -> list[Item]:
    """A copy of the list with `new` in place of the item with its id, or else at the end."""
    wanted, copy = new["id"], items.copy()
    for index, item in enumerate(items):
        if item["id"] == wanted:
            copy[index] = new
            return copy
    return [*items, new]


def is_reserved(message_id: str) -> bool:
    return message_id.startswith(_RESERVED_PREFIX)


# How sessions and checkpoints move a thread's `latestTurn`.


def _turn_after_session(turn: Json | None, session: Session) -> Json | None:
    if session["status"] == "running" and session["activeTurnId"] is not None:
        running = _continued(turn, session["activeTurnId"], session["updatedAt"])
        return running | {"state": "running", "completedAt": None}
    if turn and turn["state"] == "running" and session["status"] in TURN_ENDINGS:
        ending = TURN_ENDINGS[session["status"]]
        return turn | {"state": ending, "completedAt": session["updatedAt"]}
    return turn


def _turn_after_checkpoint(
    turn: Json | None, session: Session | None, checkpoint: Json
) -> Json | None:
    turn_id = checkpoint["turnId"]
    if session and session["status"] == "running" and session["activeTurnId"] == turn_id:
        return turn
    ended = _continued(turn, turn_id, checkpoint["completedAt"])
    by_status = "error" if checkpoint["status"] == "error" else "completed"
    return ended | {
        "state": "interrupted" if ended["state"] == "interrupted" else by_status,
        "completedAt": checkpoint["completedAt"],
        "assistantMessageId": checkpoint["assistantMessageId"],
    }


def _continued(turn: Json | None, turn_id: str, at: str) -> Json:
    known = turn if turn and turn["turnId"] == turn_id else {}
    return {
        "turnId": turn_id,
        "state": known.get("state"),
        "requestedAt": known.get("requestedAt", at),
        "startedAt": known.get("startedAt") or at,
        "completedAt": None,
        "assistantMessageId": known.get("assistantMessageId"),
    }


# The full model keeps whole threads, up to a cap on each collection, until the server restarts.

_MAX_MESSAGES, MAX_ACTIVITIES, _MAX_CHECKPOINTS, _MAX_PLANS = 2000, 500, 500, 200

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
        return {"messages": upserted(thread["messages"], message)[-_MAX_MESSAGES:]}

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
        turn = _turn_after_session(thread["latestTurn"], session)
        return {"session": session, "latestTurn": turn}

    def on_plan(self, thread: Json, plan: Plan) -> Json:
        plans = sorted(upserted(thread["proposedPlans"], plan), key=_OLDEST_FIRST)
        return {"proposedPlans": plans[-_MAX_PLANS:]}

    def on_checkpoint(self, thread: Json, checkpoint: Json) -> Json:
        others = [held for held in thread["checkpoints"] if held["turnId"] != checkpoint["turnId"]]
        insort(others, checkpoint, key=itemgetter("checkpointTurnCount"))
        turn = _turn_after_checkpoint(thread["latestTurn"], thread["session"], checkpoint)
        return {"checkpoints": others[-_MAX_CHECKPOINTS:], "latestTurn": turn}

    def on_revert(self, thread: Json, count: int) -> Json:
        checkpoints = [
            each for each in thread["checkpoints"] if each["checkpointTurnCount"] <= count
        ]
        turns = {checkpoint["turnId"] for checkpoint in checkpoints}
        last = _turn_after_checkpoint(None, None, checkpoints[-1]) if checkpoints else None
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


# The slim model keeps only what the decider reads.


class Slim(Full):
    name = "slim"
    pinned_kinds = ()
    topped_up_roles = ("user",)

    def on_message(self, thread: Json, sent: MessageSent) -> Json:
        if sent["role"] == "user":
            return super().on_message(thread, sent)
        # One empty message is kept so that a thread with only answers does not look unused.
        return {} if thread["messages"] else super().on_message(thread, sent | {"text": ""})

    def on_activity(self, thread: Json, activity: Activity) -> Json:
        if activity["kind"] in REQUEST_KINDS:
            return _without_idle_placeholders(super().on_activity(thread, activity))
        if not open_requests(thread["activities"]):
            return {}
        # A placeholder counts toward the cap, so a request is evicted when the full model's is.
        changes = super().on_activity(thread, activity | {"payload": None})
        displaced_nothing = len(changes["activities"]) > len(thread["activities"])
        return changes if displaced_nothing else _without_idle_placeholders(changes)

    def on_checkpoint(self, thread: Json, checkpoint: Json) -> Json:
        return super().on_checkpoint(thread, checkpoint | {"files": []})

    def on_revert(self, thread: Json, count: int) -> Json:
        return _without_idle_placeholders(super().on_revert(thread, count))


def _without_idle_placeholders(changes: Json) -> Json:
    if open_requests(changes["activities"]):
        return changes
    requests = [each for each in changes["activities"] if each["kind"] in REQUEST_KINDS]
    return changes | {"activities": requests}


# An activity order that is total. Unlike the other designs, it changes decisions on purpose.


class Ordered(Slim):
    """Activities keep the order of the log, but a request always precedes its resolution.

    T3 sorts those without a provider's sequence first, however late they came. So an answer
    without one lands before its question, and the question stays open.
    """

    name = "ordered"

    def place(self, activities: list[Activity], activity: Activity) -> int:
        if activity["kind"] in OPENING_KINDS:
            request_id = text_field(activity["payload"], "requestId")
            for index, held in enumerate(activities):
                resolves = held["kind"] in RESOLVING_KINDS
                if resolves and text_field(held["payload"], "requestId") == request_id:
                    return index
        return len(activities)


# A starting server loads its model from the tables, less messages, activities and checkpoints.

_PROJECTS = Statement(select(projects).order_by(projects.c.created_at, projects.c.project_id))
_THREADS = Statement(select(threads).order_by(threads.c.created_at, threads.c.thread_id))
_PLANS = Statement(select(plans).order_by(plans.c.created_at, plans.c.plan_id))
_SESSIONS = Statement(select(sessions))
_LATEST_TURNS = Statement(select(turns).join(threads, IS_LATEST_TURN))


def load_state(db: Database) -> Json:
    with db.transaction():
        project_rows, thread_rows = db.all(_PROJECTS), db.all(_THREADS)
        session_of, turn_of = by_thread(db.all(_SESSIONS)), by_thread(db.all(_LATEST_TURNS))
        plans_of = defaultdict(list)
        for row in db.all(_PLANS):
            plans_of[row["thread_id"]].append(plan_object(row))
        sequence = lowest_cursor(db)
    return empty_state() | {
        "snapshotSequence": sequence,
        "projects": [
            project_object(row) | {"deletedAt": row["deleted_at"]} for row in project_rows
        ],
        "threads": [
            thread_object(row, turn_of.get(row["thread_id"]))
            | {
                "deletedAt": row["deleted_at"],
                "messages": [],
                "proposedPlans": plans_of[row["thread_id"]],
                "activities": [],
                "checkpoints": [],
                "session": (session := session_of.get(row["thread_id"]))
                and session_object(session),
            }
            for row in thread_rows
        ],
    }
