"""Turning a whole source into tables: a new database to keep, or a copy to throw away."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from sqlite3 import connect

from sqlalchemy import Table

from workbench.base.files import new_file, refuse_existing, scratch_directory
from workbench.base.place import Place
from workbench.base.progress import progress_bar
from workbench.base.text import counted
from workbench.sqlite.files import explaining_sql
from workbench.t3.files.database import Entry, T3Database
from workbench.t3.files.reader import Source
from workbench.t3.pipeline.clock import timestamp
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json, stringify
from workbench.t3.pipeline.v1 import streams, tables
from workbench.t3.pipeline.v1.events import decode as decode_v1
from workbench.t3.pipeline.v1.pipeline import Pipeline, batches
from workbench.t3.pipeline.v1.projection import ROUTED, read_cursors
from workbench.t3.pipeline.v1.projectors import Projection
from workbench.t3.pipeline.v2 import tables as v2_tables
from workbench.t3.pipeline.v2.events import ITEM
from workbench.t3.pipeline.v2.events import decode as decode_v2
from workbench.t3.pipeline.v2.tables import ITEMS, LISTS, THREADS
from workbench.t3.pipeline.v2.timeline import OWN, ROWS_OF_A_THREAD
from workbench.t3.pipeline.v2.upkeep import projected_through
from workbench.t3.pipeline.v2.upkeep import rebuild as rebuild_v2
from workbench.t3.pipeline.v2.writer import RESTORE_POSITION, Projector, Store, stored_position

_PLACE_ITEMS = f"""REPLACE INTO {v2_tables.positions.name}
    SELECT thread_id, turn_item_id, ordinal FROM {ITEMS.name}"""
_TABLES = {"v1": tables.TABLES, "v2": v2_tables.READ_TABLES, "projects": (tables.projects,)}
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
    found = database.steadily(read_cursors) if has_cursors else {part: database.size}
    return Reached(part, found if part == "v1" else {part: found[part]})


def _carry_all(database: T3Database, part: str, target: Database) -> Reached:
    """They replace whatever the target's tables held."""
    with database.held(), target.transaction():
        for table in _TABLES[part]:
            if table is not tables.cursors:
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
            for table in _V1_ROWS if part == "v1" else (THREADS.table, v2_tables.bindings):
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
                    target.run(RESTORE_POSITION, stored_position(event))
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


Writer = Store | Pipeline

_CACHE_KIB = 32_000


def replay(
    source: Source, target: Path, projection: Projection = ROUTED, *, rebuild: bool = False
) -> None:
    """Project each event as it is stored; or, to `rebuild`, store them all and then project."""
    # SQLite would apply a stale journal to the new file.
    for suffix in ("", "-wal", "-journal"):
        refuse_existing(Path(f"{target}{suffix}"))
    with (
        new_file(target) as draft,
        explaining_sql(Place(target)),
        writer_for(source, draft, projection) as writer,
        source.storing(),
    ):
        store_then_project(source.entries(), writer) if rebuild else writer.load(source.events())
        fill_gaps(source, writer.db)


def writer_for(source: Source, path: Path, projection: Projection = ROUTED) -> Writer:
    return Store(path, projection) if source.has_v2 else Pipeline(path, projection)


def store(entries: Iterable[Entry], db: Database) -> None:
    for batch in batches(entries):
        with db.transaction():
            for entry in batch:
                log.append(db, entry.event, entry.stored)


def store_then_project(entries: Iterable[Entry], writer: Writer) -> None:
    """Into a new file, which is thrown away if this fails."""
    db = writer.db
    # A write-ahead log would write each page twice.
    db.driver.executescript(f"PRAGMA journal_mode = MEMORY; PRAGMA cache_size = -{_CACHE_KIB}")
    store(entries, db)
    with progress_bar("Rebuilding", log.head(db), "events") as bar:
        for position in (writer.v1 if isinstance(writer, Store) else writer).catch_up():
            bar.update(position - bar.n)
        if isinstance(writer, Store):
            rebuild_v2(db, timestamp(writer.clock()), lambda at: bar.update(at - bar.n))
    db.driver.executescript("PRAGMA journal_mode = WAL")


def fill_gaps(source: Source, db: Database) -> None:
    """Where the log is incomplete, the source's own tables replace those made from it."""
    if not isinstance(database := source.reader, T3Database) or not (gaps := source.gaps):
        return
    parts = {gap.generation for gap in gaps.threads.values() if gap.is_in_tables}
    parts |= {"projects"} if gaps.projects and "v1" not in parts else set()
    streams.end_all(db)
    for part in sorted(parts):
        with source.decoding_rows():
            reached = _carry_all(database, part, db)
            catch_up(db, reached, log.read_both(db, reached.lowest))
    copied = " The file's own tables were copied instead; the events are gone." if parts else ""
    lost = sum(not gap.is_in_tables for gap in gaps.threads.values())
    left = f" Its tables are missing too for {counted(lost, 'thread')}, left incomplete."
    source.notes.append(f"The log is incomplete: {gaps}.{copied}{left if lost else ''}")


@contextmanager
def private_copy(source: Source) -> Iterator[Writer]:
    """The whole source in a database that may be written to, and that is then thrown away."""
    with scratch_directory() as scratch:
        copy, reader = scratch / "copy.sqlite", source.reader
        with explaining_sql(Place(source.path)):
            if isinstance(reader, T3Database) and not source.has_v2 and reader.v1_is_current():
                _copy_as_it_is(reader, copy)
            else:
                replay(source, copy, ROUTED)
        with writer_for(source, copy) as writer:
            yield writer


def _copy_as_it_is(database: T3Database, copy: Path) -> None:
    database.steadily(lambda db: db.copy_to(copy))
    # A trigger may feed a search index that this SQLite cannot load, and that nothing here reads.
    with closing(connect(copy, isolation_level=None)) as db:
        db.execute("PRAGMA writable_schema = ON")
        db.execute("DELETE FROM sqlite_master WHERE type IN ('trigger', 'view')")
