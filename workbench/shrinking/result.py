"""What `shrink` did or would do. It holds no content, and displays itself."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from textwrap import indent

from workbench.base.text import counted, printable, show_bytes
from workbench.display.html import render
from workbench.display.text import table_text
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
class Shrinkage:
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

    def __repr__(self) -> str:
        blocks = ["\n".join(map(printable, self._summary()))]
        if table := self._table():
            blocks.append(indent(table_text(table[0], table[1:], 3), "  "))
        for heading, lines in self._lists().items():
            blocks.append("\n".join([f"{heading}:", *(f"  {printable(each)}" for each in lines)]))
        if self.swap and self.swap.command:
            blocks.append(indent(self.swap.command, "  "))
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        parts = {"summary": self._summary(), "table": self._table(), "lists": self._lists()}
        return render("shrinking.html", **parts, command=self.swap and self.swap.command)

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

    def _table(self) -> list[list[str]]:
        lines = [
            [
                each.what,
                f"--drop {each.drop}" if each.drop else "",
                _listed(each.dropped) or "nothing",
                show_bytes(each.saved_bytes),
            ]
            for each in self.savings
        ]
        return [["Saving", "Option", "Drops", "Bytes"], *lines] if lines else []

    def _lists(self) -> dict[str, list[str]]:
        lists = {"Verified": self.verified, "Not checked": self.unchecked, "Notes": self.notes}
        lists["To swap it in"] = [self.swap.advice] if self.swap else []
        return {heading: lines for heading, lines in lists.items() if lines}


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(counted(number, noun) for noun, number in counts.items() if number)
