"""An item's place in its thread: within its run's million, in order of first appearance."""

from collections.abc import Sequence
from dataclasses import replace

from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v2.events import CARRIES, ITEM
from workbench.t3.pipeline.v2.store.entities import RUNS
from workbench.t3.pipeline.v2.store.schema import positions

PER_RUN = 1_000_000

_RUN = Statement(f"SELECT ordinal FROM {RUNS.name} WHERE run_id = :run AND thread_id = :thread")
_ALLOCATE = Statement(
    f"""INSERT INTO {positions.name} SELECT :thread, :item, coalesce(max(ordinal), :start) + 1
    FROM {positions.name}
    WHERE thread_id = :thread AND ordinal BETWEEN :start AND :start + {PER_RUN - 1}
    ON CONFLICT (thread_id, turn_item_id) DO NOTHING"""
)
_GET = Statement(
    f"SELECT ordinal FROM {positions.name} WHERE thread_id = :thread AND turn_item_id = :item"
)
RESERVE = Statement(f"INSERT OR IGNORE INTO {positions.name} VALUES (:thread, :item, :ordinal)")
RESTORE = Statement(f"REPLACE INTO {positions.name} VALUES (:thread, :item, :ordinal)")


def stored_position(event: Event) -> dict[str, object]:
    item = event.payload
    return {"thread": event.aggregate_id, "item": item["id"], "ordinal": item["ordinal"]}


def positioned(db: Database, batch: Sequence[Event]) -> list[Event]:
    runs = {
        event.payload["id"]: event.payload["ordinal"]
        for event in batch
        if CARRIES.get(event.type) is RUNS
    }

    def place(event: Event) -> Event:
        run_id = event.payload.get("runId")
        key = {"thread": event.aggregate_id, "item": event.payload["id"], "run": run_id}
        stored_run = None if run_id is None else db.value(_RUN, key)
        db.run(_ALLOCATE, key | {"start": runs.get(run_id, stored_run or 0) * PER_RUN})
        return replace(event, payload=event.payload | {"ordinal": db.value(_GET, key)})

    return [place(event) if event.type == ITEM else event for event in batch]
