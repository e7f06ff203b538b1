"""T3's three projection designs: before its streaming fix, the fix's first commit, and after."""

from itertools import islice

from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.store.rows import upsert
from workbench.t3.pipeline.v1 import tables
from workbench.t3.pipeline.v1.events import decode
from workbench.t3.pipeline.v1.projection import (
    approvals,
    collections,
    cursors,
    projects,
    sessions,
    summary,
    threads,
    turns,
)
from workbench.t3.pipeline.v1.projection.projector import Projectors

# T3 bootstraps with its event store's default read limit, and reports success on reaching it.
BOOTSTRAP_LIMIT = 1000


_BEFORE_THE_FIX: Projectors = {
    "projects": projects.HANDLERS,
    "thread-messages": collections.messages(upsert(tables.messages)),
    "thread-proposed-plans": collections.plans(upsert(tables.plans)),
    "thread-activities": collections.activities(upsert(tables.activities)),
    "thread-sessions": sessions.HANDLERS,
    "thread-turns": turns.HANDLERS,
    "checkpoints": {},
    "pending-approvals": approvals.UNGUARDED,
    "threads": threads.handlers(summary.RESCAN),
}

_FIRST_COMMIT: Projectors = {**_BEFORE_THE_FIX, "threads": threads.handlers(summary.SCOPED)}
_AFTER_THE_FIX: Projectors = {
    "projects": projects.HANDLERS,
    "thread-sessions": sessions.HANDLERS,
    "thread-turns": turns.HANDLERS,
    "thread-messages": collections.messages(upsert(tables.messages, guard=("thread_id", "role"))),
    "thread-proposed-plans": collections.plans(upsert(tables.plans, guard=("thread_id",))),
    "thread-activities": collections.activities(
        upsert(tables.activities, guard=("thread_id", "kind"))
    ),
    "checkpoints": {},
    "pending-approvals": approvals.GUARDED,
    "threads": threads.handlers(summary.SCOPED_AND_GUARDED),
}


class Rescan:
    """Every projector sees every event, in a transaction of its own with its own cursor write.

    Any change to a thread recomputes its whole summary.
    """

    name = "rescan"
    projectors = _BEFORE_THE_FIX

    def attach(self, db: Database) -> None:
        pass

    def detach(self, db: Database) -> None:
        pass

    def project(self, db: Database, event: Event) -> None:
        for projector in self.projectors:
            self._advance(db, projector, event)

    def bootstrap(self, db: Database) -> None:
        """A projector finishes its batch before the next starts, so replay can differ from live."""
        for projector in self.projectors:
            backlog = log.read(db, after=cursors.read(db)[projector])
            for event in islice(backlog, BOOTSTRAP_LIMIT):
                self._advance(db, projector, decode(event))

    def _advance(self, db: Database, projector: str, event: Event) -> None:
        with db.transaction():
            if handler := self.projectors[projector].get(event.type):
                handler(db, event)
            cursors.move(db, projector, event.sequence, event.occurred_at)


class Scoped(Rescan):
    """An event recomputes only the summary fields that it can affect."""

    name = "scoped"
    projectors = _FIRST_COMMIT


class Routed(Scoped):
    """Live events go only to their subscribers, in one transaction with one cursor write."""

    name = "routed"
    projectors = _AFTER_THE_FIX

    def project(self, db: Database, event: Event) -> None:
        with db.transaction():
            cursors.check(db, event.sequence)
            self._notify(db, event)
            cursors.move_all(db, event.sequence, event.occurred_at)

    def _notify(self, db: Database, event: Event) -> None:
        for handlers in self.projectors.values():
            if handler := handlers.get(event.type):
                handler(db, event)


RESCAN, SCOPED, ROUTED = Rescan(), Scoped(), Routed()
