"""A study's view as a part of the report: its finding, its picture and its numbers."""

from dataclasses import dataclass

from markupsafe import Markup
from matplotlib.figure import Figure

from workbench.experiment.study import View
from workbench.results.display import charts, headlines
from workbench.results.display.pivot import Pivot, pivot
from workbench.results.display.theme import MUTED, svg, themed
from workbench.results.row import is_size
from workbench.results.table import Results


@dataclass(frozen=True)
class Exhibit:
    headline: str
    details: list[tuple[str, str]]
    about: str
    svg: Markup
    table: Pivot


def exhibit(results: Results, view: View) -> Exhibit | None:
    """`results` are one study's. None if they hold nothing for this view."""
    shown = _held(results, view).where(metric=list(view.metrics))
    rows = [row for row in shown.rows if row.metric == view.metrics[0] and row.value is not None]
    if not rows:
        return None
    if series := charts.lines_along(rows, view.along):
        headline, details = headlines.growth_headline(series), headlines.growth_details(series)
    else:
        headline = headlines.bars_headline(rows, view.along)
        details = headlines.bars_details(rows, view.along)
    return Exhibit(headline, details, view.about, svg(figure(shown, view)), pivot(shown))


def figure(results: Results, view: View) -> Figure:
    panels = [rows for metric in view.metrics if (rows := results.where(metric=metric).rows)]
    long_labels = any(len(headlines.short(value)) > 16 for value in results.distinct(view.along))
    columns = 1 if long_labels or len(panels) == 1 else 2
    lines = -(-len(panels) // columns)
    size = 11 if columns == 2 else 8.5, lines * charts.panel_height(panels[0], view.along) + 0.3
    with themed():
        drawing = Figure(figsize=size, layout="constrained")
        for number, rows in enumerate(panels, start=1):
            ax = drawing.add_subplot(lines, columns, number)
            charts.draw(ax, rows, view.along)
        caption = charts.caption(results, int(size[0] * 16))
        drawing.supxlabel(caption, x=0.01, ha="left", size=7.5, color=MUTED)
    return drawing


def _held(results: Results, view: View) -> Results:
    for name in results.settable.get(results.rows[0].study, ()):
        if name != view.along and (values := results.distinct(name)):
            wanted = view.hold.get(name, values[0])
            if wanted is not None:
                stands_in = wanted not in values and is_size(wanted)
                results = results.where(**{name: values[-1] if stands_in else wanted})
    return results
