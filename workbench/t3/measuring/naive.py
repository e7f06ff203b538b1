"""The obvious designs that break the rules, so that a check is seen to fail.

Most model earlier T3 code, and some are only our inference. Each rule says which its design is.
"""

from pathlib import Path
from typing import Any

from workbench.t3.pipeline.background.polling import Bootstraps, Repositories, Status
from workbench.t3.pipeline.background.relay import Publisher
from workbench.t3.pipeline.refusals import ThreadNotFound
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database, Row, Statement
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.v2.commands import Orchestrator
from workbench.t3.pipeline.v2.shell import ARCHIVED, shell_rows
from workbench.t3.pipeline.v2.streams import (
    MOST_REPLAYED_BYTES,
    ShellStreams,
    Subscription,
    ThreadStreams,
    shell_snapshot,
)
from workbench.t3.pipeline.v2.tables import IS_V2, THREADS
from workbench.t3.pipeline.v2.timeline import OWN, records, thread_projection
from workbench.t3.pipeline.v2.upkeep import rebuild_from
from workbench.t3.pipeline.v2.wire import Bounded, size

_ANY_THREAD = "(:thread_id IS NULL OR stream_id = :thread_id)"
_HIGH_WATER = Statement(
    f"SELECT max(sequence) FROM {log.events.name} WHERE {IS_V2} AND {_ANY_THREAD}"
)
_RANGE = Statement(
    f"""SELECT * FROM {log.events.name} WHERE {IS_V2} AND {_ANY_THREAD}
    AND (:command_id IS NULL OR command_id = :command_id) ORDER BY sequence"""
)
_UNDELETED = Statement(f"SELECT thread_id FROM {THREADS.name} WHERE deleted_at IS NULL")


class ReadsAllThenSlices(Bounded):
    def read(self, db: Database, thread_id: str) -> Json:
        return thread_projection(db, thread_id)


class KeepsEveryMessage(ReadsAllThenSlices):
    def select(self, projection: Json, sequence: int) -> Json:
        body = super().select(projection, sequence)
        return body | {"projection": body["projection"] | {"messages": projection["messages"]}}


class IgnoresOptIn(ThreadStreams):
    def snapshot(self, wanted: Subscription) -> Json:
        return super().snapshot({"threadId": wanted["threadId"]})


class DecodesThenMeasures(ThreadStreams):
    def replay(self, thread_id: str, after: int) -> list[Json] | None:
        items = self.items_after(thread_id, after)
        return items if sum(map(size, items)) <= MOST_REPLAYED_BYTES else None


class ReplaysEverything(ThreadStreams):
    def replay(self, thread_id: str, after: int) -> list[Json] | None:
        return self.items_after(thread_id, after)


class ResendsTheShell(ShellStreams):
    def missed(self, after: int | None) -> list[Json] | None:
        return None


def shell_with_both_lists(db: Database) -> Json:
    return shell_snapshot(db) | {"archivedThreads": shell_rows(db, ARCHIVED)}


def shell_with_latest_text(db: Database) -> Json:
    shell = shell_snapshot(db)
    for row in shell["threads"]:
        row["latestVisibleMessage"] = records(db, "messages", OWN, {"thread_id": row["id"]})[-1]
    return shell


def high_water(db: Database, thread_id: str | None = None) -> int:
    return int(db.value(_HIGH_WATER, {"thread_id": thread_id}) or 0)


def read_rows(
    db: Database, thread_id: str | None = None, command_id: str | None = None
) -> list[Row]:
    cursor = db.run(_RANGE, {"thread_id": thread_id, "command_id": command_id})
    return [dict(zip((c[0] for c in cursor.description), row, strict=True)) for row in cursor]


def rebuild(db: Database, at: str) -> None:
    with db.transaction():
        rebuild_from(db, read_rows(db))


def every_thread(db: Database) -> list[str]:
    return [thread_id for (thread_id,) in db.run(_UNDELETED)]


def unreadable(db: Database) -> list[str]:
    failed = []
    for thread_id in every_thread(db):
        try:
            thread_projection(db, thread_id)
        except (ValueError, ThreadNotFound):
            failed.append(thread_id)
    return failed


def settlement_candidates(db: Database) -> list[Json]:
    blockers = "archivedAt pinnedAt settledOverride activityRunStatus pendingRuntimeRequest".split()
    return [row for row in shell_rows(db, "1") if not any(row[field] for field in blockers)]


class ReadsTheProjectionFirst(Orchestrator):
    def dispatch(self, payload: Any) -> int:
        thread_projection(self.store.db, payload["threadId"])
        return super().dispatch(payload)


class QueuesEveryChange(Publisher):
    def enqueue(self, thread_id: str) -> None:
        self.queue.append(thread_id)
        self._timer(0, self.work)


class HearsEverything(Publisher):
    def is_relevant(self, event: Event) -> bool:
        return event.is_v2


class NeverRetries(Publisher):
    retry_seconds = ()


class EarlierPublisher(QueuesEveryChange, HearsEverything, NeverRetries):
    pass


class AlwaysCounts(Repositories):
    def local_status(self, folder: Path) -> Status:
        return self.status(folder)


class EveryReaderWarns(Repositories):
    def refresh(self, folder: Path, remote: str = "origin") -> bool:
        if not (fresh := super().refresh(folder, remote)):
            self.warn(f"using stale refs of {remote}")
        return fresh


class FreshListEachPoll(Bootstraps):
    def is_unchanged(self, fresh: list[Json]) -> bool:
        return False
