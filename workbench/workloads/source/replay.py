"""Turning a source into tables: a new database to keep, or a passing one to read."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from sqlite3 import IntegrityError

from workbench.errors import InputError
from workbench.files import new_file, refuse_existing, scratch_directory
from workbench.pipeline.store.database import Database
from workbench.pipeline.v1 import tables
from workbench.pipeline.v1.pipeline import Pipeline
from workbench.pipeline.v1.projection import cursors
from workbench.pipeline.v1.projection.projector import Projection
from workbench.pipeline.v1.projection.variants import ROUTED
from workbench.progress import progress_bar
from workbench.workloads.source.database import T3Database, explaining_sql
from workbench.workloads.source.entry import Place
from workbench.workloads.source.reader import Source


def replay(source: Source, target: Path, projection: Projection, *, rebuild: bool = False) -> None:
    """Project each event as it is stored; or, to `rebuild`, store them all and then bootstrap."""
    # SQLite would apply a stale journal to the new file.
    for suffix in ("", "-wal", "-journal"):
        refuse_existing(Path(f"{target}{suffix}"))
    with (
        new_file(target) as draft,
        explaining_sql(Place(target)),
        Pipeline(draft, projection) as pipeline,
        storing(source),
    ):
        if not rebuild:
            pipeline.load(source.events())
            return
        pipeline.append(source.events())
        with progress_bar("Rebuilding", source.tally.head, "events") as bar:
            for position in pipeline.catch_up():
                bar.update(position - bar.n)


@contextmanager
def projected(source: Source, at: int | None = None) -> Iterator[Database]:
    """The tables that a server would read from, as of a sequence or the head of the log."""
    reader = source.reader
    if isinstance(reader, T3Database):
        with explaining_sql(Place(source.path)):
            if at in (None, reader.size) and _is_current(reader):
                with _decoding_rows(source.path):
                    yield reader.db
                return
    with scratch_directory() as scratch, Pipeline(scratch / "projected.sqlite") as pipeline:
        with storing(source):
            events = source.events()
            pipeline.load(takewhile(lambda event: at is None or event.sequence <= at, events))
        if at is not None and at > source.tally.head:
            raise InputError(
                f"{source.path}: no sequence {at}; the log ends at {source.tally.head}"
            )
        yield pipeline.db


@contextmanager
def private_copy(source: Source) -> Iterator[Pipeline]:
    """The whole source in a database that may be written to, and that is then thrown away."""
    with scratch_directory() as scratch:
        copy, reader = scratch / "copy.sqlite", source.reader
        with explaining_sql(Place(source.path)):
            if isinstance(reader, T3Database) and _is_current(reader):
                reader.db.copy_to(copy)
            else:
                replay(source, copy, ROUTED)
        with Pipeline(copy) as pipeline:
            yield pipeline


@contextmanager
def storing(source: Source) -> Iterator[None]:
    try:
        yield
    except IntegrityError as error:
        if "event_id" not in str(error):
            raise
        raise source.place.error("an earlier event has the same id") from None


@contextmanager
def _decoding_rows(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{path}: a projection row holds bad JSON: {error}") from None


def _is_current(database: T3Database) -> bool:
    """Whether the file's own tables can answer: all there, and caught up with its log."""
    complete = all(
        set(table.c.keys()) <= database.columns.get(table.name, set()) for table in tables.TABLES
    )
    return complete and 0 < database.size <= cursors.lowest(database.db)
