"""Settling the threads that nobody needs any more, without reading their histories."""

import json
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple, Protocol

from workbench.t3.pipeline.clock import Timer, parse_timestamp
from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.v2.commands import Orchestrator
from workbench.t3.pipeline.v2.shell import (
    LATEST_PROMPT_AT,
    LATEST_RUN,
    OWN,
    BackgroundWork,
    latest_run_fields,
)
from workbench.t3.pipeline.v2.statuses import ACTIVE_RUN, one_of
from workbench.t3.pipeline.v2.tables import REQUESTS, RUNS, THREADS

_SWEEP_SECONDS, _LOOKUPS_AT_ONCE, _QUEUED_WITHIN = 60, 8, timedelta(minutes=2)
_RUN_TIMES = ("latestRunRequestedAt", "latestRunStartedAt", "latestRunCompletedAt")
_CANDIDATES = Statement(
    f"""SELECT payload_json, {LATEST_RUN}, {LATEST_PROMPT_AT} FROM {THREADS.name} thread
    WHERE deleted_at IS NULL AND archived_at IS NULL AND CASE WHEN json_valid(payload_json) THEN
        json_extract(payload_json, '$.pinnedAt') IS NULL
        AND json_extract(payload_json, '$.settledOverride') IS NULL END
    AND NOT EXISTS (SELECT 1 FROM {RUNS.name} WHERE {OWN} AND {one_of("status", ACTIVE_RUN)})
    AND NOT EXISTS (SELECT 1 FROM {REQUESTS.name} WHERE {OWN} AND status = 'pending')
    ORDER BY updated_at, thread_id"""
)
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    after_days: float | None = 3
    on_merge: bool = True


class PullRequest(NamedTuple):
    state: str  # open, closed or merged
    ended_at: str | None = None


class PullRequests(Protocol):
    def __call__(self, project_id: str, reference: str) -> PullRequest | None:
        """The one with this number, or from this branch."""


def candidates(db: Database) -> list[Json]:
    """Threads with the few fields of a sidebar row that the policy reads."""
    found = []
    with db.transaction():
        for thread, run, prompt_at in db.run(_CANDIDATES):
            try:
                latest = latest_run_fields(json.loads(run or "{}"))
                found.append(json.loads(thread) | latest | {"latestUserMessageAt": prompt_at})
            except ValueError:
                _log.warning("a thread's latest run is unreadable, so it is not settled")
        if not found:
            return []
        work = BackgroundWork(db, [thread["id"] for thread in found])
    return [
        t | {"pendingBackgroundTasks": work.of(t, t["status"], is_working=False)} for t in found
    ]


def is_idle(thread: Json, now: datetime) -> bool:
    prompt, failed = _newest(thread, "latestUserMessageAt"), thread["status"] == "failed"
    run, snoozed = _newest(thread, *_RUN_TIMES), _newest(thread, "snoozedAt")
    queued = prompt and abs(now - prompt) <= _QUEUED_WITHIN and (run is None or run < prompt)
    ended = _newest(thread, "latestRunCompletedAt") or run
    woken = thread["status"] in ("failed", "completed") and ended and snoozed and ended > snoozed
    asleep = (_newest(thread, "snoozedUntil") or now) > now and not woken
    return not (thread["pendingBackgroundTasks"] or (queued and not failed) or asleep)


def is_done(thread: Json, pull: PullRequest | None, settings: Settings, now: datetime) -> bool:
    if pull and pull.state == "open":
        return False
    if pull and (pull.state == "closed" or settings.on_merge):
        asked = _newest(thread, "createdAt", "latestUserMessageAt", "latestRunRequestedAt")
        if (ended := parse_timestamp(pull.ended_at)) and asked and ended >= asked:
            return True
    active = _newest(thread, "latestUserMessageAt", *_RUN_TIMES)
    days = settings.after_days
    return active is not None and days is not None and active < now - timedelta(days)


def _newest(thread: Json, *fields: str) -> datetime | None:
    return max(filter(None, (parse_timestamp(thread.get(field)) for field in fields)), default=None)


@dataclass
class Settlement:
    orchestrator: Orchestrator
    pull_requests: PullRequests = lambda project_id, reference: None
    settings: Settings = field(default_factory=Settings)
    read: Callable[[Database], list[Json]] = candidates

    def every_minute(self, timer: Timer) -> None:
        timer(_SWEEP_SECONDS, lambda: self.every_minute(timer))
        self.sweep()

    def change(self, settings: Settings) -> list[str]:
        self.settings = settings
        return self.sweep()

    def sweep(self) -> list[str]:
        """The threads that it settled. One failure never stops the rest."""
        store = self.orchestrator.store
        now = store.clock()
        idle = [thread for thread in self.read(store.db) if is_idle(thread, now)]
        with ThreadPoolExecutor(_LOOKUPS_AT_ONCE) as pool:
            keys = dict.fromkeys(filter(None, map(_pull_request_key, idle)))
            lookups = {key: pool.submit(self.pull_requests, *key) for key in keys}
        settled = []
        for thread in idle:
            try:
                key = _pull_request_key(thread)
                if is_done(thread, lookups[key].result() if key else None, self.settings, now):
                    self._settle(thread)
                    settled.append(thread["id"])
            except Exception as error:
                _log.info("a thread was not settled: %s", type(error).__name__)
        return settled

    def _settle(self, thread: Json) -> None:
        command = {"type": "thread.auto-settle", "commandId": self.orchestrator.new_id()}
        self.orchestrator.dispatch(
            command | {"threadId": thread["id"], "snapshotAt": thread["updatedAt"]}
        )


def _pull_request_key(thread: Json) -> tuple[str, str] | None:
    reference = (thread.get("linkedPullRequest") or {}).get("number") or thread.get("branch")
    return (thread["projectId"], str(reference)) if reference else None
