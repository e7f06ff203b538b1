"""From a user's file to a result: scratch space, a source that changes, and plain refusals."""

import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from workbench.diagnosis.opening import DAMAGED, database_in, explaining_sql, is_in_use
from workbench.errors import InputError, unknown
from workbench.files import new_file
from workbench.place import Place
from workbench.shrinking.compacting import CannotShrink
from workbench.shrinking.connections import error_name
from workbench.shrinking.job import Job
from workbench.shrinking.original import SourceChanged, hold_still
from workbench.shrinking.publishing import finish, require_fit_name
from workbench.shrinking.result import Shrinkage
from workbench.shrinking.room import blaming_a_full
from workbench.shrinking.subject import Subject
from workbench.shrinking.swapping import how_to_swap

_IN_USE = (
    "A program has the source open, or did not close it. The copy lacks whatever is written from "
    "now on: stop the program, and shrink again before you swap."
)


def shrink_file(
    source: Path, into: Path | None, drops: Sequence[str], subject: Subject, *, dry_run: bool
) -> Shrinkage:
    for name in sorted(set(drops) - subject.drops.keys()):
        raise unknown("--drop", name, subject.drops)
    if into is None and not dry_run:
        raise InputError("give --into NEW.sqlite, or --dry-run to see what would be saved")
    if into:
        require_fit_name(into, source)
    job = Job(source, None if dry_run else into, [n for n in subject.drops if n in drops], subject)
    folder = into.absolute().parent if into else Path(tempfile.gettempdir())
    with ExitStack() as stack:
        database = _database(source, stack)
        stack.enter_context(_explaining(source, folder))
        draft = stack.enter_context(new_file(job.into)) if job.into else None
        for is_busy in (False, True):
            try:
                result = _attempt(job, database, folder, draft, is_busy)
                break
            except SourceChanged:  # the second time, it is copied first, under SQLite's locks
                continue
        else:
            raise Place(source).error("it keeps changing; stop the program that has it open")
        if job.into:
            result.notes += [_IN_USE] if is_busy or is_in_use(database) else []
            result.swap = how_to_swap(source, job.into, is_gzipped=database != source.resolve())
        return result


def _attempt(
    job: Job, database: Path, folder: Path, draft: Path | None, is_busy: bool
) -> Shrinkage:
    with _scratch_in(folder) as name:
        original = hold_still(database, scratch := Path(name), is_busy=is_busy)
        try:
            result = job.attempt(original, scratch, draft and scratch / "copy.sqlite")
        except Exception:
            original.require_unchanged()  # or a healthy file would be called damaged
            raise
        original.require_unchanged()
        if draft and job.into:
            finish(scratch / "copy.sqlite", job.source, job.into, uses_wal=original.uses_wal)
            (scratch / "copy.sqlite").rename(draft)
        return result


def _scratch_in(folder: Path) -> tempfile.TemporaryDirectory[str]:
    """Beside the target, since the temporary folder may be small, or in memory."""
    try:
        return tempfile.TemporaryDirectory(prefix=".workbench-", dir=folder)
    except OSError as error:
        raise InputError(f"{folder}: cannot write there: {error.strerror}") from None


def _database(source: Path, stack: ExitStack) -> Path:
    place, unpacking = Place(source), "make room, or set TMPDIR, to unpack the source"
    with place.explaining(), blaming_a_full(Path(tempfile.gettempdir()), unpacking):
        if source.exists() and not source.is_file():
            raise place.error("not a regular file")
        if (found := database_in(source, stack)) is None:
            raise place.error("not a SQLite database, which is all that shrink takes")
    return found.resolve()


@contextmanager
def _explaining(source: Path, folder: Path) -> Iterator[None]:
    place = Place(source)
    with explaining_sql(place), blaming_a_full(folder):
        try:
            yield
        except CannotShrink as error:
            raise place.error(error) from None
        except sqlite3.Error as error:
            # SQLite's words for a damaged schema may quote it.
            if error_name(error).startswith("SQLITE_CORRUPT"):
                raise place.error(DAMAGED) from None
            if error_name(error).startswith("SQLITE_BUSY"):
                raise place.error("a program keeps it locked; stop that program") from None
            raise
