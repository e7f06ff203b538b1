"""The tables that a server would read a thread or the shell from, made with the least work."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from workbench.base.errors import InputError
from workbench.base.files import scratch_directory
from workbench.base.place import Place
from workbench.base.text import counted
from workbench.sqlite.files import explaining_sql
from workbench.t3.files.database import T3Database
from workbench.t3.files.excerpt import Entangled, Excerpt, sequences, v1_head
from workbench.t3.files.gaps import (
    STREAM,
    Gaps,
    deleted_events,
    gaps_among,
)
from workbench.t3.files.reader import Source
from workbench.t3.files.replay import (
    carry_threads,
    catch_up,
    fill_gaps,
    reached_by,
    store,
    store_then_project,
    writer_for,
)
from workbench.t3.pipeline.generations import owned_by_v2
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.v1.projection import move_cursors
from workbench.t3.pipeline.v1.variants import LEAN_PROJECTION
from workbench.t3.pipeline.v1.wire import STREAMED_TYPES
from workbench.t3.pipeline.v2.statuses import one_of

# A body tells its client the sequence of the thread's newest event of these kinds.
_NEWEST = {
    generation: f"SELECT sequence FROM {STREAM} AND {kinds} ORDER BY sequence DESC LIMIT 1"
    for generation, kinds in (
        ("v1", one_of("event_type", STREAMED_TYPES)),
        ("v2", f"{log.GENERATION} = 2"),
    )
}


@contextmanager
def projected(
    source: Source, at: int | None = None, thread: str | None = None, *, writable: bool = False
) -> Iterator[Database]:
    """As of a sequence, or of the log's end."""
    reader = source.reader
    with explaining_sql(Place(source.path)), source.decoding_rows():
        if isinstance(reader, T3Database):
            _refuse_beyond(source, at, reader.size)
            at = None if at == reader.size else at
            if at is None and not writable and _can_answer(source, reader, thread):
                with reader.held() as db:
                    yield db
                return
        with scratch_directory() as scratch:
            with source.storing():
                path = _project(source, at, thread, scratch)
            if not isinstance(reader, T3Database):
                _refuse_beyond(source, at, source.tally.head)
            with Database.open(path) as db:
                yield db


def _refuse_beyond(source: Source, at: int | None, head: int) -> None:
    if at is not None and at > head:
        raise InputError(f"{source.path}: no sequence {at}; the log ends at {head}")


def _can_answer(source: Source, database: T3Database, thread: str | None) -> bool:
    if _generation(database, thread) == "v1":
        return database.v1_is_current()
    if thread is None or not database.is_whole("v2"):
        return database.v2_is_current()
    reached, family = reached_by(database, "v2").lowest, Excerpt(source, thread, 0).family
    return reached > 0 and not sequences(database, family, reached, database.size, shared=True)


def _generation(database: T3Database, thread: str | None) -> str:
    return "v2" if database.steadily(lambda db: owned_by_v2(db, thread)) else "v1"


def _project(source: Source, at: int | None, thread: str | None, scratch: Path) -> Path:
    through = sys.maxsize if at is None else at
    if thread is not None:
        with suppress(Entangled):
            _project_thread(Excerpt(source, thread, through), path := scratch / "thread.sqlite")
            return path
    if at is not None:
        _refuse_the_past(source, source.gaps)
    with writer_for(source, path := scratch / "whole.sqlite", LEAN_PROJECTION) as writer:
        writer.load(takewhile(lambda event: event.sequence <= through, source.events()))
        fill_gaps(source, writer.db)
    return path


def _project_thread(excerpt: Excerpt, path: Path) -> None:
    source = excerpt.source
    with writer_for(source, path, LEAN_PROJECTION) as writer:
        if not (
            isinstance(source.reader, T3Database) and _carry(excerpt, source.reader, writer.db)
        ):
            store_then_project(excerpt.entries(), writer)
        move_cursors(writer.db, excerpt.v1_head, "")


def _carry(excerpt: Excerpt, database: T3Database, db: Database) -> bool:
    """Start from the file's own rows, unless the thread is better made from its events."""
    source, family, is_past = excerpt.source, excerpt.family, excerpt.through < database.size
    part = _generation(database, excerpt.thread_id)
    if is_past or not _rows_will_do(database, part, family):
        gaps = gaps_among(database, family, part)
        if is_past:
            _refuse_the_past(source, gaps)
        if not gaps:
            is_unproven = is_past or not database.can_be_copied(part)
            if is_unproven and (deleted := deleted_events(database, excerpt.thread_id)):
                source.notes.append(
                    f"The log has lost {counted(deleted, 'event')} of this thread, as it does "
                    "when it is compacted. This body may lack what they held."
                )
            return False
        if not database.can_be_copied(part):
            cause = f"the log is incomplete: {gaps}, and {part}'s tables are missing too"
            raise Place(source.path).error(cause)
    reached = carry_threads(database, part, db, family)
    backlog = sequences(database, family, reached.lowest, database.size, shared=part == "v2")
    newest = [row["sequence"] for row in database.ask(_NEWEST[part], id=excerpt.thread_id)]
    store(source.entries(sorted({*newest, *backlog})), db)
    catch_up(db, reached, log.read_both(db))
    if part == "v1":
        excerpt.v1_head = max(v1_head(database, database.size), reached.lowest)
    return True


def _rows_will_do(database: T3Database, part: str, family: list[str]) -> bool:
    """v1's projectors each lag on their own, and catching up can differ from having kept up."""
    if not database.is_whole(part):
        return False
    reached = reached_by(database, part).lowest
    if part == "v2":
        return reached > 0
    return not sequences(database, family, reached, database.size, shared=False)


def _refuse_the_past(source: Source, gaps: Gaps) -> None:
    if gaps:
        cause = f"the log is incomplete: {gaps}; only the present can be shown, so leave out --at"
        raise Place(source.path).error(cause)
