"""What our Python model makes of the very events that the real server stored."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from workbench.probes.sql import record_sql
from workbench.probes.sql_trace import SqlTrace
from workbench.probes.wire import bytes_by_field
from workbench.t3.files.database import event_of
from workbench.t3.measuring.readings import KNOWN_KEYS, WHAT_T3_SENDS, body_for_a_client, is_scan
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json, encode
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.variants import PROJECTIONS
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.server.thread import Thread
from workbench.t3.server.window import Window

_MOST_EVENTS = 20_000
_RESCANS, _PROJECTORS = 3, 9  # for each event. The rest of a server scans less often
_STRETCH = """FROM orchestration_events
    WHERE aggregate_kind = 'thread' AND stream_id = ? AND sequence > ? AND sequence <= ?"""

T = TypeVar("T")


def _closest_design(window: Window) -> str:
    """Which of v1's three projections a server's own statements show it to have."""
    shapes = [call.statement.fingerprint for call in window.trace.calls]
    events = len(window.sequences)
    if sum(map(is_scan, window.trace.calls)) >= _RESCANS * events:
        return "rescan"
    cursor_writes = sum("INTO projection_state" in shape for shape in shapes)
    return "scoped" if cursor_writes >= _PROJECTORS * events else "routed"


class Model:
    def __init__(self, thread: Thread, path: Path, remarks: list[str]) -> None:
        self._remarks = remarks
        self._thread, self._path, self._position = thread, path, 0
        self._is_v2, self._has_failed = thread.dialect.name == "v2", False
        self.design = thread.dialect.name

    def predict(self, window: Window) -> None:
        if not window.sequences:
            if body := self._open():
                # Masked as the server's own are, so that the two sides' fields match.
                names = KNOWN_KEYS if self._thread.server.is_private else None
                fields = bytes_by_field(body, encode, names)
                window.predict("json_bytes", sum(fields.values()), fields)
        elif trace := self._run(window):
            for metric in ("statements", "rows_read", "bytes_read", "vm_steps"):
                window.predict(
                    metric, getattr(trace, metric), trace.causes(metric), design=self.design
                )

    def _run(self, window: Window) -> SqlTrace | None:
        sequences = window.sequences

        def work() -> SqlTrace:
            self._catch_up(sequences.start - 1)
            events = list(self._events_up_to(sequences.stop - 1))
            if self._is_v2:
                with Store(self._path) as store, record_sql(store.db.driver) as trace:
                    for event in events:
                        store.write([event])
                return trace
            self.design = _closest_design(window)
            with (
                Pipeline(self._path, PROJECTIONS[self.design]) as v1,
                record_sql(v1.db.driver) as trace,
            ):
                for event in events:
                    v1.apply(event)
            return trace

        return self._attempt(work)

    def _open(self) -> Json | None:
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
            self._remarks.append(f"The model has no prediction: the thread {why}.")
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
