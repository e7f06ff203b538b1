"""The lean projection's live path."""

from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v1 import streams
from workbench.t3.pipeline.v1.projection import collections, cursors
from workbench.t3.pipeline.v1.projection.lean import lookups, projectors
from workbench.t3.pipeline.v1.projection.lean.rebuild import rebuild


class Lean:
    """A delta leaves its text in the log, and no event but a revert reads a thread's history."""

    name = "lean"

    def attach(self, db: Database) -> None:
        with db.transaction():
            streams.create(db)
            lookups.create(db)

    def detach(self, db: Database) -> None:
        streams.end_all(db)

    def project(self, db: Database, event: Event) -> None:
        """Runs in the transaction that stored the event, and needs no savepoint of its own."""
        is_delta = streams.is_plain_delta(event)
        if projectors.is_plain_activity(event.type, event.payload):
            collections.write_activity(projectors.PUT_ACTIVITY, db, event)
            touch = {"thread_id": event.payload["threadId"], "at": event.occurred_at}
            db.run(projectors.TOUCH, touch)
        elif not (is_delta and streams.continues(db, event)):
            if projectors.ends_streams(event.type):
                streams.end(db, event.payload["threadId"])
            projectors.project_in_full(db, event)
            if is_delta:
                streams.begin(db, event)
        cursors.step_all(db, event.sequence, event.occurred_at)

    def bootstrap(self, db: Database) -> None:
        streams.end_all(db)
        rebuild(db)
