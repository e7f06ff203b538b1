"""Dropping whole threads, unless something still needs them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from workbench.base.text import counted, some
from workbench.shrinking.droppable import Removal
from workbench.t3.files.known_schema import (
    ATTACHED,
    BINDINGS,
    DETACHED,
    ENTITIES,
    EVENTS,
    NODES,
    OUTBOX,
    PROGRESS,
    PROVIDER_THREADS,
    RUNS,
    SESSIONS,
    SUBAGENTS,
    THREADS,
    TRANSFERS,
    TURNS,
    Entity,
)
from workbench.t3.pipeline.store.event import payload_field
from workbench.t3.pipeline.v2.statuses import one_of
from workbench.t3.shrinking.layout import (
    OWNED_TABLES,
    V2_POSITION,
    V2_THREADS,
    Layout,
    keep_what_is_pointed_at,
    mentioned_threads,
)

_RELATED = "a fork, subagent or parent thread that stays needs its history"
_POINTED_AT = "a thread or project that stays refers to it"
_PARENTS = ("forkedFrom.threadId", "lineage.parentThreadId")


def _reasons_to_stay(layout: Layout, named: set[str]) -> dict[str, str]:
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
    if layout.has(OUTBOX, "thread_id status"):
        ended = "status IN ('succeeded', 'failed', 'cancelled')"
        waiting = layout.ids(f"SELECT thread_id FROM {OUTBOX} WHERE NOT {ended}")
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
    for parent in map(payload_field, _PARENTS):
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
    if layout.has(TURNS, "thread_id turn_id source_proposed_plan_thread_id"):
        yield f"""SELECT thread_id, source_proposed_plan_thread_id FROM {TURNS}
            WHERE turn_id IS NULL"""
    payload = "CASE WHEN json_valid(payload_json) THEN payload_json ELSE '{}' END"
    yield f"""SELECT DISTINCT stream_id, atom FROM {EVENTS}, json_tree({payload})
        WHERE {layout.is_unapplied} AND key LIKE '%threadId'"""


# v2's rows that several threads show, which stay for as long as one of those threads does.

# For each, the tables with a column that names such a row, and one that names a thread.
_USERS = {
    SESSIONS: [
        (table, "provider_session_id", "thread_id")
        for table in (SESSIONS.name, BINDINGS, PROVIDER_THREADS.name)
    ],
    PROVIDER_THREADS: [
        *(
            (entity.name, "provider_thread_id", "thread_id")
            for entity in (PROVIDER_THREADS, SUBAGENTS, RUNS)
        ),
        (THREADS.name, "active_provider_thread_id", "thread_id"),
    ],
    TRANSFERS: [
        (TRANSFERS.name, TRANSFERS.key, f"{end}_thread_id") for end in ("source", "target")
    ],
}


def _drop_unshared_rows(layout: Layout, plan: Removal) -> None:
    for entity in _USERS:
        if layout.has(entity.name, entity.key) and (uses := _uses(layout, entity)):
            layout.db.execute(f"""CREATE TABLE plan.gone_{entity.key} AS
                WITH uses (id, thread_id) AS ({" UNION ".join(uses)})
                SELECT id FROM uses WHERE thread_id IN plan.gone
                EXCEPT SELECT id FROM uses WHERE thread_id IN plan.kept""")
            plan.removals[entity.name] = f"{entity.key} IN plan.gone_{entity.key}"


def _uses(layout: Layout, entity: Entity) -> list[str]:
    uses = [
        f"SELECT {key}, {thread} FROM {table} WHERE {key} NOTNULL"
        for table, key, thread in _USERS[entity]
        if layout.has(table, f"{key} {thread}")
    ]
    if layout.has(entity.name, "owner_node_id") and layout.has(NODES.name, "node_id thread_id"):
        uses.append(f"""SELECT owned.{entity.key}, node.thread_id FROM {entity.name} AS owned
            JOIN {NODES.name} AS node ON node_id = owner_node_id""")
    return uses


def _keep_events_of_kept_rows(layout: Layout, plan: Removal) -> None:
    """A row that stays may have been written under a thread that goes. A rebuild needs it too."""
    db, id = layout.db, payload_field("id")
    db.execute("CREATE TABLE plan.stranded (id PRIMARY KEY)")
    for entity in ENTITIES[1:]:
        if not layout.has(entity.name, entity.key):
            continue
        types = one_of("event_type", entity.types)
        own = f"{EVENTS} WHERE {layout.is_v2} AND {types}"
        removal = plan.removals.get(entity.name, "0")
        db.execute(f"""INSERT INTO plan.stranded SELECT {entity.key} FROM {entity.name}
            WHERE {entity.key} IN (SELECT {id} FROM {own} AND sequence IN plan.events)
            AND NOT coalesce({removal}, 0)""")
        # The newest event has the row. The first gives its place in lists that are not sorted.
        ends = ("max",) if entity is SESSIONS else ("min", "max")
        for end in ends if layout.number("SELECT count(*) FROM plan.stranded") else ():
            db.execute(f"""DELETE FROM plan.events WHERE sequence IN (
                SELECT {end}(sequence) FROM {own} AND {id} IN plan.stranded GROUP BY {id})""")
        db.execute("DELETE FROM plan.stranded")
    # An attachment that stays is still undone by what undid it.
    db.execute(f"""DELETE FROM plan.events WHERE sequence IN (
        SELECT sequence FROM {EVENTS} WHERE aggregate_kind = 'thread' AND event_type = '{DETACHED}'
        AND stream_id IN (
            SELECT stream_id FROM {EVENTS}
            WHERE aggregate_kind = 'thread' AND stream_id IN plan.gone
            AND event_type = '{ATTACHED}' AND sequence NOT IN plan.events))""")


def drop_threads(layout: Layout, states: Collection[str], plan: Removal) -> None:
    db, threads = layout.db, layout.thread_states()
    named = {id for id, own in threads.items() if own.intersection(states)}
    held = _reasons_to_stay(layout, named) if named else {}
    for reason, count in sorted(Counter(held.values()).items()):
        plan.notes.append(f"{counted(count, 'named thread')} must stay: {reason}.")
    gone = named - held.keys()
    plan.dropped["thread"] = len(gone)
    if not gone:
        return
    db.executemany("INSERT INTO plan.gone VALUES (?)", zip(gone))
    db.executemany("INSERT INTO plan.kept VALUES (?)", zip(threads.keys() - gone))
    # v1's row goes with v2's, or the next start would import the thread again.
    plan.removals |= {t: "thread_id IN plan.gone" for t in OWNED_TABLES if layout.has(t)}
    _drop_unshared_rows(layout, plan)
    db.execute(f"""INSERT INTO plan.events SELECT sequence FROM {EVENTS}
        WHERE aggregate_kind = 'thread' AND stream_id IN plan.gone""")
    _keep_events_of_kept_rows(layout, plan)
    _keep_v1_head(layout, plan)
    keep_what_is_pointed_at(layout)
    _follow_v2_head(layout, plan)


def _keep_v1_head(layout: Layout, plan: Removal) -> None:
    """v1 takes a command only if every cursor is at the last sequence ever given out.

    A projector that starts from nothing can get there only if that event still exists.
    """
    head = f"(SELECT max(sequence) FROM {EVENTS})"
    if (
        not layout.is_shared
        and layout.db.execute(f"DELETE FROM plan.events WHERE sequence = {head}").rowcount
    ):
        plan.notes.append(
            "The newest event is a dropped thread's. It stays, to mark the end of the log."
        )


def _follow_v2_head(layout: Layout, plan: Removal) -> None:
    """v2 rebuilds from the log unless its position is the newest event, and a log may be pruned."""
    staying = f"{layout.is_v2} AND sequence NOT IN plan.events"
    head = layout.number(f"SELECT max(sequence) FROM {EVENTS} WHERE {staying}")
    if head < layout.v2_head == layout.v2_applied:
        plan.adjustments.append(f"UPDATE {PROGRESS} SET last_sequence = {head} WHERE {V2_POSITION}")
        plan.notes.append(
            f"The newest events are a dropped thread's, so T3's position in the log goes back from "
            f"{layout.v2_applied:,} to {head:,}. No sequence number is used twice."
        )
