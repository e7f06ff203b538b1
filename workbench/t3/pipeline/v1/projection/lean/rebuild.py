"""One pass over the log, in order, so that each projector sees what it would have seen live."""

import json
from dataclasses import dataclass, field
from itertools import takewhile

from sqlalchemy import literal_column, select

from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database, Row
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.transport.shapes import decoder
from workbench.t3.pipeline.v1 import queries, streams
from workbench.t3.pipeline.v1.events import decode
from workbench.t3.pipeline.v1.payloads import PAYLOADS
from workbench.t3.pipeline.v1.projection import collections, cursors
from workbench.t3.pipeline.v1.projection.lean import projectors
from workbench.t3.pipeline.v1.projection.threads import TOUCHING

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
            cursors.move_all(db, page[-1]["sequence"], page[-1]["occurred_at"])


def _level_cursors(db: Database) -> int:
    """Bring any projector that lags up to the one that leads, and return that position."""
    positions = cursors.read(db)
    lead, backlog = max(positions.values()), log.read(db, min(positions.values()))
    if lead == min(positions.values()):
        return lead
    for event in map(decode, takewhile(lambda event: event.sequence <= lead, backlog)):
        with db.transaction():
            for name, handlers in projectors.PROJECTORS.items():
                if positions[name] < event.sequence:
                    if handler := handlers.get(event.type):
                        handler(db, event)
                    cursors.move(db, name, event.sequence, event.occurred_at)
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
        if projectors.is_plain_activity(type, payload):
            self.activities.append(collections.activity_row(payload, body))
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
        if type in projectors.PROJECTORS["thread-activities"]:
            self._write_activities()
        if type in TOUCHING:  # its own touch would overwrite one that is held
            self.touched.pop(payload["threadId"], None)
        else:
            self._write_touches()
        if projectors.ends_streams(type):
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
        projectors.project_in_full(self.db, event)
        if type == "thread.message-sent" and streams.only_adds_text(payload):
            stored = self.db.one(queries.MESSAGE, {"message_id": payload["messageId"]}) or {}
            if (stored["thread_id"], stored["role"]) == (payload["threadId"], payload["role"]):
                self.deltas[payload["threadId"]] = [payload]

    def _write_activities(self) -> None:
        self.db.run_many(projectors.PUT_ACTIVITY, self.activities)
        self.activities.clear()

    def _write_touches(self) -> None:
        touches = ({"thread_id": thread_id, "at": at} for thread_id, at in self.touched.items())
        self.db.run_many(projectors.TOUCH, touches)
        self.touched.clear()

    def _end_stream(self, thread_id: str) -> None:
        if stream := self.deltas.pop(thread_id, None):
            streams.append(self.db, stream[0]["messageId"], stream[1:])
