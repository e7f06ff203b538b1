"""A picture of a trace: the operation that slows, if one does, and where the time went."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from workbench.diagnosis.finding import Record
from workbench.display.charts import (
    MUTED,
    PALE,
    Bar,
    Chart,
    Charts,
    bars_inches,
    draw_bars,
    format_axis,
)
from workbench.display.looks import AFTER, BEFORE
from workbench.results.headlines import short
from workbench.t3.traces.names import duration
from workbench.t3.traces.series import Series, evenly, stretch_medians
from workbench.t3.traces.spans import at
from workbench.t3.traces.timeline import Timeline

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 600


class Points(NamedTuple):
    start: Sequence[float]  # nanoseconds into the trace
    ns: Sequence[float]


@dataclass(frozen=True)
class Course:
    """The few numbers that a slowing operation's chart needs, so that its spans can be let go."""

    name: str
    early_ns: float
    late_ns: float
    calls: Points  # spread evenly over all of them
    medians: Points
    sql: Points  # the median time in a call's statements


def course_of(timeline: Timeline, series: Series) -> Course:
    spans, calls = timeline.spans, series.calls
    in_sql = dict.fromkeys(calls, 0)
    for place, call in timeline.within(calls).items():
        in_sql[call] += timeline.duration[place] if spans.statement[place] else 0
    starts = [start - spans.start[0] for start in at(spans.start, calls)]
    took = [*at(timeline.duration, calls)]
    return Course(
        timeline.label_of(calls[0]),
        series.trend.early_ns,
        series.trend.late_ns,
        Points(evenly(starts, _MOST_POINTS), evenly(took, _MOST_POINTS)),
        Points(stretch_medians(starts), stretch_medians(took)),
        Points(stretch_medians(starts), stretch_medians([*in_sql.values()])),
    )


_BARS, _LONGEST_LABEL, _HEADROOM = 8, 48, 2.2
_TIME_UNITS = ((3600e9, "hours"), (60e9, "minutes"), (1e9, "seconds"))


def trace_charts(source: str, operations: Sequence[Record], courses: Sequence[Course]) -> Charts:
    charts = [Chart(partial(_draw_course, each), 3) for each in courses]
    if rows := operations[:_BARS]:
        charts.append(Chart(partial(_draw_operations, rows), bars_inches(2 * len(rows)) + 0.3))
    return Charts(
        charts,
        f"From the trace in {short(source)}. Self time leaves out the spans inside an operation. "
        "Times are by the clock, and include waiting.",
    )


def _draw_course(course: Course, ax: "Axes") -> str:
    extent = course.calls.start[-1] - course.calls.start[0]
    factor, unit = next((each for each in _TIME_UNITS if extent >= 3 * each[0]), _TIME_UNITS[-1])
    top = _HEADROOM * max(course.medians.ns)
    calls = [(start / factor, ns) for start, ns in zip(*course.calls, strict=True)]
    shown = zip(*((start, ns) for start, ns in calls if ns <= top), strict=True)
    ax.plot(*shown, ".", color=MUTED, alpha=0.35, ms=3, label="one call")
    if off := [start for start, ns in calls if ns > top]:
        ax.plot(off, [top] * len(off), "^", color=MUTED, ms=3, clip_on=False, label="off the scale")
    for line, look, name in (
        (course.medians, BEFORE, "median"),
        (course.sql, AFTER, "of which SQL"),
    ):
        if any(line.ns):
            starts = [start / factor for start in line.start]
            ax.plot(starts, line.ns, color=look.color, marker=look.marker, label=name)
    ax.set_ylim(0, top)
    ax.set(xlabel=f"{unit} into the trace", ylabel="time for one call")
    ax.legend(loc="upper left", ncols=2, frameon=False)
    format_axis(ax.yaxis, "ns")
    ax.spines[["top", "right"]].set_visible(False)
    return (
        f"{short(course.name, _LONGEST_LABEL)} goes from {duration(course.early_ns)} a call to "
        f"{duration(course.late_ns)}"
    )


def _draw_operations(rows: Sequence[Record], ax: "Axes") -> str:
    from matplotlib.patches import Patch

    def bar(row: Record) -> Bar:
        front = row["foreground_ns"]
        label = f"{duration(front)}, {row['percent']:.0f}%"
        return Bar(front, label=label, extra=max(row["self_ns"] - front, 0))

    draw_bars(ax, [(row["operation"], [bar(row)]) for row in rows], "ns")
    keys = [
        Patch(color=AFTER.color, label="in the foreground"),
        Patch(color=PALE, label="while a newer span ran"),
    ]
    ax.set_xlabel("self time; the figures are for the foreground")
    ax.legend(
        handles=keys, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderpad=0
    )
    return f"The costliest operation has {rows[0]['percent']:.0f}% of the busy time"
