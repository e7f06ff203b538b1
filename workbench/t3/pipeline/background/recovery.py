"""Which threads need attention after a restart. Only ids are read, and no finished history."""

from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.v2.statuses import ACTIVE_RUN, IS_BUSY_BACKGROUND, UNFINISHED_RUN, one_of
from workbench.t3.pipeline.v2.store import entities as e
from workbench.t3.pipeline.v2.store.schema import bindings, outbox


def _field(path: str, function: str = "json_extract", column: str = "payload_json") -> str:
    """One corrupt row must not fail the whole statement."""
    return f"CASE WHEN json_valid({column}) THEN {function}({column}, '$.{path}') END"


def _runs(where: str) -> str:
    return f"SELECT thread_id FROM {e.RUNS.name} WHERE {where}"


_UNFINISHED = one_of("status", UNFINISHED_RUN)
_PARENT = _field("lineage.parentThreadId", column="thread.payload_json")
_LIVE = f"""SELECT * FROM {e.PROVIDER_THREADS.name}
    WHERE status = 'active' OR {_field("pendingBackgroundTasks", "json_array_length")} > 0"""
_KINDS = {
    "queued-runs": f"""archived_at IS NULL AND thread_id IN (
        {_runs(f"{_UNFINISHED} AND status = 'queued'")}
        EXCEPT {_runs(f"{_UNFINISHED} AND {one_of('status', ACTIVE_RUN)}")})""",
    "runtime": f"""thread_id IN (
        WITH live AS ({_LIVE})
        {_runs(_UNFINISHED)}
        UNION SELECT thread_id FROM {e.REQUESTS.name} WHERE status = 'pending'
        UNION SELECT binding.thread_id FROM {e.SESSIONS.name} JOIN {bindings.name} binding
            USING (provider_session_id) WHERE status NOT IN ('stopped', 'error')
        UNION SELECT thread_id FROM live
        UNION SELECT thread_id FROM {e.NODES.name} WHERE node_id IN (SELECT owner_node_id FROM live)
        UNION SELECT thread_id FROM {e.SUBAGENTS.name}
            WHERE provider_thread_id IN (SELECT provider_thread_id FROM live)
        UNION SELECT thread_id FROM {e.ITEMS.name} item WHERE {IS_BUSY_BACKGROUND}
            AND NOT EXISTS ({_runs("run_id = item.run_id AND status = 'rolled_back'")})
        UNION SELECT thread_id FROM {outbox.name} WHERE status IN ('pending', 'running'))""",
    "delegated-completions": f"""thread_id IN (
        {_runs(f"{_field('delegatedCompletion.delivery', 'json_type')} = 'object'")})""",
    "subagent-results": f"""{_field("forkedFrom.type")} = 'node'
        AND {_field("lineage.relationshipToParent")} = 'subagent'
        AND NOT (SELECT {_UNFINISHED} FROM {e.RUNS.name}
            WHERE thread_id = thread.thread_id ORDER BY ordinal DESC LIMIT 1)
        AND NOT EXISTS (SELECT 1 FROM {e.TRANSFERS.name} WHERE type = 'subagent_result'
            AND source_thread_id = thread.thread_id
            AND target_thread_id = {_PARENT})""",
}
_CANDIDATES = {
    kind: Statement(
        f"""SELECT thread_id FROM {e.THREADS.name} thread WHERE deleted_at IS NULL AND {where}
        ORDER BY updated_at, thread_id"""
    )
    for kind, where in _KINDS.items()
}


def candidates(db: Database) -> dict[str, list[str]]:
    return {kind: [id for (id,) in db.run(query)] for kind, query in _CANDIDATES.items()}


def threads_to_recover(db: Database) -> list[str]:
    return list(dict.fromkeys(id for ids in candidates(db).values() for id in ids))
