"""HTML from templates. Everything is escaped unless it is marked as markup."""

import re
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("workbench.display"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["with_code"] = _with_code
    return templates


def _with_code(text: str) -> Markup:
    """For our own prose, which puts commands and names between backticks."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def render(template: str, **values: object) -> str:
    return _templates().get_template(template).render(values)
