"""The newest part of a thread. SQL limits what is read from the thread and from each ancestor."""

import json

from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v2.read.linked import linked_records
from workbench.t3.pipeline.v2.read.projection import assembled, get_ancestor, get_thread
from workbench.t3.pipeline.v2.read.timeline import (
    INTERRUPT_REQUEST,
    INTERRUPT_RESULT,
    MARKER_PREFIX,
    Generation,
    ancestors,
    visible_rows,
)
from workbench.t3.pipeline.v2.store.entities import ATTEMPTS, ITEMS, RUNS
from workbench.t3.pipeline.v2.store.positions import PER_RUN

ROWS = 75
_READ = ROWS + 2  # room for an anchor, and for one row that shows whether there are more
_NO_LIMIT = 2**62

Anchor = tuple[str, str]  # a row's source thread and item


def _newest(eligible: str) -> Statement:
    return Statement(
        f"""SELECT item.payload_json FROM {ITEMS.name} item
        LEFT JOIN {RUNS.name} run ON run.run_id = item.run_id AND run.thread_id = item.thread_id
        WHERE item.thread_id = :thread_id AND item.ordinal <= :highest AND ({eligible})
        AND NOT (item.type = '{INTERRUPT_RESULT}'
            AND EXISTS (SELECT 1 FROM {ATTEMPTS.name} WHERE run_id = item.run_id
                AND root_node_id = item.node_id AND status = 'superseded')
            AND NOT EXISTS (SELECT 1 FROM {ITEMS.name} WHERE thread_id = item.thread_id
                AND run_id = item.run_id AND type = '{INTERRUPT_REQUEST}'))
        ORDER BY item.ordinal DESC, item.turn_item_id DESC LIMIT {_READ}"""
    )


_LOCAL = _newest(
    """run.status IS NOT 'rolled_back' AND NOT (run.status IS 'cancelled'
    AND item.type = 'user_message'
    AND json_extract(item.payload_json, '$.inputIntent') IS 'queued_turn')"""
)
_INHERITED = _newest("run.ordinal <= :fork_run OR (item.run_id IS NULL AND :imported)")
_RUN_ORDINAL = Statement(
    f"SELECT ordinal FROM {RUNS.name} WHERE run_id = :run_id AND thread_id = :thread_id"
)
_ITEM_ORDINAL = Statement(
    f"SELECT ordinal FROM {ITEMS.name} WHERE turn_item_id = :item_id AND thread_id = :thread_id"
)


def window_projection(db: Database, thread_id: str) -> Json:
    """Shaped like a whole projection, with only the records that its rows or live work need."""
    line, _ = _read_line(db, thread_id, None)
    lists = linked_records(db, thread_id, line[0].items)
    return assembled(line[0].thread, lists, visible_rows(line))


def rows_through(db: Database, thread_id: str, anchor: Anchor) -> tuple[list[Json], bool]:
    """The rows up to an anchor, and whether it could be placed. If not, the newest rows."""
    line, placed = _read_line(db, thread_id, anchor)
    rows = visible_rows(line)
    owner = _owner(line, anchor) if placed else 0
    newer = {MARKER_PREFIX + each.thread["id"] for each in line[:owner]}
    return [row for row in rows if row["sourceItemId"] not in newer], placed


def _read_line(
    db: Database, thread_id: str, anchor: Anchor | None
) -> tuple[list[Generation], bool]:
    thread = get_thread(db, thread_id)
    sources = list(ancestors(thread, lambda each: get_ancestor(db, each)))
    line = [Generation(thread, []), *(Generation(source, []) for source, _ in sources)]
    owner, cap = _place(db, line, anchor)
    for depth, generation in enumerate(line):
        values: Json = {"thread_id": generation.thread["id"], "highest": _NO_LIMIT}
        if depth:
            fork_run = db.value(_RUN_ORDINAL, values | {"run_id": sources[depth - 1][1]})
            if fork_run is None:
                generation.has_fork_run = False
                break
            imported = generation.thread.get("historyOrigin") == "v1_import"
            # Positions follow runs, so this skips whatever the source did after the fork.
            values |= {"fork_run": fork_run, "imported": imported}
            values["highest"] = (fork_run + 1) * PER_RUN - 1
        if depth == owner and cap is not None:
            values["highest"] = min(values["highest"], cap)
        if depth >= owner:
            texts = db.run(_INHERITED if depth else _LOCAL, values).fetchall()
            generation.items = [ITEMS.decode(json.loads(text)) for (text,) in reversed(texts)]
    return line, cap is not None


def _place(db: Database, line: list[Generation], anchor: Anchor | None) -> tuple[int, int | None]:
    """The depth of the anchor's thread, and the highest ordinal to read there."""
    if anchor is None or (owner := _owner(line, anchor)) == len(line):
        return 0, None
    thread_id, item_id = line[owner].thread["id"], anchor[1]
    if item_id == MARKER_PREFIX + thread_id:
        return owner, -1
    ordinal = db.value(_ITEM_ORDINAL, {"thread_id": thread_id, "item_id": item_id})
    return (0, None) if ordinal is None else (owner, ordinal)


def _owner(line: list[Generation], anchor: Anchor) -> int:
    ids = [each.thread["id"] for each in line]
    forked = anchor[1].removeprefix(MARKER_PREFIX)
    wanted = forked if forked != anchor[1] and forked in ids else anchor[0]
    return ids.index(wanted) if wanted in ids else len(line)
