"""The calls of each operation and statement, followed over the trace, and a verdict on each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from workbench.t3.traces.columns import OTHER, Ints
from workbench.t3.traces.names import UNNAMED
from workbench.t3.traces.pace import pace_between
from workbench.t3.traces.span import TRANSACTION
from workbench.t3.traces.timeline import Timeline, grouped
from workbench.t3.traces.tree import NONE, nearest
from workbench.t3.traces.trend import FEWEST_CALLS, LEAST_GROWTH, Trend, trend_of
from workbench.t3.traces.verdict import Verdict, doubt

_LEAST_STEP = 3  # one change of load can double a time, and leave it so
_CHANCE = 0.002  # of any finding by luck in a whole trace, so its series share this


@dataclass(frozen=True)
class Series:
    calls: Ints
    trend: Trend
    verdict: Verdict
    pace: float | None = None  # the growth of the rest of the server meanwhile
    thread: int = 0  # if the calls are those of one thread
    repeats: tuple[Trend, ...] = ()  # lesser rises of the same step, in other runs or threads

    @property
    def lost_ns(self) -> float:
        return sum(each.lost_ns for each in (self.trend, *self.repeats))

    @property
    def is_slowing(self) -> bool:
        return self.verdict in (Verdict.SLOWS, Verdict.STEPS_UP)

    @property
    def gravity(self) -> tuple[int, float]:
        return -list(Verdict).index(self.verdict), self.lost_ns


def follow(timeline: Timeline) -> list[Series]:
    """One for each step that has enough calls: the gravest of the ways to look at it."""
    # A transaction's name, like these stand-ins for names, is shared by unrelated work.
    is_shared = timeline.spans.named(TRANSACTION, UNNAMED, OTHER)
    steps = grouped(np.flatnonzero(~timeline.is_long_lived & ~is_shared), timeline.step)
    viewed = [views for calls in steps if (views := list(_views(timeline, calls)))]
    found = []
    for views in viewed:
        chance = _CHANCE / len(viewed) / sum(map(len, views))
        judged = [_gravest([_judged(timeline, each, chance) for each in view]) for view in views]
        gravest = max(judged, key=lambda each: each.gravity)
        is_quiet = gravest.verdict in (Verdict.UNCLEAR, Verdict.LEVEL)
        found.append(judged[0] if is_quiet else gravest)
    return sorted(found, key=lambda each: each.gravity, reverse=True)


def _views(timeline: Timeline, calls: Ints) -> Iterator[list[Ints]]:
    """All calls; each run's, as a restart may reset a cost; each thread's, as only one may grow."""
    if len(calls) >= FEWEST_CALLS:
        yield [calls]
    for keys in (timeline.run, timeline.thread):
        if parts := [
            each for each in grouped(calls, keys) if FEWEST_CALLS <= len(each) < len(calls)
        ]:
            yield parts


def _gravest(parts: list[Series]) -> Series:
    gravest, *others = sorted(parts, key=lambda each: each.gravity, reverse=True)
    return replace(gravest, repeats=tuple(each.trend for each in others if each.is_slowing))


def _judged(timeline: Timeline, calls: Ints, chance: float) -> Series:
    trend, threads = trend_of(timeline.duration[calls]), timeline.thread[calls]
    thread = int(threads[0]) if (threads == threads[0]).all() else 0
    if verdict := doubt(timeline, calls, trend, chance):
        return Series(calls, trend, verdict, thread=thread)
    is_alike = timeline.step == timeline.step[calls[0]]
    inside = nearest(timeline.parent, is_alike) != NONE
    pace = pace_between(timeline, calls[trend.early], calls[trend.late], inside)
    if trend.growth / max(pace or 1, 1) < (_LEAST_STEP if trend.is_step else LEAST_GROWTH):
        verdict = Verdict.WITH_THE_REST if (pace or 1) >= LEAST_GROWTH else Verdict.UNCLEAR
    else:
        verdict = Verdict.STEPS_UP if trend.is_step else Verdict.SLOWS
    return Series(calls, trend, verdict, pace, thread)
