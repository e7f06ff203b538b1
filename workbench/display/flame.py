"""A flame graph of bytes, as a page that runs no script."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from markupsafe import Markup

from workbench.base.text import printable, show_bytes
from workbench.display.blocks import Paragraph, Table, as_html
from workbench.display.pages import render
from workbench.display.text import Name

Stacks = Mapping[tuple[str, ...], int]  # outermost first

_NARROWEST, _MOST_LISTED = 0.002, 15
_BOX = Markup('<div style="width:{0:.2%}"><p title="{1}">{1}</p><div>{2}</div></div>')
_HOW_TO_READ = "A box is as wide as its bytes, and its parts are below it. Point at one to read it."


def flame_graph(title: str, stacks: Stacks, causes: Mapping[str, int]) -> str:
    """`causes` are the same bytes as the results name them, largest first."""
    total = sum(stacks.values())
    lines = [
        [Name(name), show_bytes(size), f"{size / total:.0%}"]
        for name, size in causes.items()
        if size > _NARROWEST * total > 0
    ]
    table = Table(["Cause", "Bytes", "Share"], lines, numbers=(1, 2), folded_after=_MOST_LISTED)
    boxes = Markup('<div class="flame">{}</div>').format(_boxes(stacks, _NARROWEST * total))
    body = as_html([Paragraph(_HOW_TO_READ)]) + boxes + table.html()
    return render("page.html", title=f"{title}: {show_bytes(total)}", body=body)


def _boxes(stacks: Stacks, least: float) -> Markup:
    parts: defaultdict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
    for stack, size in stacks.items():
        if stack:
            parts[stack[0]][stack[1:]] += size
    whole = sum(stacks.values())
    return Markup().join(
        _BOX.format(size / whole, f"{printable(name)}, {show_bytes(size)}", _boxes(own, least))
        for name, own in sorted(parts.items(), key=lambda each: -each[1].total())
        if (size := own.total()) > least
    )
