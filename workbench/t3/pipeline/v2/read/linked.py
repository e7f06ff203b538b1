"""The records that go with a window: those that are unfinished, and those that its items name."""

from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.transport.jsontext import Json, stringify
from workbench.t3.pipeline.v2.read.projection import IS_BOUND, OWN, records
from workbench.t3.pipeline.v2.read.timeline import INTERRUPT_REQUEST, INTERRUPT_RESULT
from workbench.t3.pipeline.v2.statuses import UNFINISHED_RUN, one_of
from workbench.t3.pipeline.v2.store.entities import ITEMS, LISTS, NODES
from workbench.t3.pipeline.v2.store.entity import PREFIX
from workbench.t3.pipeline.v2.store.indexes import UNFINISHED

_UNFINISHED = {table: f"{OWN} AND {where}" for table, where in UNFINISHED.items()} | {
    "runs": f"{OWN} AND {one_of('status', UNFINISHED_RUN)}",
    "runtime_requests": f"{OWN} AND status = 'pending'",
    "provider_sessions": f"{IS_BOUND} AND status NOT IN ('stopped', 'error')",
    "provider_threads": f"{OWN} AND status = 'active'",
    "context_transfers": "target_thread_id = :thread_id AND status = 'pending'",
}
_EXTRA_ITEMS = f"""rowid IN (
    SELECT rowid FROM {ITEMS.name} WHERE {OWN} AND type = '{INTERRUPT_REQUEST}'
        AND run_id IN (SELECT value FROM json_each(:interrupted))
    UNION SELECT * FROM (
        SELECT rowid FROM {ITEMS.name} WHERE {OWN}
        ORDER BY ordinal DESC, turn_item_id DESC LIMIT 1))"""
_NODES_AND_PARENTS = f"""node_id IN (
    WITH RECURSIVE wanted (id) AS (
        SELECT value FROM json_each(:nodes)
        UNION SELECT node_id FROM {NODES.name} WHERE {_UNFINISHED["nodes"]}
        UNION SELECT parent_node_id FROM {NODES.name} JOIN wanted ON node_id = id)
    SELECT id FROM wanted)"""


def linked_records(db: Database, thread_id: str, shown: list[Json]) -> Json:
    key = {"thread_id": thread_id}

    def load(name: str, **links: str) -> list[Json]:
        """`links` maps columns to ids. Each is a search of its own, so that each has an index."""
        table = LISTS[name].name
        searches = [f"{column} IN (SELECT value FROM json_each(:{column}))" for column in links]
        searches += filter(None, [_UNFINISHED.get(table.removeprefix(PREFIX))])
        union = " UNION ".join(f"SELECT rowid FROM {table} WHERE {each}" for each in searches)
        return records(db, name, f"rowid IN ({union})", key | links)

    interrupted = _ids("runId", [item for item in shown if item["type"] == INTERRUPT_RESULT])
    extra = records(db, "turnItems", _EXTRA_ITEMS, key | {"interrupted": interrupted})
    by_id = {item["id"]: item for item in (*extra, *shown)}
    items = sorted(by_id.values(), key=lambda item: (item["ordinal"], item["id"]))
    runs = load("runs", run_id=_ids("runId", items))
    run_ids, live_runs = _ids("id", runs), [run for run in runs if run["status"] in UNFINISHED_RUN]
    attempts = load("attempts", run_id=run_ids)
    subagents = load("subagents", subagent_id=_ids("subagentId", items))
    requests = load("runtimeRequests", runtime_request_id=_ids("requestId", items))
    turns = load("providerTurns", provider_turn_id=_ids("providerTurnId", items, attempts))
    node_ids = _ids(
        "nodeId rootNodeId parentNodeId", items, runs, attempts, subagents, requests, turns
    )
    nodes = records(db, "nodes", _NODES_AND_PARENTS, key | {"nodes": node_ids})
    threads = load(
        "providerThreads",
        provider_thread_id=_ids("providerThreadId", items, runs, subagents),
        owner_node_id=_ids("id", nodes),
    )
    checkpoints = load("checkpoints", checkpoint_id=_ids("checkpointId", items, runs))
    return {
        "turnItems": items,
        "runs": runs,
        "attempts": attempts,
        "nodes": nodes,
        "subagents": subagents,
        "runtimeRequests": requests,
        "providerTurns": turns,
        "providerThreads": threads,
        "providerSessions": load(
            "providerSessions", provider_session_id=_ids("providerSessionId", threads)
        ),
        "checkpoints": checkpoints,
        "checkpointScopes": load(
            "checkpointScopes", scope_id=_ids("scopeId checkpointScopeId", checkpoints, nodes)
        ),
        "messages": load(
            "messages",
            message_id=_ids("messageId userMessageId", items, runs),
            run_id=_ids("id", live_runs),
        ),
        "plans": load("plans", plan_id=_ids("planId", items)),
        "contextHandoffs": load(
            "contextHandoffs", context_handoff_id=_ids("contextHandoffId", items, runs)
        ),
        "contextTransfers": load("contextTransfers", target_run_id=run_ids),
    }


def _ids(fields: str, *groups: list[Json]) -> str:
    named = (each.get(field) for group in groups for each in group for field in fields.split())
    return stringify(sorted({each for each in named if isinstance(each, str)}))
