"""What one call of `tune` found."""

from dataclasses import dataclass

from workbench.tuning.costs import Totals
from workbench.tuning.fidelity import NotReplayed
from workbench.tuning.proof import Proof


@dataclass(frozen=True, repr=False)
class Findings:
    searched: bool
    unchanged: Totals
    changes: tuple[Proof, ...]  # best first, and each made alone
    together: Proof | None  # the advice as a whole, if it has several lines
    not_replayed: tuple[NotReplayed, ...]
    remarks: tuple[str, ...]

    @property
    def advice(self) -> list[Proof]:
        """A search also keeps a line that pays only beside the others."""
        good = [each for each in self.changes if self.searched or each.recommended]
        whole = self.together
        pays = whole and whole.recommended and (self.searched or whole.after.beats(good[0].after))
        return good if pays else good[:1]
