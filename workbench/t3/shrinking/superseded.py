"""Dropping updates that a later one replaces. A rebuild from the log gives the same threads."""

import hashlib
import json
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import cast

from workbench.base.text import counted, some
from workbench.shrinking.droppable import Removal
from workbench.t3.files.known_schema import (
    ACTIVITIES,
    EVENTS,
    IMPORTS,
    SUBAGENTS,
    TURNS,
    V1_THREADS,
)
from workbench.t3.files.superseded import (
    FIRST_STAYS_TOO,
    NEWEST_STAYS,
    T3_COMPACTS,
    THREAD_STATES,
    VISITS,
)
from workbench.t3.pipeline.store.event import payload_field
from workbench.t3.pipeline.v1.events import Activity
from workbench.t3.pipeline.v1.requests import REQUEST_KINDS
from workbench.t3.pipeline.v1.slimming import drop_superseded, nonblank
from workbench.t3.pipeline.v2.statuses import one_of
from workbench.t3.shrinking.layout import (
    Layout,
    keep_what_is_pointed_at,
    newer_log,
    newer_schema,
)

# v1's stored activities that no snapshot shows, since a later one in their turn replaces them.

_COLUMNS = "activity_id thread_id turn_id kind summary payload_json sequence created_at"
# Activities with no turn are paged by time, and hide each other only on the same page.
_CANDIDATES = f"""SELECT turn_id, CASE WHEN turn_id ISNULL THEN (
        SELECT max(requested_at) FROM {TURNS}
        WHERE thread_id = ?1 AND requested_at <= own.created_at) END AS page, activity_id
    FROM {ACTIVITIES} AS own WHERE thread_id = ?1
    AND kind IN ('tool.updated', 'tool.completed', 'context-window.updated')
    ORDER BY turn_id, page, sequence, created_at, activity_id"""
_ONE = f"""SELECT kind, CAST(summary AS BLOB), CAST(payload_json AS BLOB) FROM {ACTIVITIES}
    WHERE activity_id = ?"""


def hidden_activities(layout: Layout, thread_id: str) -> Iterator[str]:
    if not layout.has(ACTIVITIES, _COLUMNS) or not layout.has(TURNS, "thread_id requested_at"):
        return
    (encoding,) = layout.db.execute("PRAGMA main.encoding").fetchone()
    for (turn_id, _), rows in groupby(
        layout.db.execute(_CANDIDATES, [thread_id]), itemgetter(0, 1)
    ):
        turn = [_outline(layout, id, turn_id, encoding) for *_, id in rows]
        shown = {activity["id"] for activity in drop_superseded(turn)}
        yield from (activity["id"] for activity in turn if activity["id"] not in shown)


def _outline(layout: Layout, id: str, turn_id: str | None, encoding: str) -> Activity:
    """Only what tells one tool call from another, since a turn's output may not fit in memory."""
    kind, summary, text = layout.db.execute(_ONE, [id]).fetchone()
    try:
        payload, summary = json.loads(text.decode(encoding)), summary.decode(encoding)
    except (ValueError, RecursionError, AttributeError):
        payload, summary = None, ""  # it hides nothing, and stays
    outline = None
    if isinstance(payload, dict):
        outline = {key: payload.get(key) for key in ("usedTokens", "title", "itemType")}
        if isinstance(data := payload.get("data"), dict):
            outline["data"] = {"toolCallId": data.get("toolCallId")}
        if detail := nonblank(payload.get("detail")):
            outline["detail"] = hashlib.sha256(detail.encode(errors="surrogatepass")).hexdigest()
    fields = {"id": id, "turnId": turn_id, "kind": kind, "summary": summary, "payload": outline}
    return cast(Activity, fields)


def drop_superseded_updates(layout: Layout, plan: Removal) -> None:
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
    id, is_state = payload_field("id"), one_of("event_type", THREAD_STATES)
    # An update that lacks this field keeps the last one that had it.
    is_sticky = f"{payload_field(str(SUBAGENTS.sticky), 'json_type')} NOTNULL"
    layout.db.execute(f"""CREATE TABLE plan.replaced AS SELECT sequence, type, newest FROM (
        SELECT sequence, type, may_go,
            min(sequence) OVER (PARTITION BY stream_id, type, id) AS first,
            CASE WHEN is_visit THEN max(sequence) OVER (PARTITION BY stream_id, type, id)
                ELSE max(sequence) OVER (PARTITION BY stream_id, type, id, is_sticky, is_visit)
            END AS newest
        FROM (
            SELECT sequence, stream_id, {id} AS id, {one_of("event_type", VISITS)} AS is_visit,
                CASE WHEN {is_state} THEN 'thread' ELSE event_type END AS type,
                event_type = 'subagent.updated' AND {is_sticky} AS is_sticky,
                -- An import that carries on looks for the events that it has written.
                event_id NOT LIKE 'migration:%' AND NOT {layout.is_referenced(EVENTS)} AS may_go
            FROM {EVENTS} WHERE {layout.is_v2} AND NOT {layout.is_unapplied}
            AND ({is_state} OR {one_of("event_type", NEWEST_STAYS + FIRST_STAYS_TOO)}))
        WHERE id NOTNULL)
    WHERE may_go AND sequence < newest AND sequence NOT IN plan.events
    AND (sequence > first OR NOT {one_of("type", FIRST_STAYS_TOO)})""")


def _keep_what_t3_keeps(layout: Layout, plan: Removal, sign: str) -> None:
    """Also an update with a field that the newest lacks, since that one may be only a patch."""
    keys = f"SELECT key FROM {EVENTS}, json_each(payload_json) WHERE {EVENTS}.sequence = replaced"
    kept = layout.db.execute(f"""DELETE FROM plan.replaced WHERE NOT {one_of("type", T3_COMPACTS)}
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
    if layout.is_shared and layout.has(IMPORTS, "thread_id transcript_imported_at"):
        imported = f"SELECT thread_id FROM {IMPORTS} WHERE transcript_imported_at NOTNULL"
        continued = f"SELECT stream_id FROM {EVENTS} WHERE {layout.is_v2}"
        layout.db.execute(f"""INSERT OR IGNORE INTO plan.events SELECT sequence FROM {EVENTS}
            WHERE {layout.is_v1} AND stream_id IN ({imported} INTERSECT {continued})
            AND NOT {layout.is_unapplied} AND NOT {layout.is_referenced(EVENTS)}""")


def _drop_activities(layout: Layout, plan: Removal) -> int:
    """v1's events for an activity that is written again, or that is hidden; and the hidden rows."""
    db = layout.db
    db.execute(f"""CREATE TABLE plan.appended AS SELECT sequence, stream_id,
        {payload_field("activity.id")} AS id, {payload_field("activity.kind")} AS kind,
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
