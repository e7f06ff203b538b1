"""What is still running after a turn has ended. The shell and settlement must agree on it."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.transport.jsontext import Json, stringify
from workbench.t3.pipeline.v1.wire.slimming import nonblank
from workbench.t3.pipeline.v2.statuses import IS_UNFINISHED_BACKGROUND, TERMINAL_ITEM
from workbench.t3.pipeline.v2.store.entities import ITEMS, PROVIDER_THREADS, RUNS

AMONG = "thread_id IN (SELECT value FROM json_each(:threads))"

_PROVIDER_THREADS = Statement(
    f"SELECT thread_id, payload_json FROM {PROVIDER_THREADS.name} WHERE {AMONG} ORDER BY rowid"
)
_ITEMS = Statement(
    f"""SELECT thread_id, payload_json FROM {ITEMS.name} item
    WHERE {AMONG} AND {IS_UNFINISHED_BACKGROUND} AND (run_id IS NULL OR EXISTS (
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
