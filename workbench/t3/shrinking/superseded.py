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
from workbench.t3.shrinking.references import keep_what_is_pointed_at, newer_log, newer_schema
from workbench.text import counted, some

# Clients act on a deletion's type. A visit does not date its thread, so it replaces only visits.
_VISITS = ["thread.visited", "thread.marked-unread"]
_THREAD_STATES = [
    name
    for name, entity in CARRIES.items()
    if entity is e.THREADS and name not in ("thread.created", "thread.deleted")
]
# Runs, attempts and the like keep every event: those are few, and record when each state began.
_NEWEST_STAYS = ["plan.updated", "provider-session.updated"]
# A client lists these where it first saw them.
_FIRST_STAYS_TOO = ["message.updated", "node.updated", "turn-item.updated", "subagent.updated"]
_T3_COMPACTS = ["thread", "message.updated", "node.updated"]


def drop_superseded_updates(layout: Layout, plan: Plan) -> None:
    before, rows = layout.number("SELECT count(*) FROM plan.events"), 0
    plan.dropped["superseded event"] = plan.dropped["hidden activity row"] = 0
    for table in (EVENTS, ACTIVITIES):
        if derived := some(layout.tables_derived_from(table), 3):
            plan.notes.append(
                f"Superseded updates must stay: a trigger keeps {derived}, which we do not know, "
                "in step with them."
            )
            return
    _find_replaced_records(layout)
    if sign := newer_schema(layout) or newer_log(layout):
        _keep_what_t3_keeps(layout, plan, sign)
    else:
        rows = _drop_activities(layout, plan)
    layout.db.execute("INSERT OR IGNORE INTO plan.events SELECT sequence FROM plan.replaced")
    _drop_imported_history(layout)
    if kept := keep_what_is_pointed_at(layout):
        plan.notes.append(
            f"{counted(kept, 'superseded event')} must stay: another event or a row may point at "
            "each."
        )
    plan.dropped["superseded event"] = layout.number("SELECT count(*) FROM plan.events") - before
    plan.dropped["hidden activity row"] = rows


def _find_replaced_records(layout: Layout) -> None:
    """Each of these v2 events holds its whole record, and so does the `newest` after it."""
    id, is_state = field("id"), one_of("event_type", _THREAD_STATES)
    # An update that lacks this field keeps the last one that had it.
    is_sticky = f"{field(str(e.SUBAGENTS.sticky), 'json_type')} NOTNULL"
    layout.db.execute(f"""CREATE TABLE plan.replaced AS SELECT sequence, type, newest FROM (
        SELECT sequence, type, may_go,
            min(sequence) OVER (PARTITION BY stream_id, type, id) AS first,
            CASE WHEN is_visit THEN max(sequence) OVER (PARTITION BY stream_id, type, id)
                ELSE max(sequence) OVER (PARTITION BY stream_id, type, id, is_sticky, is_visit)
            END AS newest
        FROM (
            SELECT sequence, stream_id, {id} AS id, {one_of("event_type", _VISITS)} AS is_visit,
                CASE WHEN {is_state} THEN 'thread' ELSE event_type END AS type,
                event_type = 'subagent.updated' AND {is_sticky} AS is_sticky,
                -- An import that carries on looks for the events that it has written.
                event_id NOT LIKE 'migration:%' AND NOT {layout.is_referenced(EVENTS)} AS may_go
            FROM {EVENTS} WHERE {layout.is_v2} AND NOT {layout.is_unapplied}
            AND ({is_state} OR {one_of("event_type", _NEWEST_STAYS + _FIRST_STAYS_TOO)}))
        WHERE id NOTNULL)
    WHERE may_go AND sequence < newest AND sequence NOT IN plan.events
    AND (sequence > first OR NOT {one_of("type", _FIRST_STAYS_TOO)})""")


def _keep_what_t3_keeps(layout: Layout, plan: Plan, sign: str) -> None:
    """Also an update with a field that the newest lacks, since that one may be only a patch."""
    keys = f"SELECT key FROM {EVENTS}, json_each(payload_json) WHERE {EVENTS}.sequence = replaced"
    kept = layout.db.execute(f"""DELETE FROM plan.replaced WHERE NOT {one_of("type", _T3_COMPACTS)}
        OR EXISTS ({keys}.sequence EXCEPT {keys}.newest)""").rowcount
    activities = layout.number(f"""SELECT count(*) FROM {EVENTS} WHERE {layout.is_v1}
        AND event_type = 'thread.activity-appended' AND sequence NOT IN plan.events""")
    staying = [counted(kept, "earlier version") + " of an item or other record"] if kept else []
    staying += ["the activities of v1 threads that v2 has not imported"] if activities else []
    if staying:
        plan.notes.append(
            f"The file is from a later T3 than this release knows: {sign}. Only what T3's own "
            f"compaction deletes can be shown to be safe, which leaves {' and '.join(staying)}."
        )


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
