"""Whole HTML pages, from templates. Everything but blocks and markup is escaped."""

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

from workbench.display.blocks import Block, as_html
from workbench.display.text import Prose, html

if TYPE_CHECKING:
    from jinja2 import Environment


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader("workbench.display"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["with_code"] = lambda text: html(Prose(" ".join(text.split())))
    return templates


def render(template: str, **values: object) -> str:
    return _templates().get_template(template).render(values)


def page(title: str, blocks: Iterable[Block]) -> str:
    return render("page.html", title=title, body=as_html(blocks))
