"""Incidents on the write path: cursor statements, a second writer, and one huge event."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

from workbench.t3.measuring.fixes.checking import require, require_live_tables
from workbench.t3.measuring.readings import traced
from workbench.t3.pipeline.clock import seeded_ids
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import encode
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.projection.projector import Projection
from workbench.t3.workloads.incidents import THREAD
from workbench.t3.workloads.scribe import Scribe

_LOCK_HELD_SECONDS = 1  # long enough that even on a busy machine the second writer meets the lock


def cursor_statements(path: Path, projection: Projection) -> int:
    with Pipeline(path, projection) as pipeline:
        calls = traced(pipeline.db, partial(pipeline.apply, _activity("new"))).calls
        events = list(log.read(pipeline.db))
    require_live_tables(path, events)
    return sum("INTO projection_state" in call.statement.fingerprint for call in calls)


def busy_errors(path: Path, busy_timeout_ms: int) -> int:
    """A second pipeline stores an event while the server's is in the middle of storing one."""
    first, second, has_begun = _activity("server"), _activity("second"), threading.Event()
    with Pipeline(path) as server, Pipeline(path) as other, ThreadPoolExecutor(1) as pool:
        other.db.driver.execute(f"PRAGMA busy_timeout = {busy_timeout_ms}")
        head = log.head(server.db)

        def is_refused() -> bool:
            has_begun.set()
            try:
                other.apply(second)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
                return True
            return False

        with server.db.transaction():
            server.record(first)
            attempt = pool.submit(is_refused)
            has_begun.wait()
            wait([attempt], timeout=_LOCK_HELD_SECONDS)
        accepted = [first] if attempt.result() else [first, second]
        stored = [event.event_id for event in log.read(server.db, head)]
        require(stored == [event.event_id for event in accepted], "an accepted write is not stored")
        events = list(log.read(server.db))
    require_live_tables(path, events)
    return int(attempt.result())


def largest_event(path: Path, _: object) -> int:
    with Database.open(path) as db:
        return max(len(encode(event.payload)) for event in log.read(db))


def _activity(writer: str) -> Event:
    return Scribe(THREAD, new_id=seeded_ids(writer)).activity("tool.completed")
