"""Dropping whole threads: their rows in both generations, and their events."""

from collections import Counter
from collections.abc import Collection

from workbench.shrinking.subject import Plan
from workbench.t3.pipeline.v2.store import schema
from workbench.t3.shrinking.layout import EVENTS, OWNED_TABLES, V2_POSITION, Layout
from workbench.t3.shrinking.needs import reasons_to_stay
from workbench.t3.shrinking.references import keep_what_is_pointed_at
from workbench.t3.shrinking.shared import drop_unshared_rows, keep_events_of_kept_rows
from workbench.text import counted


def drop_threads(layout: Layout, states: Collection[str], plan: Plan) -> None:
    db, threads = layout.db, layout.thread_states()
    named = {id for id, own in threads.items() if own.intersection(states)}
    held = reasons_to_stay(layout, named) if named else {}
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
    drop_unshared_rows(layout, plan)
    db.execute(f"""INSERT INTO plan.events SELECT sequence FROM {EVENTS}
        WHERE aggregate_kind = 'thread' AND stream_id IN plan.gone""")
    keep_events_of_kept_rows(layout, plan)
    _keep_v1_head(layout, plan)
    keep_what_is_pointed_at(layout)
    _follow_v2_head(layout, plan)


def _keep_v1_head(layout: Layout, plan: Plan) -> None:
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


def _follow_v2_head(layout: Layout, plan: Plan) -> None:
    """v2 rebuilds from the log unless its position is the newest event, and a log may be pruned."""
    staying = f"{layout.is_v2} AND sequence NOT IN plan.events"
    head = layout.number(f"SELECT max(sequence) FROM {EVENTS} WHERE {staying}")
    if head < layout.v2_head == layout.v2_applied:
        plan.adjustments.append(
            f"UPDATE {schema.progress.name} SET last_sequence = {head} WHERE {V2_POSITION}"
        )
        plan.notes.append(
            f"The newest events are a dropped thread's, so T3's position in the log goes back from "
            f"{layout.v2_applied:,} to {head:,}. No sequence number is used twice."
        )
