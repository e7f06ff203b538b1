"""How sessions and checkpoints move a thread's `latestTurn`."""

from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v1.lifecycle import TURN_ENDINGS
from workbench.t3.pipeline.v1.payloads import Session


def after_session(turn: Json | None, session: Session) -> Json | None:
    if session["status"] == "running" and session["activeTurnId"] is not None:
        running = _continued(turn, session["activeTurnId"], session["updatedAt"])
        return running | {"state": "running", "completedAt": None}
    if turn and turn["state"] == "running" and session["status"] in TURN_ENDINGS:
        ending = TURN_ENDINGS[session["status"]]
        return turn | {"state": ending, "completedAt": session["updatedAt"]}
    return turn


def after_checkpoint(turn: Json | None, session: Session | None, checkpoint: Json) -> Json | None:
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
