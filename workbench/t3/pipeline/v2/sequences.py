"""High-waters and catch-up reads, each forced onto the partial index that suits it."""

from collections.abc import Iterator
from functools import cache

from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database, Row, Statement
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v2.events import decode
from workbench.t3.pipeline.v2.tables import APPLICATION_INDEX, IS_APPLICATION, IS_V2, THREAD_INDEX

_END_OF_TIME = 2**62
_statement = cache(Statement)


def _events(db: Database, thread_id: str | None, kinds: str = IS_V2) -> str:
    """A filter that is not used is left out: `? IS NULL OR …` would hide the index."""
    if thread_id is not None:
        index, where = THREAD_INDEX, f"{IS_V2} AND stream_id = :thread_id"
    else:
        index, where = APPLICATION_INDEX, " AND ".join(dict.fromkeys((IS_APPLICATION, kinds)))
    # A file from before those indexes is read without them.
    forced = f"INDEXED BY {index}" if db.has_index(index) else ""
    return f"FROM {log.events.name} {forced} WHERE {where}"


def high_water(db: Database, thread_id: str | None = None, kinds: str = IS_V2) -> int:
    """Of one thread's v2 events, or of all."""
    newest = _statement(f"SELECT max(sequence) {_events(db, thread_id, kinds)}")
    return int(db.value(newest, {"thread_id": thread_id}) or 0)


def application_high_water(db: Database) -> int:
    return high_water(db, kinds=IS_APPLICATION)


def read_rows(
    db: Database,
    after: int = 0,
    through: int = _END_OF_TIME,
    *,
    thread_id: str | None = None,
    command_id: str | None = None,
    kinds: str = IS_V2,
) -> Iterator[Row]:
    rows = _events(db, thread_id, kinds)
    if command_id is not None:
        thread = "" if thread_id is None else "AND stream_id = :thread_id"
        rows = f"""FROM {log.events.name} INDEXED BY idx_orch_events_command_id
            WHERE command_id = :command_id AND {kinds} {thread}"""
    page = _statement(
        f"""SELECT * {rows} AND sequence > :after AND sequence <= :through
        ORDER BY sequence LIMIT {log.PAGE_ROWS}"""
    )
    filters = {"through": through, "thread_id": thread_id, "command_id": command_id}
    return log.read_rows(db, page, after, **filters)


def read_thread(db: Database, thread_id: str, after: int = 0) -> Iterator[Event]:
    return (decode(log.parsed(row)) for row in read_rows(db, after, thread_id=thread_id))


def weigh(db: Database, thread_id: str | None, after: int, most: int) -> tuple[int, int, bool]:
    """Of up to `most` events after a sequence: their number, their stored bytes, and whether one
    creates a thread. Nothing is decoded. Without a thread, they are application events."""
    weighing = _statement(
        f"""SELECT count(*), total(size), total(event_type = 'thread.created') FROM (
            SELECT length(CAST(payload_json AS BLOB)) AS size, event_type
            {_events(db, thread_id, IS_APPLICATION)} AND sequence > :after
            ORDER BY sequence LIMIT :most)"""
    )
    values = {"thread_id": thread_id, "after": after, "most": most}
    count, size, creations = db.run(weighing, values).fetchone()
    return count, int(size), bool(creations)
