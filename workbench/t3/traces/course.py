"""The few numbers that the chart needs of a slowing operation, so that its spans can be let go."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from workbench.t3.traces.columns import Floats
from workbench.t3.traces.series import Series
from workbench.t3.traces.timeline import Timeline
from workbench.t3.traces.tree import NONE, nearest
from workbench.t3.traces.trend import stretch_medians

_MOST_POINTS = 600


class Points(NamedTuple):
    at: Floats  # nanoseconds into the trace
    ns: Floats


@dataclass(frozen=True)
class Course:
    name: str
    early_ns: float
    late_ns: float
    calls: Points  # spread evenly over all of them
    medians: Points
    sql: Points  # the median time in a call's statements


def course_of(timeline: Timeline, series: Series) -> Course:
    spans, calls = timeline.spans, series.calls
    at, took = spans.start[calls] - spans.start[0], timeline.duration[calls]
    call = nearest(timeline.parent, np.isin(np.arange(len(spans)), calls))
    inside = (call != NONE) & (spans.statement > 0)
    in_sql = np.bincount(call[inside], timeline.duration[inside], len(spans))[calls]
    shown = np.linspace(0, len(calls) - 1, min(len(calls), _MOST_POINTS)).astype(int)
    return Course(
        timeline.label_of(calls[0]),
        series.trend.early_ns,
        series.trend.late_ns,
        Points(at[shown].astype(float), took[shown].astype(float)),
        Points(stretch_medians(at), stretch_medians(took)),
        Points(stretch_medians(at), stretch_medians(in_sql.astype(np.int64))),
    )
