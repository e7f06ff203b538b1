"""A picture of where a source's bytes are."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from workbench.diagnosis.finding import Examination, Panel, Record
from workbench.results.display.headlines import short
from workbench.results.display.theme import AFTER, MUTED, format_axis, themed
from workbench.results.metrics import show
from workbench.text import printable

_BARS, _LONGEST_LABEL = 6, 46


def draw_size_breakdown(diagnosis: Examination, figure: Figure) -> Figure:
    if diagnosis.layout.draw:
        return diagnosis.layout.draw(figure)
    panels = [each for each in diagnosis.layout.panels if diagnosis.tables[each.table].rows]
    with themed():
        figure.set_size_inches(8.5, 0.4 + 1.95 * len(panels))
        figure.set_layout_engine("constrained")
        for number, panel in enumerate(panels, start=1):
            _draw(
                figure.add_subplot(len(panels), 1, number),
                panel,
                diagnosis.tables[panel.table].rows,
            )
        notes = dict.fromkeys(diagnosis.tables[panel.table].note for panel in panels)
        caption = " ".join([f"Where the bytes are in {short(diagnosis.source)}.", *notes])
        figure.supxlabel(caption, x=0.01, ha="left", size=7.5, color=MUTED, wrap=True)
    return figure


def _draw(ax: Axes, panel: Panel, rows: list[Record]) -> None:
    rows, columns = rows[:_BARS], panel.label_columns
    sizes = [r.get("bytes") or r.get("disk_bytes") or r.get("content_bytes") or 0 for r in rows]
    labels = [printable(next(filter(None, map(r.get, columns)), "(none)")) for r in rows]
    labels = [
        each if len(each) <= _LONGEST_LABEL else f"…{each[1 - _LONGEST_LABEL :]}" for each in labels
    ]
    errors = [row.get("error_bytes", 0) for row in rows]
    bars = ax.barh(range(len(rows)), sizes, xerr=errors if any(errors) else None, color=AFTER.color)
    ax.bar_label(bars, [show(each, "bytes") for each in sizes], padding=3, size=8)
    ax.set_yticks(range(len(rows)), labels, parse_math=False, size=8.5)
    ax.set_ylim(max(len(rows), _BARS) - 0.5, -0.5)
    ax.set_xlim(0, 1.15 * max(sizes) or 1)
    ax.set_xlabel(panel.axis)
    share = sizes[0] / (panel.whole_bytes or 1)
    ax.set_title(f"The largest {panel.noun} is {share:.0%} of {panel.whole}")
    ax.xaxis.set_major_locator(MaxNLocator(4))
    format_axis(ax.xaxis, "bytes")
    ax.spines[["top", "right"]].set_visible(False)
