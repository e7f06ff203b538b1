"""What a rise in a series of calls may amount to, and the reasons to doubt one."""

from enum import StrEnum

import numpy as np

from workbench.t3.traces.columns import Ints
from workbench.t3.traces.timeline import Timeline
from workbench.t3.traces.trend import LEAST_GROWTH, Trend

_LEAST_STEADINESS, _STEADINESS_ACROSS_THREADS = 0.5, 0.85
# A rise matters if it adds this much to a call, or costs this share of the busy time. More is asked
# of a statement, which is told by itself only when its operation was not seen to slow.
_LEAST_ADDED_NS, _LEAST_ADDED_TO_SQL_NS, _LEAST_SHARE = 10**6, 10**7, 0.01


class Verdict(StrEnum):
    """The gravest first."""

    SLOWS = "slows"
    STEPS_UP = "steps up"
    WITH_THE_REST = "slows with the rest"
    SLIGHT = "slows, at little cost"
    AFTER_RESTART = "slower after a restart or pause"
    OTHER_THREADS = "slower in later threads"
    UNCLEAR = "may be noise"
    LEVEL = "no rise seen"


def doubt(timeline: Timeline, calls: Ints, trend: Trend, chance: float) -> Verdict | None:
    """Why the series alone gives no ground for a finding."""
    if trend.growth < LEAST_GROWTH:
        return Verdict.LEVEL
    is_shaped = trend.is_step or trend.steadiness >= _LEAST_STEADINESS
    if trend.chance > chance or not is_shaped:
        return Verdict.UNCLEAR
    if trend.is_step and timeline.run[calls[0]] != timeline.run[calls[-1]]:
        return Verdict.AFTER_RESTART
    # Threads differ in cost, and a user may happen to move on to dearer ones.
    threads = timeline.thread[calls]
    has_moved_on = np.isin(threads[trend.late], threads[trend.early]).mean() < 0.5
    if has_moved_on and (trend.is_step or trend.steadiness < _STEADINESS_ACROSS_THREADS):
        return Verdict.OTHER_THREADS
    return None if is_costly(timeline, calls, trend) else Verdict.SLIGHT


def is_costly(timeline: Timeline, calls: Ints, trend: Trend) -> bool:
    least_added = _LEAST_ADDED_TO_SQL_NS if timeline.statement_of(calls[0]) else _LEAST_ADDED_NS
    is_felt = trend.late_ns - trend.early_ns >= least_added
    return is_felt or trend.lost_ns >= _LEAST_SHARE * timeline.busy_ns
