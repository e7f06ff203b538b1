"""Plain text for a terminal. Names may come from a file, so none of them can move the cursor."""

from collections.abc import Sequence

from rich.cells import cell_len

from workbench.reports.pivot import conclusions, pivots
from workbench.results.table import Results
from workbench.text import printable


def table_text(header: Sequence[str], lines: Sequence[Sequence[str]], left: int) -> str:
    """The first `left` columns are aligned left, and the numbers after them right."""
    cells = [[printable(cell) for cell in line] for line in (header, *lines)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(cell: str, column: int) -> str:
        padding = " " * (widths[column] - cell_len(cell))
        return cell + padding if column < left else padding + cell

    return "\n".join(
        "  ".join(padded(cell, column) for column, cell in enumerate(line)).rstrip()
        for line in cells
    )


def results_text(results: Results) -> str:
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
