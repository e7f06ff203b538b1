"""How the rest of the server changed while one operation slowed. A busy machine slows it all."""

import numpy as np

from workbench.t3.traces.columns import Flags, Floats, Ints
from workbench.t3.traces.timeline import Timeline

_FEWEST_STEPS, _FEWEST_CALLS = 3, 6


def pace_between(timeline: Timeline, early: Ints, late: Ints, inside: Flags) -> float | None:
    """The middle growth among the other steps that ran in both periods. None if too few did.

    Means are compared, since a process that waits for a core has a few calls much longer.
    """
    others = ~inside & ~timeline.is_long_lived
    before_steps, before = _means(timeline, early, others)
    after_steps, after = _means(timeline, late, others)
    _, in_before, in_after = np.intersect1d(before_steps, after_steps, return_indices=True)
    if len(in_before) < _FEWEST_STEPS:
        return None
    return float(np.quantile(after[in_after] / before[in_before], 0.5, method="lower"))


def _means(timeline: Timeline, calls: Ints, others: Flags) -> tuple[Ints, Floats]:
    spans = timeline.spans
    first, last = np.searchsorted(spans.start, [spans.start[calls[0]], spans.end[calls].max()])
    places = first + np.flatnonzero(others[first:last])
    steps, which, counts = np.unique(timeline.step[places], return_inverse=True, return_counts=True)
    means = np.bincount(which, timeline.foreground[places]) / counts
    is_usable = (counts >= _FEWEST_CALLS) & (means > 0)
    return steps[is_usable], means[is_usable]
