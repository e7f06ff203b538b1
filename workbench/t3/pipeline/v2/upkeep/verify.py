"""Are the projections fit to start from? Nothing is replayed, so a wrong value goes unnoticed."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database, Row, Statement
from workbench.t3.pipeline.v2.read.timeline import fork_source
from workbench.t3.pipeline.v2.store import entities as e
from workbench.t3.pipeline.v2.store.entity import Entity
from workbench.t3.pipeline.v2.store.indexes import IS_CREATION
from workbench.t3.pipeline.v2.store.schema import SCHEMA_VERSION, bindings, progress
from workbench.t3.pipeline.v2.store.sequences import high_water

_PROGRESS = Statement(
    f"""SELECT schema_version, last_sequence FROM {progress.name}
    WHERE projection_name = 'thread-projections'"""
)
_CREATED = f"SELECT stream_id FROM {log.events.name} WHERE {IS_CREATION}"
_PROJECTED = f"SELECT thread_id FROM {e.THREADS.name}"
_MISSING = Statement(f"{_CREATED} EXCEPT {_PROJECTED}")
_UNEXPECTED = Statement(f"{_PROJECTED} EXCEPT {_CREATED}")
# The threads whose projections hold a row, where that is not just the row's own thread.
_READERS = {
    e.SESSIONS: f"SELECT thread_id FROM {bindings.name} WHERE provider_session_id = :id",
    e.TRANSFERS: f"""SELECT source_thread_id FROM {e.TRANSFERS.name} WHERE rowid = :sequence
        UNION SELECT target_thread_id FROM {e.TRANSFERS.name} WHERE rowid = :sequence""",
    e.PROVIDER_THREADS: f"""SELECT thread_id FROM {e.PROVIDER_THREADS.name} WHERE rowid = :sequence
        UNION SELECT thread_id FROM {e.SUBAGENTS.name} WHERE provider_thread_id = :id
        UNION SELECT thread_id FROM {e.NODES.name} WHERE node_id = (
            SELECT owner_node_id FROM {e.PROVIDER_THREADS.name} WHERE rowid = :sequence)""",
}
_PAGES = {
    # As bytes, so that text which is not UTF-8 fails alone and not with its whole page.
    entity: Statement(
        f"""SELECT rowid AS sequence, {entity.key} AS id, CAST(payload_json AS BLOB) AS payload_json
        FROM {entity.name} WHERE rowid > :after ORDER BY rowid LIMIT {log.PAGE_ROWS}"""
    )
    for entity in e.ENTITIES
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
            threads.update([row["id"]] if entity is e.THREADS else ())
            try:
                payload = entity.decode(json.loads(row["payload_json"].decode()))
            except (ValueError, RecursionError):
                marked.update(_readers(db, entity, row))
                continue
            if entity is e.THREADS and (source := fork_source(payload)):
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
