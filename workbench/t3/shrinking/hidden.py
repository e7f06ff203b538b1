"""v1's stored activities that no snapshot shows, since a later one in their turn replaces them."""

import hashlib
import json
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import cast

from workbench.t3.pipeline.v1.payloads import Activity
from workbench.t3.pipeline.v1.tables import turns
from workbench.t3.pipeline.v1.wire.slimming import nonblank
from workbench.t3.pipeline.v1.wire.superseded import drop_superseded
from workbench.t3.shrinking.layout import ACTIVITIES, Layout

_COLUMNS = "activity_id thread_id turn_id kind summary payload_json sequence created_at"
# Activities with no turn are paged by time, and hide each other only on the same page.
_CANDIDATES = f"""SELECT turn_id, CASE WHEN turn_id ISNULL THEN (
        SELECT max(requested_at) FROM {turns.name}
        WHERE thread_id = ?1 AND requested_at <= own.created_at) END AS page, activity_id
    FROM {ACTIVITIES} AS own WHERE thread_id = ?1
    AND kind IN ('tool.updated', 'tool.completed', 'context-window.updated')
    ORDER BY turn_id, page, sequence, created_at, activity_id"""
_ONE = f"""SELECT kind, CAST(summary AS BLOB), CAST(payload_json AS BLOB) FROM {ACTIVITIES}
    WHERE activity_id = ?"""


def hidden_activities(layout: Layout, thread_id: str) -> Iterator[str]:
    if not layout.has(ACTIVITIES, _COLUMNS) or not layout.has(turns.name, "thread_id requested_at"):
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
