"""A whole thread: every record that it has, and those of each ancestor."""

import json
import math
from collections.abc import Mapping
from functools import cache

from workbench.t3.pipeline.refusals import ThreadNotFound
from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v2.read.timeline import Generation, Visibility, ancestors, visible_rows
from workbench.t3.pipeline.v2.store.entities import LISTS, NODES, SUBAGENTS, THREADS
from workbench.t3.pipeline.v2.store.projector import GET_THREAD
from workbench.t3.pipeline.v2.store.schema import bindings

OWN = "thread_id = :thread_id"
IS_BOUND = f"provider_session_id IN (SELECT provider_session_id FROM {bindings.name} WHERE {OWN})"
ROWS_OF_A_THREAD = {
    "providerSessions": IS_BOUND,
    "providerThreads": f"""{OWN}
        OR owner_node_id IN (SELECT node_id FROM {NODES.name} WHERE {OWN})
        OR provider_thread_id IN (SELECT provider_thread_id FROM {SUBAGENTS.name} WHERE {OWN})""",
    "contextTransfers": "source_thread_id = :thread_id OR target_thread_id = :thread_id",
}
_ORDER = {
    "runs": "ordinal, run_id",
    "attempts": "run_id, attempt_ordinal",
    "nodes": "started_at, node_id",
    "subagents": "started_at, subagent_id",
    "providerSessions": "updated_at, provider_session_id",
    "providerThreads": "coalesce(first_run_ordinal, 0), provider_thread_id",
    "providerTurns": "provider_thread_id, ordinal",
    "runtimeRequests": "created_at, runtime_request_id",
    "messages": "created_at, message_id",
    "plans": "plan_id",
    "turnItems": "ordinal, turn_item_id",
    "checkpointScopes": "ordinal_within_parent, scope_id",
    "checkpoints": "scope_id, ordinal_within_scope",
    "contextHandoffs": "rowid",
    "contextTransfers": "rowid",
}


@cache
def _listing(name: str, where: str) -> Statement:
    table = LISTS[name].name
    return Statement(f"SELECT payload_json FROM {table} WHERE {where} ORDER BY {_ORDER[name]}")


def records(db: Database, name: str, where: str, values: Mapping[str, object]) -> list[Json]:
    """Part of one of a projection's lists, in that list's order."""
    decode = LISTS[name].decode
    return [decode(json.loads(text)) for (text,) in db.run(_listing(name, where), values)]


def get_thread(db: Database, thread_id: str) -> Json:
    """Only the thread's own row. A deleted thread can still be read."""
    if (text := db.value(GET_THREAD, {"thread_id": thread_id})) is None:
        raise ThreadNotFound(f"thread {thread_id!r} is unknown")
    return THREADS.decode(json.loads(text))


def get_ancestor(db: Database, thread_id: str) -> Json:
    try:
        return get_thread(db, thread_id)
    except ThreadNotFound:
        raise ThreadNotFound(
            f"the thread was forked from {thread_id!r}, which is missing"
        ) from None


def thread_projection(db: Database, thread_id: str) -> Json:
    thread = get_thread(db, thread_id)
    lists = _lists(db, thread_id)
    line = [Generation(thread, list(filter(Visibility(lists).shows, lists["turnItems"])))]
    for source, run_id in ancestors(thread, lambda each: get_ancestor(db, each)):
        line.append(_inheritance(source, _lists(db, source["id"]), run_id))
    return assembled(thread, lists, visible_rows(line))


def assembled(thread: Json, lists: Json, rows: list[Json]) -> Json:
    first_shown = {
        item.get("messageId"): item["ordinal"]
        for item in reversed(lists["turnItems"])
        if item["type"] in ("user_message", "assistant_message")
    }
    messages = sorted(lists["messages"], key=lambda each: first_shown.get(each["id"], math.inf))
    ordered = {name: messages if name == "messages" else lists[name] for name in LISTS}
    return {"thread": thread, **ordered, "visibleTurnItems": rows, "updatedAt": thread["updatedAt"]}


def _lists(db: Database, thread_id: str) -> Json:
    key = {"thread_id": thread_id}
    return {name: records(db, name, ROWS_OF_A_THREAD.get(name, OWN), key) for name in LISTS}


def _inheritance(source: Json, lists: Json, run_id: str | None) -> Generation:
    ordinals, visibility = {run["id"]: run["ordinal"] for run in lists["runs"]}, Visibility(lists)
    if run_id not in ordinals:
        return Generation(source, [], has_fork_run=False)
    inherited = {each for each, ordinal in ordinals.items() if ordinal <= ordinals[run_id]}
    inherited |= {None} if source.get("historyOrigin") == "v1_import" else set()
    items = lists["turnItems"]
    return Generation(
        source,
        [item for item in items if item.get("runId") in inherited and visibility.passes_on(item)],
        stored_markers=[
            item for item in items if item["type"] == "fork" and visibility.shows(item)
        ],
    )
