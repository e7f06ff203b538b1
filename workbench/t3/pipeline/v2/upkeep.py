"""What start-up does to the store: import, verify, rebuild and compaction."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from workbench.t3.pipeline.clock import timestamp
from workbench.t3.pipeline.store import log, receipts
from workbench.t3.pipeline.store.database import Database, Row, Statement, select_by, upsert
from workbench.t3.pipeline.store.event import Event, payload_field
from workbench.t3.pipeline.transport.javascript import Json, stringify
from workbench.t3.pipeline.v1 import tables as v1_tables
from workbench.t3.pipeline.v2 import sequences, tables
from workbench.t3.pipeline.v2.author import Author
from workbench.t3.pipeline.v2.events import AMENDMENTS, ITEM, decode
from workbench.t3.pipeline.v2.sequences import high_water
from workbench.t3.pipeline.v2.tables import (
    IS_CREATION,
    IS_V2,
    SCHEMA_VERSION,
    THREADS,
    Entity,
    bindings,
    imports,
    progress,
)
from workbench.t3.pipeline.v2.timeline import fork_source
from workbench.t3.pipeline.v2.writer import (
    GET_THREAD,
    RESERVE_POSITION,
    RESTORE_POSITION,
    Projector,
    Store,
    note_progress,
    stored_position,
)

# Importing v1 threads: enough for the sidebar at start-up, and each transcript later.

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
    FROM {v1_tables.threads.name} WHERE NOT EXISTS (
        SELECT 1 FROM {log.events.name} WHERE {IS_CREATION} AND stream_id = thread_id)
    ORDER BY created_at, thread_id"""
)
_RANKED = Statement(
    f"""SELECT message_id, role FROM {v1_tables.messages.name}
    WHERE thread_id = :thread_id AND role IN ('user', 'assistant')
    ORDER BY created_at, message_id"""
)
_MESSAGE = select_by(v1_tables.messages, "message_id")
_WRITTEN = Statement(f"SELECT 1 FROM {log.events.name} WHERE event_id = :id")
_IS_PENDING = Statement(f"""SELECT thread_id FROM {imports.name}
    WHERE transcript_imported_at IS NULL AND thread_id = :thread_id""")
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
    store.db.run(RESERVE_POSITION, stored_position(item))
    return [
        replace(event, event_id=f"{_PREFIX}{name}:{message_id}", occurred_at=at)
        for name, event in (("message", message), (ITEM, item))
    ]


# Are the projections fit to start from? Nothing is replayed, so a wrong value goes unnoticed.

_PROGRESS = Statement(
    f"""SELECT schema_version, last_sequence FROM {progress.name}
    WHERE projection_name = 'thread-projections'"""
)
_CREATED = f"SELECT stream_id FROM {log.events.name} WHERE {IS_CREATION}"
_PROJECTED = f"SELECT thread_id FROM {tables.THREADS.name}"
_MISSING = Statement(f"{_CREATED} EXCEPT {_PROJECTED}")
_UNEXPECTED = Statement(f"{_PROJECTED} EXCEPT {_CREATED}")
# The threads whose projections hold a row, where that is not just the row's own thread.
_READERS = {
    tables.SESSIONS: f"SELECT thread_id FROM {bindings.name} WHERE provider_session_id = :id",
    tables.TRANSFERS: f"""SELECT source_thread_id FROM {tables.TRANSFERS.name}
        WHERE rowid = :sequence
        UNION SELECT target_thread_id FROM {tables.TRANSFERS.name} WHERE rowid = :sequence""",
    tables.PROVIDER_THREADS: f"""SELECT thread_id FROM {tables.PROVIDER_THREADS.name}
        WHERE rowid = :sequence
        UNION SELECT thread_id FROM {tables.SUBAGENTS.name} WHERE provider_thread_id = :id
        UNION SELECT thread_id FROM {tables.NODES.name} WHERE node_id = (
            SELECT owner_node_id FROM {tables.PROVIDER_THREADS.name} WHERE rowid = :sequence)""",
}
_PAGES = {
    # As bytes, so that text which is not UTF-8 fails alone and not with its whole page.
    entity: Statement(
        f"""SELECT rowid AS sequence, {entity.key} AS id, CAST(payload_json AS BLOB) AS payload_json
        FROM {entity.name} WHERE rowid > :after ORDER BY rowid LIMIT {log.PAGE_ROWS}"""
    )
    for entity in tables.ENTITIES
}


@dataclass(frozen=True)
class Verification:
    schema_version: int
    expected_sequence: int
    projection_sequence: int
    missing: list[str]
    unexpected: list[str]
    unreadable: list[str]

    @property
    def valid(self) -> bool:
        current = self.projection_sequence == self.expected_sequence
        faults = self.missing or self.unexpected or self.unreadable
        return self.schema_version == SCHEMA_VERSION and current and not faults


def unreadable(db: Database) -> list[str]:
    """Decode each row once, a page at a time. A fork is unreadable if its source is."""
    threads: set[str] = set()
    marked: set[str] = set()
    forks_of = defaultdict(list)
    for entity, page in _PAGES.items():
        for row in log.read_rows(db, page):
            threads.update([row["id"]] if entity is tables.THREADS else ())
            try:
                payload = entity.decode(json.loads(row["payload_json"].decode()))
            except (ValueError, RecursionError):
                marked.update(_readers(db, entity, row))
                continue
            if entity is tables.THREADS and (source := fork_source(payload)):
                forks_of[source["threadId"]].append(row["id"])
    pending = [*marked, *(forks_of.keys() - threads)]
    while pending:
        forks = forks_of.pop(pending.pop(), [])
        marked.update(forks)
        pending += forks
    return sorted(marked & threads)


def projected_through(db: Database) -> tuple[int, int]:
    """The schema version of the projections, and the last sequence in them."""
    return db.run(_PROGRESS).fetchone() or (0, 0)


def verify(db: Database, find: Callable[[Database], list[str]] = unreadable) -> Verification:
    with db.transaction():
        version, sequence = projected_through(db)
        missing, unexpected = (sorted(i for (i,) in db.run(q)) for q in (_MISSING, _UNEXPECTED))
        return Verification(version, high_water(db), sequence, missing, unexpected, find(db))


def _readers(db: Database, entity: Entity, row: Row) -> Iterator[str]:
    own = f"SELECT thread_id FROM {entity.name} WHERE rowid = :sequence"
    return (thread_id for (thread_id,) in db.run(Statement(_READERS.get(entity, own)), row))


# Projections made afresh from the log, in one transaction and a page at a time.

_EMPTY = [Statement(table.delete()) for table in (*tables.READ_TABLES, tables.positions)]


def rebuild(db: Database, at: str, reached: Callable[[int], object] = int) -> None:
    """A failure, or a kill, leaves the old projections whole."""
    with db.transaction():
        through = sequences.high_water(db)
        rebuild_from(db, sequences.read_rows(db, through=through), reached)
        note_progress(db, through, at)


def rebuild_from(db: Database, rows: Iterable[Row], reached: Callable[[int], object] = int) -> None:
    for statement in _EMPTY:
        db.run(statement)
    page = _Page(db)
    for row in rows:
        page.add(row)
        if page.events == log.PAGE_ROWS or page.size >= log.PAGE_BYTES:
            page.write()
            page = _Page(db)
            reached(row["sequence"])
    page.write()


class _Page(Projector):
    """Only an entity's last state within the page is written, in order of first appearance."""

    def __init__(self, db: Database) -> None:
        super().__init__(db)
        self.events = self.size = 0
        self._latest: defaultdict[Entity, dict[str, tuple[Json, str | None, str]]] = defaultdict(
            dict
        )
        self._positions: list[Row] = []
        self._stored_text: str | None = None

    def add(self, row: Row) -> None:
        payload = json.loads(row["payload_json"])
        event = decode(log.from_row(row, payload, {}))
        self._stored_text = row["payload_json"] if event.payload is payload else None
        self.apply(event)
        if event.type == ITEM:
            self._positions.append(stored_position(event))
        self.events += 1
        self.size += len(row["payload_json"])

    def amend(self, event: Event) -> None:
        self.write()  # it reads the stored record
        super().amend(event)

    def put(self, entity: Entity, payload: Json, thread_id: str) -> None:
        latest, text = self._latest[entity], self._stored_text
        earlier = latest.get(payload["id"])
        if entity.sticky and earlier and entity.sticky in earlier[0].keys() - payload.keys():
            payload, text = payload | {entity.sticky: earlier[0][entity.sticky]}, None
        latest[payload["id"]] = payload, text, thread_id

    def change_thread(self, thread_id: str, changes: Json) -> None:
        threads = self._latest[THREADS]
        if thread_id in threads:
            threads[thread_id] = threads[thread_id][0] | changes, None, thread_id
        elif stored := self.db.value(GET_THREAD, {"thread_id": thread_id}):
            threads[thread_id] = json.loads(stored) | changes, None, thread_id

    def write(self) -> None:
        for entity, latest in self._latest.items():
            rows = (
                entity.row(payload, text or stringify(payload), thread_id)
                for payload, text, thread_id in latest.values()
            )
            self.db.run_many(entity.put, rows)
        self.db.run_many(RESTORE_POSITION, self._positions)
        self._latest.clear()
        self._positions.clear()


# Deleting the events that a later one, or an import, has made needless. Item events all stay.

_BATCH = 2000
_EVENTS = log.events.name
_IMPORTED = f"(SELECT thread_id FROM {imports.name} WHERE transcript_imported_at IS NOT NULL)"

_NEEDLESS = Statement(
    f"""SELECT sequence FROM (
        SELECT sequence, max(sequence) OVER (PARTITION BY stream_id) AS newest FROM {_EVENTS}
        WHERE {IS_V2} AND event_type LIKE 'thread.%'
            AND event_type NOT IN {("thread.created", *AMENDMENTS)}
        UNION ALL
        SELECT sequence, max(sequence) OVER (PARTITION BY stream_id, event_type, id) FROM (
            SELECT sequence, stream_id, event_type, {payload_field("id")} AS id FROM {_EVENTS}
            WHERE {IS_V2} AND event_type IN ('message.updated', 'node.updated'))
        WHERE id IS NOT NULL
    ) WHERE sequence < newest
    UNION ALL SELECT sequence FROM {_EVENTS}
    WHERE aggregate_kind = 'thread' AND {log.GENERATION} = 1 AND stream_id IN {_IMPORTED}"""
)
_DELETE = Statement(
    f"DELETE FROM {_EVENTS} WHERE sequence IN (SELECT value FROM json_each(:batch))"
)
_DELETE_RECEIPTS = Statement(
    f"""DELETE FROM {receipts.receipts.name} WHERE rowid IN (
        SELECT rowid FROM {receipts.receipts.name} WHERE aggregate_kind = 'thread'
        AND command_type = 'legacy' AND aggregate_id IN {_IMPORTED} LIMIT {_BATCH})"""
)


def compact(db: Database) -> int:
    """How many events went. Each batch commits alone, and the file does not shrink."""
    needless = [sequence for (sequence,) in db.run(_NEEDLESS)]
    for start in range(0, len(needless), _BATCH):
        db.run(_DELETE, {"batch": stringify(needless[start : start + _BATCH])})
    while db.run(_DELETE_RECEIPTS).rowcount:
        pass
    return len(needless)
