"""Plain text for a terminal. Names may come from a file, so none of them can move the cursor."""

from collections.abc import Sequence

from tabulate import tabulate

from workbench.results.display.pivot import conclusions, pivots
from workbench.results.document import Document
from workbench.text import printable


def table_text(header: Sequence[str], lines: Sequence[Sequence[str]], left: int) -> str:
    """The first `left` columns are aligned left, and the numbers after them right."""
    cells = [[printable(cell) for cell in line] for line in (header, *lines)]
    sides = ["left" if column < left else "right" for column in range(len(header))]
    return tabulate(cells, tablefmt="plain", colalign=sides, disable_numparse=True)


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
