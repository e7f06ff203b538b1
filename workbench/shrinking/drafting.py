"""One smaller copy of the original: written to be weighed, or written and verified."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from workbench.files import sqlite_uri
from workbench.shrinking.compacting import compact
from workbench.shrinking.connections import reading, writing
from workbench.shrinking.contents import Contents, read_contents
from workbench.shrinking.integrity import check_integrity
from workbench.shrinking.original import Original
from workbench.shrinking.removing import adjust, count_rows, remove
from workbench.shrinking.stand_ins import stand_in
from workbench.shrinking.subject import Checks, Plan, Subject
from workbench.shrinking.swapping import seal
from workbench.text import counted, some


@dataclass
class Draft:
    file_bytes: int = 0
    plan: Plan = field(default_factory=Plan)
    dropped_rows: dict[str, int] = field(default_factory=dict)  # by table
    checks: Checks = field(default_factory=Checks)


@dataclass(frozen=True)
class Drafter:
    original: Original
    scratch: Path
    subject: Subject

    def weigh_whole(self) -> Draft:
        target = self.scratch / "weighed.sqlite"
        draft = Draft(compact(self.original.path, target, is_ours=self.original.is_ours))
        target.unlink()
        return draft

    def weigh(self, drops: Sequence[str], whole: Draft) -> Draft:
        draft, target = Draft(whole.file_bytes), self.scratch / "weighed.sqlite"
        self.original.copy_to(trimmed := self.scratch / "trimmed.sqlite")
        with self._planned(trimmed, drops, draft) as db:
            adjust(db, draft.plan.adjustments)
            remove(db, draft.plan.removals)
        if draft.dropped_rows:
            draft.file_bytes = compact(trimmed, target, is_ours=True)
            target.unlink()
        trimmed.unlink()
        return draft

    def write(self, drops: Sequence[str], target: Path) -> Draft:
        """An original that is our own copy is used up."""
        source = _contents(self.original.path)
        if drops:
            draft = self._write_without(drops, target)
        else:
            draft = Draft(compact(self.original.path, target, is_ours=self.original.is_ours))
            draft.checks = verify(target, source, [])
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
        check_subject = self.subject.witness(trimmed, drops)
        with self._planned(trimmed, drops, draft) as db:
            adjust(db, draft.plan.adjustments)
            expected = read_contents(db, without=draft.plan.removals)
            search_tables = remove(db, draft.plan.removals)
        draft.file_bytes = compact(trimmed, target, is_ours=True)
        trimmed.unlink()
        draft.checks, own = verify(target, expected, search_tables), check_subject(target)
        draft.checks.verified += own.verified
        draft.checks.unchecked += own.unchecked
        draft.checks.failed += own.failed
        return draft

    @contextmanager
    def _planned(
        self, path: Path, drops: Sequence[str], draft: Draft
    ) -> Iterator[sqlite3.Connection]:
        (notes := self.scratch / "plan.sqlite").unlink(missing_ok=True)
        with writing(path, "Dropping") as db:
            db.execute("ATTACH ? AS plan", [sqlite_uri(notes.resolve())])
            db.executescript("PRAGMA plan.journal_mode = OFF; PRAGMA plan.synchronous = OFF; BEGIN")
            plan = draft.plan = self.subject.plan(db, drops)
            draft.dropped_rows = count_rows(db, plan.removals)
            plan.removals = {table: plan.removals[table] for table in draft.dropped_rows}
            yield db
            db.execute("COMMIT")


def verify(copy: Path, expected: Contents, search_tables: list[str]) -> Checks:
    integrity = check_integrity(copy)
    checks = Checks(unchecked=integrity.unchecked)
    if integrity.passes:
        checks.verified.append(f"The copy passes SQLite's {integrity.check}.")
    else:
        checks.failed.append(f"it fails SQLite's {integrity.check}")
    if differences := expected.differences(_contents(copy), search_tables):
        checks.failed.append(f"it differs in {some(differences, 5)}")
    compared = [each for name, each in expected.tables.items() if name not in search_tables]
    checks.verified.append(
        f"The schema, the settings and {counted(sum(each.rows for each in compared), 'row')} in "
        f"{counted(len(compared), 'table')} are the same, rowids included."
    )
    if search_tables:
        checks.unchecked.append(
            f"The rows of {some(search_tables, 5)}: a trigger took the dropped rows out of them."
        )
    return checks


def _contents(path: Path) -> Contents:
    with reading(path, "Comparing rows") as db:
        stand_in(db)
        return read_contents(db)
