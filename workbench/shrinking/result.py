"""What `shrink` did or would do. It holds no content, and displays itself."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from workbench.base.text import counted, show_bytes
from workbench.display.blocks import Block, Bullets, Code, Group, Paragraph, Table
from workbench.display.displayed import Displayed
from workbench.shrinking.swap import Swap

FORMAT = 1


@dataclass(frozen=True)
class Saving:
    """Of one drop alone, beyond the free space; or with no `drop`, of the free space."""

    drop: str | None
    what: str
    saved_bytes: int
    rows: int = 0
    dropped: dict[str, int] = field(default_factory=dict)


@dataclass(repr=False)
class Shrinkage(Displayed):
    page_title = "A smaller copy"

    source: str
    into: str | None  # None for a dry run
    drop: list[str]
    before_bytes: int  # with the write-ahead log
    after_bytes: int
    dropped: dict[str, int] = field(default_factory=dict)
    dropped_rows: dict[str, int] = field(default_factory=dict)  # by table
    savings: list[Saving] = field(default_factory=list)  # only a dry run measures each
    verified: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    swap: Swap | None = None

    @property
    def saved_bytes(self) -> int:
        return self.before_bytes - self.after_bytes

    def to_json(self) -> str:
        document = {"format": FORMAT, "dry_run": self.into is None, "saved_bytes": self.saved_bytes}
        return json.dumps(document | asdict(self), indent=1)

    def blocks(self) -> list[Block]:
        blocks = [
            Paragraph(*self._summary()),
            Group([self._table()], "  "),
            Bullets(self.verified, "Verified"),
            Bullets(self.unchecked, "Not checked"),
            Bullets(self.notes, "Notes"),
        ]
        if self.swap and (self.saved_bytes > 0 or any(self.dropped_rows.values())):
            blocks.append(Bullets([self.swap.advice], "To swap it in"))
            blocks.append(Group([Code(self.swap.command or "", "sh")], "  "))
        return blocks

    def _summary(self) -> list[str]:
        copy = f"{self.into} is" if self.into else "A copy would be"
        saved = f"{show_bytes(self.saved_bytes)} ({self.saved_bytes / self.before_bytes:.0%}) less"
        change = saved if self.saved_bytes > 0 else "which saves nothing"
        sizes = f"{copy} {show_bytes(self.after_bytes)}, {change}."
        tense, rows = "is" if self.into else "would be", sum(self.dropped_rows.values())
        lost = f"Nothing {tense} dropped."
        if rows:
            what = f"{_listed(self.dropped)}; {counted(rows, 'row')} in all"
            lost = f"{'Dropped' if self.into else 'It would drop'} {what}."
        return [f"{Path(self.source).name} is {show_bytes(self.before_bytes)}. {sizes}", lost]

    def _table(self) -> Table:
        lines = [
            [
                each.what,
                f"--drop {each.drop}" if each.drop else "",
                _listed(each.dropped) or "nothing",
                show_bytes(each.saved_bytes),
            ]
            for each in self.savings
        ]
        return Table(["Saving", "Option", "Drops", "Bytes"], lines, numbers=[3])


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(counted(number, noun) for noun, number in counts.items() if number)
