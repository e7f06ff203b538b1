"""Which rows survive a revert to a turn count."""

from workbench.t3.pipeline.store.database import Database, Row
from workbench.t3.pipeline.v1 import queries
from workbench.t3.pipeline.v1.payloads import Reverted


def kept_turns(db: Database, revert: Reverted) -> list[Row]:
    return [
        turn
        for turn in db.all(queries.TURNS, {"thread_id": revert["threadId"]})
        if turn["turn_id"] is not None
        and turn["checkpoint_turn_count"] is not None
        and turn["checkpoint_turn_count"] <= revert["turnCount"]
    ]


def on_kept_turns(rows: list[Row], turns: list[Row], turn_count: int) -> list[Row]:
    kept = {None, *(turn["turn_id"] for turn in turns)}
    return [row for row in rows if row["turn_id"] in kept]


def kept_messages(messages: list[Row], turns: list[Row], turn_count: int) -> list[Row]:
    """Messages tied to a kept turn; then each role is topped up with its oldest turnless ones."""
    turn_ids = {turn["turn_id"] for turn in turns}
    named = {
        turn[link] for turn in turns for link in ("pending_message_id", "assistant_message_id")
    }
    kept = {
        row["message_id"]
        for row in messages
        if row["role"] == "system" or row["turn_id"] in turn_ids or row["message_id"] in named
    }
    for role in ("user", "assistant"):
        own = [row for row in messages if row["role"] == role]
        spare = [row for row in own if row["message_id"] not in kept and row["turn_id"] is None]
        shortfall = turn_count - sum(row["message_id"] in kept for row in own)
        kept.update(row["message_id"] for row in spare[: max(shortfall, 0)])
    return [row for row in messages if row["message_id"] in kept]
