"""Dropping updates that a later one replaces. A rebuild from the log gives the same threads."""

from workbench.shrinking.subject import Plan
from workbench.t3.pipeline.store.payload_sql import field
from workbench.t3.pipeline.v1.requests import REQUEST_KINDS
from workbench.t3.pipeline.v2.events import CARRIES
from workbench.t3.pipeline.v2.statuses import one_of
from workbench.t3.pipeline.v2.store import entities as e
from workbench.t3.pipeline.v2.store.schema import imports
from workbench.t3.shrinking.hidden import hidden_activities
from workbench.t3.shrinking.layout import ACTIVITIES, EVENTS, V1_THREADS, Layout

_THREAD_STATES = [n for n, each in CARRIES.items() if each is e.THREADS and n != "thread.created"]
# Runs, attempts and the like keep every event: those are few, and record when each state began.
_NEWEST_STAYS = ["message.updated", "node.updated", "plan.updated", "provider-session.updated"]
# Some lists are in the order of first appearance.
_FIRST_STAYS_TOO = ["turn-item.updated", "subagent.updated"]


def drop_superseded_updates(layout: Layout, plan: Plan) -> None:
    before = layout.number("SELECT count(*) FROM plan.events")
    _drop_whole_records(layout)
    _drop_imported_history(layout)
    rows = _drop_activities(layout, plan)
    plan.dropped["superseded event"] = layout.number("SELECT count(*) FROM plan.events") - before
    plan.dropped["hidden activity row"] = rows


def _drop_whole_records(layout: Layout) -> None:
    """Each of these v2 events holds its whole record."""
    id, is_state = field("id"), one_of("event_type", _THREAD_STATES)
    # An update that lacks this field keeps the last one that had it.
    is_sticky = f"{field(str(e.SUBAGENTS.sticky), 'json_type')} NOTNULL"
    layout.db.execute(f"""INSERT OR IGNORE INTO plan.events SELECT sequence FROM (
        SELECT sequence, type, may_go,
            min(sequence) OVER (PARTITION BY stream_id, type, id) AS first,
            max(sequence) OVER (PARTITION BY stream_id, type, id, is_sticky) AS newest
        FROM (
            SELECT sequence, stream_id, {id} AS id,
                CASE WHEN {is_state} THEN 'thread' ELSE event_type END AS type,
                event_type = 'subagent.updated' AND {is_sticky} AS is_sticky,
                -- An import that carries on looks for the events that it has written.
                event_id NOT LIKE 'migration:%' AND NOT {layout.is_referenced(EVENTS)} AS may_go
            FROM {EVENTS} WHERE {layout.is_v2} AND NOT {layout.is_unapplied}
            AND ({is_state} OR {one_of("event_type", _NEWEST_STAYS + _FIRST_STAYS_TOO)}))
        WHERE id NOTNULL)
    WHERE may_go AND sequence < newest
    AND (sequence > first OR NOT {one_of("type", _FIRST_STAYS_TOO)})""")


def _drop_imported_history(layout: Layout) -> None:
    """v1's events for a thread whose transcript v2 has taken over. T3's compaction deletes them."""
    if layout.is_shared and layout.has(imports.name, "thread_id transcript_imported_at"):
        imported = f"SELECT thread_id FROM {imports.name} WHERE transcript_imported_at NOTNULL"
        continued = f"SELECT stream_id FROM {EVENTS} WHERE {layout.is_v2}"
        layout.db.execute(f"""INSERT OR IGNORE INTO plan.events SELECT sequence FROM {EVENTS}
            WHERE {layout.is_v1} AND stream_id IN ({imported} INTERSECT {continued})
            AND NOT {layout.is_unapplied} AND NOT {layout.is_referenced(EVENTS)}""")


def _drop_activities(layout: Layout, plan: Plan) -> int:
    """v1's events for an activity that is written again, or that is hidden; and the hidden rows."""
    db = layout.db
    db.execute(f"""CREATE TABLE plan.appended AS SELECT sequence, stream_id,
        {field("activity.id")} AS id, {field("activity.kind")} AS kind,
        {layout.is_referenced(EVENTS)} AS stays FROM {EVENTS}
        WHERE {layout.is_v1} AND event_type = 'thread.activity-appended'
        AND NOT {layout.is_unapplied}""")
    # A thread's newest one may be what dates the thread, or gives its stream's version. Requests
    # also feed other tables. Where two threads or kinds claim an id, the first one wins.
    db.execute(f"""UPDATE plan.appended SET stays = 1 WHERE id ISNULL OR kind ISNULL
        OR sequence IN (SELECT max(sequence) FROM plan.appended GROUP BY stream_id)
        OR {one_of("kind", sorted(REQUEST_KINDS))}
        OR id IN (SELECT id FROM plan.appended GROUP BY id
            HAVING min(stream_id) < max(stream_id) OR min(kind) < max(kind))""")
    db.execute("CREATE TABLE plan.hidden (id TEXT PRIMARY KEY) WITHOUT ROWID")
    if layout.has(V1_THREADS) and layout.has(ACTIVITIES, "activity_id"):
        threads = layout.ids(f"SELECT thread_id FROM {V1_THREADS} WHERE thread_id NOT IN plan.gone")
        for thread_id in threads - layout.lagging_threads:
            hidden = zip(list(hidden_activities(layout, thread_id)))
            db.executemany("INSERT INTO plan.hidden VALUES (?)", hidden)
        db.execute(f"""DELETE FROM plan.hidden WHERE id IN (
            SELECT id FROM plan.appended WHERE stays UNION ALL
            SELECT activity_id FROM {ACTIVITIES} WHERE {layout.is_referenced(ACTIVITIES)})""")
        earlier = plan.removals.get(ACTIVITIES, "0")
        plan.removals[ACTIVITIES] = f"({earlier} OR activity_id IN plan.hidden)"
    db.execute("""INSERT OR IGNORE INTO plan.events SELECT sequence FROM plan.appended
        WHERE NOT stays AND (id IN plan.hidden
            OR sequence NOT IN (SELECT max(sequence) FROM plan.appended GROUP BY id))""")
    return layout.number("SELECT count(*) FROM plan.hidden")
