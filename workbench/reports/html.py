"""HTML from templates. Everything is escaped unless it is marked as markup."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from workbench.reports.pivot import conclusions, pivots
from workbench.results.table import Results


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("workbench.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(template: str, **values: object) -> str:
    return _templates().get_template(template).render(values)


def results_html(results: Results) -> str:
    return render("results.html", tables=pivots(results), conclusions=conclusions(results))
