"""Turning a whole source into tables: a new database to keep, or a copy to throw away."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from sqlite3 import connect

from workbench.files import new_file, refuse_existing, scratch_directory
from workbench.place import Place
from workbench.progress import progress_bar
from workbench.sqlite.files import explaining_sql
from workbench.t3.pipeline.clock import timestamp
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.v1 import streams
from workbench.t3.pipeline.v1.pipeline import Pipeline, batches
from workbench.t3.pipeline.v1.projection.projector import Projection
from workbench.t3.pipeline.v1.projection.t3 import ROUTED
from workbench.t3.pipeline.v2.store.writer import Store
from workbench.t3.pipeline.v2.upkeep.rebuild import rebuild as rebuild_v2
from workbench.t3.sources import carrying
from workbench.t3.sources.database import T3Database
from workbench.t3.sources.entry import Entry
from workbench.t3.sources.own_tables import v1_is_current
from workbench.t3.sources.reader import Source
from workbench.text import counted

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
            reached = carrying.carry_all(database, part, db)
            carrying.catch_up(db, reached, log.read_both(db, reached.lowest))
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
            if isinstance(reader, T3Database) and not source.has_v2 and v1_is_current(reader):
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
