"""Markdown in which a name from a stranger's file stays text."""

import re
from collections.abc import Sequence

from workbench.text import printable

_LONGEST_NAME = 300


def code(text: str) -> str:
    """Inside code, nothing links, mentions or formats."""
    text = printable(text)[:_LONGEST_NAME]
    if re.fullmatch(r"[^`<>|&\\]+", text):
        return f"`{text}`"
    return f"<code>{re.sub(r'[!-/:-@[-`{-~]', lambda mark: f'&#{ord(mark[0])};', text)}</code>"


def prose(text: str) -> str:
    """A sentence of ours stays plain unless a name within it could do something."""
    harmless = re.fullmatch(r"(?:[\w ,;%()=+−×→±µ-]|[.:<](?= |$)|(?<=\d)\.(?=\d))*", text)
    return text if harmless and not re.search(r"\b_|_\b", text) else code(text)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))
