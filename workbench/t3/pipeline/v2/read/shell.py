"""Sidebar rows. None is stored: each is worked out on every read."""

import json
from collections import Counter, defaultdict
from functools import cache

from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.transport.jsontext import Json, stringify
from workbench.t3.pipeline.v2.read.background_work import AMONG, BackgroundWork
from workbench.t3.pipeline.v2.read.timeline import fork_source
from workbench.t3.pipeline.v2.statuses import ACTIVE_RUN, WORKING_RUN
from workbench.t3.pipeline.v2.store import entities as e
from workbench.t3.pipeline.v2.store.schema import bindings

ACTIVE, ARCHIVED = "archived_at IS NULL", "archived_at IS NOT NULL"

OWN = "thread_id = thread.thread_id"
LATEST_RUN = f"(SELECT payload_json FROM {e.RUNS.name} WHERE {OWN} ORDER BY ordinal DESC LIMIT 1)"
LATEST_PROMPT_AT = f"""(SELECT updated_at FROM {e.MESSAGES.name} WHERE {OWN} AND role = 'user'
    ORDER BY updated_at DESC, message_id DESC LIMIT 1)"""

_COPIED = """
    id projectId title createdBy creationSource providerInstanceId modelSelection runtimeMode
    interactionMode branch worktreePath lineage forkedFrom activeProviderThreadId createdAt
    updatedAt archivedAt deletedAt settledOverride settledAt lastVisitedAt snoozedUntil snoozedAt
    pinnedAt titleRegeneration
""".split()
_ANCESTORS = Statement(
    f"SELECT payload_json FROM {e.THREADS.name} WHERE {AMONG} AND deleted_at IS NULL"
)
_RUNS = Statement(
    f"SELECT thread_id, run_id, status FROM {e.RUNS.name} WHERE {AMONG} ORDER BY thread_id, ordinal"
)
_ITEM_COUNTS = Statement(
    f"SELECT thread_id, run_id, count(*) FROM {e.ITEMS.name} WHERE {AMONG} GROUP BY 1, 2"
)


@cache
def _threads(where: str) -> Statement:
    return Statement(
        f"""SELECT payload_json, {LATEST_RUN}, {LATEST_PROMPT_AT},
        (SELECT json_extract(session.payload_json, '$.lastError') FROM {bindings.name} binding
            JOIN {e.SESSIONS.name} session USING (provider_session_id) WHERE binding.{OWN}
            AND +session.provider_instance_id = thread.provider_instance_id
            ORDER BY session.updated_at DESC, provider_session_id DESC LIMIT 1),
        (SELECT json_object('id', runtime_request_id, 'kind', kind, 'createdAt', created_at)
            FROM {e.REQUESTS.name} WHERE {OWN} AND status = 'pending'
            ORDER BY created_at DESC, runtime_request_id DESC LIMIT 1),
        EXISTS (SELECT 1 FROM {e.PLANS.name}
            WHERE {OWN} AND kind = 'proposed_plan' AND status = 'active')
        FROM {e.THREADS.name} thread WHERE deleted_at IS NULL AND {where}
        ORDER BY updated_at, thread_id"""
    )


def shell_row(db: Database, thread_id: str) -> Json | None:
    return next(iter(shell_rows(db, "thread_id = :thread_id", thread_id=thread_id)), None)


def shell_rows(db: Database, where: str, **values: str) -> list[Json]:
    found = [(json.loads(text), *rest) for text, *rest in db.run(_threads(where), values)]
    counts = _Counts(db, {thread["id"]: thread for thread, *_ in found})
    work, rows = BackgroundWork(db, [thread["id"] for thread, *_ in found]), []
    for thread, run_text, prompt_at, last_error, request, has_plan in found:
        run, statuses = json.loads(run_text or "{}"), counts.runs[thread["id"]]
        working = [each for each in statuses if statuses[each] in WORKING_RUN]
        active = [status for status in statuses.values() if status in ACTIVE_RUN]
        rows.append(
            {
                **{field: thread.get(field) for field in _COPIED},
                **{field: thread[field] for field in ("historyOrigin",) if field in thread},
                **latest_run_fields(run),
                "activeRunId": working[-1] if working else None,
                "activityRunStatus": active[-1] if active else None,
                "lastError": last_error,
                "pendingRuntimeRequest": request and json.loads(request),
                "latestVisibleMessage": None,
                "latestUserMessageAt": prompt_at,
                "hasActionableProposedPlan": bool(has_plan),
                "pendingBackgroundTasks": work.of(
                    thread, run.get("status"), is_working=bool(working)
                ),
                "itemCount": counts.own(thread["id"]),
                "visibleItemCount": counts.own(thread["id"]) + counts.inherited(thread),
            }
        )
    return rows


def latest_run_fields(run: Json) -> Json:
    return {
        "latestRunId": run.get("id"),
        "latestRunRequestedAt": run.get("requestedAt"),
        "latestRunStartedAt": run.get("startedAt"),
        "latestRunCompletedAt": run.get("completedAt"),
        "status": run.get("status", "idle"),
    }


class _Counts:
    """Items by run, for some threads and their undeleted ancestors."""

    def __init__(self, db: Database, threads: dict[str, Json]) -> None:
        self._threads, newest = threads, list(threads.values())
        while wanted := {s["threadId"] for s in map(fork_source, newest) if s} - threads.keys():
            rows = db.run(_ANCESTORS, {"threads": stringify(sorted(wanted))})
            newest = [json.loads(text) for (text,) in rows]
            threads |= {thread["id"]: thread for thread in newest}
        ids = {"threads": stringify(list(threads))}
        self.runs: defaultdict[str, dict[str, str]] = defaultdict(dict)  # statuses, oldest first
        for thread_id, run_id, status in db.run(_RUNS, ids):
            self.runs[thread_id][run_id] = status
        self._items = Counter({(t, run): count for t, run, count in db.run(_ITEM_COUNTS, ids)})

    def own(self, thread_id: str) -> int:
        kept = (run for run, status in self.runs[thread_id].items() if status != "rolled_back")
        return sum(self._items[thread_id, run] for run in (None, *kept))

    def inherited(self, thread: Json) -> int:
        total, seen = 0, {thread["id"]}
        while (fork := fork_source(thread)) and self._is_new(fork["threadId"], seen):
            thread = self._threads[fork["threadId"]]
            seen.add(thread["id"])
            total += 1
            runs: list[str | None] = list(self.runs[thread["id"]])
            if fork.get("runId") in runs:
                runs = runs[: runs.index(fork["runId"]) + 1]
                runs += [None] if thread.get("historyOrigin") == "v1_import" else []
                total += sum(self._items[thread["id"], run] for run in runs)
        return total

    def _is_new(self, thread_id: str, seen: set[str]) -> bool:
        return thread_id in self._threads and thread_id not in seen
