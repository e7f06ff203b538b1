"""T3's four v2 designs (all rows or the newest, with their bodies or without), and ours."""

from typing import Protocol, runtime_checkable

from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.transport.packing import Packed
from workbench.t3.pipeline.v2.read.projection import thread_projection
from workbench.t3.pipeline.v2.read.timeline import identity
from workbench.t3.pipeline.v2.read.window import rows_through, window_projection
from workbench.t3.pipeline.v2.store.sequences import high_water
from workbench.t3.pipeline.v2.wire import selection
from workbench.t3.pipeline.v2.wire.cursor import read_cursor
from workbench.t3.pipeline.v2.wire.stripping import strip_item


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
        return selection.bounded_snapshot(projection, sequence)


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
    cursor = read_cursor(cursor_text)
    with db.transaction():
        rows, placed = rows_through(db, thread_id, cursor.anchor)
        sequence = high_water(db, thread_id)
    # An anchor that a rollback has hidden still has its place. Only one that is gone needs a guess.
    older = (
        [row for row in rows if identity(row) != cursor.anchor]
        if placed
        else rows[: cursor.position]
    )
    return selection.page([row | {"item": wire.item(row["item"])} for row in older], sequence)
