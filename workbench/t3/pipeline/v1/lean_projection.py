"""Our own projection design. It writes the rows that `routed` writes, for less."""

import json
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile

from sqlalchemy import bindparam, literal_column, select

from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database, Row, Statement, matching, upsert
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.transport.shapes import decoder
from workbench.t3.pipeline.v1 import streams, tables
from workbench.t3.pipeline.v1.events import PAYLOADS, decode
from workbench.t3.pipeline.v1.projection import (
    ROUTED,
    move_cursor,
    move_cursors,
    read_cursors,
    step_cursors,
)
from workbench.t3.pipeline.v1.projectors import (
    GUARDED_SUMMARY,
    TOUCHING_THREAD,
    TURN_HANDLERS,
    Handlers,
    Projectors,
    Summary,
    SummaryField,
    actionable_plan,
    activity_row,
    affected_fields,
    follow_session,
    latest_turn_id,
    pending_approvals,
    pending_questions,
    thread_handlers,
    write_activity,
)
from workbench.t3.pipeline.v1.requests import QUESTION, REQUEST_KINDS, open_requests
from workbench.t3.pipeline.v1.tables import MESSAGE_BY_ID

# Index lookups in place of the reads that grow with a thread's history.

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

_RUNNING_TURNS = Statement(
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


def create_lookups(db: Database) -> None:
    """Open questions are worked out afresh, since another design may have written meanwhile."""
    for statement in (*_SCHEMA, _CLOSE_ALL):
        db.run(statement)
    _review(db, set(db.run(_ALL_QUESTIONS)))


def _tracking_questions(handlers: Handlers) -> Handlers:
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


def _looked_up(column: str, statement: Statement) -> SummaryField:
    def field(db: Database, thread: Row) -> Row:
        return {column: db.value(statement, thread)}

    return field


_INSTEAD: dict[SummaryField, SummaryField] = {
    actionable_plan: _looked_up("has_actionable_proposed_plan", _ACTIONABLE),
    pending_approvals: _looked_up("pending_approval_count", _PENDING_APPROVALS),
    pending_questions: _looked_up("pending_user_input_count", _COUNT_OPEN),
}
LEAN_SUMMARY = Summary(
    GUARDED_SUMMARY.adjust,
    lambda event: [_INSTEAD.get(field, field) for field in affected_fields(event)],
)


# The nine projectors with lean lookups, and the short cut for a plain activity.

_TOUCHED = """latest_turn_id latest_user_message_at pending_approval_count pending_user_input_count
    has_actionable_proposed_plan updated_at""".split()
_THREAD = tables.threads.c.thread_id == bindparam("thread_id")
_READ = Statement(select(*tables.threads.c["thread_id", *_TOUCHED]).where(_THREAD))
# Writing the whole row back, as T3 does, also rewrites its entry in five indexes.
_SET = f"UPDATE {tables.threads.name} SET {{}} WHERE thread_id = :thread_id"
_WRITE = Statement(_SET.format(", ".join(f"{name} = :{name}" for name in _TOUCHED)))
_TOUCH = Statement(_SET.format("updated_at = :at"))


def _touch_thread(db: Database, event: Event) -> None:
    if thread := db.one(_READ, {"thread_id": event.payload["threadId"]}):
        thread["latest_turn_id"] = latest_turn_id(db, thread, event)
        thread |= LEAN_SUMMARY.adjust(db, thread, event)
        for compute in LEAN_SUMMARY.recompute(event):
            thread |= compute(db, thread)
        db.run(_WRITE, thread | {"updated_at": event.occurred_at})


LEAN_PROJECTORS: Projectors = {
    **ROUTED.projectors,
    "thread-turns": {
        **TURN_HANDLERS,
        "thread.session-set": partial(follow_session, candidates=_RUNNING_TURNS),
    },
    "thread-activities": _tracking_questions(ROUTED.projectors["thread-activities"]),
    "threads": {
        **thread_handlers(LEAN_SUMMARY),
        **dict.fromkeys(TOUCHING_THREAD, _touch_thread),
    },
}

_PUT_ACTIVITY = upsert(tables.activities, guard=("thread_id", "kind"))


def _is_plain_activity(type: str, payload: Json) -> bool:
    """It adds a row and touches its thread, and no projector reads either."""
    return type == "thread.activity-appended" and payload["activity"]["kind"] not in REQUEST_KINDS


def _ends_streams(type: str) -> bool:
    """Only while its turn stands unchanged does a further delta do nothing but add text."""
    return type in TURN_HANDLERS


def _project_in_full(db: Database, event: Event) -> None:
    for handlers in LEAN_PROJECTORS.values():
        if handler := handlers.get(event.type):
            handler(db, event)


# One pass over the log, in order, so that each projector sees what it would have seen live.

# SQLite cuts an activity's body out as text, so Python neither parses nor encodes it.
# Given two paths, json_extract answers `[body,null]` and keeps any kind of body as JSON.
_IF_ACTIVITY = "CASE event_type WHEN 'thread.activity-appended' THEN {} ELSE {} END"
_BODY = _IF_ACTIVITY.format(
    "json_extract(payload_json, '$.activity.payload', '$[0]')", "payload_json"
)
_FRAME = _IF_ACTIVITY.format("json_remove(payload_json, '$.activity.payload')", "NULL")
_SPLIT = select(
    *(log.events.c[name] for name in ("sequence", "event_type", "occurred_at", "metadata_json")),
    literal_column(_BODY).label("payload_json"),
    literal_column(_FRAME).label("frame_json"),
)
_PAGE = {False: log.paged(_SPLIT), True: log.paged(_SPLIT.where(log.IS_V1))}


def rebuild(db: Database) -> None:
    """Each page commits with its cursors, so a rebuild that is killed resumes from there."""
    for page in log.read_pages(db, _PAGE[log.is_shared(db)], _level_cursors(db)):
        with db.transaction():
            batch = _Batch(db)
            for row in page:
                batch.add(row)
            batch.finish()
            move_cursors(db, page[-1]["sequence"], page[-1]["occurred_at"])


def _level_cursors(db: Database) -> int:
    """Bring any projector that lags up to the one that leads, and return that position."""
    positions = read_cursors(db)
    lead, backlog = max(positions.values()), log.read(db, min(positions.values()))
    if lead == min(positions.values()):
        return lead
    for event in map(decode, takewhile(lambda event: event.sequence <= lead, backlog)):
        with db.transaction():
            for name, handlers in LEAN_PROJECTORS.items():
                if positions[name] < event.sequence:
                    if handler := handlers.get(event.type):
                        handler(db, event)
                    move_cursor(db, name, event.sequence, event.occurred_at)
    return lead


@dataclass
class _Batch:
    """Holds back plain activities and further deltas until some other event could notice."""

    db: Database
    activities: list[Row] = field(default_factory=list)
    touched: dict[str, str] = field(default_factory=dict)
    deltas: dict[str, list[Json]] = field(default_factory=dict)  # by thread; the first is written

    def add(self, row: Row) -> None:
        type, frame = row["event_type"], row["frame_json"]
        payload = decoder(PAYLOADS.get(type, dict))(json.loads(frame or row["payload_json"]))
        body = frame and row["payload_json"][1 : -len(",null]")]
        if _is_plain_activity(type, payload):
            self.activities.append(activity_row(payload, body))
        elif type == "thread.message-sent" and self._continues(payload):
            self.deltas[payload["threadId"]].append(payload)
        else:
            if body:
                payload["activity"]["payload"] = json.loads(body)
            return self._project(row, payload)
        self.touched[payload["threadId"]] = row["occurred_at"]
        return None

    def finish(self) -> None:
        self._write_activities()
        self._write_touches()
        for thread_id in list(self.deltas):
            self._end_stream(thread_id)

    def _continues(self, message: Json) -> bool:
        stream = self.deltas.get(message["threadId"])
        return (
            stream is not None
            and streams.only_adds_text(message)
            and all(stream[0][key] == message[key] for key in ("messageId", "role", "turnId"))
        )

    def _project(self, row: Row, payload: Json) -> None:
        type = row["event_type"]
        if type in LEAN_PROJECTORS["thread-activities"]:
            self._write_activities()
        if type in TOUCHING_THREAD:  # its own touch would overwrite one that is held
            self.touched.pop(payload["threadId"], None)
        else:
            self._write_touches()
        if _ends_streams(type):
            self._end_stream(payload["threadId"])
        # Projectors read no more of the envelope than this.
        event = Event(
            event_id="",
            aggregate_kind="",
            aggregate_id="",
            occurred_at=row["occurred_at"],
            metadata=json.loads(row["metadata_json"]),
            type=type,
            payload=payload,
        )
        _project_in_full(self.db, event)
        if type == "thread.message-sent" and streams.only_adds_text(payload):
            stored = self.db.one(MESSAGE_BY_ID, {"message_id": payload["messageId"]}) or {}
            if (stored["thread_id"], stored["role"]) == (payload["threadId"], payload["role"]):
                self.deltas[payload["threadId"]] = [payload]

    def _write_activities(self) -> None:
        self.db.run_many(_PUT_ACTIVITY, self.activities)
        self.activities.clear()

    def _write_touches(self) -> None:
        touches = ({"thread_id": thread_id, "at": at} for thread_id, at in self.touched.items())
        self.db.run_many(_TOUCH, touches)
        self.touched.clear()

    def _end_stream(self, thread_id: str) -> None:
        if stream := self.deltas.pop(thread_id, None):
            streams.append(self.db, stream[0]["messageId"], stream[1:])


# The lean projection's live path.


class LeanProjection:
    """A delta leaves its text in the log, and no event but a revert reads a thread's history."""

    name = "lean"

    def attach(self, db: Database) -> None:
        with db.transaction():
            streams.create(db)
            create_lookups(db)

    def detach(self, db: Database) -> None:
        streams.end_all(db)

    def project(self, db: Database, event: Event) -> None:
        """Runs in the transaction that stored the event, and needs no savepoint of its own."""
        is_delta = streams.is_plain_delta(event)
        if _is_plain_activity(event.type, event.payload):
            write_activity(_PUT_ACTIVITY, db, event)
            touch = {"thread_id": event.payload["threadId"], "at": event.occurred_at}
            db.run(_TOUCH, touch)
        elif not (is_delta and streams.continues(db, event)):
            if _ends_streams(event.type):
                streams.end(db, event.payload["threadId"])
            _project_in_full(db, event)
            if is_delta:
                streams.begin(db, event)
        step_cursors(db, event.sequence, event.occurred_at)

    def bootstrap(self, db: Database) -> None:
        streams.end_all(db)
        rebuild(db)
