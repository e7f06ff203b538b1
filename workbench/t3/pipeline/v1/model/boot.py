"""A starting server loads its model from the tables, less messages, activities and checkpoints."""

from collections import defaultdict

from sqlalchemy import select

from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v1.model.state import empty_state
from workbench.t3.pipeline.v1.projection import cursors
from workbench.t3.pipeline.v1.tables import plans, projects, sessions, threads, turns
from workbench.t3.pipeline.v1.wire import objects
from workbench.t3.pipeline.v1.wire.snapshots import IS_LATEST_TURN, by_thread

_PROJECTS = Statement(select(projects).order_by(projects.c.created_at, projects.c.project_id))
_THREADS = Statement(select(threads).order_by(threads.c.created_at, threads.c.thread_id))
_PLANS = Statement(select(plans).order_by(plans.c.created_at, plans.c.plan_id))
_SESSIONS = Statement(select(sessions))
_LATEST_TURNS = Statement(select(turns).join(threads, IS_LATEST_TURN))


def load_state(db: Database) -> Json:
    with db.transaction():
        project_rows, thread_rows = db.all(_PROJECTS), db.all(_THREADS)
        session_of, turn_of = by_thread(db.all(_SESSIONS)), by_thread(db.all(_LATEST_TURNS))
        plans_of = defaultdict(list)
        for row in db.all(_PLANS):
            plans_of[row["thread_id"]].append(objects.plan(row))
        sequence = cursors.lowest(db)
    return empty_state() | {
        "snapshotSequence": sequence,
        "projects": [
            objects.project(row) | {"deletedAt": row["deleted_at"]} for row in project_rows
        ],
        "threads": [
            objects.thread(row, turn_of.get(row["thread_id"]))
            | {
                "deletedAt": row["deleted_at"],
                "messages": [],
                "proposedPlans": plans_of[row["thread_id"]],
                "activities": [],
                "checkpoints": [],
                "session": (session := session_of.get(row["thread_id"]))
                and objects.session(session),
            }
            for row in thread_rows
        ],
    }
