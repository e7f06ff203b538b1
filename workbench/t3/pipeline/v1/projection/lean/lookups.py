"""Index lookups in place of the reads that grow with a thread's history."""

import json

from sqlalchemy import literal_column, select

from workbench.t3.pipeline.store.database import Database, Row, Statement
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.store.rows import matching
from workbench.t3.pipeline.v1 import tables
from workbench.t3.pipeline.v1.projection import summary
from workbench.t3.pipeline.v1.projection.projector import Handlers
from workbench.t3.pipeline.v1.requests import QUESTION, open_requests

_ACTIVITIES, _PLANS = tables.activities.name, tables.plans.name
_IS_QUESTION = f"kind IN {QUESTION.activity_kinds}"
# Given two paths, json_extract keeps a value as JSON, so no string is confused with another.
_REQUEST = "json_extract(payload_json, '$.requestId', '$.requestId')"
_SCHEMA = [
    Statement(f"CREATE {definition}")
    for definition in (
        """TABLE IF NOT EXISTS lean_open_questions (thread_id TEXT, request TEXT,
            PRIMARY KEY (thread_id, request)) WITHOUT ROWID""",
        f"""INDEX IF NOT EXISTS lean_questions ON {_ACTIVITIES}
            (thread_id, {_REQUEST}, created_at, activity_id) WHERE {_IS_QUESTION}""",
        f"""INDEX IF NOT EXISTS lean_running_turns ON {tables.turns.name}
            (thread_id, state) WHERE state = 'running'""",
        f"INDEX IF NOT EXISTS lean_plans ON {_PLANS} (thread_id, updated_at, plan_id)",
        f"""INDEX IF NOT EXISTS lean_plans_by_turn ON {_PLANS}
            (thread_id, turn_id, updated_at, plan_id)""",
    )
]

RUNNING_TURNS = Statement(
    select(tables.turns).where(
        matching(tables.turns, "thread_id"), tables.turns.c.state == literal_column("'running'")
    )
)
_NEWEST_PLAN = f"""SELECT implemented_at IS NULL FROM {_PLANS} WHERE thread_id = :thread_id {{}}
    ORDER BY updated_at DESC, plan_id DESC LIMIT 1"""
_ACTIONABLE = Statement(f"""SELECT coalesce(
    ({_NEWEST_PLAN.format("AND turn_id = :latest_turn_id")}), ({_NEWEST_PLAN.format("")}), 0)""")
_PENDING_APPROVALS = Statement(f"""SELECT count(*) FROM {tables.approvals.name}
    WHERE thread_id = :thread_id AND status = 'pending'""")

_QUESTIONS = f"SELECT DISTINCT thread_id, {_REQUEST} FROM {_ACTIVITIES} WHERE {_IS_QUESTION}"
_ALL_QUESTIONS = Statement(_QUESTIONS)
_THREAD_QUESTIONS = Statement(f"{_QUESTIONS} AND thread_id = :threadId")
_QUESTION_OF_ACTIVITY = Statement(f"{_QUESTIONS} AND activity_id = :id")
_STEPS_OF_QUESTION = Statement(f"""SELECT kind, payload_json FROM {_ACTIVITIES}
    INDEXED BY lean_questions WHERE {_IS_QUESTION} AND thread_id = :thread_id
    AND {_REQUEST} = :request ORDER BY created_at, activity_id""")
_OPEN = Statement("INSERT OR IGNORE INTO lean_open_questions VALUES (:thread_id, :request)")
_CLOSE = Statement(
    "DELETE FROM lean_open_questions WHERE thread_id = :thread_id AND request = :request"
)
_CLOSE_ALL = Statement("DELETE FROM lean_open_questions")
_COUNT_OPEN = Statement("SELECT count(*) FROM lean_open_questions WHERE thread_id = :thread_id")


def create(db: Database) -> None:
    """Open questions are worked out afresh, since another design may have written meanwhile."""
    for statement in (*_SCHEMA, _CLOSE_ALL):
        db.run(statement)
    _review(db, set(db.run(_ALL_QUESTIONS)))


def tracking_questions(handlers: Handlers) -> Handlers:
    """The activities projector, which also reviews each question whose rows it may change."""

    def append(db: Database, event: Event) -> None:
        activity = event.payload["activity"]
        if activity["kind"] not in QUESTION.activity_kinds:
            return handlers[event.type](db, event)
        replaced = set(db.run(_QUESTION_OF_ACTIVITY, activity))
        handlers[event.type](db, event)
        return _review(db, replaced.union(db.run(_QUESTION_OF_ACTIVITY, activity)))

    def revert(db: Database, event: Event) -> None:
        questions = set(db.run(_THREAD_QUESTIONS, event.payload))
        handlers[event.type](db, event)
        _review(db, questions)

    return {"thread.activity-appended": append, "thread.reverted": revert}


def _review(db: Database, questions: set[tuple[str, str]]) -> None:
    for thread_id, request in sorted(questions):
        key = {"thread_id": thread_id, "request": request}
        rows = db.run(_STEPS_OF_QUESTION, key).fetchall()
        steps = ({"kind": kind, "payload": json.loads(payload)} for kind, payload in rows)
        db.run(_OPEN if open_requests(steps, QUESTION.stale_markers) else _CLOSE, key)


def _looked_up(column: str, statement: Statement) -> summary.Field:
    def field(db: Database, thread: Row) -> Row:
        return {column: db.value(statement, thread)}

    return field


_INSTEAD: dict[summary.Field, summary.Field] = {
    summary.actionable_plan: _looked_up("has_actionable_proposed_plan", _ACTIONABLE),
    summary.pending_approvals: _looked_up("pending_approval_count", _PENDING_APPROVALS),
    summary.pending_questions: _looked_up("pending_user_input_count", _COUNT_OPEN),
}
SUMMARY = summary.Summary(
    summary.SCOPED_AND_GUARDED.adjust,
    lambda event: [_INSTEAD.get(field, field) for field in summary.affected_fields(event)],
)
