"""v2's rows that several threads show, which stay for as long as one of those threads does."""

from workbench.shrinking.subject import Plan
from workbench.t3.pipeline.store.payload_sql import field
from workbench.t3.pipeline.v2.events import ATTACHED, CARRIES, DETACHED
from workbench.t3.pipeline.v2.statuses import one_of
from workbench.t3.pipeline.v2.store import entities as e
from workbench.t3.pipeline.v2.store.entity import Entity
from workbench.t3.pipeline.v2.store.schema import bindings
from workbench.t3.shrinking.layout import EVENTS, Layout

# For each, the tables with a column that names such a row, and one that names a thread.
_USERS = {
    e.SESSIONS: [
        (table, "provider_session_id", "thread_id")
        for table in (e.SESSIONS.name, bindings.name, e.PROVIDER_THREADS.name)
    ],
    e.PROVIDER_THREADS: [
        *(
            (entity.name, "provider_thread_id", "thread_id")
            for entity in (e.PROVIDER_THREADS, e.SUBAGENTS, e.RUNS)
        ),
        (e.THREADS.name, "active_provider_thread_id", "thread_id"),
    ],
    e.TRANSFERS: [
        (e.TRANSFERS.name, e.TRANSFERS.key, f"{end}_thread_id") for end in ("source", "target")
    ],
}


def drop_unshared_rows(layout: Layout, plan: Plan) -> None:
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
    if layout.has(entity.name, "owner_node_id") and layout.has(e.NODES.name, "node_id thread_id"):
        uses.append(f"""SELECT owned.{entity.key}, node.thread_id FROM {entity.name} AS owned
            JOIN {e.NODES.name} AS node ON node_id = owner_node_id""")
    return uses


def keep_events_of_kept_rows(layout: Layout, plan: Plan) -> None:
    """A row that stays may have been written under a thread that goes. A rebuild needs it too."""
    db, id = layout.db, field("id")
    db.execute("CREATE TABLE plan.stranded (id PRIMARY KEY)")
    for entity in e.LISTS.values():
        if not layout.has(entity.name, entity.key):
            continue
        types = one_of("event_type", [name for name, each in CARRIES.items() if each is entity])
        own = f"{EVENTS} WHERE {layout.is_v2} AND {types}"
        removal = plan.removals.get(entity.name, "0")
        db.execute(f"""INSERT INTO plan.stranded SELECT {entity.key} FROM {entity.name}
            WHERE {entity.key} IN (SELECT {id} FROM {own} AND sequence IN plan.events)
            AND NOT coalesce({removal}, 0)""")
        # The newest event has the row. The first gives its place in lists that are not sorted.
        ends = ("max",) if entity is e.SESSIONS else ("min", "max")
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
