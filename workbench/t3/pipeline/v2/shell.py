"""Sidebar rows. None is stored: each is worked out on every read."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.transport.javascript import Json, stringify
from workbench.t3.pipeline.v1.slimming import nonblank
from workbench.t3.pipeline.v2 import tables
from workbench.t3.pipeline.v2.statuses import (
    ACTIVE_RUN,
    IS_UNFINISHED_BACKGROUND,
    TERMINAL_ITEM,
    WORKING_RUN,
)
from workbench.t3.pipeline.v2.tables import ITEMS, PROVIDER_THREADS, RUNS, bindings
from workbench.t3.pipeline.v2.timeline import fork_source

# What is still running after a turn has ended. The shell and settlement must agree on it.

_AMONG = "thread_id IN (SELECT value FROM json_each(:threads))"

_PROVIDER_THREADS = Statement(
    f"SELECT thread_id, payload_json FROM {PROVIDER_THREADS.name} WHERE {_AMONG} ORDER BY rowid"
)
_ITEMS = Statement(
    f"""SELECT thread_id, payload_json FROM {ITEMS.name} item
    WHERE {_AMONG} AND {IS_UNFINISHED_BACKGROUND} AND (run_id IS NULL OR EXISTS (
        SELECT 1 FROM {RUNS.name} WHERE run_id = item.run_id AND status != 'rolled_back'))
    ORDER BY +rowid"""
)
_DESCRIBED_BY = {"command_execution": "input", "dynamic_tool": "toolName", "subagent": "prompt"}


class BackgroundWork:
    def __init__(self, db: Database, thread_ids: Sequence[str]) -> None:
        threads = {"threads": stringify(thread_ids)}
        self._provider_threads: defaultdict[str, list[Json]] = defaultdict(list)
        self._items: defaultdict[str, list[Json]] = defaultdict(list)
        for query, found in ((_PROVIDER_THREADS, self._provider_threads), (_ITEMS, self._items)):
            for thread_id, text in db.run(query, threads):
                found[thread_id].append(json.loads(text))

    def of(self, thread: Json, latest_status: str | None, *, is_working: bool) -> list[Json]:
        if is_working or latest_status not in ("waiting", *TERMINAL_ITEM):
            return []
        tasks: dict[str, Json] = {}
        for task in self._tasks(thread):
            tasks.setdefault(task["taskId"], task)
        return list(tasks.values())

    def _tasks(self, thread: Json) -> Iterator[Json]:
        for provider_thread in self._provider_threads[thread["id"]]:
            if thread.get("activeProviderThreadId") in (None, provider_thread["id"]):
                yield from provider_thread.get("pendingBackgroundTasks", ())
        for item in self._items[thread["id"]]:
            given = item.get("input") if item["type"] == "dynamic_tool" else None
            if isinstance(given, dict) and given.get("persistent") is True:
                continue
            text = nonblank(item.get("title")) or nonblank(item.get(_DESCRIBED_BY[item["type"]]))
            yield {
                "taskId": (item.get("nativeItemRef") or {}).get("nativeId") or item["id"],
                **({"description": text} if text else {}),
                "taskType": item["type"],
            }


ACTIVE, ARCHIVED = "archived_at IS NULL", "archived_at IS NOT NULL"

OWN = "thread_id = thread.thread_id"
LATEST_RUN = (
    f"(SELECT payload_json FROM {tables.RUNS.name} WHERE {OWN} ORDER BY ordinal DESC LIMIT 1)"
)
LATEST_PROMPT_AT = f"""(SELECT updated_at FROM {tables.MESSAGES.name} WHERE {OWN} AND role = 'user'
    ORDER BY updated_at DESC, message_id DESC LIMIT 1)"""

_COPIED = """
    id projectId title createdBy creationSource providerInstanceId modelSelection runtimeMode
    interactionMode branch worktreePath lineage forkedFrom activeProviderThreadId createdAt
    updatedAt archivedAt deletedAt settledOverride settledAt lastVisitedAt snoozedUntil snoozedAt
    pinnedAt titleRegeneration
""".split()
_ANCESTORS = Statement(
    f"SELECT payload_json FROM {tables.THREADS.name} WHERE {_AMONG} AND deleted_at IS NULL"
)
_RUNS = Statement(
    f"SELECT thread_id, run_id, status FROM {tables.RUNS.name}"
    f" WHERE {_AMONG} ORDER BY thread_id, ordinal"
)
_ITEM_COUNTS = Statement(
    f"SELECT thread_id, run_id, count(*) FROM {tables.ITEMS.name} WHERE {_AMONG} GROUP BY 1, 2"
)


@cache
def _threads(where: str) -> Statement:
    return Statement(
        f"""SELECT payload_json, {LATEST_RUN}, {LATEST_PROMPT_AT},
        (SELECT json_extract(session.payload_json, '$.lastError') FROM {bindings.name} binding
            JOIN {tables.SESSIONS.name} session USING (provider_session_id) WHERE binding.{OWN}
            AND +session.provider_instance_id = thread.provider_instance_id
            ORDER BY session.updated_at DESC, provider_session_id DESC LIMIT 1),
        (SELECT json_object('id', runtime_request_id, 'kind', kind, 'createdAt', created_at)
            FROM {tables.REQUESTS.name} WHERE {OWN} AND status = 'pending'
            ORDER BY created_at DESC, runtime_request_id DESC LIMIT 1),
        EXISTS (SELECT 1 FROM {tables.PLANS.name}
            WHERE {OWN} AND kind = 'proposed_plan' AND status = 'active')
        FROM {tables.THREADS.name} thread WHERE deleted_at IS NULL AND {where}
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
