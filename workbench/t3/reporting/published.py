"""T3's published figures, each with what we measured for the same thing."""

from workbench import bundled
from workbench.files import read_toml
from workbench.reports.frame import PublishedFigure
from workbench.results.document import Document
from workbench.results.metrics import show

_COLUMNS = ("study", "variant", "metric")


def beside_published(results: Document) -> list[PublishedFigure]:
    """Only the figures that these results have a counterpart for."""
    comparisons = []
    for figure in read_toml(bundled.DATA / "published.toml")["figure"]:
        rows = [
            row
            for row in results.where(**{key: figure[key] for key in _COLUMNS}).rows
            if figure["params"].items() <= row.params.items()
        ]
        if values := sorted({row.value for row in rows if row.value is not None}):
            published, unit = figure["value"], rows[0].unit
            furthest = max(values, key=lambda value: abs(value - published))
            comparisons.append(
                PublishedFigure(
                    figure["what"],
                    show(published, unit),
                    " to ".join(dict.fromkeys(show(values[end], unit) for end in (0, -1))),
                    _difference(furthest, published),
                    figure["source"],
                )
            )
    return comparisons


def _difference(ours: float, published: float) -> str:
    if ours == published:
        return "equal"
    return f"{ours / published - 1:+.0%}" if published else "differs"
