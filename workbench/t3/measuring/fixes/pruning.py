"""Deleting the v1 threads that a policy picks, with all that is stored about them."""

from collections.abc import Collection
from datetime import datetime, timedelta

from sqlalchemy import delete, func, select

from workbench.t3.pipeline.clock import timestamp
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.receipts import receipts
from workbench.t3.pipeline.v1.tables import TABLES, threads

IDLE_DAYS = 30

# Each table that holds something of a thread, by the column that says whose.
OWNERS = (
    log.events.c.stream_id,
    receipts.c.aggregate_id,
    *(table.c.thread_id for table in TABLES if "thread_id" in table.c),
)


def closed_threads(db: Database) -> list[str]:
    is_closed = threads.c.archived_at.is_not(None) | threads.c.deleted_at.is_not(None)
    return list(db.connection.scalars(select(threads.c.thread_id).where(is_closed)))


def idle_threads(db: Database) -> list[str]:
    """Age counts back from the log's newest event, so the answer is the same on any day."""
    stream, last = log.events.c.stream_id, func.max(log.events.c.occurred_at)
    newest = datetime.fromisoformat(db.connection.scalars(select(last)).one())
    each_thread = select(stream).where(log.events.c.aggregate_kind == "thread").group_by(stream)
    idle = each_thread.having(last <= timestamp(newest - timedelta(days=IDLE_DAYS)))
    return list(db.connection.scalars(idle))


def prune(db: Database, thread_ids: Collection[str]) -> None:
    with db.transaction():
        for owner in OWNERS:
            db.connection.execute(delete(owner.table).where(owner.in_(thread_ids)))
