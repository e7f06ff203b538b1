"""The reads that projectors and snapshots share: one row by key, or all of a thread's rows."""

from workbench.t3.pipeline.store.rows import select_by
from workbench.t3.pipeline.v1 import tables

PROJECT = select_by(tables.projects, "project_id")
THREAD = select_by(tables.threads, "thread_id")
SESSION = select_by(tables.sessions, "thread_id")
TURN = select_by(tables.turns, "thread_id", "turn_id")
MESSAGE = select_by(tables.messages, "message_id")
APPROVAL = select_by(tables.approvals, "request_id")

TURNS = select_by(tables.turns, "thread_id", order=("requested_at", "turn_id"))
MESSAGES = select_by(tables.messages, "thread_id", order=("created_at", "message_id"))
PLANS = select_by(tables.plans, "thread_id", order=("created_at", "plan_id"))
APPROVALS = select_by(tables.approvals, "thread_id", order=("created_at", "request_id"))
ACTIVITIES = select_by(
    tables.activities, "thread_id", order=("sequence", "created_at", "activity_id")
)
