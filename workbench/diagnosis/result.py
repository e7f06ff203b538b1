"""What a diagnosis found, and how it is shown. It holds no content."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from workbench.base.errors import needs_the_full_package, unknown
from workbench.base.text import printable, show
from workbench.diagnosis.finding import Finding, Layout, Panel, Record, Table
from workbench.diagnosis.names import MARKED_ID
from workbench.display import blocks
from workbench.display.blocks import (
    Block,
    Bullets,
    Code,
    Fold,
    Group,
    Paragraph,
    Section,
    Terminal,
    as_text,
)
from workbench.display.charts import Bar, Chart, Charts, bars_inches, draw_bars
from workbench.display.displayed import Displayed
from workbench.display.text import Name, Prose
from workbench.results.headlines import short
from workbench.results.metrics import label, unit_of

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FORMAT = 1
NOTHING_FOUND = "Nothing stands out in what was examined."
_TO_SEE_IT = "To see what is masked here, add --show-values, or run this SQL on the file:"
_TO_MEND_IT = "To mend it, stop the program, keep a copy of the file, and run this SQL:"
_MASKED = "Some values are masked; --show-values prints them."
_HEADLINE_ROWS, _WHY, _DATA_ONLY = 5, "why", ("ids_issued", "sql")
_SAVED_OF_A_LAYOUT = ("overview", "headline_tables", "panels", "has_content")
_PAGE_ROWS, _BARS = 15, 6
_OUTSIDE_TABLES = {
    "free_bytes": ("(free pages)", "Free pages are"),
    "wal_bytes": ("(write-ahead log)", "The write-ahead log is"),
}


@dataclass(frozen=True, repr=False)
class Diagnosis(Displayed):
    page_title = "What makes it slow or large?"
    terminal = Terminal(width=96, indent="   ")

    source: str
    totals: Record
    findings: list[Finding]  # worst first
    tables: dict[str, Table]
    unexamined: list[str]
    _finest_rows: list[Record] = field(default_factory=list)
    layout: Layout = field(default_factory=Layout)
    written_at: str | None = None  # when the source last changed, in ISO 8601
    growth: Record | None = None  # since an earlier diagnosis

    def to_json(self) -> str:
        document = {"format": FORMAT, "source": self.source, "totals": self.totals}
        document["findings"] = [asdict(finding) for finding in self.findings]
        document["tables"] = {name: asdict(table) for name, table in self.tables.items()}
        more: Record = {
            name: getattr(self, name) for name in ("unexamined", "written_at", "growth")
        }
        more["layout"] = {name: getattr(self.layout, name) for name in _SAVED_OF_A_LAYOUT}
        return json.dumps(document | more, indent=1) + "\n"

    @needs_the_full_package("a data frame")
    def to_frame(self, table: str | None = None) -> "pd.DataFrame":
        """One of the `tables`; or with no name, the finest breakdown that was counted."""
        import pandas as pd

        if table is not None and table not in self.tables:
            raise unknown("table", table, self.tables)
        return pd.DataFrame(self._finest_rows if table is None else self.tables[table].rows)

    @needs_the_full_package("a chart")
    def plot(self) -> "Figure":
        """Where the bytes are: by table, JSON path and whatever groups the rows."""
        return self._charts().figure()

    def blocks(self) -> list[Block]:
        return [*self._findings(), *self._headline_tables(), self._unexamined()]

    def page_blocks(self) -> list[Block]:
        every = Fold("Every table of the diagnosis", self._every_table(_PAGE_ROWS))
        middle = [self._charts(), *self._headline_tables(), every]
        return [*self._findings(), *middle, self._unexamined()]

    def text_with_every_table(self) -> str:
        shown = [*self._findings(), *self._every_table(None), self._unexamined()]
        return as_text(shown, self.terminal)

    def _findings(self) -> Iterator[Block]:
        yield Paragraph(f"{self.source}: {self.layout.overview}")
        yield from (_section(number, each) for number, each in enumerate(self.findings, start=1))
        if not self.findings and self.layout.has_content:
            yield Paragraph(NOTHING_FOUND)

    def _headline_tables(self) -> list[Block]:
        tables = (self.tables[name] for name in self.layout.headline_tables)
        return [_shown(table, _HEADLINE_ROWS) for table in tables if table.rows]

    def _every_table(self, most: int | None) -> list[Block]:
        return [_shown(table, most) for table in self.tables.values() if table.rows]

    def _unexamined(self) -> Block:
        return Bullets([Prose(each) for each in self.unexamined], "Not examined")

    def _charts(self) -> Charts:
        if self.layout.charts:
            return self.layout.charts()
        tables = {panel.table: self.tables[panel.table] for panel in self.layout.panels}
        charts = [
            Chart(partial(_draw_panel, panel, rows), bars_inches(2 * len(rows)))
            for panel in self.layout.panels
            if (rows := self._parts(panel)[:_BARS])
        ]
        notes = dict.fromkeys(table.note for table in tables.values() if table.rows and table.note)
        return Charts(charts, " ".join([f"Where the bytes are in {short(self.source)}.", *notes]))

    def _parts(self, panel: Panel) -> list[Record]:
        """A file also has bytes that belong to no table or index."""
        rows = self.tables[panel.table].rows
        if panel.table != "storage" or not rows:
            return rows
        others = [
            {"name": name, "disk_bytes": self.totals[total], "subject": subject}
            for total, (name, subject) in _OUTSIDE_TABLES.items()
            if self.totals.get(total)
        ]
        return sorted([*rows, *others], key=lambda row: -_size(row))


def _section(number: int, finding: Finding) -> Section:
    path = finding.evidence.get("path", "")
    said = Paragraph(
        finding.summary,
        "" if path in finding.summary else ("Path: ", Name(path)),
        Prose(f"Advice: {finding.advice}"),
        f"Measured: {finding.saving}" if finding.saving else "",
        _TO_SEE_IT if finding.queries else "",
    )
    parts = [said, _sql(finding.queries)]
    if statements := finding.evidence.get("fix_sql"):
        parts += [Paragraph(_TO_MEND_IT), _sql(statements)]
    return Section(f"{number}. {finding.cause} ({finding.severity})", parts)


def _sql(statements: list[str]) -> Block:
    return Group([Code("\n".join(f"{printable(each)};" for each in statements), "sql")], "  ")


def _shown(table: Table, most: int | None) -> Block:
    """Labels come first, then numbers, and last the reason for them."""
    first = {name: value for name, value in table.rows[0].items() if name not in _DATA_ONLY}
    texts = [name for name, value in first.items() if isinstance(value, str)]
    labels, reasons = [name for name in texts if name != _WHY], [_WHY] if _WHY in texts else []
    numbers = [name for name in first if name not in texts]
    lines = [
        [row[name] for name in labels]
        + ["" if row[name] is None else show(row[name], unit_of(name)) for name in numbers]
        + [row[name] for name in reasons]
        for row in table.rows[:most]
    ]
    title = f"{table.title}, the first {most}" if len(lines) < len(table.rows) else table.title
    metrics = [label(name.removesuffix("_ns")) for name in numbers + reasons]
    rows = table.rows[:most]
    is_masked = any(row.get("sql") for row in rows) or any(
        MARKED_ID.fullmatch(str(row[name])) for row in rows for name in labels
    )
    note = f"{table.note} {_MASKED}".strip() if is_masked else table.note
    return blocks.Table(
        [*map(label, labels), *metrics],
        lines,
        numbers=range(len(labels), len(labels) + len(numbers)),
        title=title,
        note=note,
    )


def _size(row: Record) -> float:
    return row.get("bytes") or row.get("disk_bytes") or row.get("content_bytes") or 0


def _draw_panel(panel: Panel, rows: list[Record], ax: "Axes") -> str:
    groups = []
    for row in rows:
        size = _size(row)
        name = next(filter(None, map(row.get, panel.label_columns)), "(none)")
        error = row.get("error_bytes")
        groups.append((name, [Bar(size, spread=(size - error, size + error) if error else None)]))
    draw_bars(ax, groups, "bytes")
    ax.set_xlabel(panel.axis)
    share = groups[0][1][0].value / (panel.whole_bytes or 1)
    subject = rows[0].get("subject", f"The largest {panel.noun} is")
    return f"{subject} {share:.0%} of {panel.whole}"
