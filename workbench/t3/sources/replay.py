"""Turning a source into tables: a new database to keep, or a passing one to read."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from sqlite3 import IntegrityError

from sqlalchemy import Table

from workbench.diagnosis.opening import explaining_sql
from workbench.errors import InputError
from workbench.files import new_file, refuse_existing, scratch_directory
from workbench.place import Place
from workbench.progress import progress_bar
from workbench.t3.pipeline.clock import timestamp
from workbench.t3.pipeline.generations import owned_by_v2
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.v1 import tables
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.projection import cursors
from workbench.t3.pipeline.v1.projection.projector import Projection
from workbench.t3.pipeline.v1.projection.t3 import ROUTED
from workbench.t3.pipeline.v2.store.schema import READ_TABLES, progress
from workbench.t3.pipeline.v2.store.sequences import high_water
from workbench.t3.pipeline.v2.store.writer import Store
from workbench.t3.pipeline.v2.upkeep.rebuild import rebuild as rebuild_v2
from workbench.t3.pipeline.v2.upkeep.verify import projected_through
from workbench.t3.sources.database import T3Database
from workbench.t3.sources.reader import Source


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
        _writer(source, draft, projection) as writer,
        storing(source),
    ):
        _rebuild(source, writer) if rebuild else writer.load(source.events())


def _writer(source: Source, path: Path, projection: Projection = ROUTED) -> Store | Pipeline:
    return Store(path, projection) if source.has_v2 else Pipeline(path, projection)


def _rebuild(source: Source, writer: Store | Pipeline) -> None:
    pipeline = writer.v1 if isinstance(writer, Store) else writer
    pipeline.append(source.events())
    with progress_bar("Rebuilding", source.tally.head, "events") as bar:
        for position in pipeline.catch_up():
            bar.update(position - bar.n)
        if isinstance(writer, Store):
            rebuild_v2(writer.db, timestamp(writer.clock()), lambda at: bar.update(at - bar.n))


@contextmanager
def projected(
    source: Source, at: int | None = None, thread: str | None = None, *, writable: bool = False
) -> Iterator[Database]:
    """The tables that a server would read a thread or the shell from, as of a sequence."""
    reader = source.reader
    if isinstance(reader, T3Database) and not writable:
        with explaining_sql(Place(source.path)):
            is_v1 = not owned_by_v2(reader.db, thread)
            if at in (None, reader.size) and (v1_is_current if is_v1 else v2_is_current)(reader):
                with _decoding_rows(source.path):
                    yield reader.db
                return
    with scratch_directory() as scratch, _writer(source, scratch / "projected.sqlite") as writer:
        with storing(source):
            events = source.events()
            writer.load(takewhile(lambda event: at is None or event.sequence <= at, events))
        if at is not None and at > source.tally.head:
            raise InputError(
                f"{source.path}: no sequence {at}; the log ends at {source.tally.head}"
            )
        yield writer.db


@contextmanager
def private_copy(source: Source) -> Iterator[Store | Pipeline]:
    """The whole source in a database that may be written to, and that is then thrown away."""
    with scratch_directory() as scratch:
        copy, reader = scratch / "copy.sqlite", source.reader
        with explaining_sql(Place(source.path)):
            if isinstance(reader, T3Database) and not source.has_v2 and v1_is_current(reader):
                reader.db.copy_to(copy)
            else:
                replay(source, copy, ROUTED)
        with _writer(source, copy) as writer:
            yield writer


@contextmanager
def storing(source: Source) -> Iterator[None]:
    try:
        yield
    except IntegrityError as error:
        cause = "an earlier event has the same id" if "event_id" in str(error) else error
        raise source.place.error(cause) from None


@contextmanager
def _decoding_rows(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{path}: a projection row holds bad JSON: {error}") from None


def v1_is_current(database: T3Database) -> bool:
    """Whether the file's own tables can answer: all there, and caught up with its log."""
    db = database.db
    return _has(database, tables.TABLES) and 0 < log.v1_head(db) <= cursors.lowest(db)


def v2_is_current(database: T3Database) -> bool:
    db = database.db
    if not _has(database, (*READ_TABLES, progress)) or tables.projects.name not in database.columns:
        return False
    return 0 < high_water(db) == projected_through(db)[1]


def _has(database: T3Database, wanted: Iterable[Table]) -> bool:
    return all(set(each.c.keys()) <= database.columns.get(each.name, set()) for each in wanted)
