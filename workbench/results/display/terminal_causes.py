"""What makes up each variant's costs, as plain text for a terminal."""

from collections.abc import Iterator

from workbench.results.document import Document
from workbench.results.metrics import show
from workbench.results.row import OTHER_CAUSES, Row, describe
from workbench.text import printable, some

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
