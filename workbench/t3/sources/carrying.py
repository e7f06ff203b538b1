"""Copying a source's own projection rows into a database of ours, and catching them up."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import Table

from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json, stringify
from workbench.t3.pipeline.v1 import tables
from workbench.t3.pipeline.v1.events import decode as decode_v1
from workbench.t3.pipeline.v1.projection import cursors
from workbench.t3.pipeline.v1.projection.t3 import ROUTED
from workbench.t3.pipeline.v2.events import ITEM
from workbench.t3.pipeline.v2.events import decode as decode_v2
from workbench.t3.pipeline.v2.read.projection import OWN, ROWS_OF_A_THREAD
from workbench.t3.pipeline.v2.store import positions, schema
from workbench.t3.pipeline.v2.store.entities import ITEMS, LISTS, THREADS
from workbench.t3.pipeline.v2.store.projector import Projector
from workbench.t3.pipeline.v2.upkeep.verify import projected_through
from workbench.t3.sources.database import T3Database
from workbench.t3.sources.own_tables import TABLES

_PLACE_ITEMS = f"""REPLACE INTO {schema.positions.name}
    SELECT thread_id, turn_item_id, ordinal FROM {ITEMS.name}"""
_V1_ROWS = [table for table in tables.TABLES if "thread_id" in table.c]


@dataclass(frozen=True)
class Reached:
    """How far the copied rows had got: each of v1's projectors, or v2's one."""

    part: str
    cursors: dict[str, int]

    @property
    def lowest(self) -> int:
        return min(self.cursors.values())


def reached_by(database: T3Database, part: str) -> Reached:
    if part == "v2":
        return Reached(part, {part: database.steadily(projected_through)[1]})
    # A schema that has dropped v1's cursors writes each project with its event.
    has_cursors = tables.cursors.name in database.columns
    found = database.steadily(cursors.read) if has_cursors else {part: database.size}
    return Reached(part, found if part == "v1" else {part: found[part]})


def carry_all(database: T3Database, part: str, target: Database) -> Reached:
    """They replace whatever the target's tables held."""
    with database.held(), target.transaction():
        for table in TABLES[part]:
            if table not in (tables.cursors, schema.progress):
                target.driver.execute(f"DELETE FROM {table.name}")
                _copy(database, table, target, "1", {})
        if part == "v2":
            target.driver.execute(_PLACE_ITEMS)
        return reached_by(database, part)


def carry_threads(
    database: T3Database, part: str, target: Database, thread_ids: Sequence[str]
) -> Reached:
    """The first is the thread to be read, and the rest are its ancestors."""
    with database.held(), target.transaction():
        for thread_id in thread_ids:
            key = {"thread_id": thread_id}
            for table in _V1_ROWS if part == "v1" else (THREADS.table, schema.bindings):
                _copy(database, table, target, OWN, key)
            for name, entity in LISTS.items() if part == "v2" else ():
                _copy(database, entity.table, target, ROWS_OF_A_THREAD.get(name, OWN), key)
        if part == "v2":
            _carry_linked(database, target)
            target.driver.execute(_PLACE_ITEMS)
        return reached_by(database, part)


def catch_up(target: Database, reached: Reached, backlog: Iterable[Event]) -> None:
    """Project the events that the copied rows had not seen. The target's log is left alone."""
    projector = Projector(target)
    with target.transaction():
        for event in backlog:
            behind = [name for name, at in reached.cursors.items() if at < event.sequence]
            if not behind or event.is_v2 != (reached.part == "v2"):
                continue
            if event.is_v2:
                projector.apply(decode_v2(event))
                if event.type == ITEM:
                    target.run(positions.RESTORE, positions.stored_position(event))
                continue
            for name, handlers in ROUTED.projectors.items():
                if name in behind and (handler := handlers.get(event.type)):
                    handler(target, decode_v1(event))


def ids_in(record: Json) -> Iterator[str]:
    """Its own, and those that link it to other records."""
    return (v for k, v in record.items() if isinstance(v, str) and (k == "id" or k.endswith("Id")))


def _carry_linked(database: T3Database, target: Database) -> None:
    """A bounded snapshot follows ids, which may lead to another thread's records."""
    held: set[str] = set()
    read = dict.fromkeys(LISTS.values(), 0)
    while True:
        named: set[str] = set()
        for entity, after in read.items():
            query = f"SELECT rowid, {entity.key}, payload_json FROM {entity.name} WHERE rowid > ?"
            for read[entity], id, payload in target.driver.execute(query, [after]):
                held.add(id)
                named.update(ids_in(entity.decode(json.loads(payload))))
        if not (wanted := named - held):
            return
        held |= wanted
        for entity in read:
            where = f"{entity.key} IN (SELECT value FROM json_each(:ids))"
            _copy(database, entity.table, target, where, {"ids": stringify(sorted(wanted))})


def _copy(database: T3Database, table: Table, target: Database, where: str, values: Json) -> None:
    """In the source's order, by which some lists are sent."""
    names = [name for name in table.c.keys() if name in database.columns[table.name]]  # noqa: SIM118
    listed, marks = ", ".join(names), ", ".join("?" * len(names))
    order = "ORDER BY rowid" if table.name.endswith(("_handoffs", "_transfers")) else ""
    rows = database.db.driver.execute(
        f"SELECT {listed} FROM {table.name} WHERE {where} {order}", values
    )
    target.driver.executemany(
        f"INSERT OR IGNORE INTO {table.name} ({listed}) VALUES ({marks})", rows
    )
