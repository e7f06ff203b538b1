"""Results as a notebook shows them."""

from workbench.results.display.pivot import conclusions, pivots
from workbench.results.document import Document
from workbench.templating import render


def results_html(results: Document) -> str:
    return render("results.html", tables=pivots(results), conclusions=conclusions(results))
