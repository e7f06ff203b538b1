"""A picture of a trace: the operation that slows, if one does, and where the time went."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from workbench.diagnosis.finding import Record
from workbench.results.display.headlines import short
from workbench.results.display.theme import AFTER, BEFORE, INK, MUTED, format_axis, themed
from workbench.t3.traces.course import Course
from workbench.t3.traces.wording import duration

_BARS, _LONGEST_LABEL, _HEADROOM = 8, 48, 2.2
_TIME_UNITS = ((3600e9, "hours"), (60e9, "minutes"), (1e9, "seconds"))


def draw_trace(
    source: str, operations: Sequence[Record], courses: Sequence[Course], figure: Figure
) -> Figure:
    with themed():
        figure.set_size_inches(8.5, 0.4 + 2.8 * (len(courses) + 1))
        figure.set_layout_engine("constrained")
        *above, last = figure.subfigures(len(courses) + 1, 1, squeeze=False)[:, 0]
        for panel, course in zip(above, courses, strict=True):
            _draw_course(panel.add_subplot(), course)
        _draw_operations(last.add_subplot(), operations[:_BARS])
        caption = (
            f"From the trace in {short(source)}. Self time leaves out the spans inside an "
            "operation. Times are by the clock, and include waiting."
        )
        figure.supxlabel(caption, x=0.01, ha="left", size=7.5, color=MUTED, wrap=True)
    return figure


def _draw_course(ax: Axes, course: Course) -> None:
    extent = course.calls.at[-1] - course.calls.at[0]
    factor, unit = next((each for each in _TIME_UNITS if extent >= 3 * each[0]), _TIME_UNITS[-1])
    top = _HEADROOM * course.medians.ns.max()
    at, ns = course.calls.at / factor, course.calls.ns
    ax.plot(at[ns <= top], ns[ns <= top], ".", color=MUTED, alpha=0.35, ms=3, label="one call")
    if (ns > top).any():
        ax.plot(
            at[ns > top],
            np.full((ns > top).sum(), top),
            "^",
            color=MUTED,
            ms=3,
            clip_on=False,
            label="off the scale",
        )
    for line, look, name in (
        (course.medians, BEFORE, "median"),
        (course.sql, AFTER, "of which SQL"),
    ):
        if line.ns.any():
            ax.plot(line.at / factor, line.ns, color=look.color, marker=look.marker, label=name)
    ax.set_ylim(0, top)
    ax.set_title(
        f"{short(course.name, _LONGEST_LABEL)} goes from {duration(course.early_ns)} a call to "
        f"{duration(course.late_ns)}"
    )
    ax.set(xlabel=f"{unit} into the trace", ylabel="time for one call")
    ax.legend(loc="upper left", ncols=4, frameon=False)
    format_axis(ax.yaxis, "ns")
    ax.spines[["top", "right"]].set_visible(False)


def _draw_operations(ax: Axes, rows: Sequence[Record]) -> None:
    if not rows:
        ax.set_title("The trace has only connections and subscriptions")
        ax.set_axis_off()
        return
    places, front = range(len(rows)), [row["foreground_ns"] for row in rows]
    behind = [max(row["self_ns"] - row["foreground_ns"], 0) for row in rows]
    ax.barh(places, front, color=AFTER.color, label="in the foreground")
    bars = ax.barh(places, behind, left=front, color="#d0d7de", label="while a newer span ran")
    shares = [f"{duration(row['foreground_ns'])}, {row['percent']:.0f}%" for row in rows]
    ax.bar_label(bars, shares, padding=3, size=8, color=INK)
    ax.set_yticks(places, [short(row["operation"], _LONGEST_LABEL) for row in rows], size=8.5)
    ax.set_ylim(_BARS - 0.5, -0.5)
    ax.set_xlim(0, 1.25 * max(row["self_ns"] for row in rows) or 1)
    ax.set_title(f"The costliest operation has {rows[0]['percent']:.0f}% of the busy time")
    ax.set_xlabel("self time; the figures are for the foreground")
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.24), ncols=2, frameon=False)
    ax.xaxis.set_major_locator(MaxNLocator(4))
    format_axis(ax.xaxis, "ns")
    ax.spines[["top", "right"]].set_visible(False)
