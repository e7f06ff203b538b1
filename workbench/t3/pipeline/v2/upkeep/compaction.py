"""Deleting the events that a later one, or an import, has made needless. Item events all stay."""

from workbench.t3.pipeline.store import log, receipts
from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.store.payload_sql import field
from workbench.t3.pipeline.transport.jsontext import stringify
from workbench.t3.pipeline.v2.amendments import AMENDMENTS
from workbench.t3.pipeline.v2.store.indexes import IS_V2
from workbench.t3.pipeline.v2.store.schema import imports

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
            SELECT sequence, stream_id, event_type, {field("id")} AS id FROM {_EVENTS}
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
