"""Text within a line, for a terminal, Markdown or HTML. A stranger's name stays text in each."""

import re
from collections.abc import Sequence
from itertools import groupby

from markupsafe import Markup, escape

from workbench.base.text import printable

_LONGEST_NAME = 300
# A word that cannot link, mention or format.
_HARMLESS = re.compile(r"""(?:[\w,;%()=+'"?/-]|[^\x00-\x7f]|(?<=\d)\.(?=\d))*[.:<]?\)?""")


class Name(str):
    """A statement, a path or a command, which is shown as code."""


class Strong(str):
    """Bold, where that can be shown."""


class Prose(str):
    """A sentence of ours, which puts commands and names between backticks."""


class _LineBreak(str):
    pass


LINE_BREAK = _LineBreak(" ")  # within a table's cell; a terminal keeps the cell on one line

Text = str | tuple[str, ...]  # a tuple's parts are joined with nothing between them


def plain(text: Text) -> str:
    return printable(text if isinstance(text, str) else "".join(text))


def markdown(text: Text) -> str:
    match text:
        case tuple():
            return "".join(map(markdown, text))
        case _LineBreak():
            return "<br>"
        case Name():
            return markdown_code(text)
        case Strong():
            return f"**{_markdown_words(text)}**"
        case Prose():
            return markdown(_with_names(text))
    return _markdown_words(text)


def html(text: Text) -> Markup:
    match text:
        case tuple():
            return Markup().join(map(html, text))
        case _LineBreak():
            return Markup("<br>")
        case Name():
            return Markup("<code>{}</code>").format(printable(text))
        case Strong():
            return Markup("<strong>{}</strong>").format(printable(text))
        case Prose():
            return html(_with_names(text))
    return escape(printable(text))


def _with_names(text: str) -> tuple[str, ...]:
    parts = re.split("`([^`]+)`", str(text))
    return tuple(Name(part) if place % 2 else part for place, part in enumerate(parts))


def markdown_code(text: str) -> str:
    """Inside code, nothing links, mentions or formats."""
    text = printable(text)[:_LONGEST_NAME]
    if re.fullmatch(r"[^`<>|&\\]+", text):
        return f"`{text}`"
    return f"<code>{re.sub(r'[!-/:-@[-`{-~]', lambda mark: f'&#{ord(mark[0])};', text)}</code>"


def _markdown_words(text: str) -> str:
    def is_harmless(word: str) -> bool:
        return bool(_HARMLESS.fullmatch(word)) and not re.search(r"\b_|_\b", word)

    runs = groupby(printable(text).split(" "), is_harmless)
    return " ".join(" ".join(run) if safe else markdown_code(" ".join(run)) for safe, run in runs)


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Of cells that are Markdown already."""
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))
