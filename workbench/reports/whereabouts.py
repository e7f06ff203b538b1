"""A picture of where a source's bytes are."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from workbench.diagnosis.result import Diagnosis, Record
from workbench.reports.headlines import short
from workbench.reports.theme import MUTED, format_axis, look_of, themed
from workbench.results.metrics import show
from workbench.text import printable

_BARS, _LONGEST_LABEL = 6, 46
# Each table's columns that make a label, and what its bars are.
_PANELS = {
    "storage": (("name",), "table or index"),
    "kinds": (("kind", "type"), "kind of event"),
    "paths": (("path",), "JSON path"),
    "threads": (("thread",), "thread"),
}


def draw_whereabouts(diagnosis: Diagnosis, figure: Figure) -> Figure:
    panels = {name: table.rows for name in _PANELS if (table := diagnosis.tables[name]).rows}
    with themed():
        figure.set_size_inches(8.5, 0.4 + 1.95 * len(panels))
        figure.set_layout_engine("constrained")
        for number, (name, rows) in enumerate(panels.items(), start=1):
            _draw(figure.add_subplot(len(panels), 1, number), name, rows, diagnosis.totals)
        caption = (
            f"Where the bytes are in {short(diagnosis.source)}. {diagnosis.tables['paths'].note}"
        )
        figure.supxlabel(caption, x=0.01, ha="left", size=7.5, color=MUTED, wrap=True)
    return figure


def _draw(ax: Axes, name: str, rows: list[Record], totals: Record) -> None:
    columns, noun = _PANELS[name]
    rows, on_disk = rows[:_BARS], name == "storage"
    sizes = [r.get("bytes") or r.get("disk_bytes") or r.get("content_bytes") or 0 for r in rows]
    labels = [printable(next(filter(None, map(r.get, columns)), "(projects)")) for r in rows]
    labels = [
        each if len(each) <= _LONGEST_LABEL else f"…{each[1 - _LONGEST_LABEL :]}" for each in labels
    ]
    whole = totals["file_bytes"] + totals["wal_bytes"] if on_disk else totals["payload_bytes"]
    errors = [row.get("error_bytes", 0) for row in rows]
    bars = ax.barh(
        range(len(rows)), sizes, xerr=errors if any(errors) else None, color=look_of("t3").color
    )
    ax.bar_label(bars, [show(each, "bytes") for each in sizes], padding=3, size=8)
    ax.set_yticks(range(len(rows)), labels, parse_math=False, size=8.5)
    ax.set_ylim(max(len(rows), _BARS) - 0.5, -0.5)
    ax.set_xlim(0, 1.15 * max(sizes) or 1)
    ax.set_xlabel("bytes on disk" if on_disk else "payload bytes, as UTF-8")
    of = "the file" if on_disk else "all payloads"
    ax.set_title(f"The largest {noun} is {sizes[0] / (whole or 1):.0%} of {of}")
    ax.xaxis.set_major_locator(MaxNLocator(4))
    format_axis(ax.xaxis, "bytes")
    ax.spines[["top", "right"]].set_visible(False)
