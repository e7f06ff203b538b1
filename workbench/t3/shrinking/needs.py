"""Why a thread that was named must stay all the same."""

from collections import defaultdict
from collections.abc import Iterator

from workbench.t3.pipeline.store.payload_sql import field
from workbench.t3.pipeline.v1 import tables as v1
from workbench.t3.pipeline.v2.store import schema
from workbench.t3.pipeline.v2.store.entities import SUBAGENTS, TRANSFERS
from workbench.t3.shrinking.layout import EVENTS, OWNED_TABLES, V2_THREADS, Layout
from workbench.t3.shrinking.references import mentioned_threads
from workbench.text import some

_RELATED = "a fork, subagent or parent thread that stays needs its history"
_POINTED_AT = "a thread or project that stays refers to it"
_PARENTS = ("forkedFrom.threadId", "lineage.parentThreadId")


def reasons_to_stay(layout: Layout, named: set[str]) -> dict[str, str]:
    reasons: dict[str, str] = {}
    for reason, ids in _own_reasons(layout):
        reasons = dict.fromkeys(ids & named, reason) | reasons
    needs = defaultdict(list)
    for holder, needed, table in mentioned_threads(layout):
        if holder is not None:
            needs[holder].append((needed, _POINTED_AT))
        elif needed in named:
            reasons.setdefault(needed, f"{table}, a table that we do not know, refers to it")
    for query in _needs(layout):
        for thread_id, needed in layout.db.execute(query):
            needs[thread_id].append((needed, _RELATED))
    projects = layout.ids(f"SELECT stream_id FROM {EVENTS} WHERE aggregate_kind = 'project'")
    existing = layout.thread_states().keys() | layout.lagging_threads | projects
    staying = [id for id in existing if id not in named or id in reasons]
    while staying:
        for needed, reason in needs.pop(staying.pop(), ()):
            if needed in named and needed not in reasons:
                reasons[needed] = reason
                staying.append(needed)
    return reasons


def _own_reasons(layout: Layout) -> Iterator[tuple[str, set[str]]]:
    # Such an event may bring the thread back.
    yield "T3 has events of it still to apply; start T3 once", layout.lagging_threads
    if layout.has(outbox := schema.outbox.name, "thread_id status"):
        ended = "status IN ('succeeded', 'failed', 'cancelled')"
        waiting = layout.ids(f"SELECT thread_id FROM {outbox} WHERE NOT {ended}")
        yield "T3 has work queued for it; start T3 once", waiting
    if layout.has("scheduled_tasks"):
        yield "a scheduled task runs in it", layout.ids("SELECT thread_id FROM scheduled_tasks")
    owners = dict.fromkeys(OWNED_TABLES, "thread_id") | {EVENTS: "stream_id"}
    for table, owner in owners.items():
        if layout.has(table, owner):
            query = f"SELECT DISTINCT {owner} FROM {table} WHERE {layout.is_referenced(table)}"
            yield "a table that we do not know has a foreign key to it", layout.ids(query)
            if derived := some(layout.tables_derived_from(table), 3):
                owning = layout.ids(f"SELECT DISTINCT {owner} FROM {table}")
                yield f"a trigger keeps {derived}, which we do not know, in step with it", owning


def _needs(layout: Layout) -> Iterator[str]:
    """Queries for a thread, and another that T3 reads on its behalf."""
    for parent in map(field, _PARENTS):
        if layout.has(V2_THREADS, "thread_id payload_json"):
            yield f"SELECT thread_id, {parent} FROM {V2_THREADS}"
        # For a thread whose row is broken, or not yet written.
        created = f"{layout.is_v2} AND event_type = 'thread.created'"
        yield f"SELECT stream_id, {parent} FROM {EVENTS} WHERE {created}"
    if layout.has(SUBAGENTS.name, "thread_id child_thread_id"):
        yield f"SELECT DISTINCT thread_id, child_thread_id FROM {SUBAGENTS.name}"
    if layout.has(TRANSFERS.name, "source_thread_id target_thread_id status"):
        yield f"""SELECT target_thread_id, source_thread_id FROM {TRANSFERS.name}
            WHERE status NOT IN ('consumed', 'failed', 'superseded')"""
    if layout.has(v1.turns.name, "thread_id turn_id source_proposed_plan_thread_id"):
        yield f"""SELECT thread_id, source_proposed_plan_thread_id FROM {v1.turns.name}
            WHERE turn_id IS NULL"""
    payload = "CASE WHEN json_valid(payload_json) THEN payload_json ELSE '{}' END"
    yield f"""SELECT DISTINCT stream_id, atom FROM {EVENTS}, json_tree({payload})
        WHERE {layout.is_unapplied} AND key LIKE '%threadId'"""
