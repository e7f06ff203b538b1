"""Ten plausible regressions. Each keeps the name of the design that it spoils."""

from typing import NamedTuple

from workbench import Routed, Slim, Slimmed, sweep

SETTINGS = {
    "delta-cost": {"activities": [4, 40, 400], "message_bytes": [100, 20_000], "in_turn": True},
    "snapshot-size": {"turns": [1, 2, 4]},
    "retained-memory": {"threads": [1, 2], "open_request": False},
}
GOOD = {"delta-cost": Routed, "snapshot-size": Slimmed, "retained-memory": Slim}


def measure(study, variant=None):
    return sweep(study, variant=variant or GOOD[study], **SETTINGS[study])


class WithSql(Routed):
    on_attach = on_delta = ()

    def attach(self, db):
        for sql in self.on_attach:
            db.connection.exec_driver_sql(sql)

    def project(self, db, event):
        super().project(db, event)
        for sql in self.on_delta if "messageId" in event.payload else ():
            db.connection.exec_driver_sql(sql, dict(event.payload)).close()


class DroppedIndex(WithSql):
    on_attach = ("DROP INDEX idx_orch_events_stream_version",)


class HiddenScan(WithSql):
    on_delta = (
        "UPDATE projection_threads SET pending_approval_count = (SELECT count(*) "
        "FROM projection_thread_activities WHERE kind = 'approval.requested')",
    )


class QuadraticAppend(WithSql):
    on_attach = ("CREATE TABLE IF NOT EXISTS drafts (text)",)
    on_delta = (
        "INSERT INTO drafts SELECT text FROM projection_thread_messages "
        "WHERE message_id = :messageId",
    )


class ExtraCommit(WithSql):
    on_attach = ("CREATE TABLE IF NOT EXISTS audit (id)",)
    on_delta = ("COMMIT", "BEGIN", "INSERT INTO audit VALUES (:messageId)")


class IndexOnText(WithSql):
    on_attach = ("CREATE INDEX IF NOT EXISTS by_text ON projection_thread_messages (text)",)


class QueryPerRow(Routed):
    def project(self, db, event):
        super().project(db, event)
        execute = db.connection.exec_driver_sql
        for turn in execute("SELECT turn_id FROM projection_turns").all():
            execute("SELECT * FROM projection_turns WHERE turn_id = ?", tuple(turn)).all()


class LeakedBody(Slimmed):
    def stream_activity(self, activity):
        is_edit = activity["payload"].get("itemType") == "file_change"
        return activity if is_edit else super().stream_activity(activity)


class SupersededRowsKept(Slimmed):
    def snapshot_activities(self, activities):
        return [self.stream_activity(activity) for activity in activities]


class RetainedPayload(Slim):
    def __init__(self):
        self.recent = []

    def remember_for_debugging(self, payload):
        self.recent.append(payload["data"]["output"].encode())

    def on_activity(self, thread, activity):
        self.remember_for_debugging(activity["payload"])
        return super().on_activity(thread, activity)


class FileListsKept(Slim):
    def on_checkpoint(self, thread, checkpoint):
        return super(Slim, self).on_checkpoint(thread, checkpoint)


class Planted(NamedTuple):
    study: str
    variant: type
    cause: str


PLANTED = {
    each.variant.__name__: each
    for each in (
        Planted("delta-cost", DroppedIndex, "INSERT INTO orchestration_events"),
        Planted("delta-cost", QueryPerRow, "SELECT * FROM projection_turns WHERE turn_id = ?"),
        Planted("delta-cost", HiddenScan, "UPDATE projection_threads SET pending_approval_count"),
        Planted("delta-cost", ExtraCommit, "a commit to audit"),
        Planted("delta-cost", QuadraticAppend, "drafts"),
        Planted("delta-cost", IndexOnText, "by_text"),
        Planted(
            "snapshot-size", LeakedBody, "thread.activities[].payload.data.item.changes[].diff"
        ),
        Planted("snapshot-size", SupersededRowsKept, "thread.activities[]"),
        Planted("retained-memory", RetainedPayload, "self.recent[]"),
        Planted("retained-memory", FileListsKept, "threads[].checkpoints[].files[].path"),
    )
}
