"""Results as tables for people, in a terminal or a notebook."""

from collections.abc import Iterator
from dataclasses import dataclass

from workbench.base.text import printable, show, some
from workbench.display.html import render
from workbench.display.text import table_text
from workbench.results.document import Document
from workbench.results.growth import steepest
from workbench.results.headlines import footnote
from workbench.results.metrics import show_setting
from workbench.results.row import OTHER_CAUSES, Row, describe

# Results as a table for people: one line for each point, one column for each metric.

_MOST_COLUMNS = 14  # with more metrics, each gets a line of its own


@dataclass(frozen=True)
class Pivot:
    title: str
    labels: list[str]  # the columns that say which point a line is
    metrics: list[str]
    lines: list[list[str]]
    footnote: str


def pivot(results: Document) -> Pivot:
    """The rows of one study. Parameters with a single value move into the title."""
    values = {name: results.distinct(name) for name in results.parameters()}
    varying = [name for name in values if len(values[name]) > 1]
    held = describe({name: values[name][0] for name in values if name not in varying})
    metrics = [str(metric) for metric in results.distinct("metric")]
    if len(metrics) > _MOST_COLUMNS:
        points = (
            [show_setting(row.params.get(name, "")) for name in varying] for row in results.rows
        )
        lines = [
            [r.variant, *p, r.metric, r.shown] for r, p in zip(results.rows, points, strict=True)
        ]
        return Pivot(results.rows[0].study, ["variant", *varying, "metric"], ["value"], lines, "")
    cells: dict[tuple[str, ...], dict[str, str]] = {}
    for row in results.rows:
        point = row.variant, *(show_setting(row.params.get(name, "")) for name in varying)
        cells.setdefault(point, {})[row.metric] = row.shown
    return Pivot(
        results.rows[0].study + (f" ({held})" if held else ""),
        ["variant", *varying],
        metrics,
        [
            [*point, *(shown.get(metric, "") for metric in metrics)]
            for point, shown in cells.items()
        ],
        footnote(results.rows),
    )


def pivots(results: Document) -> list[Pivot]:
    return [pivot(results.where(study=study)) for study in results.distinct("study")]


def conclusions(results: Document) -> list[str]:
    """What grows fastest in each variant and why, then the notes."""
    lines = [
        repr(growth).replace("\n", " ")
        if growth.shape != "flat"
        else f"{growth.rows[0].variant} is flat in {growth.along}."
        for growth in steepest(results.rows)
    ]
    return [*lines, *(note.text for note in results.notes)]


# Results as a notebook shows them.


def results_html(results: Document) -> str:
    return render("results.html", tables=pivots(results), conclusions=conclusions(results))


# What makes up each variant's costs, as plain text for a terminal.

_MOST_CAUSES, _SHARE_LEFT_UNNAMED = 5, 0.05
_MOST_CALLERS = 3


def causes_text(results: Document) -> str:
    """For each metric and variant, the largest parts of its costliest point."""
    series: dict[str, dict[str, list[Row]]] = {}
    for row in results.rows:
        if row.causes and row.value:
            series.setdefault(row.metric, {}).setdefault(row.series, []).append(row)
    blocks = []
    for metric, variants in series.items():
        lines = [f"Causes of {metric}, at each variant's costliest point"]
        for rows in variants.values():
            # Among equals the last, which is the largest size of an ascending sweep.
            lines += _point(results, max(reversed(rows), key=lambda row: row.value or 0))
        blocks.append("\n".join(map(printable, lines)))
    return "\n\n".join(blocks) or "No metric here is split into causes."


def _point(results: Document, row: Row) -> Iterator[str]:
    total, callers = row.value or 1, results.callers.get(row.series, {})
    varying = {name: each for name, each in row.params.items() if len(results.distinct(name)) > 1}
    yield f"  {row.variant}: {row.shown}" + (f" at {describe(varying)}" if varying else "")
    named = [(name, part) for name, part in row.causes.items() if name != OTHER_CAUSES]
    listed, rest = [], total
    for name, part in sorted(named, key=lambda cause: -cause[1])[:_MOST_CAUSES]:
        if rest > _SHARE_LEFT_UNNAMED * total:
            listed.append((name, part))
            rest -= part
    if rest >= 0.005 * total:
        listed.append((OTHER_CAUSES, rest))
    for name, part in listed:
        yield f"    {part / total:4.0%} {show(part, row.unit):>9}  {name}"
        lines = row.callers.get(name, {})
        largest_first = sorted(lines, key=lines.__getitem__, reverse=True)
        if caller := some(largest_first, _MOST_CALLERS) or callers.get(name):
            yield f"{'':20}run by {caller}"


def results_text(results: Document) -> str:
    blocks = [
        "\n".join(
            (
                printable(table.title),
                table_text([*table.labels, *table.metrics], table.lines, len(table.labels)),
                printable(table.footnote),
            )
        )
        for table in pivots(results)
    ]
    blocks.append("\n".join(map(printable, conclusions(results))))
    return "\n\n".join(filter(None, blocks)) or "No rows."
