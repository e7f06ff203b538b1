"""What a gate returns: true if it passes, and shown in a terminal or a pull request."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from workbench.base.text import counted, show, some
from workbench.display.blocks import (
    Block,
    Bullets,
    Footnote,
    Group,
    Heading,
    Item,
    Paragraph,
    Table,
)
from workbench.display.charts import Charts, before_and_after
from workbench.display.displayed import Displayed
from workbench.display.text import LINE_BREAK, Name, Strong, Text
from workbench.results.change import FAILING, Change
from workbench.results.headlines import sentence, value_of
from workbench.results.presentation import Compared, label_of, presentation_of
from workbench.results.row import RECORDED, Row, describe

MARKER = "<!-- workbench-comparison -->"  # by which a workflow finds its earlier comment
MOVES = ("regression", "slower", "improvement")  # of a value, worst first
NOUNS = {"slower": "slower timing", "missing": "missing figure", "unseen": "unseen figure"}
MOST_CHARTS = 3
_LONGEST_COMMENT, _MOST_ROWS, _MOST_CALLERS = 60_000, 25, 3


@dataclass(frozen=True, repr=False)
class Verdict(Displayed):
    page_title = "What changed"

    title: str
    changes: Sequence[Change]  # worst first
    remarks: Sequence[str]
    pairs: Sequence[tuple[Row | None, Row]] = ()  # each new row, after its base
    revisions: Mapping[str, str] = field(default_factory=dict)
    scenario: str = ""  # of a study with a fixed workload
    callers: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # as results hold them
    is_empty: bool = False  # nothing could be checked, which is no pass
    sides: Mapping[str, str] = field(default_factory=dict)  # what to call the base and the new

    @property
    def failures(self) -> list[Change]:
        return [change for change in self.changes if change.kind in FAILING]

    def __bool__(self) -> bool:
        is_whole = all(change.kind != "missing" for change in self.changes)
        return is_whole and not self.failures and not self.is_empty

    @property
    def headline(self) -> str:
        counts = Counter(change.kind for change in self.changes)
        tally = "".join(f", {kind}: {count:,}" for kind, count in counts.items())
        outcome = "Passed" if self else "Failed" if self.failures else "Not checked"
        return f"{outcome}. {self.title}{tally}."

    def blocks(self) -> list[Block]:
        # A terminal sets a change apart only if it fails or has causes.
        first: list[Item] = []
        others: list[list[Item]] = []
        for change, more in grouped(self.changes):
            if change.kind in FAILING or change.causes:
                others.append([])
            (others[-1] if others else first).append(self._item(change, more))
        opening = Group([Paragraph(Strong(self.headline)), Bullets(first)])
        return [opening, *map(Bullets, others), Footnote(*self.remarks)]

    def page_blocks(self) -> list[Block]:
        bases = {row.key: old for old, row in self.pairs if old}
        groups = grouped(self.changes)
        charts = [
            before_and_after(_title(row), value_of(bases[row.key]), value_of(row), row.unit)
            for change, _ in groups
            if change.kind in MOVES and (row := change.row).key in bases
        ]
        return [
            Paragraph(Strong(self.headline), self._sides()),
            Charts(charts[:MOST_CHARTS], ""),
            *(Bullets([self._item(*group)]) for group in groups),
            Footnote(*self.remarks),
        ]

    def to_markdown(self) -> str:
        return comment([*self.subjects_tables(), *(block.markdown() for block in self._comment())])

    def subjects_tables(self) -> Iterator[str]:
        unchecked = {c.row.series for c in self.changes if c.kind in ("missing", "unseen")}
        compared = Compared(self.pairs, unchecked, self.scenario)
        for subject in dict.fromkeys(row.subject for _, row in self.pairs):
            yield from presentation_of(subject).comment_sections(compared)

    def brief(self, change: Change, *, lead: Sequence[str] = (), also: str = "") -> Item:
        """With only its largest cause."""
        what = f" {' '.join(_measurement(change))}, at {where(change, 0)}: {change.text}"
        details: list[Text] = []
        for name, amount in change.causes[:1]:
            run_by = (", run by ", Name(by)) if (by := self._run_by(change, name)) else ()
            details.append((f"{cause_part(change, name, amount)} ", Name(name), *run_by))
        details += filter(None, (change.flag and f"flagged: {change.flag}", also))
        return Item((*lead, Strong(change.kind.upper()), what), details)

    def _item(self, change: Change, others: int) -> Item:
        details: list[Text | Item] = [f"at {where(change, others)}"]
        for name, amount in change.causes:
            caller = self._run_by(change, name)
            cause = f"cause: {cause_part(change, name, amount)}  ", Name(name)
            details.append(Item(cause, [("run by ", Name(caller))] if caller else []))
        if change.flag:
            details.append(f"flagged: {change.flag}")
        if change.kind in FAILING and change.reproduce:
            details.append(("reproduce: ", Name(change.reproduce)))
        what = f"  {' '.join(_measurement(change))}: {change.text}"
        return Item((Strong(change.kind.upper()), what), details)

    def _comment(self) -> Iterator[Block]:
        groups = grouped(self.changes)
        yield Heading("Workbench")
        yield Paragraph(f"{'✅' if self else '❌' if self.failures else '⚠️'} {self.headline}")
        rows = [self._table_row(*group) for group in groups[:_MOST_ROWS]]
        yield Table(["", "Measurement", "At", "Change", "Cause"], rows)
        if len(groups) > _MOST_ROWS:
            yield Paragraph(f"{len(groups) - _MOST_ROWS:,} more are left out.")
        commands = dict.fromkeys(
            c.reproduce for c, _ in groups if c.kind in FAILING and c.reproduce
        )
        yield from (Paragraph(("Reproduce: ", Name(each))) for each in list(commands)[:3])
        yield from map(Footnote, self.remarks[:_MOST_ROWS])
        yield Paragraph(self._sides())

    def _sides(self) -> Text:
        return _parted(" · ", [(f"{k}: ", Name(v)) for k, v in self.sides.items()])

    def _table_row(self, change: Change, others: int) -> list[Text]:
        causes = []
        for name, amount in change.causes:
            causes.append((f"{cause_part(change, name, amount)} ", Name(name)))
            if caller := self._run_by(change, name):
                causes.append(("run by ", Name(caller)))
        return [
            f"❌ {change.kind}" if change.kind in FAILING else change.kind,
            _parted(" ", [(Name(each),) for each in _measurement(change)]),
            Name(where(change, others)),
            f"{change.text} ⚠️ {change.flag}" if change.flag else change.text,
            _parted(LINE_BREAK, causes),
        ]

    def _run_by(self, change: Change, cause: str) -> str:
        """The lines whose part moved. Where a file does not split it by line, all that ran it."""
        if moved := change.callers.get(cause):
            if len(moved) == 1:
                return moved[0][0]
            return ", ".join(f"{caller} ({_part(change, amount)})" for caller, amount in moved)
        if lines := list(change.row.callers.get(cause, ())):
            return ("one or more of " if len(lines) > 1 else "") + some(lines, _MOST_CALLERS)
        first = self.callers.get(change.row.series, {}).get(cause, "")
        return f"{first}, and perhaps others" if first and change.row.study == RECORDED else first


def comment(markdown: Iterable[str]) -> str:
    """A pull request's, within the length that GitHub takes."""
    parts = [MARKER, *filter(None, markdown)]
    while len("\n\n".join(parts)) > _LONGEST_COMMENT:
        parts.remove(max(parts, key=len))
    return "\n\n".join(parts) + "\n"


def grouped(changes: Sequence[Change]) -> list[tuple[Change, int]]:
    """The largest change of each kind, study, variant and metric, and how many more there are.

    One fault shows at many points. A worse shape says more than any one of them, and a row that
    was only added is no news.
    """
    groups: defaultdict[tuple[object, ...], list[Change]] = defaultdict(list)
    for change in (each for each in changes if each.kind != "added"):
        # A limit and a shape are two budgets, and mending one may not mend the other.
        is_shape_budget = change.kind == "over budget" and bool(change.along)
        groups[change.kind, is_shape_budget, *_measurement(change)].append(change)
    return [
        (max(own, key=lambda each: (bool(each.along), each.amount)), len(own) - 1)
        for own in groups.values()
    ]


def _title(row: Row) -> str:
    of = "" if row.study == RECORDED else f" of {row.series}"
    return sentence(label_of(row)) + of + (f", at {describe(row.params)}" if row.params else "")


def _measurement(change: Change) -> list[str]:
    return [name for name in (change.row.study, change.row.variant, change.row.metric) if name]


def where(change: Change, others: int) -> str:
    if change.kind == "error":
        return counted(others + 1, "point")
    point = change.point or (f"every size of {change.along}" if change.along else "its one point")
    return point + (f"; {counted(others, 'other')} not shown" if others else "")


def _part(change: Change, amount: float) -> str:
    sign = "" if change.kind == "over budget" and not change.along else "+" if amount > 0 else "−"
    return sign + show(abs(amount), change.row.unit)


def cause_part(change: Change, name: str, amount: float) -> str:
    part = ("at least " if name in change.at_least else "") + _part(change, amount)
    is_excess = change.along and change.kind == "regression"
    return part + (" of added growth" if is_excess else "") + change.row.lead_to(name)


def _parted(gap: str, texts: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(part for text in texts for part in (gap, *text))[1:]
