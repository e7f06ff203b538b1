"""Pictures of where a source's bytes are."""

import textwrap
from collections.abc import Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from workbench.base.text import printable, show_bytes
from workbench.diagnosis.finding import Chart, Examination, Panel, Record
from workbench.display.looks import AFTER
from workbench.display.theme import MUTED, themed
from workbench.results.charts import LINE_INCHES, LONGEST_HEADING, scale_bars, write_heading
from workbench.results.headlines import short

_BARS = 6


def charts_of(diagnosis: Examination) -> tuple[list[Chart], str]:
    """With the caption that they share."""
    if diagnosis.layout.charts:
        return diagnosis.layout.charts()
    tables = {panel.table: diagnosis.tables[panel.table] for panel in diagnosis.layout.panels}
    charts = [
        Chart(partial(_draw, panel, rows), ranking_inches(len(rows)))
        for panel in diagnosis.layout.panels
        if (rows := tables[panel.table].rows[:_BARS])
    ]
    notes = dict.fromkeys(table.note for table in tables.values() if table.rows and table.note)
    return charts, " ".join([f"Where the bytes are in {short(diagnosis.source)}.", *notes])


def draw_size_breakdown(diagnosis: Examination, figure: Figure) -> Figure:
    charts, caption = charts_of(diagnosis)
    heights = [chart.inches + 0.3 for chart in charts]
    with themed():
        figure.set_size_inches(7.6, 0.4 + sum(heights))
        figure.set_layout_engine("constrained")
        grid = figure.add_gridspec(len(charts) or 1, 1, height_ratios=heights or None)
        for place, chart in enumerate(charts):
            ax = figure.add_subplot(grid[place])
            ax.set_title(textwrap.fill(chart.draw(ax), 75))
        figure.supxlabel(textwrap.fill(caption, 125), x=0.01, ha="left", size=7.5, color=MUTED)
    return figure


def ranking_inches(bars: int) -> float:
    return 0.7 + 1.8 * LINE_INCHES * bars


def name_bars(ax: Axes, names: Sequence[str], unit: str) -> None:
    """For bars at 0, 1, 2 and so on. A long name keeps its end, which tells paths apart."""
    for place, name in enumerate(map(printable, names)):
        shown = name if len(name) <= LONGEST_HEADING else f"…{name[1 - LONGEST_HEADING :]}"
        write_heading(ax, shown, place - 0.45)
    ax.set(yticks=[], ylim=(len(names) - 0.6, -0.8))
    ax.spines[["top", "right"]].set_visible(False)
    scale_bars(ax, unit)


def _draw(panel: Panel, rows: list[Record], ax: Axes) -> str:
    sizes = [r.get("bytes") or r.get("disk_bytes") or r.get("content_bytes") or 0 for r in rows]
    names = [next(filter(None, map(row.get, panel.label_columns)), "(none)") for row in rows]
    errors = [row.get("error_bytes", 0) for row in rows]
    margins = errors if any(errors) else None
    bars = ax.barh(range(len(rows)), sizes, 0.4, xerr=margins, color=AFTER.color)
    ax.bar_label(bars, [*map(show_bytes, sizes)], padding=3, color=MUTED)
    name_bars(ax, names, "bytes")
    ax.set_xlabel(panel.axis)
    return f"The largest {panel.noun} is {sizes[0] / (panel.whole_bytes or 1):.0%} of {panel.whole}"
