"""`shrink`: from a user's file to a smaller, verified copy, or to a plain refusal."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from workbench.base.disk_space import NoRoom
from workbench.base.errors import InputError, unknown
from workbench.base.files import new_file, scratch_directory
from workbench.base.place import Place
from workbench.base.text import printable
from workbench.shrinking.connections import error_name, reading
from workbench.shrinking.copying import CannotShrink, Draft, Drafter, Original, hold_still
from workbench.shrinking.droppable import Subject
from workbench.shrinking.result import Saving, Shrinkage
from workbench.shrinking.swap import finish, how_to_swap, require_fit_name
from workbench.shrinking.verifying import check_integrity
from workbench.sqlite.files import DAMAGED, SourceChanged, database_in, explaining_sql, is_in_use

# What is asked for, and the result of one attempt at it.


class VerificationFailed(Exception):
    """The copy was not what it should be, and has been thrown away."""

    def __init__(self, message: str) -> None:
        super().__init__(message)


@dataclass(frozen=True)
class Job:
    source: Path
    into: Path | None  # None for a dry run
    drops: list[str]
    subject: Subject

    def attempt(self, original: Original, scratch: Path, draft_path: Path | None) -> Shrinkage:
        place = Place(self.source)
        with reading(original.path, "Opening") as db:
            is_known = self.subject.recognises(db)
        if self.drops and not is_known:
            raise place.error(
                f"--drop is for a database of {self.subject.name}, and this is not one; "
                "without it, shrink takes any SQLite file"
            )
        # A copy of a damaged file could pass every check, without rows that might yet be recovered.
        # Damage to an index comes along, and is found in the copy, unless deleting hides it.
        check = "integrity_check" if self.drops else "quick_check"
        if not check_integrity(original.path, check).passes:
            raise place.error(DAMAGED)
        drafter = Drafter(original, scratch, self.subject)
        if draft_path is None:
            return self._dry_run(drafter, self.drops or ([*self.subject.drops] if is_known else []))
        draft = drafter.write(self.drops, draft_path)
        if failed := draft.checks.failed:
            if not self.drops and not check_integrity(original.path).passes:
                raise place.error(DAMAGED)
            raise VerificationFailed(
                printable(f"{self.source}: the copy was thrown away, since {'; '.join(failed)}")
            )
        return self._result(original, draft)

    def _dry_run(self, drafter: Drafter, offered: list[str]) -> Shrinkage:
        whole = drafter.weigh_whole()
        alone, unmeasured = {}, []
        for name in offered:
            try:
                alone[name] = drafter.weigh([name], whole)
            except CannotShrink as error:
                if self.drops:
                    raise
                unmeasured.append(f"The saving of --drop {name}: {error}.")
        if len(self.drops) > 1:
            chosen = drafter.weigh(self.drops, whole)
        else:
            chosen = alone[self.drops[0]] if self.drops else whole
        result = self._result(drafter.original, chosen)
        result.savings = [Saving(None, "Free space", result.before_bytes - whole.file_bytes)]
        for name, draft in alone.items():
            saved, rows = whole.file_bytes - draft.file_bytes, sum(draft.dropped_rows.values())
            result.savings.append(
                Saving(name, self.subject.drops[name], saved, rows, draft.plan.dropped)
            )
            if not self.drops:
                result.notes += [f"With --drop {name}: {note}" for note in draft.plan.notes]
        if len(alone) > 1:
            result.notes.append("Each drop is measured alone, so their savings need not add up.")
        result.unchecked = [*unmeasured, "The copies: a dry run weighs them, and verifies none."]
        return result

    def _result(self, original: Original, draft: Draft) -> Shrinkage:
        return Shrinkage(
            source=str(self.source),
            into=str(self.into) if self.into else None,
            drop=self.drops,
            before_bytes=original.source_bytes,
            after_bytes=draft.file_bytes,
            dropped=draft.plan.dropped,
            dropped_rows=draft.dropped_rows,
            verified=draft.checks.verified,
            unchecked=draft.checks.unchecked,
            notes=[*draft.plan.notes],
        )


# From a user's file to a result: scratch space, a source that changes, and plain refusals.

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
