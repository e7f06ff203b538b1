"""What ran inside an operation's early calls and its late ones, and so where the growth is."""

from dataclasses import dataclass

import numpy as np

from workbench.t3.traces.columns import Ints
from workbench.t3.traces.series import Series
from workbench.t3.traces.timeline import Timeline, grouped
from workbench.t3.traces.tree import NONE, nearest
from workbench.t3.traces.trend import LEAST_GROWTH


@dataclass(frozen=True)
class Part:
    """A statement, or an operation's self time. Its figures are for one call of the whole."""

    example: int  # the place of one of its spans
    early_runs: float
    late_runs: float
    early_ns: float
    late_ns: float

    @property
    def added_ns(self) -> float:
        return self.late_ns - self.early_ns

    @property
    def is_growing(self) -> bool:
        return self.late_ns >= LEAST_GROWTH * self.early_ns

    @property
    def runs_more(self) -> bool:
        return self.late_runs >= LEAST_GROWTH * self.early_runs


@dataclass(frozen=True)
class Breakdown:
    parts: list[Part]  # the one that added most comes first

    def share(self, part: Part) -> float:
        added = sum(max(each.added_ns, 0) for each in self.parts)
        return max(part.added_ns, 0) / added if added else 0


def break_down(timeline: Timeline, series: Series) -> Breakdown:
    early = _typical(timeline, series.calls[series.trend.early])
    late = _typical(timeline, series.calls[series.trend.late])
    period = np.zeros(len(timeline.spans), np.int64)
    period[early], period[late] = 1, 2
    call = nearest(timeline.parent, period > 0)
    parts = []
    for places in grouped(np.flatnonzero(call != NONE), timeline.step):
        before, after = (places[period[call[places]] == each] for each in (1, 2))
        runs = len(before) / len(early), len(after) / len(late)
        early_ns = float(timeline.self_time[before].sum() / len(early))
        late_ns = float(timeline.self_time[after].sum() / len(late))
        parts.append(Part(int(places[0]), *runs, early_ns, late_ns))
    return Breakdown(sorted(parts, key=lambda each: -each.added_ns))


def _typical(timeline: Timeline, calls: Ints) -> Ints:
    """Means add up, which medians do not; so the slowest and fastest fifths are left out."""
    ordered = calls[np.argsort(timeline.duration[calls], kind="stable")]
    return ordered[len(calls) // 5 : len(calls) - len(calls) // 5]
