"""Writing one smaller copy of a source: to be weighed, or to be verified and kept."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from workbench.base.disk_space import require_room
from workbench.base.errors import option
from workbench.base.files import sqlite_uri
from workbench.base.progress import progress_bar
from workbench.base.text import counted, quoted, some
from workbench.shrinking.connections import is_unsupported, reading, stand_in, writing
from workbench.shrinking.droppable import Checks, Dropper, Removal
from workbench.shrinking.full_text import EVERY_WORD, Answers, answers, merge, unmerged_indexes
from workbench.shrinking.swap import seal
from workbench.shrinking.verifying import (
    Contents,
    check_integrity,
    differing,
    index_orders,
    read_contents,
)
from workbench.sqlite.files import (
    SourceChanged,
    Stamp,
    copy_database,
    copy_file,
    stamp_of,
    uses_wal,
    version_of,
)
from workbench.sqlite.full_text import FullTextIndex
from workbench.sqlite.schema import Entry, read_entries, read_schema
from workbench.sqlite.text import mentions, tokens


@dataclass(frozen=True)
class Original:
    path: Path
    is_ours: bool  # a copy, which may be changed
    uses_wal: bool
    source_bytes: int  # with the journals
    stamp: Stamp | None

    def require_unchanged(self) -> None:
        if not self.is_ours and stamp_of(self.path) != self.stamp:
            raise SourceChanged(self.path)

    def copy_to(self, target: Path) -> None:
        require_room(target.parent, self.path.stat().st_size)
        copy_file(self.path, target)
        self.require_unchanged()


def hold_still(source: Path, scratch: Path, *, is_busy: bool) -> Original:
    """A file that nothing has open is read where it is, which saves the room of a copy."""
    stamp, *journals = version_of(source)
    source_bytes = sum(each.size for each in (stamp, *journals) if each)
    if not is_busy and not any(journals):
        return Original(source, False, uses_wal(source), source_bytes, stamp)
    require_room(scratch, source_bytes)
    copy = scratch / "original.sqlite"
    with progress_bar("Reading", None, "pages") as bar:

        def show(done: int, pages: int) -> None:
            bar.total = pages
            bar.update(done - bar.n)

        copy_database(source, copy, show)
    return Original(copy, True, uses_wal(source), source_bytes, None)


class CannotShrink(Exception):
    """A sound file needs something that this SQLite lacks. The message says what."""


def compact(source: Path, target: Path, *, is_ours: bool) -> int:
    """The bytes written. Unlike a plain VACUUM, this one keeps every rowid."""
    if not is_ours and _needs_write_access(source):
        require_room(target.parent, source.stat().st_size)
        copy_file(source, own := target.with_suffix(".writable"))
        written = compact(own, target, is_ours=True)
        own.unlink()
        return written
    with (writing if is_ours else reading)(source, "Copying") as db:
        collations = stand_in(db).collations
        pages, free_pages, page_bytes = (
            db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        require_room(target.parent, (pages - free_pages) * page_bytes)
        db.execute("VACUUM INTO ?", [sqlite_uri(target.resolve())])
        if collations and not _keeps_order(db, target, collations):
            raise CannotShrink(
                f"an index sorts by the collation {some(collations, 3)}, which only its "
                "application has, and cannot be copied without it; run VACUUM from there"
            )
    return target.stat().st_size


def _needs_write_access(source: Path) -> bool:
    """SQLite ignores the CHECKs of a read-only file. Some versions then take such a table and its
    copy for different ones, and number the rows afresh."""
    with reading(source, "Opening") as db:
        texts = [each.sql for each in read_entries(db) if each.kind == "table" and each.root_page]
    return any(token.syntax == "CHECK" for sql in texts for token in tokens(sql))


def _keeps_order(db: sqlite3.Connection, target: Path, collations: list[str]) -> bool:
    with reading(target, "Comparing indexes") as copy:
        stand_in(copy)
        try:
            return not differing(index_orders(db, collations), index_orders(copy, collations))
        except sqlite3.Error as error:
            if is_unsupported(error):  # a partial index cannot be read whole
                return False
            raise


# Deleting rows from a copy of ours, without the schema's triggers changing anything else.

_ABOUT_THE_SCHEMA = ("no such ", "unknown function", "unrecognized option", "vtable constructor")


def _count_rows(db: sqlite3.Connection, removals: Mapping[str, str]) -> dict[str, int]:
    """Tables that lose nothing are left out."""
    counts = {
        table: db.execute(f"SELECT count(*) FROM main.{quoted(table)} WHERE {where}").fetchone()[0]
        for table, where in removals.items()
    }
    return {table: count for table, count in counts.items() if count}


def _drop_triggers(db: sqlite3.Connection) -> list[Entry]:
    triggers = [each for each in read_entries(db) if each.kind == "trigger"]
    for trigger in triggers:
        db.execute(f"DROP TRIGGER main.{quoted(trigger.name)}")
    return triggers


@contextmanager
def suspended_triggers(db: sqlite3.Connection) -> Iterator[list[Entry]]:
    """For a file that any failure throws away."""
    triggers = _drop_triggers(db)
    yield triggers
    _drop_triggers(db)
    for trigger in triggers:
        db.execute(trigger.sql)


def adjust(db: sqlite3.Connection, statements: list[str]) -> None:
    with suspended_triggers(db):
        for statement in statements:
            db.execute(statement)


def remove(db: sqlite3.Connection, removals: Mapping[str, str]) -> list[str]:
    """The tables behind each search index that was told of the deletions, and so has changed.

    Only a trigger that writes to a virtual table fires. Without it, an index would go on finding
    rows that are gone, or the new ones that take their rowids.
    """
    schema, told = read_schema(db), set[str]()
    with suspended_triggers(db) as triggers:
        for trigger in triggers:
            indexes = {name for name in schema.virtual_tables if mentions(trigger.sql, name)}
            if indexes and trigger.table.lower() in map(str.lower, removals):
                told |= indexes
                db.execute(trigger.sql)
        for table, where in removals.items():
            _delete(db, table, where)
    return [name for name in schema.tables if name.rpartition("_")[0] in told]


def _delete(db: sqlite3.Connection, table: str, where: str) -> None:
    try:
        db.execute(f"DELETE FROM main.{quoted(table)} WHERE {where}")
    except sqlite3.Error as error:
        if not is_unsupported(error):
            raise
        # Other messages, such as that of a bad JSON path, may quote a row.
        cause = f" ({error})" if str(error).startswith(_ABOUT_THE_SCHEMA) else ""
        raise CannotShrink(
            f"SQLite {sqlite3.sqlite_version} cannot delete from {table}{cause}; "
            f"use a Python with a newer SQLite, or leave out {option('--drop', 'drop=')}"
        ) from None


@dataclass
class Draft:
    file_bytes: int = 0
    plan: Removal = field(default_factory=Removal)
    dropped_rows: dict[str, int] = field(default_factory=dict)  # by table
    checks: Checks = field(default_factory=Checks)
    merged: dict[FullTextIndex, Answers] = field(default_factory=dict)  # the source's answers
    unmerged: list[str] = field(default_factory=list)  # full-text indexes that cannot be read

    def pack(self, source: Path, target: Path, *, is_ours: bool) -> "Draft":
        """A compact copy, with its full-text indexes merged."""
        for index, said in unmerged_indexes(source):
            if said is None:
                self.unmerged.append(index.name)
            else:
                self.merged[index] = said
        self.file_bytes = compact(source, target, is_ours=is_ours)
        if self.merged:
            merge(first := target.rename(target.with_suffix(".unmerged")), self.merged)
            self.file_bytes = compact(first, target, is_ours=True)
            first.unlink()
        return self


@dataclass(frozen=True)
class Drafter:
    original: Original
    scratch: Path
    dropper: Dropper | None

    def weigh_whole(self) -> Draft:
        target = self.scratch / "weighed.sqlite"
        draft = Draft().pack(self.original.path, target, is_ours=self.original.is_ours)
        target.unlink()
        return draft

    def weigh(self, drops: Sequence[str], whole: Draft) -> Draft:
        draft, target = Draft(whole.file_bytes), self.scratch / "weighed.sqlite"
        self.original.copy_to(trimmed := self.scratch / "trimmed.sqlite")
        with self._planned(trimmed, drops, draft) as db:
            adjust(db, draft.plan.adjustments)
            remove(db, draft.plan.removals)
        if draft.dropped_rows:
            draft.pack(trimmed, target, is_ours=True)
            target.unlink()
        trimmed.unlink()
        return draft

    def write(self, drops: Sequence[str], target: Path) -> Draft:
        """An original that is our own copy is used up."""
        source = _contents(self.original.path)
        if drops:
            draft = self._write_without(drops, target)
        else:
            draft = Draft().pack(self.original.path, target, is_ours=self.original.is_ours)
            draft.checks = verify(target, source, [], draft.merged)
        if not draft.checks.failed:
            if self.original.uses_wal:
                with closing(sqlite3.connect(target)) as db:
                    db.execute("PRAGMA journal_mode = WAL")
            seal(target, source)
        return draft

    def _write_without(self, drops: Sequence[str], target: Path) -> Draft:
        draft, trimmed = Draft(), self.original.path
        if not self.original.is_ours:
            self.original.copy_to(trimmed := self.scratch / "trimmed.sqlite")
        assert self.dropper
        check_subject = self.dropper.check_for(trimmed, drops)
        with self._planned(trimmed, drops, draft) as db:
            adjust(db, draft.plan.adjustments)
            expected = read_contents(db, without=draft.plan.removals)
            search_tables = remove(db, draft.plan.removals)
        draft.pack(trimmed, target, is_ours=True)
        trimmed.unlink()
        draft.checks = verify(target, expected, search_tables, draft.merged)
        own = check_subject(target)
        draft.checks.verified += own.verified
        draft.checks.unchecked += own.unchecked
        draft.checks.failed += own.failed
        return draft

    @contextmanager
    def _planned(
        self, path: Path, drops: Sequence[str], draft: Draft
    ) -> Iterator[sqlite3.Connection]:
        assert self.dropper
        (notes := self.scratch / "plan.sqlite").unlink(missing_ok=True)
        with writing(path, "Dropping") as db:
            db.execute("ATTACH ? AS plan", [sqlite_uri(notes.resolve())])
            db.executescript("PRAGMA plan.journal_mode = OFF; PRAGMA plan.synchronous = OFF; BEGIN")
            plan = draft.plan = self.dropper.plan(db, drops)
            draft.dropped_rows = _count_rows(db, plan.removals)
            plan.removals = {table: plan.removals[table] for table in draft.dropped_rows}
            yield db
            db.execute("COMMIT")


def verify(
    copy: Path,
    expected: Contents,
    search_tables: list[str],
    merged: Mapping[FullTextIndex, Answers],
) -> Checks:
    integrity = check_integrity(copy)
    checks = Checks(unchecked=integrity.unchecked)
    if integrity.passes:
        checks.verified.append(f"The copy passes SQLite's {integrity.check}.")
    else:
        checks.failed.append(f"it fails SQLite's {integrity.check}")
    rewritten = [*search_tables, *(name for index in merged for name in index.segment_tables)]
    if differences := expected.differences(_contents(copy), rewritten):
        checks.failed.append(f"it differs in {some(differences, 5)}")
    compared = [each for name, each in expected.tables.items() if name not in rewritten]
    checks.verified.append(
        f"The schema, the settings and {counted(sum(each.rows for each in compared), 'row')} in "
        f"{counted(len(compared), 'table')} are the same, rowids included."
    )
    for index, before in merged.items():
        if answers(copy, index, before) == before:
            counts = " Every word has the same counts." if EVERY_WORD in before else ""
            checks.verified.append(
                f"The full-text index {index.name} was merged, and {sum(map(bool, before)):,} "
                f"searches find the same rows with the same scores.{counts}"
            )
        else:
            checks.failed.append(f"searches of {index.name} give other answers")
    if search_tables:
        checks.unchecked.append(
            f"The rows of {some(search_tables, 5)}: a trigger took the dropped rows out of them."
        )
    return checks


def _contents(path: Path) -> Contents:
    with reading(path, "Comparing rows") as db:
        stand_in(db)
        return read_contents(db)
