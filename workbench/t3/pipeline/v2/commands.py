"""The v2 commands that the workbench studies, and their dispatch."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from threading import Lock, RLock
from typing import Annotated, Any, NamedTuple, NotRequired

from workbench.t3.pipeline.clock import NewId, parse_timestamp, random_id, timestamp
from workbench.t3.pipeline.refusals import Rejected
from workbench.t3.pipeline.store import receipts
from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.transport.shapes import Default, Trimmed, record_decoder
from workbench.t3.pipeline.v1.decider import InvalidCommand, require
from workbench.t3.pipeline.v2.author import Author
from workbench.t3.pipeline.v2.sequences import high_water
from workbench.t3.pipeline.v2.statuses import ACTIVE_RUN, UNFINISHED_RUN
from workbench.t3.pipeline.v2.tables import RUNS
from workbench.t3.pipeline.v2.timeline import OWN, get_thread, linked_records, records
from workbench.t3.pipeline.v2.writer import Store

# How a message reaches a thread that may be busy. A server and an older client share the rule.

START = {"type": "start_immediately"}
QUEUE = {"type": "queue_after_active"}
_INTENTS = ("auto", "steer", "restart")

_AUTOMATIC = {
    "supportsActiveSteering": "steer",
    "supportsQueuedMessages": "queue",
    "supportsSteeringByInterruptRestart": "restart",
}


def _active_run(projection: Json) -> Json | None:
    return next((run for run in reversed(projection["runs"]) if run["status"] in ACTIVE_RUN), None)


def dispatch_mode(intent: str, projection: Json) -> Json:
    if (run := _active_run(projection)) is None:
        return START
    if intent == "auto":
        threads = projection["providerThreads"]
        used = {
            t.get("providerSessionId") for t in threads if t["id"] == run.get("providerThreadId")
        }
        session: Json = next(
            (each for each in projection["providerSessions"] if each["id"] in used), {}
        )
        able = (session.get("capabilities") or {}).get("turns") or {}
        intent = next((way for skill, way in _AUTOMATIC.items() if able.get(skill)), "queue")
    return QUEUE if intent == "queue" else {"type": f"{intent}_active", "targetRunId": run["id"]}


# The v2 commands that the workbench studies, and the events that each writes.

_LAST_ORDINAL = Statement(f"SELECT max(ordinal) FROM {RUNS.name} WHERE {OWN}")


class Context(NamedTuple):
    db: Database
    thread: Json
    command: Json
    author: Author

    def live_records(self) -> Json:
        return linked_records(self.db, self.thread["id"], [])

    def select(self, name: str, where: str, **values: object) -> list[Json]:
        return records(
            self.db, name, f"{OWN} AND {where}", {"thread_id": self.thread["id"], **values}
        )

    def change(self, verb: str, **fields: Any) -> list[Event]:
        return [self.author.update(self.thread, f"thread.{verb}", **fields)]


def _send_message(c: Context) -> list[Event]:
    command, author, live = c.command, c.author, c.live_records()
    intent, active = command.get("deliveryIntent"), _active_run(live)
    require(intent in (None, *_INTENTS), "unknown delivery intent")
    mode = dispatch_mode(intent, live) if intent else command["dispatchMode"]
    message = command["messageId"], command["text"]
    if mode not in (START, QUEUE):
        require(active and mode.get("targetRunId") == active["id"], "the target run is not active")
        return _interject(c, live, active or {}, mode.get("type"), message)
    ordinal = (c.db.value(_LAST_ORDINAL, {"thread_id": c.thread["id"]}) or 0) + 1
    if active is None:
        return author.start_turn(ordinal, *message)
    queued = author.run(ordinal, "queued", userMessageId=message[0])
    return [queued, author.message(message[0], "user", message[1])]


def _interject(
    c: Context, live: Json, run: Json, how: object, message: tuple[str, str]
) -> list[Event]:
    author = c.author
    attempts = [each for each in live["attempts"] if each["id"] == run.get("activeAttemptId")]
    running = {t.get("runAttemptId") for t in live["providerTurns"] if t["status"] == "running"}
    require(how in ("steer_active", "restart_active"), "unknown dispatch mode")
    require(attempts and attempts[0]["id"] in running, "the run has no running provider turn")
    author.run_id, author.node_id = run["id"], attempts[0]["rootNodeId"]
    author.provider_thread_id = run.get("providerThreadId")
    if how == "steer_active":
        return author.prompt(*message, "steer")
    again = author.attempt(attempts[0]["attemptOrdinal"] + 1)
    return [
        author.update(attempts[0], "run-attempt.updated", status="superseded"),
        again,
        author.update(run, "run.updated", activeAttemptId=again.payload["id"]),
        *author.prompt(*message, "steer"),
    ]


def select_model(c: Context) -> list[Event]:
    selection = c.command["modelSelection"]
    provider = selection.get("instanceId")
    require(isinstance(provider, str), "the model selection names no provider instance")
    same = provider == c.thread["providerInstanceId"]
    verb = "model-selection-updated" if same else "provider-switched"
    return c.change(verb, modelSelection=selection, providerInstanceId=provider)


def roll_back(c: Context) -> list[Event]:
    """There is no provider to wait for, so the request and its outcome are written together."""
    named = {field: c.command[field] for field in ("scopeId", "checkpointId")}
    found = c.select(
        "checkpoints", "checkpoint_id = :checkpointId AND scope_id = :scopeId", **named
    )
    require(found and found[0]["status"] == "ready", "the checkpoint is not ready")
    require(not _active_run(c.live_records()), "a run is active")
    kept, update = found[0].get("appRunOrdinal") or 0, c.author.update
    stale = c.select("checkpoints", "app_run_ordinal > :kept AND status = 'ready'", kept=kept)
    events = [
        c.author.event("checkpoint.rollback-requested", named | {"requestedAt": c.author.now}),
        *(update(each, "checkpoint.captured", status="stale") for each in stale),
    ]
    for run in c.select("runs", "ordinal > :kept AND status = 'completed'", kept=kept):
        roots = c.select("nodes", "node_id = :root", root=run.get("rootNodeId"))
        events.append(update(run, "run.updated", status="rolled_back"))
        events += [update(root, "node.updated", status="rolled_back") for root in roots]
    return events


def visit(c: Context) -> list[Event]:
    """A stale visit still makes an event, but time never moves back."""
    new, old = parse_timestamp(c.command["visitedAt"]), parse_timestamp(c.thread["lastVisitedAt"])
    require(new, "visitedAt is not a time")
    latest = timestamp(max(filter(None, (new, old))))
    return c.change("visited", lastVisitedAt=latest, updatedAt=c.thread["updatedAt"])


def settle(c: Context) -> list[Event]:
    live = c.live_records()
    require(not c.thread.get("archivedAt"), "the thread is archived")
    require(not any(run["status"] in UNFINISHED_RUN for run in live["runs"]), "a run is unfinished")
    require(all(r["status"] != "pending" for r in live["runtimeRequests"]), "a request is pending")
    return c.change("settled", settledOverride="settled", settledAt=c.author.now)


def auto_settle(c: Context) -> list[Event]:
    require(c.thread["updatedAt"] == c.command["snapshotAt"], "the thread has changed since")
    require(c.thread["settledOverride"] is None, "the thread was settled or unsettled already")
    return settle(c)


def _mark(verb: str, field: str, c: Context) -> list[Event]:
    return c.change(verb, **{field: None if verb.startswith("un") else c.author.now})


_MESSAGE: Json = {
    "messageId": Trimmed,
    "text": str,
    "deliveryIntent": NotRequired[str],
    "dispatchMode": Annotated[Json, Default(START)],
}
COMMANDS: dict[str, tuple[Callable[[Context], list[Event]], Json]] = {
    "message.dispatch": (_send_message, _MESSAGE),
    "thread.model-selection.set": (select_model, {"modelSelection": Json}),
    "provider.switch": (select_model, {"modelSelection": Json}),
    "checkpoint.rollback": (roll_back, {"scopeId": str, "checkpointId": str}),
    "thread.visit": (visit, {"visitedAt": str}),
    "thread.settle": (settle, {}),
    "thread.auto-settle": (auto_settle, {"snapshotAt": str}),
    "thread.archive": (partial(_mark, "archived", "archivedAt"), {}),
    "thread.unarchive": (partial(_mark, "unarchived", "archivedAt"), {}),
    "thread.delete": (partial(_mark, "deleted", "deletedAt"), {}),
}


# Dispatch: commands run one at a time for each thread, and read its state under that lock.

_common = record_decoder({"type": str, "commandId": Trimmed, "threadId": Trimmed})
_DECODERS = {type: record_decoder(hints) for type, (_, hints) in COMMANDS.items()}


class Orchestrator:
    def __init__(self, store: Store, new_id: NewId = random_id) -> None:
        self.store, self.new_id = store, new_id
        self.locks: defaultdict[str, Lock] = defaultdict(Lock)
        self._connection = RLock()  # there is one, so its transactions cannot overlap

    def dispatch(self, payload: object) -> int:
        command = _common(payload)
        if command["type"] not in COMMANDS:
            raise InvalidCommand(f"unknown command type {command['type'][:80]!r}")
        command = _DECODERS[command["type"]](command)
        with self.locks[command["threadId"]]:
            try:
                with self._connection:
                    events = self._decide(command)
            except Rejected as error:
                return self._refuse(command, error)
            starts = any(event.type == "run-attempt.created" for event in events)
            with self._connection:
                return self.store.commit(command, events, ["provider-turn.start"] * starts)

    def _decide(self, command: Json) -> list[Event]:
        thread = get_thread(self.store.db, command["threadId"])
        require(not thread.get("deletedAt"), "the thread is deleted")
        author = Author(thread["id"], self.store.clock, self.new_id, thread["providerInstanceId"])
        author.command_id = command["commandId"]
        return COMMANDS[command["type"]][0](Context(self.store.db, thread, command, author))

    def _refuse(self, command: Json, error: Rejected) -> int:
        """A retry of an accepted command may be refused afresh, and still gets its first answer."""
        db, command_id, thread_id = self.store.db, command["commandId"], command["threadId"]
        with self._connection:
            if receipt := db.one(receipts.GET, {"command_id": command_id}):
                return receipts.answer(receipt)
            at, sequence = timestamp(self.store.clock()), high_water(db, thread_id)
            db.run(
                receipts.PUT,
                receipts.row(command_id, ("thread", thread_id), at, sequence, str(error)),
            )
        raise error
