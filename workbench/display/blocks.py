"""The parts of any output. Each prints as terminal text, Markdown and HTML, and is escaped."""

import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from itertools import starmap
from typing import NamedTuple

from markupsafe import Markup

from workbench.base.text import printable
from workbench.display.text import Name, Strong, Text, html, markdown, markdown_table, plain

# A notebook has no style sheet of ours, so what must hold there too is styled inline.
_RULED = "border-left:3px solid #0072B2;padding-left:.8em;margin:.8em 0"
_PHONE_CHARACTERS, _LONGEST_WORD = 44, 24
_JOINT = re.compile(r"(?<=[^\W_][_./])(?=\w)")  # where a long name may go on in the next line


class Terminal(NamedTuple):
    width: int | None = None  # at which sentences wrap; code and tables never do
    indent: str = "  "

    def line(self, text: Text) -> str:
        if self.width is None:
            return plain(text)
        return textwrap.fill(
            plain(text), self.width, break_long_words=False, break_on_hyphens=False
        )


class Block(ABC):
    """One with nothing in it prints as nothing, so its maker need not check."""

    @abstractmethod
    def text(self, terminal: Terminal) -> str: ...

    @abstractmethod
    def markdown(self) -> str: ...

    @abstractmethod
    def html(self) -> Markup: ...

    def __html__(self) -> Markup:
        """By which a template takes it as it is."""
        return self.html()


def as_text(blocks: Iterable[Block], terminal: Terminal | None = None) -> str:
    return _joined("\n\n", (block.text(terminal or Terminal()) for block in blocks))


def as_markdown(blocks: Iterable[Block]) -> str:
    return _joined("\n\n", (block.markdown() for block in blocks))


def as_html(blocks: Iterable[Block]) -> Markup:
    return Markup("\n").join(filter(None, (block.html() for block in blocks)))


def _joined(gap: str, parts: Iterable[str]) -> str:
    return gap.join(filter(None, parts))


def _within(template: str, content: Markup) -> Markup:
    return Markup(template).format(content) if content else Markup()


@dataclass(frozen=True)
class Heading(Block):
    title: Text

    def text(self, terminal: Terminal) -> str:
        return plain(self.title)

    def markdown(self) -> str:
        return f"## {markdown(self.title)}"

    def html(self) -> Markup:
        return _within("<h2>{}</h2>", html(self.title))


class Paragraph(Block):
    """Lines that stay apart. Empty ones are left out."""

    _html, _markdown_prefix = "<p>{}</p>", ""

    def __init__(self, *lines: Text) -> None:
        self.lines = [line for line in lines if line]

    def text(self, terminal: Terminal) -> str:
        return "\n".join(map(terminal.line, self.lines))

    def markdown(self) -> str:
        return "  \n".join(self._markdown_prefix + markdown(line) for line in self.lines)

    def html(self) -> Markup:
        return _within(self._html, Markup("<br>").join(map(html, self.lines)))


class Footnote(Paragraph):
    _html, _markdown_prefix = '<p class="note"><small>{}</small></p>', "> "


class Failure(Paragraph):
    _html = '<p class="failure">{}</p>'


class Conclusion(Paragraph):
    _html = f'<p style="{_RULED};max-width:60em;white-space:pre-wrap">{{}}</p>'


@dataclass(frozen=True)
class Code(Block):
    """Whole, so that it can be pasted."""

    source: str
    language: str = ""

    @property
    def _safe(self) -> str:
        return "\n".join(map(printable, self.source.expandtabs().splitlines()))

    def text(self, terminal: Terminal) -> str:
        return self._safe

    def markdown(self) -> str:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", self.source))])
        return f"{fence}{self.language}\n{self._safe}\n{fence}" if self.source else ""

    def html(self) -> Markup:
        template = '<pre style="white-space:pre-wrap"><code>{}</code></pre>'
        return _within(template, Markup.escape(self._safe))


@dataclass(frozen=True)
class Item:
    text: Text
    details: Sequence["Text | Item"] = ()


@dataclass(frozen=True)
class Bullets(Block):
    """A list. A terminal shows its depth by indentation alone."""

    items: Sequence[Text | Item]
    title: str = ""

    def text(self, terminal: Terminal) -> str:
        items = [Item(f"{self.title}:", self.items)] if self.title and self.items else self.items
        return "\n".join(
            textwrap.indent(terminal.line(text), terminal.indent * depth)
            for depth, text in _flattened(items)
        )

    def markdown(self) -> str:
        lines = [f"{'  ' * depth}- {markdown(text)}" for depth, text in _flattened(self.items)]
        return _joined("\n\n", [self._lead.markdown(), "\n".join(lines)])

    def html(self) -> Markup:
        entries = (
            html(each.text) + Bullets(each.details).html() if isinstance(each, Item) else html(each)
            for each in self.items
        )
        body = Markup().join(_within("<li>{}</li>", entry) for entry in entries)
        return self._lead.html() + _within("<ul>{}</ul>", body)

    @property
    def _lead(self) -> Paragraph:
        return Paragraph(f"{self.title}:" if self.title and self.items else "")


def _flattened(items: Sequence[Text | Item], depth: int = 0) -> Iterator[tuple[int, Text]]:
    for each in items:
        if isinstance(each, Item):
            yield depth, each.text
            yield from _flattened(each.details, depth + 1)
        else:
            yield depth, each


@dataclass(frozen=True)
class Table(Block):
    header: Sequence[str]
    rows: Sequence[Sequence[Text]]
    _: KW_ONLY
    numbers: Container[int] = ()  # the columns that hold them, which are aligned right
    title: str = ""
    note: str = ""
    longest_name: int | None = None  # in a terminal, which cannot wrap a cell
    folded_after: int | None = None  # rows, in HTML

    def text(self, terminal: Terminal) -> str:
        from tabulate import tabulate

        cells = [[*map(self._cut, row)] for row in (self.header, *self.rows)]
        sides = ["right" if n in self.numbers else "left" for n in range(len(self.header))]
        body = self.rows and tabulate(
            cells, tablefmt="plain", colalign=sides, disable_numparse=True
        )
        return _joined("\n", [plain(self.title), str(body or ""), terminal.line(self.note)])

    def _cut(self, cell: Text) -> str:
        text, most = plain(cell), self.longest_name
        is_long = most is not None and isinstance(cell, Name) and len(text) > most
        return f"{text[: most - 1]}…" if most and is_long else text

    def markdown(self) -> str:
        header, *rows = ([*map(markdown, row)] for row in (self.header, *self.rows))
        body = markdown_table(header, rows) if rows else ""
        title = Paragraph(Strong(self.title))
        return _joined("\n\n", [title.markdown(), body, Footnote(self.note).markdown()])

    def html(self) -> Markup:
        if not self.rows:
            return as_html([Paragraph(Strong(self.title)), Footnote(self.note)])
        shown = self.rows[: self.folded_after]
        rest = replace(self, rows=self.rows[len(shown) :], title="", note="", folded_after=None)
        table = Markup(
            '<div class="scroll{}"{}><table>{}\n<thead>{}</thead>\n<tbody>{}</tbody></table></div>'
        ).format(
            " stacks" if self._stacks else "",
            self._grid,
            _within("<caption>{}</caption>", html(self.title)),
            self._html_row("th", self.header),
            Markup("\n").join(self._html_row("td", row) for row in shown),
        )
        return table + as_html([Fold(f"{len(rest.rows):,} more", [rest]), Footnote(self.note)])

    @cached_property
    def _stacks(self) -> bool:
        """Too wide for a phone, where each row then shows its cells under their names."""
        return sum(2 + self._width(n) for n in range(len(self.header))) > _PHONE_CHARACTERS

    @property
    def _grid(self) -> Markup:
        """Stacked rows of a name and its numbers keep their columns, each as wide as the widest."""
        others = range(1, len(self.header))
        if not self._stacks or self.header[0] or not all(n in self.numbers for n in others):
            return Markup()
        widest = max(map(self._width, others), default=1)
        return Markup(' data-grid style="--cell:{}ch"').format(widest)

    def _width(self, column: int) -> int:
        """The least, in characters."""
        header, *cells = (row[column] for row in (self.header, *self.rows))
        width = (lambda cell: len(plain(cell))) if column in self.numbers else _longest_word
        return max(_longest_word(header), *map(width, cells))

    def _html_row(self, tag: str, row: Sequence[Text]) -> Markup:
        def cell(column: int, text: Text) -> Markup:
            marks = Markup()
            if tag == "td" and self._stacks:
                marks += Markup(' data-name="{}"').format(printable(self.header[column]))
            if column not in self.numbers:
                is_unbreakable = _longest_word(_JOINT.sub(" ", plain(text))) > _LONGEST_WORD
                kind = "long" if is_unbreakable else "sentence"
                classes = f"prose {kind}" if len(plain(text)) > _LONGEST_WORD else "prose"
                marks += Markup(' class="{}" style="text-align:left"').format(classes)
            shown = html(text)
            if _longest_word(text) > _LONGEST_WORD:
                shown = Markup(_JOINT.sub("<wbr>", shown))
            return Markup("<{0}{1}>{2}</{0}>").format(tag, marks, shown)

        return Markup("<tr>{}</tr>").format(Markup().join(starmap(cell, enumerate(row))))


def _longest_word(text: Text) -> int:
    return max(map(len, plain(text).split()), default=0)


@dataclass(frozen=True)
class Group(Block):
    """Blocks that a terminal prints with no empty line between them."""

    blocks: Sequence[Block]
    indent: str = ""

    def text(self, terminal: Terminal) -> str:
        body = _joined("\n", (block.text(terminal) for block in self.blocks))
        return textwrap.indent(body, self.indent)

    def markdown(self) -> str:
        return as_markdown(self.blocks)

    def html(self) -> Markup:
        return as_html(self.blocks)


@dataclass(frozen=True)
class Section(Block):
    """One matter, such as a finding: a title, with its blocks set in below it."""

    title: str
    blocks: Sequence[Block] = ()

    def text(self, terminal: Terminal) -> str:
        body = Group(self.blocks, terminal.indent).text(terminal)
        return _joined("\n", [plain(self.title), body])

    def markdown(self) -> str:
        return as_markdown([Paragraph(Strong(self.title)), *self.blocks])

    def html(self) -> Markup:
        body = as_html([Paragraph(Strong(self.title)), *self.blocks])
        return _within(f'<div class="finding" style="{_RULED}">{{}}</div>', body)


class Fold(Section):
    """A section that is closed until it is clicked. A terminal shows it open."""

    def markdown(self) -> str:
        body = as_markdown(self.blocks)
        return body and f"<details><summary>{self._summary}</summary>\n\n{body}\n\n</details>"

    @property
    def _summary(self) -> Markup:
        """GitHub would link a mention here too, unless it is code."""
        is_harmless = markdown(self.title) == self.title
        return html(self.title if is_harmless else Name(self.title))

    def html(self) -> Markup:
        body = as_html(self.blocks)
        template = Markup("<details><summary>{}</summary>\n{}</details>")
        return body and template.format(html(self.title), body)


def first_few(items: Sequence[Text | Item], most: int) -> list[Block]:
    """A list, with the rest of it in a fold."""
    return [Bullets(items[:most]), Fold(f"{len(items) - most:,} more", [Bullets(items[most:])])]
