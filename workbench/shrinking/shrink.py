"""`shrink`: from a user's file to a smaller, verified copy, or to a plain refusal."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from workbench.base.disk_space import NoRoom
from workbench.base.errors import InputError, checked, option, unknown
from workbench.base.files import new_file, scratch_directory
from workbench.base.place import Place
from workbench.base.subjects import first_subject, stale_warning, subject_with_tables
from workbench.base.text import printable
from workbench.shrinking.connections import error_name, reading
from workbench.shrinking.copying import CannotShrink, Draft, Drafter, Original, hold_still
from workbench.shrinking.droppable import Dropper, ShrinkingSubject
from workbench.shrinking.result import Saving, Shrinkage
from workbench.shrinking.swap import finish, how_to_swap, require_fit_name
from workbench.shrinking.verifying import check_integrity
from workbench.sqlite.files import DAMAGED, SourceChanged, database_in, explaining_sql, is_in_use
from workbench.sqlite.schema import read_schema


class VerificationFailed(Exception):
    """The copy was not what it should be, and has been thrown away."""

    def __init__(self, message: str) -> None:
        super().__init__(message)


@dataclass(frozen=True)
class Job:
    source: Path
    into: Path | None  # None for a dry run
    drops: list[str]

    def attempt(self, original: Original, scratch: Path, draft_path: Path | None) -> Shrinkage:
        place = Place(self.source)
        dropper = self._dropper_for(original.path)
        # A copy of a damaged file could pass every check, without rows that might yet be recovered.
        # Damage to an index comes along, and is found in the copy, unless deleting hides it.
        check = "integrity_check" if self.drops else "quick_check"
        if not check_integrity(original.path, check).passes:
            raise place.error(DAMAGED)
        drafter = Drafter(original, scratch, dropper)
        if draft_path is None:
            return self._dry_run(drafter, dropper.drops if dropper else {})
        draft = drafter.write(self.drops, draft_path)
        if failed := draft.checks.failed:
            if not self.drops and not check_integrity(original.path).passes:
                raise place.error(DAMAGED)
            raise VerificationFailed(
                printable(f"{self.source}: the copy was thrown away, since {'; '.join(failed)}")
            )
        return self._result(original, draft)

    def _dropper_for(self, path: Path) -> Dropper | None:
        """None unless it knows the file's schema. Only a drop or a dry run needs one."""
        with reading(path, "Opening") as db:
            columns = read_schema(db).stored_columns
        if self.drops:
            dropper = first_subject(ShrinkingSubject).dropper()
        elif self.into is None:
            dropper = subject_with_tables(columns, ShrinkingSubject).dropper()
        else:
            return None
        if dropper is None or dropper.recognises(columns):
            return dropper
        if self.drops:
            raise Place(self.source).error(
                f"{option('--drop', 'drop=')} is for a database of {dropper.name}, "
                "and this is not one; without it, shrink takes any SQLite file"
            )
        return None

    def _dry_run(self, drafter: Drafter, offered: Mapping[str, str]) -> Shrinkage:
        whole = drafter.weigh_whole()
        alone, unmeasured = {}, []
        for name in self.drops or offered:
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
        what = "Free space, and dead words in full-text indexes" if whole.merged else "Free space"
        result.savings = [Saving(None, what, result.before_bytes - whole.file_bytes)]
        for name, draft in alone.items():
            saved, rows = whole.file_bytes - draft.file_bytes, sum(draft.dropped_rows.values())
            result.savings.append(Saving(name, offered[name], saved, rows, draft.plan.dropped))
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
            notes=[*draft.plan.notes, *map(_UNMERGED.format, draft.unmerged)],
        )


_UNMERGED = (
    "The full-text index {} was copied as it is, with any dead words: this SQLite cannot search it."
)
_IN_USE = (
    "A program has the source open, or did not close it. The copy lacks whatever is written from "
    "now on: stop the program, and shrink again before you swap."
)


@checked
def shrink(
    source: str | os.PathLike[str],
    into: str | os.PathLike[str] | None = None,
    *,
    drop: str | Iterable[str] = (),
    dry_run: bool = False,
) -> Shrinkage:
    """Write a smaller, verified copy of a SQLite file. The source is only read.

    Nothing is lost but what `drop` names, for T3: "deleted", "archived" or "superseded".
    A `dry_run` measures each saving, and needs no `into`.
    """
    drops = _in_order([drop] if isinstance(drop, str) else list(drop))
    source, into = Path(source).expanduser(), None if into is None else Path(into).expanduser()
    if into is None and not dry_run:
        either = option("--into NEW.sqlite, or --dry-run", 'into="NEW.sqlite", or dry_run=True')
        raise InputError(f"give {either} to see what would be saved")
    if into:
        require_fit_name(into, source)
    job = Job(source, None if dry_run else into, drops)
    result = _run(job)
    result.notes += filter(None, [stale_warning(source)])
    return result


def _in_order(drops: list[str]) -> list[str]:
    dropper = first_subject(ShrinkingSubject).dropper() if drops else None
    offered = dropper.drops if dropper else {}
    if others := set(drops) - offered.keys():
        raise unknown(option("--drop", "drop"), min(others), offered)
    return [name for name in offered if name in drops]


def _run(job: Job) -> Shrinkage:
    with ExitStack() as stack:
        database = _database(job.source, stack)
        # Work is done beside the target, since the temporary folder may be small, or in memory.
        draft = stack.enter_context(new_file(job.into)) if job.into else None
        folder = draft.parent if draft else stack.enter_context(scratch_directory())
        with _explaining(job):
            for is_busy in (False, True):  # the second time, it is copied first, under its locks
                with suppress(SourceChanged):
                    return _attempt(job, database, folder, draft, is_busy=is_busy)
        raise Place(job.source).error("it keeps changing; stop the program that has it open")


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
            into = option("--into", "into=")
            other = f"give {into} a file" if job.into else "set TMPDIR to a folder"
            raise InputError(f"{folder}: {error}; free some, or {other} on another disk") from None
        except CannotShrink as error:
            raise place.error(error) from None
        except sqlite3.Error as error:
            if error_name(error).startswith("SQLITE_CORRUPT"):  # of an index or a sequence too
                raise place.error(DAMAGED) from None
            raise
