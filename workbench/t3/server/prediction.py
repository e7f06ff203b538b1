"""What our Python model makes of the very events that the real server stored."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from workbench.probes.sql import record_sql
from workbench.probes.sql_trace import SqlTrace
from workbench.t3.files.database import event_of
from workbench.t3.measuring.readings import WHAT_T3_SENDS, body_for_a_client, is_scan
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.variants import PROJECTIONS
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.server.thread import DELTAS, LiveThread

_MOST_EVENTS = 20_000
_STRETCH = """FROM orchestration_events
    WHERE aggregate_kind = 'thread' AND stream_id = ? AND sequence > ? AND sequence <= ?"""

T = TypeVar("T")


def closest_design(deltas: SqlTrace) -> str:
    """Which of v1's three projections a server's own statements show it to have."""
    if any(map(is_scan, deltas.calls)):
        return "rescan"
    cursor_writes = sum("INTO projection_state" in c.statement.fingerprint for c in deltas.calls)
    return "scoped" if cursor_writes >= 9 * DELTAS else "routed"


class Model:
    def __init__(self, thread: LiveThread, path: Path) -> None:
        self._thread, self._path, self._position = thread, path, 0
        self._is_v2, self._has_failed = thread.dialect.name == "v2", False
        self.design = thread.dialect.name

    def run(self, sequences: range, deltas: SqlTrace) -> SqlTrace | None:
        def work() -> SqlTrace:
            self._catch_up(sequences.start - 1)
            events = list(self._events_up_to(sequences.stop - 1))
            if self._is_v2:
                with Store(self._path) as store, record_sql(store.db.driver) as trace:
                    for event in events:
                        store.write([event])
                return trace
            self.design = closest_design(deltas)
            with (
                Pipeline(self._path, PROJECTIONS[self.design]) as v1,
                record_sql(v1.db.driver) as trace,
            ):
                for event in events:
                    v1.apply(event)
            return trace

        return self._attempt(work)

    def open(self) -> Json | None:
        def work() -> Json:
            self._catch_up(2**62)
            with Database.open(self._path) as db:
                return body_for_a_client(db, self._thread.id, WHAT_T3_SENDS)

        return self._attempt(work)

    def _attempt(self, work: Callable[[], T]) -> T | None:
        """A commit may store events that the model does not know. Its own figures still stand."""
        try:
            return None if self._has_failed else work()
        except Exception as error:  # whose text could quote the log
            self._has_failed = True
            why = (
                "is too long"
                if isinstance(error, OverflowError)
                else "has events that it cannot read"
            )
            self._thread.server.remarks.append(f"The model has no prediction: the thread {why}.")
            return None

    def _catch_up(self, sequence: int) -> None:
        with Store(self._path) if self._is_v2 else Pipeline(self._path) as writer:
            writer.load(self._events_up_to(sequence))

    def _events_up_to(self, last: int) -> Iterator[Event]:
        with closing(Database(self._thread.server.connect)) as db:
            stretch = [self._thread.id, self._position, last]
            if (
                db.driver.execute(f"SELECT count(*) {_STRETCH}", stretch).fetchone()[0]
                > _MOST_EVENTS
            ):
                raise OverflowError
            db.driver.row_factory = sqlite3.Row
            for row in db.driver.execute(f"SELECT * {_STRETCH} ORDER BY sequence", stretch):
                event = event_of(dict(row))
                self._position = event.sequence
                yield replace(event, sequence=0)
