"""Incidents of threads that nobody reads any more, before and after they are pruned."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path

from sqlalchemy import select

from workbench.t3.measuring.fixes.checking import Events, require
from workbench.t3.measuring.fixes.pruning import IDLE_DAYS, OWNERS, prune
from workbench.t3.measuring.readings import stored_bytes_by_type, traced
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.v1.model.boot import load_state

Policy = Callable[[Database], Collection[str]]  # which threads go


def keep_everything(_: Database) -> list[str]:
    return []


def boot_rows(path: Path, policy: Policy) -> int:
    with _pruned(path, policy, _open_threads) as db:
        return traced(db, partial(load_state, db)).rows_read


def stored_bytes(path: Path, policy: Policy) -> int:
    with _pruned(path, policy, _recent_threads) as db:
        return sum(stored_bytes_by_type(db).values())


@contextmanager
def _pruned(path: Path, policy: Policy, needed: Callable[[Events], set[str]]) -> Iterator[Database]:
    """`needed` reads the events, and so is a second opinion on what the policy asks of SQL."""
    with Database.open(path) as db:
        events = [event for event in log.read(db) if event.aggregate_kind == "thread"]
        whole = _rows_by_owner(db)
        prune(db, policy(db))
        left = _rows_by_owner(db)
        require(needed(events) <= left.keys(), "a thread that is in use was pruned")
        require(left.items() <= whole.items(), "a thread was pruned only in part")
        yield db


def _open_threads(events: Events) -> set[str]:
    ids = {event.aggregate_id for event in events}
    for event in events:
        if event.type in ("thread.archived", "thread.deleted"):
            ids.discard(event.aggregate_id)
        elif event.type in ("thread.unarchived", "thread.created"):
            ids.add(event.aggregate_id)
    return ids


def _recent_threads(events: Events) -> set[str]:
    times = [(event.aggregate_id, datetime.fromisoformat(event.occurred_at)) for event in events]
    newest = max(at for _, at in times)
    return {thread_id for thread_id, at in times if (newest - at).days < IDLE_DAYS}


def _rows_by_owner(db: Database) -> dict[str, set[tuple[object, ...]]]:
    rows = defaultdict(set)
    for owner in OWNERS:
        for row in db.connection.execute(select(owner.table)).mappings():
            rows[row[owner.name]].add((owner.table.name, *row.values()))
    return rows
