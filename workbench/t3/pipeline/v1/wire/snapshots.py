"""The bodies of the two snapshot routes, each read in one transaction."""

from sqlalchemy import func, select, text

from workbench.t3.pipeline.refusals import ThreadNotFound
from workbench.t3.pipeline.store.database import Database, Row, Statement
from workbench.t3.pipeline.store.rows import matching
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v1 import queries, streams
from workbench.t3.pipeline.v1.projection import cursors
from workbench.t3.pipeline.v1.tables import activities as activity_rows
from workbench.t3.pipeline.v1.tables import cursors as cursor_rows
from workbench.t3.pipeline.v1.tables import messages, projects, sessions, threads, turns
from workbench.t3.pipeline.v1.wire import objects
from workbench.t3.pipeline.v1.wire.pages import ON_THE_PAGE, WHOLE_THREAD, Page, find_page
from workbench.t3.pipeline.v1.wire.variants import SLIMMED, Pages, Queries, Wire

_NEVER = "1970-01-01T00:00:00.000Z"
_IS_OPEN = threads.c.deleted_at.is_(None) & threads.c.archived_at.is_(None)
IS_LATEST_TURN = (turns.c.thread_id == threads.c.thread_id) & (
    turns.c.turn_id == threads.c.latest_turn_id
)

_CHECKPOINTS = Statement(
    select(turns)
    .where(matching(turns, "thread_id"), turns.c.checkpoint_turn_count.is_not(None))
    .order_by(turns.c.checkpoint_turn_count)
)
_ON_THE_PAGE = text(" ".join(ON_THE_PAGE.split()))
_PAGE_OF_MESSAGES = Statement(
    select(messages).where(_ON_THE_PAGE).order_by(*messages.c["created_at", "message_id"])
)
_PAGE_OF_ACTIVITIES = Statement(
    select(activity_rows)
    .where(_ON_THE_PAGE)
    .order_by(*activity_rows.c["sequence", "created_at", "activity_id"])
)
_PROJECTS = Statement(select(projects).order_by(projects.c.created_at, projects.c.project_id))
_OPEN_THREADS = Statement(
    select(threads)
    .where(_IS_OPEN)
    .order_by(threads.c.project_id, threads.c.created_at, threads.c.thread_id)
)
_OPEN_SESSIONS = Statement(
    select(sessions).join(threads, threads.c.thread_id == sessions.c.thread_id).where(_IS_OPEN)
)
_OPEN_LATEST_TURNS = Statement(select(turns).join(threads, IS_LATEST_TURN).where(_IS_OPEN))
_CURSORS_UPDATED = Statement(select(func.max(cursor_rows.c.updated_at)))


def thread_snapshot(
    db: Database,
    thread_id: str,
    wire: Wire = SLIMMED,
    *,
    turn_limit: int | None = None,
    before_cursor: str | None = None,
) -> Json:
    """The whole thread, unless the caller or the wire has a `turn_limit`."""
    key = {"thread_id": thread_id}
    if turn_limit is None and isinstance(wire, Pages):
        turn_limit = wire.turn_limit
    with db.transaction():
        row = db.one(queries.THREAD, key)
        if row is None or row["deleted_at"] or row["archived_at"]:
            state = "unknown" if row is None else "deleted" if row["deleted_at"] else "archived"
            raise ThreadNotFound(f"thread {thread_id!r} is {state}")
        page = None if turn_limit is None else find_page(db, thread_id, turn_limit, before_cursor)
        latest_turn = db.one(queries.TURN, key | {"turn_id": row["latest_turn_id"]})
        session = db.one(queries.SESSION, key)
        bounds = page.bounds if page else key
        activities = [objects.activity(each) for each in _activities(db, wire, page, bounds)]
        said = db.all(_PAGE_OF_MESSAGES if page else queries.MESSAGES, bounds)
        thread = objects.thread(row, latest_turn) | {
            "deletedAt": None,
            "messages": list(map(objects.message, streams.with_streamed_text(db, thread_id, said))),
            "proposedPlans": [objects.plan(each) for each in db.all(queries.PLANS, key)],
            "activities": wire.snapshot_activities(activities),
            "checkpoints": [objects.checkpoint(each) for each in db.all(_CHECKPOINTS, key)],
            "session": session and objects.session(session),
        }
        sequence = cursors.lowest(db)
        body = {"snapshotSequence": sequence, "thread": thread}
        return body | {"page": page.describe(db, sequence)} if page else body


def _activities(db: Database, wire: Wire, page: Page | None, bounds: Row) -> list[Row]:
    if not isinstance(wire, Queries):
        return db.all(_PAGE_OF_ACTIVITIES if page else queries.ACTIVITIES, bounds)
    rows = db.run(Statement(wire.activities_query(ON_THE_PAGE if page else WHOLE_THREAD)), bounds)
    names = [name for name, *_ in rows.description]
    return [dict(zip(names, row, strict=True)) for row in rows]


def shell_snapshot(db: Database) -> Json:
    with db.transaction():
        project_rows, thread_rows = db.all(_PROJECTS), db.all(_OPEN_THREADS)
        session_of = by_thread(db.all(_OPEN_SESSIONS))
        turn_of = by_thread(db.all(_OPEN_LATEST_TURNS))
        times = [_NEVER, db.value(_CURSORS_UPDATED)]
        sequence = cursors.lowest(db)
    times += [row["updated_at"] for row in (*project_rows, *thread_rows, *session_of.values())]
    for turn in turn_of.values():
        times += [turn["requested_at"], turn["started_at"], turn["completed_at"]]
    return {
        "snapshotSequence": sequence,
        "projects": [objects.project(row) for row in project_rows if row["deleted_at"] is None],
        "threads": [
            _sidebar_row(row, turn_of.get(row["thread_id"]), session_of.get(row["thread_id"]))
            for row in thread_rows
        ],
        "updatedAt": max(filter(None, times)),
    }


def by_thread(rows: list[Row]) -> dict[str, Row]:
    return {row["thread_id"]: row for row in rows}


def _sidebar_row(row: Row, latest_turn: Row | None, session: Row | None) -> Json:
    return objects.thread(row, latest_turn) | {
        "session": session and objects.session(session),
        "latestUserMessageAt": row["latest_user_message_at"],
        "hasPendingApprovals": row["pending_approval_count"] > 0,
        "hasPendingUserInput": row["pending_user_input_count"] > 0,
        "hasActionableProposedPlan": row["has_actionable_proposed_plan"] > 0,
        # A running T3 server fills these two from memory.
        "backgroundLiveness": None,
        "planProgress": None,
    }
