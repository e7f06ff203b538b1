"""What a v2 server does before it is ready."""

from collections.abc import Callable
from dataclasses import dataclass

from workbench.t3.pipeline.clock import timestamp
from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.v2 import tables
from workbench.t3.pipeline.v2.statuses import ACTIVE_RUN, IS_BUSY_BACKGROUND, UNFINISHED_RUN, one_of
from workbench.t3.pipeline.v2.tables import bindings, outbox
from workbench.t3.pipeline.v2.timeline import thread_projection
from workbench.t3.pipeline.v2.upkeep import (
    import_shells,
    rebuild,
    unreadable,
    verify,
)
from workbench.t3.pipeline.v2.writer import Store

# Which threads need attention after a restart. Only ids are read, and no finished history.


def _field(path: str, function: str = "json_extract", column: str = "payload_json") -> str:
    """One corrupt row must not fail the whole statement."""
    return f"CASE WHEN json_valid({column}) THEN {function}({column}, '$.{path}') END"


def _runs(where: str) -> str:
    return f"SELECT thread_id FROM {tables.RUNS.name} WHERE {where}"


_UNFINISHED = one_of("status", UNFINISHED_RUN)
_PARENT = _field("lineage.parentThreadId", column="thread.payload_json")
_LIVE = f"""SELECT * FROM {tables.PROVIDER_THREADS.name}
    WHERE status = 'active' OR {_field("pendingBackgroundTasks", "json_array_length")} > 0"""
_KINDS = {
    "queued-runs": f"""archived_at IS NULL AND thread_id IN (
        {_runs(f"{_UNFINISHED} AND status = 'queued'")}
        EXCEPT {_runs(f"{_UNFINISHED} AND {one_of('status', ACTIVE_RUN)}")})""",
    "runtime": f"""thread_id IN (
        WITH live AS ({_LIVE})
        {_runs(_UNFINISHED)}
        UNION SELECT thread_id FROM {tables.REQUESTS.name} WHERE status = 'pending'
        UNION SELECT binding.thread_id FROM {tables.SESSIONS.name} JOIN {bindings.name} binding
            USING (provider_session_id) WHERE status NOT IN ('stopped', 'error')
        UNION SELECT thread_id FROM live
        UNION SELECT thread_id FROM {tables.NODES.name}
            WHERE node_id IN (SELECT owner_node_id FROM live)
        UNION SELECT thread_id FROM {tables.SUBAGENTS.name}
            WHERE provider_thread_id IN (SELECT provider_thread_id FROM live)
        UNION SELECT thread_id FROM {tables.ITEMS.name} item WHERE {IS_BUSY_BACKGROUND}
            AND NOT EXISTS ({_runs("run_id = item.run_id AND status = 'rolled_back'")})
        UNION SELECT thread_id FROM {outbox.name} WHERE status IN ('pending', 'running'))""",
    "delegated-completions": f"""thread_id IN (
        {_runs(f"{_field('delegatedCompletion.delivery', 'json_type')} = 'object'")})""",
    "subagent-results": f"""{_field("forkedFrom.type")} = 'node'
        AND {_field("lineage.relationshipToParent")} = 'subagent'
        AND NOT (SELECT {_UNFINISHED} FROM {tables.RUNS.name}
            WHERE thread_id = thread.thread_id ORDER BY ordinal DESC LIMIT 1)
        AND NOT EXISTS (SELECT 1 FROM {tables.TRANSFERS.name} WHERE type = 'subagent_result'
            AND source_thread_id = thread.thread_id
            AND target_thread_id = {_PARENT})""",
}
_CANDIDATES = {
    kind: Statement(
        f"""SELECT thread_id FROM {tables.THREADS.name} thread WHERE deleted_at IS NULL AND {where}
        ORDER BY updated_at, thread_id"""
    )
    for kind, where in _KINDS.items()
}


def candidates(db: Database) -> dict[str, list[str]]:
    return {kind: [id for (id,) in db.run(query)] for kind, query in _CANDIDATES.items()}


def threads_to_recover(db: Database) -> list[str]:
    return list(dict.fromkeys(id for ids in candidates(db).values() for id in ids))


class StillInvalid(RuntimeError):
    pass


@dataclass(frozen=True)
class Started:
    imported: int
    rebuilt: bool
    recovered: list[str]


def start_up(
    store: Store,
    find_unreadable: Callable[[Database], list[str]] = unreadable,
    choose: Callable[[Database], list[str]] = threads_to_recover,
) -> Started:
    """Recovery here ends with reading each candidate: no provider runs, so none is restarted."""
    db, imported = store.db, import_shells(store)
    if rebuilt := not verify(db, find_unreadable).valid:
        rebuild(db, timestamp(store.clock()))
        if not (verdict := verify(db, find_unreadable)).valid:
            raise StillInvalid(f"a rebuild did not mend the projections: {verdict}")
    recovered = [thread_projection(db, each)["thread"]["id"] for each in choose(db)]
    return Started(imported, rebuilt, recovered)
