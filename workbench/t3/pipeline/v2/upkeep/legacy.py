"""Importing v1 threads: enough for the sidebar at start-up, and each transcript later."""

import json
from dataclasses import replace
from itertools import islice

from workbench.t3.pipeline.clock import timestamp
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Row, Statement
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.store.rows import select_by, upsert
from workbench.t3.pipeline.v1 import tables
from workbench.t3.pipeline.v2.author import Author
from workbench.t3.pipeline.v2.events import ITEM
from workbench.t3.pipeline.v2.store import positions
from workbench.t3.pipeline.v2.store.indexes import IS_CREATION
from workbench.t3.pipeline.v2.store.schema import imports
from workbench.t3.pipeline.v2.store.writer import Store

_PREFIX, _MESSAGES_PER_WRITE = "migration:v1:", 50
_COPIED = {
    "projectId": "project_id",
    "title": "title",
    "branch": "branch",
    "runtimeMode": "runtime_mode",
    "interactionMode": "interaction_mode",
    "worktreePath": "worktree_path",
    "createdAt": "created_at",
    "updatedAt": "updated_at",
    "archivedAt": "archived_at",
    "deletedAt": "deleted_at",
    "settledOverride": "settled_override",
    "settledAt": "settled_at",
}
_UNIMPORTED = Statement(
    f"""SELECT thread_id, model_selection_json, {", ".join(_COPIED.values())}
    FROM {tables.threads.name} WHERE NOT EXISTS (
        SELECT 1 FROM {log.events.name} WHERE {IS_CREATION} AND stream_id = thread_id)
    ORDER BY created_at, thread_id"""
)
_RANKED = Statement(
    f"""SELECT message_id, role FROM {tables.messages.name}
    WHERE thread_id = :thread_id AND role IN ('user', 'assistant')
    ORDER BY created_at, message_id"""
)
_MESSAGE = select_by(tables.messages, "message_id")
_WRITTEN = Statement(f"SELECT 1 FROM {log.events.name} WHERE event_id = :id")
_PENDING = Statement(f"SELECT thread_id FROM {imports.name} WHERE transcript_imported_at IS NULL")
_IS_PENDING = Statement(f"{_PENDING.sql} AND thread_id = :thread_id")
_START = upsert(imports)
_FINISH = Statement(
    f"""UPDATE {imports.name} SET transcript_imported_at = :at, imported_message_count = :count
    WHERE thread_id = :thread_id"""
)


def import_shells(store: Store) -> int:
    """It appends without projecting, so a verify fails next and a rebuild follows."""
    cursor = store.db.run(_UNIMPORTED)
    names = [column[0] for column in cursor.description]
    threads = [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
    for thread in threads:
        with store.db.transaction():
            _import_shell(store, thread)
    return len(threads)


def _import_shell(store: Store, row: Row) -> None:
    db, thread_id = store.db, row["thread_id"]
    fields = {field: row[column] for field, column in _COPIED.items()}
    if model := json.loads(row["model_selection_json"] or "null"):
        fields |= {"modelSelection": model, "providerInstanceId": model.get("instanceId", "codex")}
    created = Author(thread_id, store.clock, str).thread(**fields, historyOrigin="v1_import")
    ranked = list(enumerate(db.run(_RANKED, row), start=1))
    prompts = [each for each in ranked if each[1][1] == "user"]
    previews = dict([*prompts[-1:], *ranked[-1:]])
    for event in (
        replace(created, event_id=f"{_PREFIX}thread:{thread_id}", occurred_at=row["created_at"]),
        *(
            e
            for rank, (message_id, _) in previews.items()
            for e in _message(store, message_id, rank)
        ),
        replace(
            created,
            event_id=f"{_PREFIX}metadata:{thread_id}",
            occurred_at=row["updated_at"],
            type="thread.metadata-updated",
        ),
    ):
        log.append(db, event)
    times = {"source_updated_at": row["updated_at"], "shell_imported_at": timestamp(store.clock())}
    pending = {"transcript_imported_at": None, "imported_message_count": len(previews)}
    db.run(_START, {"thread_id": thread_id, **times, **pending})


def pending_transcripts(store: Store) -> list[str]:
    return [thread_id for (thread_id,) in store.db.run(_PENDING)]


def import_transcript(store: Store, thread_id: str) -> None:
    """Does nothing for a thread that has none waiting. An interrupted import carries on."""
    db, key = store.db, {"thread_id": thread_id}
    if not db.value(_IS_PENDING, key):
        return
    ranked = db.run(_RANKED, key).fetchall()
    remaining = (
        (message_id, rank)
        for rank, (message_id, _) in enumerate(ranked, start=1)
        if not db.value(_WRITTEN, {"id": f"{_PREFIX}message:{message_id}"})
    )
    while batch := list(islice(remaining, _MESSAGES_PER_WRITE)):
        store.write([event for each in batch for event in _message(store, *each)])
    db.run(_FINISH, key | {"at": timestamp(store.clock()), "count": len(ranked)})


def _message(store: Store, message_id: str, rank: int) -> list[Event]:
    """Its two events. Its position is stored first, since the store would put it last."""
    (row,) = store.db.all(_MESSAGE, {"message_id": message_id})
    author, role, at = Author(row["thread_id"], store.clock, str), row["role"], row["updated_at"]
    own = (
        {"inputIntent": "turn_start", "attachments": []} if role == "user" else {"streaming": False}
    )
    shown = {"ordinal": rank, "messageId": message_id, "text": row["text"], **own}
    times = {"startedAt": row["created_at"], "completedAt": at, "updatedAt": at}
    item = author.item(f"{_PREFIX}item:{message_id}", f"{role}_message", **shown, **times)
    message = author.message(
        message_id, role, row["text"], createdAt=row["created_at"], updatedAt=at
    )
    store.db.run(positions.RESERVE, positions.stored_position(item))
    return [
        replace(event, event_id=f"{_PREFIX}{name}:{message_id}", occurred_at=at)
        for name, event in (("message", message), (ITEM, item))
    ]
