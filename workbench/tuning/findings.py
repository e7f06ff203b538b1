"""What one call of `tune` found."""

from dataclasses import dataclass

from workbench.tuning.costs import Totals
from workbench.tuning.fidelity import NotReplayed
from workbench.tuning.proof import Proof


@dataclass(frozen=True)
class PricedIndex:
    """An index that is no part of the advice, and what the recording costs with and without it."""

    index: str  # its name; or its keys, if it does not exist
    table: str
    present: Totals
    absent: Totals
    risks: tuple[str, ...] = ()


@dataclass(frozen=True, repr=False)
class Findings:
    searched: bool
    unchanged: Totals
    changes: tuple[Proof, ...]  # best first, and each made alone
    together: Proof | None  # the advice as a whole, if it has several lines
    not_replayed: tuple[NotReplayed, ...]
    remarks: tuple[str, ...]
    unread: tuple[PricedIndex, ...]  # written, and not read in this recording
    unsafe: tuple[PricedIndex, ...]  # which would pay, but could make later writes fail

    @property
    def advice(self) -> list[Proof]:
        """A search also keeps a line that pays only beside the others."""
        good = [
            each for each in self.changes if each.recommended or (self.searched and not each.risks)
        ]
        whole = self.together
        pays = whole and whole.recommended and (self.searched or whole.after.beats(good[0].after))
        return good if pays else good[:1]
