"""Streamed text that is still only in the log.

Appending to a message rewrites its whole row, though the log already holds each delta. So the lean
projection notes which message a thread is streaming, and since when, and writes the row once the
stream ends. Until then a reader adds the missing text from the log.
"""

import json
from collections.abc import Sequence

from workbench.t3.pipeline.store.database import Database, Row, Statement
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json, trim, well_formed
from workbench.t3.pipeline.v1.tables import messages

_TABLE = "lean_streams"
_CREATE = Statement(f"""CREATE TABLE IF NOT EXISTS {_TABLE} (thread_id TEXT PRIMARY KEY,
    message_id TEXT NOT NULL, role TEXT NOT NULL, turn_id TEXT, after_sequence INTEGER NOT NULL)
    WITHOUT ROWID""")
_OPEN = Statement(f"""INSERT INTO {_TABLE} SELECT thread_id, message_id, role, turn_id, :sequence
    FROM {messages.name} WHERE message_id = :messageId AND thread_id = :threadId
    AND role = :role""")
_CONTINUE = Statement(f"""UPDATE projection_threads SET updated_at = :at WHERE thread_id = :threadId
    AND EXISTS (SELECT 1 FROM {_TABLE} WHERE thread_id = :threadId AND message_id = :messageId
    AND role = :role AND turn_id IS :turnId)""")
_GET = Statement(f"SELECT message_id, after_sequence FROM {_TABLE} WHERE thread_id = :thread_id")
_THREADS = Statement(f"SELECT thread_id FROM {_TABLE}")
_CLOSE = Statement(f"DELETE FROM {_TABLE} WHERE thread_id = :thread_id")
_DELTAS = Statement("""SELECT payload_json FROM orchestration_events
    WHERE aggregate_kind = 'thread' AND stream_id = :thread_id AND sequence > :after
    AND sequence <= (SELECT last_applied_sequence FROM projection_state
        WHERE projector = 'projection.thread-messages')
    AND event_type = 'thread.message-sent' ORDER BY sequence""")
_APPEND = Statement(f"""UPDATE {messages.name} SET text = text || :text, updated_at = :updated_at
    WHERE message_id = :message_id""")


def create(db: Database) -> None:
    db.run(_CREATE)


def only_adds_text(message: Json) -> bool:
    return message["streaming"] and message["role"] != "user" and "attachments" not in message


def is_plain_delta(event: Event) -> bool:
    """It must be filed under its own thread, which is where a reader will look for it."""
    return (
        event.type == "thread.message-sent"
        and only_adds_text(event.payload)
        and (event.aggregate_kind, event.aggregate_id) == ("thread", event.payload["threadId"])
    )


def begin(db: Database, delta: Event) -> None:
    """Call after projecting a delta in full. A message that another thread owns is not streamed."""
    db.run(_OPEN, delta.payload | {"sequence": delta.sequence})


def continues(db: Database, delta: Event) -> bool:
    """If the delta belongs to its thread's stream, touch the thread, which is all it needs."""
    return db.run(_CONTINUE, delta.payload | {"at": delta.occurred_at}).rowcount > 0


def end(db: Database, thread_id: str) -> None:
    if stream := _unwritten(db, thread_id):
        append(db, *stream)
        db.run(_CLOSE, {"thread_id": thread_id})


def end_all(db: Database) -> None:
    """On closing, and on opening too, in case the last writer was killed."""
    if db.columns_of(_TABLE):
        with db.transaction():
            for (thread_id,) in db.run(_THREADS).fetchall():
                end(db, thread_id)


def append(db: Database, message_id: str, deltas: Sequence[Json]) -> None:
    if deltas:
        db.run(_APPEND, _addition(deltas) | {"message_id": message_id})


def with_streamed_text(db: Database, thread_id: str, rows: list[Row]) -> list[Row]:
    """A thread's message rows, as they will be once its stream ends."""
    message_id, deltas = (db.columns_of(_TABLE) and _unwritten(db, thread_id)) or ("", [])
    if not deltas:
        return rows
    added = _addition(deltas)
    return [
        row | added | {"text": row["text"] + added["text"]}
        if row["message_id"] == message_id
        else row
        for row in rows
    ]


def _unwritten(db: Database, thread_id: str) -> tuple[str, list[Json]] | None:
    key = {"thread_id": thread_id}
    if (stream := db.run(_GET, key).fetchone()) is None:
        return None
    sent = (json.loads(payload) for (payload,) in db.run(_DELTAS, key | {"after": stream[1]}))
    return stream[0], [each for each in sent if trim(each["threadId"]) == thread_id]


def _addition(deltas: Sequence[Json]) -> Row:
    # Each delta is made well-formed alone, as it is when it is stored alone.
    text = "".join(well_formed(delta["text"]) for delta in deltas)
    return {"text": text, "updated_at": deltas[-1]["updatedAt"]}
