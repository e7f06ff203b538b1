"""The base of every result: it says what it holds once, as blocks, and shows itself anywhere."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from workbench.display.blocks import Block, Terminal, as_html, as_markdown, as_text
from workbench.display.pages import page


class Displayed(ABC):
    """A dataclass that derives from it needs `repr=False`."""

    page_title: ClassVar[str] = "What it costs"
    terminal: ClassVar[Terminal] = Terminal()

    @abstractmethod
    def blocks(self) -> Iterable[Block]: ...

    def page_blocks(self) -> Iterable[Block]:
        """A page has room for more, such as charts."""
        return self.blocks()

    def __repr__(self) -> str:
        return as_text(self.blocks(), self.terminal)

    def _repr_html_(self) -> str:
        # Jupyter would take the text between two dollar signs for mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">\n{as_html(self.blocks())}\n</div>'

    def to_markdown(self) -> str:
        return as_markdown(self.blocks()) + "\n"

    def to_html(self) -> str:
        """A whole page, which needs no network and runs no script."""
        return page(self.page_title, self.page_blocks())
