"""T3's three projection designs: before its streaming fix, the fix's first commit, and after."""

from itertools import islice

from sqlalchemy import bindparam, literal_column, select
from sqlalchemy.dialects.sqlite import insert

from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database, Statement, upsert
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v1 import tables
from workbench.t3.pipeline.v1.events import decode
from workbench.t3.pipeline.v1.projectors import (
    GUARDED_APPROVALS,
    GUARDED_SUMMARY,
    PROJECT_HANDLERS,
    RESCAN_SUMMARY,
    SCOPED_SUMMARY,
    SESSION_HANDLERS,
    TURN_HANDLERS,
    UNGUARDED_APPROVALS,
    Projectors,
    activity_handlers,
    message_handlers,
    plan_handlers,
    thread_handlers,
)
from workbench.t3.pipeline.v1.tables import cursors

# Each projector's position in the log.

PROJECTORS = (
    "projects",
    "thread-sessions",
    "thread-turns",
    "thread-messages",
    "thread-proposed-plans",
    "thread-activities",
    "checkpoints",
    "pending-approvals",
    "threads",
)
_NAMES = {projector: f"projection.{projector}" for projector in PROJECTORS}

_READ = Statement(select(cursors.c.projector, cursors.c.last_applied_sequence))
_PUT = upsert(cursors)
_ALL_NINE = insert(cursors).values(
    [
        {
            "projector": literal_column(f"'{name}'"),
            "last_applied_sequence": bindparam("sequence"),
            "updated_at": bindparam("at"),
        }
        for name in _NAMES.values()
    ]
)
_PUT_ALL = Statement(
    _ALL_NINE.on_conflict_do_update(
        index_elements=["projector"],
        set_={name: _ALL_NINE.excluded[name] for name in ("last_applied_sequence", "updated_at")},
    )
)
_STEP_ALL = Statement(f"""UPDATE {cursors.name} SET last_applied_sequence = :sequence,
    updated_at = :at WHERE last_applied_sequence = :sequence - 1
    AND +projector IN {tuple(_NAMES.values())}""")


class CursorError(RuntimeError):
    """A live event does not directly follow what the projectors have applied."""


def read_cursors(db: Database) -> dict[str, int]:
    """A projector without a cursor is at 0. Cursors of unknown projectors are ignored."""
    stored = dict(db.run(_READ))
    return {projector: stored.get(name, 0) for projector, name in _NAMES.items()}


def lowest_cursor(db: Database) -> int:
    return min(read_cursors(db).values())


def check_cursors(db: Database, sequence: int) -> None:
    for projector, position in read_cursors(db).items():
        if position != sequence - 1:
            raise CursorError(f"cannot project event {sequence}: {projector} is at {position}")


def move_cursor(db: Database, projector: str, sequence: int, at: str) -> None:
    row = {"projector": _NAMES[projector], "last_applied_sequence": sequence, "updated_at": at}
    db.run(_PUT, row)


def move_cursors(db: Database, sequence: int, at: str) -> None:
    db.run(_PUT_ALL, {"sequence": sequence, "at": at})


def step_cursors(db: Database, sequence: int, at: str) -> None:
    """`check` and `move_all` in one statement. If it raises, the caller must roll back."""
    moved = db.run(_STEP_ALL, {"sequence": sequence, "at": at}).rowcount
    if moved < len(PROJECTORS):
        if moved:
            raise CursorError(f"cannot project event {sequence}: a projector is out of step")
        check_cursors(db, sequence)  # a new database has no cursor rows yet
        move_cursors(db, sequence, at)


# The designs.

# T3 bootstraps with its event store's default read limit, and reports success on reaching it.
BOOTSTRAP_LIMIT = 1000


_BEFORE_THE_FIX: Projectors = {
    "projects": PROJECT_HANDLERS,
    "thread-messages": message_handlers(upsert(tables.messages)),
    "thread-proposed-plans": plan_handlers(upsert(tables.plans)),
    "thread-activities": activity_handlers(upsert(tables.activities)),
    "thread-sessions": SESSION_HANDLERS,
    "thread-turns": TURN_HANDLERS,
    "checkpoints": {},
    "pending-approvals": UNGUARDED_APPROVALS,
    "threads": thread_handlers(RESCAN_SUMMARY),
}

_FIRST_COMMIT: Projectors = {**_BEFORE_THE_FIX, "threads": thread_handlers(SCOPED_SUMMARY)}
_AFTER_THE_FIX: Projectors = {
    "projects": PROJECT_HANDLERS,
    "thread-sessions": SESSION_HANDLERS,
    "thread-turns": TURN_HANDLERS,
    "thread-messages": message_handlers(upsert(tables.messages, guard=("thread_id", "role"))),
    "thread-proposed-plans": plan_handlers(upsert(tables.plans, guard=("thread_id",))),
    "thread-activities": activity_handlers(upsert(tables.activities, guard=("thread_id", "kind"))),
    "checkpoints": {},
    "pending-approvals": GUARDED_APPROVALS,
    "threads": thread_handlers(GUARDED_SUMMARY),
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
            backlog = log.read(db, after=read_cursors(db)[projector])
            for event in islice(backlog, BOOTSTRAP_LIMIT):
                self._advance(db, projector, decode(event))

    def _advance(self, db: Database, projector: str, event: Event) -> None:
        with db.transaction():
            if handler := self.projectors[projector].get(event.type):
                handler(db, event)
            move_cursor(db, projector, event.sequence, event.occurred_at)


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
            check_cursors(db, event.sequence)
            self._notify(db, event)
            move_cursors(db, event.sequence, event.occurred_at)

    def _notify(self, db: Database, event: Event) -> None:
        for handlers in self.projectors.values():
            if handler := handlers.get(event.type):
                handler(db, event)


RESCAN, SCOPED, ROUTED = Rescan(), Scoped(), Routed()
