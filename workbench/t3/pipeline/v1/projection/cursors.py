"""Each projector's position in the log."""

from sqlalchemy import bindparam, literal_column, select
from sqlalchemy.dialects.sqlite import insert

from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.store.rows import upsert
from workbench.t3.pipeline.v1.tables import cursors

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


def read(db: Database) -> dict[str, int]:
    """A projector without a cursor is at 0. Cursors of unknown projectors are ignored."""
    stored = dict(db.run(_READ))
    return {projector: stored.get(name, 0) for projector, name in _NAMES.items()}


def lowest(db: Database) -> int:
    return min(read(db).values())


def check(db: Database, sequence: int) -> None:
    for projector, position in read(db).items():
        if position != sequence - 1:
            raise CursorError(f"cannot project event {sequence}: {projector} is at {position}")


def move(db: Database, projector: str, sequence: int, at: str) -> None:
    row = {"projector": _NAMES[projector], "last_applied_sequence": sequence, "updated_at": at}
    db.run(_PUT, row)


def move_all(db: Database, sequence: int, at: str) -> None:
    db.run(_PUT_ALL, {"sequence": sequence, "at": at})


def step_all(db: Database, sequence: int, at: str) -> None:
    """`check` and `move_all` in one statement. If it raises, the caller must roll back."""
    moved = db.run(_STEP_ALL, {"sequence": sequence, "at": at}).rowcount
    if moved < len(PROJECTORS):
        if moved:
            raise CursorError(f"cannot project event {sequence}: a projector is out of step")
        check(db, sequence)  # a new database has no cursor rows yet
        move_all(db, sequence, at)
