"""v2's wire designs: which rows of a thread a client is sent, and how it asks for more."""

import base64
from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

from workbench.t3.pipeline.refusals import Refusal
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.transport.javascript import Json, encode, parse
from workbench.t3.pipeline.transport.packing import Packed
from workbench.t3.pipeline.transport.shapes import record_decoder
from workbench.t3.pipeline.v2.sequences import high_water
from workbench.t3.pipeline.v2.statuses import UNFINISHED_RUN
from workbench.t3.pipeline.v2.stripping import strip_item
from workbench.t3.pipeline.v2.timeline import (
    INTERRUPT_REQUEST,
    ROWS,
    identity,
    renumbered,
    rows_through,
    thread_projection,
    window_projection,
)

# A history cursor: the oldest row that a client has been sent.

_LONGEST = 4096
_decode = record_decoder({"v": int, "seq": int, "st": str, "si": str, "p": int})


class InvalidHistoryCursor(Refusal):
    pass


class Cursor(NamedTuple):
    anchor: tuple[str, str]
    position: int


def _cursor_at(row: Json, sequence: int) -> str:
    place = {"st": row["sourceThreadId"], "si": row["sourceItemId"], "p": row["position"]}
    return base64.urlsafe_b64encode(encode({"v": 1, "seq": sequence, **place})).decode().rstrip("=")


def _read_cursor(text: str) -> Cursor:
    try:
        padded = text + "=" * (-len(text) % 4) if len(text) <= _LONGEST else ""
        found = _decode(parse(base64.b64decode(padded, b"-_", validate=True).decode()))
    except ValueError:
        raise InvalidHistoryCursor("the cursor cannot be decoded") from None
    if found["v"] != 1 or min(found["seq"], found["p"]) < 0 or not (found["st"] and found["si"]):
        raise InvalidHistoryCursor("the cursor is of another version, or names no row")
    return Cursor((found["st"], found["si"]), found["p"])


# Choosing the rows of a bounded snapshot or of a history page: 75 at most, in about 1 MiB.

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
        "historyCursor": _cursor_at(rows[start], sequence) if start else None,
        "hasMoreHistory": start > 0,
        "latestLocalTurnOrdinal": max((item["ordinal"] for item in items), default=None),
        "payloadBudgetExceeded": size(bounded) > BUDGET_BYTES,
    }


def older_page(older: list[Json], sequence: int) -> Json:
    start = _first(older, BUDGET_BYTES, size)
    return {
        "snapshotSequence": sequence,
        "items": renumbered(older[start:]),
        "nextCursor": _cursor_at(older[start], sequence) if start else None,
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


# T3's four v2 designs (all rows or the newest, with their bodies or without), and ours.


@runtime_checkable
class WireV2(Protocol):
    @property
    def name(self) -> str: ...

    def item(self, item: Json) -> Json:
        """One item as any snapshot, page or event carries it."""

    def read(self, db: Database, thread_id: str) -> Json:
        """The projection that opening a thread starts from."""

    def select(self, projection: Json, sequence: int) -> Json:
        """The body that opens a thread, from a projection whose items are ready to send."""


class Raw:
    name, generation = "raw", "v2"

    def item(self, item: Json) -> Json:
        return item

    def read(self, db: Database, thread_id: str) -> Json:
        return thread_projection(db, thread_id)

    def select(self, projection: Json, sequence: int) -> Json:
        return {"snapshotSequence": sequence, "projection": projection}


class Stripped(Raw):
    name = "stripped"

    def item(self, item: Json) -> Json:
        return strip_item(item)


class Windowed(Raw):
    name = "windowed"

    def read(self, db: Database, thread_id: str) -> Json:
        return window_projection(db, thread_id)

    def select(self, projection: Json, sequence: int) -> Json:
        return bounded_snapshot(projection, sequence)


class Bounded(Windowed, Stripped):
    name = "bounded"


class Lean(Bounded, Packed):
    """What `bounded` sends, packed. A text that grows travels as its new part."""

    name = "lean"


RAW, STRIPPED, WINDOWED, BOUNDED, LEAN = Raw(), Stripped(), Windowed(), Bounded(), Lean()

WIRES: dict[str, WireV2] = {each.name: each for each in (RAW, STRIPPED, WINDOWED, BOUNDED, LEAN)}


def for_the_wire(wire: WireV2, projection: Json) -> Json:
    sent = {id(item): wire.item(item) for item in projection["turnItems"]}
    rows = [
        row | {"item": sent.get(id(row["item"])) or wire.item(row["item"])}
        for row in projection["visibleTurnItems"]
    ]
    return projection | {"turnItems": list(sent.values()), "visibleTurnItems": rows}


def opening(db: Database, thread_id: str, wire: WireV2 = BOUNDED) -> Json:
    with db.transaction():
        return wire.select(for_the_wire(wire, wire.read(db, thread_id)), high_water(db, thread_id))


def whole(db: Database, thread_id: str, wire: WireV2 = BOUNDED) -> Json:
    """What a client that cannot page is sent, whatever the design."""
    with db.transaction():
        projection = for_the_wire(wire, thread_projection(db, thread_id))
        return RAW.select(projection, high_water(db, thread_id))


def history_page(db: Database, thread_id: str, cursor_text: str, wire: WireV2 = BOUNDED) -> Json:
    """Pages read the current state: the cursor's sequence pins nothing."""
    cursor = _read_cursor(cursor_text)
    with db.transaction():
        rows, placed = rows_through(db, thread_id, cursor.anchor)
        sequence = high_water(db, thread_id)
    # An anchor that a rollback has hidden still has its place. Only one that is gone needs a guess.
    older = (
        [row for row in rows if identity(row) != cursor.anchor]
        if placed
        else rows[: cursor.position]
    )
    return older_page([row | {"item": wire.item(row["item"])} for row in older], sequence)
