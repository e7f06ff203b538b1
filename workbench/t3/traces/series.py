"""The calls of each operation and statement, followed over the trace, and a verdict on each."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from workbench.t3.traces.columns import OTHER, Ints
from workbench.t3.traces.names import UNNAMED
from workbench.t3.traces.pace import pace_between
from workbench.t3.traces.span import TRANSACTION
from workbench.t3.traces.timeline import Timeline, grouped
from workbench.t3.traces.tree import NONE, nearest
from workbench.t3.traces.trend import FEWEST_CALLS, LEAST_GROWTH, Trend, trend_of

_LEAST_STEP = 3  # one change of load can double a time, and leave it so
_LEAST_STEADINESS = 0.5
_LEAST_ADDED_NS, _LEAST_SHARE = 10**6, 0.01


class Verdict(StrEnum):
    """The gravest first."""

    SLOWS = "slows"
    STEPS_UP = "steps up"
    WITH_THE_REST = "slows with the rest"
    SLIGHT = "slows, at little cost"
    AFTER_RESTART = "slower after a restart"
    UNCLEAR = "may be noise"
    LEVEL = "no rise seen"


@dataclass(frozen=True)
class Series:
    calls: Ints
    trend: Trend
    verdict: Verdict
    pace: float | None = None  # the growth of the rest of the server meanwhile
    thread: int = 0  # if the calls are those of one thread

    @property
    def is_slowing(self) -> bool:
        return self.verdict in (Verdict.SLOWS, Verdict.STEPS_UP)

    @property
    def gravity(self) -> tuple[int, float]:
        return -list(Verdict).index(self.verdict), self.trend.lost_ns


def follow(timeline: Timeline) -> list[Series]:
    """One for each step that has enough calls: the gravest of the ways to look at it."""
    # A transaction's name, like these stand-ins for names, is shared by unrelated work.
    is_shared = timeline.spans.named(TRANSACTION, UNNAMED, OTHER)
    found = []
    for calls in grouped(np.flatnonzero(~timeline.is_long_lived & ~is_shared), timeline.step):
        views = [_judged(timeline, each) for each in _views(timeline, calls)]
        if views:
            gravest = max(views, key=lambda each: each.gravity)
            is_quiet = gravest.verdict in (Verdict.UNCLEAR, Verdict.LEVEL)
            found.append(views[0] if is_quiet else gravest)
    return sorted(found, key=lambda each: each.gravity, reverse=True)


def _views(timeline: Timeline, calls: Ints) -> Iterator[Ints]:
    """All calls; each run's, as a restart may reset a cost; each thread's, as only one may grow."""
    parts = [each for keys in (timeline.run, timeline.thread) for each in grouped(calls, keys)]
    for each in (calls, *(part for part in parts if len(part) < len(calls))):
        if len(each) >= FEWEST_CALLS:
            yield each


def _judged(timeline: Timeline, calls: Ints) -> Series:
    trend, threads = trend_of(timeline.duration[calls]), timeline.thread[calls]
    thread = int(threads[0]) if (threads == threads[0]).all() else 0
    if verdict := _doubt(timeline, calls, trend):
        return Series(calls, trend, verdict, thread=thread)
    is_alike = timeline.step == timeline.step[calls[0]]
    inside = nearest(timeline.parent, is_alike) != NONE
    pace = pace_between(timeline, calls[trend.early], calls[trend.late], inside)
    if trend.growth / max(pace or 1, 1) < (_LEAST_STEP if trend.is_step else LEAST_GROWTH):
        verdict = Verdict.WITH_THE_REST if (pace or 1) >= LEAST_GROWTH else Verdict.UNCLEAR
    else:
        verdict = Verdict.STEPS_UP if trend.is_step else Verdict.SLOWS
    return Series(calls, trend, verdict, pace, thread)


def _doubt(timeline: Timeline, calls: Ints, trend: Trend) -> Verdict | None:
    """Why the series alone gives no ground for a finding."""
    if trend.growth < LEAST_GROWTH:
        return Verdict.LEVEL
    is_shaped = trend.is_step or trend.steadiness >= _LEAST_STEADINESS
    if not (trend.is_beyond_chance and is_shaped):
        return Verdict.UNCLEAR
    if trend.is_step and timeline.run[calls[0]] != timeline.run[calls[-1]]:
        return Verdict.AFTER_RESTART
    is_felt = trend.late_ns - trend.early_ns >= _LEAST_ADDED_NS
    if not is_felt and trend.lost_ns < _LEAST_SHARE * timeline.busy_ns:
        return Verdict.SLIGHT
    return None
