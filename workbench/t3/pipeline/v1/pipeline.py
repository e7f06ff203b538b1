"""An event log with its projections: the write path of a v1 server."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Self, TypeVar

from sqlalchemy import Engine, select

from workbench.t3.pipeline.store import log, receipts
from workbench.t3.pipeline.store.database import Database, create_schema
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v1 import streams, tables
from workbench.t3.pipeline.v1.events import decode
from workbench.t3.pipeline.v1.projection import (
    ROUTED,
    CursorError,
    Routed,
    check_cursors,
    lowest_cursor,
    move_cursors,
)
from workbench.t3.pipeline.v1.projectors import Projection

T = TypeVar("T")

_EVENTS_PER_COMMIT = 500


class Pipeline:
    def __init__(self, path: Path, projection: Projection = ROUTED, *, durable: bool = False):
        self.db = Database.open(path, durable=durable)
        self.projection = projection
        create_schema(
            self.db,
            (log.events, receipts.receipts, *tables.TABLES),
            (*log.INDEXES, *receipts.INDEXES, *tables.INDEXES),
        )
        streams.end_all(self.db)
        projection.attach(self.db)

    @property
    def engine(self) -> Engine:
        return self.db.engine

    def thread_ids(self) -> list[str]:
        oldest_first = select(tables.threads.c.thread_id).order_by(tables.threads.c.created_at)
        return list(self.db.connection.scalars(oldest_first))

    def apply(self, event: Event) -> Event:
        """Append and project one event, or change nothing. Returns it as stored and decoded."""
        with self.db.transaction():
            return self.record(event)

    def record(self, event: Event) -> Event:
        """Like `apply`, inside the caller's transaction."""
        stored = decode(event, log.append(self.db, event))
        self.projection.project(self.db, stored)
        return stored

    def load(self, events: Iterable[Event]) -> None:
        """Apply events as if live, many to a commit, stepping the cursors over any gap."""
        position = lowest_cursor(self.db)
        for batch in batches(events):
            with self.db.transaction():
                for event in batch:
                    if event.sequence > position + 1:
                        move_cursors(self.db, event.sequence - 1, event.occurred_at)
                    position = self.record(event).sequence

    def append(self, events: Iterable[Event]) -> None:
        """Store events without projecting them, which leaves a backlog for `catch_up`."""
        for batch in batches(events):
            with self.db.transaction():
                log.append_all(self.db, batch)

    def catch_up(self) -> Iterator[int]:
        """Repeat bootstrap until no cursor lags, yielding the lowest one after each round."""
        position, head = lowest_cursor(self.db), log.v1_head(self.db)
        while position < head:
            self.projection.bootstrap(self.db)
            before, position = position, lowest_cursor(self.db)
            if position <= before:
                raise CursorError(f"bootstrap is stuck at event {position} of {head}")
            yield position

    def close(self) -> None:
        with self.db:
            self.projection.detach(self.db)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def batches(events: Iterable[T]) -> Iterator[Iterator[T]]:
    """Lazy batches: a list of 500 events could be gigabytes."""
    remaining = iter(events)
    for first in remaining:
        yield chain([first], islice(remaining, _EVENTS_PER_COMMIT - 1))


def build_history(path: Path, events: Iterable[Event]) -> None:
    """A history that nobody measures, as `routed` leaves it: `rescan` takes quadratic time."""
    with Pipeline(path, projection := _InBulk()) as pipeline:
        pipeline.load(events)
        projection.move_cursors(pipeline.db)


class _InBulk(Routed):
    """No savepoint and no cursor writes for each event, which would take as long as the rest."""

    _last: Event | None = None

    def project(self, db: Database, event: Event) -> None:
        if self._last is None or event.sequence <= self._last.sequence:
            self.move_cursors(db)
            check_cursors(db, event.sequence)
        self._notify(db, event)
        self._last = event

    def move_cursors(self, db: Database) -> None:
        if self._last:
            move_cursors(db, self._last.sequence, self._last.occurred_at)
