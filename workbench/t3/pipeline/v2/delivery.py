"""How a message reaches a thread that may be busy. A server and an older client share the rule."""

from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v2.statuses import ACTIVE_RUN

START = {"type": "start_immediately"}
QUEUE = {"type": "queue_after_active"}
INTENTS = ("auto", "steer", "restart")

_AUTOMATIC = {
    "supportsActiveSteering": "steer",
    "supportsQueuedMessages": "queue",
    "supportsSteeringByInterruptRestart": "restart",
}


def active_run(projection: Json) -> Json | None:
    return next((run for run in reversed(projection["runs"]) if run["status"] in ACTIVE_RUN), None)


def dispatch_mode(intent: str, projection: Json) -> Json:
    if (run := active_run(projection)) is None:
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
