"""What a diagnosis found, and how it is shown. It holds no content."""

import json
import textwrap
from dataclasses import asdict
from typing import TYPE_CHECKING, NamedTuple

from markupsafe import Markup

from workbench.base.errors import unknown
from workbench.base.text import printable, show
from workbench.diagnosis.finding import Examination, Table
from workbench.diagnosis.names import MARKED_THREAD
from workbench.display.html import render
from workbench.display.text import table_text
from workbench.results.metrics import label, unit_of

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

# A diagnosis in words, for a terminal or a page.

NOTHING_FOUND = "Nothing stands out in what was examined."
_TO_SEE_IT = "To see what is masked here, add --show-values, or run this SQL on the file:"
_MASKED = "Some values are masked; --show-values prints them."
_HEADLINE_ROWS, _WHY, _DATA_ONLY = 5, "why", ("ids_issued", "sql")


class Shown(NamedTuple):
    title: str
    labels: list[str]
    metrics: list[str]
    lines: list[list[str]]
    footnote: str


def shown(table: Table, most: int | None) -> Shown:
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
    is_masked = any(row.get("sql") or MARKED_THREAD in row.get("thread", "") for row in rows)
    note = f"{table.note} {_MASKED}".strip() if is_masked else table.note
    return Shown(title, [*map(label, labels)], metrics, lines, note)


def headline_tables(diagnosis: Examination) -> list[Shown]:
    tables = (diagnosis.tables[name] for name in diagnosis.layout.headline_tables)
    return [shown(table, _HEADLINE_ROWS) for table in tables if table.rows]


def diagnosis_text(diagnosis: Examination, *, every_table: bool = False) -> str:
    blocks = [_wrapped(f"{diagnosis.source}: {diagnosis.layout.overview}")]
    for number, finding in enumerate(diagnosis.findings, start=1):
        path = finding.evidence.get("path", "")
        lines = [finding.summary, *([] if path in finding.summary else [f"Path: {path}"])]
        lines += [f"Advice: {finding.advice}"]
        lines += [f"Measured: {finding.saving}"] if finding.saving else []
        lines += [_TO_SEE_IT] if finding.queries else []
        heading = f"{number}. {finding.cause} ({finding.severity})"
        queries = (f"     {printable(each)};" for each in finding.queries)  # whole, to be pasted
        blocks.append("\n".join([heading, *(_wrapped(each, "   ") for each in lines), *queries]))
    if not diagnosis.findings and diagnosis.layout.has_content:
        blocks.append(NOTHING_FOUND)
    every = (shown(table, None) for table in diagnosis.tables.values() if table.rows)
    blocks += map(_table_text, every if every_table else headline_tables(diagnosis))
    if diagnosis.unexamined:
        blocks.append(
            "\n".join(["Not examined:", *(_wrapped(e, "   ") for e in diagnosis.unexamined)])
        )
    return "\n\n".join(blocks)


def diagnosis_html(diagnosis: Examination, charts: Markup | str = "") -> str:
    parts = {"tables": headline_tables(diagnosis), "charts": charts, "nothing_found": NOTHING_FOUND}
    return render("diagnosis.html", diagnosis=diagnosis, to_see_it=_TO_SEE_IT, **parts)


def _table_text(table: Shown) -> str:
    rows = [[*table.labels, *table.metrics], *table.lines]
    reasons = [printable(row[-1]) if table.metrics[-1:] == [_WHY] else "" for row in rows]
    header, *lines = (row[:-1] if reasons[0] else row for row in rows)
    body = table_text(header, lines, len(table.labels)).split("\n")
    width = max(map(len, body))
    body = [f"{line:{width}}  {why}".rstrip() for line, why in zip(body, reasons, strict=True)]
    return "\n".join(filter(None, (table.title, *body, _wrapped(table.footnote))))


def _wrapped(text: str, indent: str = "") -> str:
    lines = textwrap.fill(printable(text), 96, break_long_words=False, break_on_hyphens=False)
    return textwrap.indent(lines, indent)


# What a diagnosis found. It holds no content, and displays itself.

FORMAT = 1


class Diagnosis(Examination):
    def to_json(self) -> str:
        document = {"format": FORMAT, "source": self.source, "totals": self.totals}
        document["findings"] = [asdict(finding) for finding in self.findings]
        document["tables"] = {name: asdict(table) for name, table in self.tables.items()}
        more = {"unexamined": self.unexamined, "written_at": self.written_at, "growth": self.growth}
        return json.dumps(document | more, indent=1) + "\n"

    def to_frame(self, table: str | None = None) -> "pd.DataFrame":
        """One of the `tables`; or with no name, the finest breakdown that was counted."""
        import pandas as pd

        if table is not None and table not in self.tables:
            raise unknown("table", table, self.tables)
        return pd.DataFrame(self._ledger if table is None else self.tables[table].rows)

    def plot(self) -> "Figure":
        """Where the bytes are: by table, JSON path and whatever groups the rows."""
        from matplotlib import pyplot

        from workbench.diagnosis.charts import draw_size_breakdown

        figure = draw_size_breakdown(self, pyplot.figure())
        pyplot.close(figure)  # or a notebook would show it twice
        return figure

    def __repr__(self) -> str:

        return diagnosis_text(self)

    def _repr_html_(self) -> str:

        return diagnosis_html(self)
