"""Choosing the rows of a bounded snapshot or of a history page: 75 at most, in about 1 MiB."""

from collections.abc import Callable

from workbench.t3.pipeline.transport.jsontext import Json, encode
from workbench.t3.pipeline.v2.read.timeline import INTERRUPT_REQUEST, renumbered
from workbench.t3.pipeline.v2.read.window import ROWS
from workbench.t3.pipeline.v2.statuses import UNFINISHED_RUN
from workbench.t3.pipeline.v2.wire.cursor import cursor_at

BUDGET_BYTES = 2**20
_ENVELOPE_BYTES = 1024
# For plans and handoffs: the statuses that always ship whole, and the item field that names one.
_DETAILED = {
    "plans": (("active",), "planId"),
    "contextHandoffs": (("pending", "ready"), "contextHandoffId"),
}


def size(value: object) -> int:
    return len(encode(value))


def bounded_snapshot(projection: Json, sequence: int) -> Json:
    rows, items = projection["visibleTurnItems"], projection["turnItems"]
    interrupts = [item for item in items if item["type"] == INTERRUPT_REQUEST]
    control: Json = _keeping(projection, [], []) | {"messages": []}
    budget = BUDGET_BYTES - size(control) - sum(map(size, interrupts)) - _ENVELOPE_BYTES
    # A local item ships twice: in its row, and in `turnItems`.
    start = _first(rows, budget, lambda row: size(row) + size(row["item"]) * _is_local(row))
    shown = {row["sourceItemId"] for row in rows[start:] if _is_local(row)}
    kept = [item for item in items if item["id"] in shown or item["type"] == INTERRUPT_REQUEST]
    bounded = _keeping(projection, kept, renumbered(rows[start:]))
    return {
        "snapshotSequence": sequence,
        "projection": bounded,
        "historyCursor": cursor_at(rows[start], sequence) if start else None,
        "hasMoreHistory": start > 0,
        "latestLocalTurnOrdinal": max((item["ordinal"] for item in items), default=None),
        "payloadBudgetExceeded": size(bounded) > BUDGET_BYTES,
    }


def page(older: list[Json], sequence: int) -> Json:
    start = _first(older, BUDGET_BYTES, size)
    return {
        "snapshotSequence": sequence,
        "items": renumbered(older[start:]),
        "nextCursor": cursor_at(older[start], sequence) if start else None,
        "hasMoreHistory": start > 0,
    }


def _is_local(row: Json) -> bool:
    return bool(row["visibility"] == "local")


def _first(rows: list[Json], budget: int, cost: Callable[[Json], int]) -> int:
    """The index of the oldest row to send. The newest always goes, or paging would stall."""
    start = len(rows)
    while start > max(len(rows) - ROWS, 0):
        budget -= cost(rows[start - 1])
        if budget < 0 and start < len(rows):
            break
        start -= 1
    return start


def _keeping(projection: Json, items: list[Json], rows: list[Json]) -> Json:
    naming = [*items, *(row["item"] for row in rows)]

    def named(field: str) -> list[object]:
        return [item[field] for item in naming if field in item]

    runs = [run for run in projection["runs"] if run["status"] in UNFINISHED_RUN]
    runs += projection["runs"][-1:]
    wanted = [*named("messageId"), *(run.get("userMessageId") for run in runs)]
    messages = [
        each
        for each in projection["messages"]
        if each["id"] in wanted
        or any(each.get("runId") == run["id"] for run in runs)
        or "delegatedCompletion" in each
    ]
    detailed = {
        name: [
            each if each["status"] in current else _without_detail(each)
            for each in projection[name]
            if each["status"] in current or each["id"] in named(field)
        ]
        for name, (current, field) in _DETAILED.items()
    }
    return (
        projection | detailed | {"messages": messages, "turnItems": items, "visibleTurnItems": rows}
    )


def _without_detail(record: Json) -> Json:
    emptied = {field: "" for field in ("markdown", "summaryText") if field in record}
    kept = {field: value for field, value in record.items() if field != "explanation"}
    return kept | emptied | {"detailInTurnItem": True}
