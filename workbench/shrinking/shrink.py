"""From a user's file to a result: scratch space, a source that changes, and plain refusals."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from workbench.errors import InputError, unknown
from workbench.files import new_file, scratch_directory
from workbench.place import Place
from workbench.shrinking.compacting import CannotShrink
from workbench.shrinking.connections import error_name
from workbench.shrinking.job import Job
from workbench.shrinking.original import hold_still
from workbench.shrinking.publishing import finish, require_fit_name
from workbench.shrinking.result import Shrinkage
from workbench.shrinking.room import NoRoom
from workbench.shrinking.subject import Subject
from workbench.shrinking.swapping import how_to_swap
from workbench.sqlite.files import DAMAGED, SourceChanged, database_in, explaining_sql, is_in_use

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
    with ExitStack() as stack:
        database = _database(source, stack)
        # Work is done beside the target, since the temporary folder may be small, or in memory.
        draft = stack.enter_context(new_file(job.into)) if job.into else None
        folder = draft.parent if draft else stack.enter_context(scratch_directory())
        with _explaining(job):
            for is_busy in (False, True):  # the second time, it is copied first, under its locks
                with suppress(SourceChanged):
                    return _attempt(job, database, folder, draft, is_busy=is_busy)
        raise Place(source).error("it keeps changing; stop the program that has it open")


def _attempt(
    job: Job, database: Path, folder: Path, draft: Path | None, *, is_busy: bool
) -> Shrinkage:
    scratch = Path(tempfile.mkdtemp(dir=folder))
    original = hold_still(database, scratch, is_busy=is_busy)
    try:
        result = job.attempt(original, scratch, draft and scratch / "copy.sqlite")
        original.require_unchanged()
    except Exception:
        shutil.rmtree(scratch)  # which leaves room to try again
        original.require_unchanged()  # or a healthy file would be called damaged
        raise
    if draft and job.into:
        finish(scratch / "copy.sqlite", job.source, job.into)
        (scratch / "copy.sqlite").rename(draft)
        result.notes += [_IN_USE] if is_busy or is_in_use(database) else []
        result.swap = how_to_swap(job.source, job.into, is_gzipped=database != job.source.resolve())
    return result


def _database(source: Path, stack: ExitStack) -> Path:
    place = Place(source)
    with place.explaining():
        if source.exists() and not source.is_file():
            raise place.error("not a regular file")
        if (found := database_in(source, stack)) is None:
            raise place.error("not a SQLite database, which is all that shrink takes")
    return found.resolve()


@contextmanager
def _explaining(job: Job) -> Iterator[None]:
    place = Place(job.source)
    with explaining_sql(place):
        try:
            yield
        except NoRoom as error:
            folder = job.into.absolute().parent if job.into else tempfile.gettempdir()
            other = "give --into a file" if job.into else "set TMPDIR to a folder"
            raise InputError(f"{folder}: {error}; free some, or {other} on another disk") from None
        except CannotShrink as error:
            raise place.error(error) from None
        except sqlite3.Error as error:
            if error_name(error).startswith("SQLITE_CORRUPT"):  # of an index or a sequence too
                raise place.error(DAMAGED) from None
            raise
