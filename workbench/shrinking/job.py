"""What is asked for, and the result of one attempt at it."""

from dataclasses import dataclass
from pathlib import Path

from workbench.place import Place
from workbench.shrinking.compacting import CannotShrink
from workbench.shrinking.connections import reading
from workbench.shrinking.drafting import Draft, Drafter
from workbench.shrinking.integrity import check_integrity
from workbench.shrinking.original import Original
from workbench.shrinking.result import Saving, Shrinkage
from workbench.shrinking.subject import Subject
from workbench.sqlite.files import DAMAGED
from workbench.text import printable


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
