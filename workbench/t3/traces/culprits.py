"""One slow function makes its callers slow, and whatever waits for them. Only it is blamed."""

from dataclasses import dataclass, field

import numpy as np

from workbench.t3.traces.breakdown import Breakdown, break_down
from workbench.t3.traces.clock import time_inside
from workbench.t3.traces.series import Series
from workbench.t3.traces.timeline import Timeline
from workbench.t3.traces.tree import NONE, ancestry

_MOST_CULPRITS = 20


@dataclass(frozen=True)
class Culprit:
    series: Series
    breakdown: Breakdown
    callers: list[Series] = field(default_factory=list)  # slowed by it, the outermost first
    bystanders: list[Series] = field(default_factory=list)  # slowed while it ran


def culprits_among(timeline: Timeline, followed: list[Series]) -> list[Culprit]:
    """The costliest first."""
    slowing = [each for each in followed if each.is_slowing]
    # Shorter calls are inside longer ones. Statements come last, to be told with their operation.
    slowing.sort(key=lambda each: (bool(timeline.statement_of(each.calls[0])), each.trend.late_ns))
    found: list[Culprit] = []
    for series in slowing:
        if not _is_told_with(timeline, series, found):
            found.append(Culprit(series, break_down(timeline, series)))
    for culprit in found:
        culprit.callers.sort(key=lambda each: _rank_as_caller(timeline, each))
        culprit.bystanders.sort(key=lambda each: -each.lost_ns)
    return sorted(found, key=lambda each: -each.series.lost_ns)[:_MOST_CULPRITS]


def _is_told_with(timeline: Timeline, series: Series, found: list[Culprit]) -> bool:
    step = timeline.step[series.calls[0]]
    if timeline.statement_of(series.calls[0]) and any(
        timeline.step[part.example] == step for each in found for part in each.breakdown.parts
    ):
        return True
    explained = [_explained_ns(timeline, series, each.series) for each in found]
    if 2 * sum(explained) < series.trend.late_ns - series.trend.early_ns:
        return False
    culprit = found[int(np.argmax(explained))]
    is_caller = any(
        (timeline.step[above[np.isin(below, culprit.series.calls)]] == step).any()
        for below, above in ancestry(timeline.parent)
    )
    (culprit.callers if is_caller else culprit.bystanders).append(series)
    return True


def _explained_ns(timeline: Timeline, series: Series, by: Series) -> float:
    """How much less the series would have grown, without the other's time within its calls."""
    alike = np.flatnonzero(timeline.step == timeline.step[by.calls[0]])
    rest = timeline.duration[series.calls] - time_inside(timeline.spans, series.calls, alike)
    early, late = series.trend.early, series.trend.late
    whole = timeline.duration[series.calls]
    added = [np.median(each[late]) - np.median(each[early]) for each in (whole, rest)]
    return max(float(added[0] - added[1]), 0)


def _rank_as_caller(timeline: Timeline, series: Series) -> tuple[bool, float]:
    above = timeline.parent[series.calls]
    is_outermost = (above == NONE) | timeline.is_long_lived[above]
    return not is_outermost.any(), -series.lost_ns
