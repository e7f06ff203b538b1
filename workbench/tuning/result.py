"""The result of `tune`, as text, Markdown, HTML, JSON, a frame or a chart."""

import json
import re
from dataclasses import asdict
from textwrap import indent
from typing import TYPE_CHECKING

from workbench.base.text import printable
from workbench.display.html import render
from workbench.display.text import markdown_code, markdown_prose, markdown_table, table_text
from workbench.tuning.findings import Findings, Section, outline, pasteable, prices

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

FORMAT = 1


class Tuning(Findings):
    @property
    def sql(self) -> str:
        """What is recommended, to paste. It is empty if nothing is."""
        return pasteable(self)

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT} | asdict(self))

    def to_markdown(self) -> str:
        return "\n\n".join(part for section in outline(self) for part in _markdown(section)) + "\n"

    def to_frame(self) -> "DataFrame":
        """A line for each change and metric."""
        from pandas import DataFrame

        lines = [
            (proof.sql, proof.identical, proof.recommended, *price)
            for proof in self.changes
            for price in prices(proof)
        ]
        return DataFrame(
            lines, columns=["sql", "identical", "recommended", "metric", "before", "after"]
        )

    def plot(self) -> "Figure":
        """The whole recording's costs, unchanged and with each change."""
        from workbench.tuning.chart import draw

        return draw(self)

    def __repr__(self) -> str:
        return "\n\n".join(map(_text, outline(self)))

    def _repr_html_(self) -> str:
        return render("tuning.html", sections=outline(self))


def _lines(sql: str) -> str:
    return "\n".join(map(printable, sql.expandtabs().splitlines()))


def _text(section: Section) -> str:
    parts = [_lines(section.sql)]
    if section.table:
        parts.append(table_text(section.table[0], section.table[1:], 1))
    for heading, items in section.lists.items():
        parts.append(f"{heading}:")
        for item in items:
            parts += [f"  {printable(item.name)}", *(f"    {printable(d)}" for d in item.details)]
    parts += map(printable, section.notes)
    return "\n".join([section.title, *(indent(part, "  ") for part in parts if part)])


def _markdown(section: Section) -> list[str]:
    parts = [f"**{section.title}**"]
    if section.sql:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", section.sql))])
        parts.append(f"{fence}sql\n{_lines(section.sql)}\n{fence}")
    if section.table:
        parts.append(markdown_table(section.table[0], section.table[1:]))
    for heading, items in section.lists.items():
        lines = []
        for item in items:
            lines.append(f"- {markdown_code(item.name)}")
            lines += [f"  - {markdown_prose(detail)}" for detail in item.details]
        parts += [f"{heading}:", "\n".join(lines)]
    return [*parts, *map(markdown_prose, section.notes)]
