"""A diagnosis in words, for a terminal or a page."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from workbench.diagnosis.finding import Examination, Table
from workbench.results.display.terminal import table_text
from workbench.results.metrics import label, show, unit_of
from workbench.templating import render
from workbench.text import printable

_HEADLINE_ROWS = 5


class Shown(NamedTuple):
    title: str
    labels: list[str]
    metrics: list[str]
    lines: list[list[str]]
    footnote: str


def shown(table: Table, most: int | None) -> Shown:
    """Labels come first, and then numbers."""
    labels = [name for name, value in table.rows[0].items() if isinstance(value, str)]
    numbers = [name for name in table.rows[0] if name not in labels]
    lines = [
        [row[name] for name in labels]
        + ["" if row[name] is None else show(row[name], unit_of(name)) for name in numbers]
        for row in table.rows[:most]
    ]
    title = table.title + f", the first {most}" * (len(lines) < len(table.rows))
    return Shown(title, [*map(label, labels)], [*map(label, numbers)], lines, table.note)


def diagnosis_text(diagnosis: Examination, *, every_table: bool = False) -> str:
    blocks = [_wrapped(f"{diagnosis.source}: {diagnosis.layout.overview}")]
    for number, finding in enumerate(diagnosis.findings, start=1):
        path = finding.evidence.get("path", "")
        lines = [finding.summary, *[f"Path: {path}"] * (path not in finding.summary)]
        lines += [f"Advice: {finding.advice}"]
        lines += [f"Measured: {finding.saving}"] if finding.saving else []
        blocks.append(
            "\n".join([f"{number}. {finding.cause}", *(_wrapped(each, "   ") for each in lines)])
        )
    if not diagnosis.findings and diagnosis.layout.has_content:
        blocks.append("All clear: nothing stands out. --tables shows where the bytes are.")
    if every_table:
        blocks += _tables(diagnosis, list(diagnosis.tables), None)
    elif diagnosis.findings:
        blocks += _tables(diagnosis, diagnosis.layout.headline_tables, _HEADLINE_ROWS)
    if diagnosis.unexamined:
        blocks.append(
            "\n".join(["Not examined:", *(_wrapped(e, "   ") for e in diagnosis.unexamined)])
        )
    return "\n\n".join(blocks)


def diagnosis_html(diagnosis: Examination) -> str:
    return render("diagnosis.html", diagnosis=diagnosis)


def _tables(diagnosis: Examination, names: Sequence[str], most: int | None) -> Iterator[str]:
    for table in (shown(t, most) for name in names if (t := diagnosis.tables[name]).rows):
        body = table_text([*table.labels, *table.metrics], table.lines, len(table.labels))
        yield "\n".join(filter(None, (table.title, body, _wrapped(table.footnote))))


def _wrapped(text: str, indent: str = "") -> str:
    lines = textwrap.fill(printable(text), 96, break_long_words=False, break_on_hyphens=False)
    return textwrap.indent(lines, indent)
