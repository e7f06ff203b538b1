"""Building a v1 history that nobody measures, with the tables that `routed` would leave."""

from collections.abc import Iterable
from pathlib import Path

from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.projection import cursors
from workbench.t3.pipeline.v1.projection.t3 import Routed


def build_history(path: Path, events: Iterable[Event]) -> None:
    """Always as `routed`: under `rescan`, building a history takes quadratic time."""
    with Pipeline(path, projection := _InBulk()) as pipeline:
        pipeline.load(events)
        projection.move_cursors(pipeline.db)


class _InBulk(Routed):
    """No savepoint and no cursor writes for each event, which would take as long as the rest."""

    _last: Event | None = None

    def project(self, db: Database, event: Event) -> None:
        if self._last is None or event.sequence <= self._last.sequence:
            self.move_cursors(db)
            cursors.check(db, event.sequence)
        self._notify(db, event)
        self._last = event

    def move_cursors(self, db: Database) -> None:
        if self._last:
            cursors.move_all(db, self._last.sequence, self._last.occurred_at)
