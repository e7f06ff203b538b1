"""Text for a terminal or for Markdown, in which a name from a stranger's file stays text."""

import re
from collections.abc import Sequence

from tabulate import tabulate

from workbench.base.text import printable

# Plain text for a terminal. Names may come from a file, so none of them can move the cursor.


def table_text(header: Sequence[str], lines: Sequence[Sequence[str]], left: int) -> str:
    """The first `left` columns are aligned left, and the numbers after them right."""
    cells = [[printable(cell) for cell in line] for line in (header, *lines)]
    sides = ["left" if column < left else "right" for column in range(len(header))]
    return tabulate(cells, tablefmt="plain", colalign=sides, disable_numparse=True)


# Markdown in which a name from a stranger's file stays text.

_LONGEST_NAME = 300


def markdown_code(text: str) -> str:
    """Inside code, nothing links, mentions or formats."""
    text = printable(text)[:_LONGEST_NAME]
    if re.fullmatch(r"[^`<>|&\\]+", text):
        return f"`{text}`"
    return f"<code>{re.sub(r'[!-/:-@[-`{-~]', lambda mark: f'&#{ord(mark[0])};', text)}</code>"


def markdown_prose(text: str) -> str:
    """A sentence of ours stays plain unless a name within it could do something."""
    harmless = re.fullmatch(r"(?:[\w ,;%()=+−×→±µ-]|[.:<](?= |$)|(?<=\d)\.(?=\d))*", text)
    return text if harmless and not re.search(r"\b_|_\b", text) else markdown_code(text)


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))
