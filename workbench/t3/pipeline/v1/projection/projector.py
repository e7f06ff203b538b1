"""What a projector is, and what a whole projection design must do."""

from collections.abc import Callable, Mapping
from typing import Protocol, runtime_checkable

from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event

Handler = Callable[[Database, Event], None]
Handlers = Mapping[str, Callable[..., None]]  # by event type; each narrows its event's payload
Projectors = Mapping[str, Handlers]  # by projector name, in running order


@runtime_checkable
class Projection(Protocol):
    @property
    def name(self) -> str: ...

    def attach(self, db: Database) -> None:
        """Add any tables or indexes of the design's own to a database that may hold history."""

    def detach(self, db: Database) -> None:
        """Leave T3's tables complete before the database closes."""

    def project(self, db: Database, event: Event) -> None:
        """Apply one stored, decoded event to the tables, and advance the cursors."""

    def bootstrap(self, db: Database) -> None:
        """Advance lagging cursors towards the head of the log. One call may not get there."""
