"""Following each operation over the trace: whether it slows, and which one is to blame."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import accumulate, filterfalse, pairwise
from operator import sub
from statistics import NormalDist, fmean, median, median_low

from workbench.t3.traces.names import UNNAMED
from workbench.t3.traces.spans import OTHER, TRANSACTION, Ints, at
from workbench.t3.traces.timeline import NONE, Timeline, ancestors, grouped, time_inside

# Whether a series of durations rises. Medians and ranks only, so that no outlier decides.

_STRETCHES = 8
FEWEST_CALLS = 3 * _STRETCHES
LEAST_GROWTH = 1.5  # timings of the same work differ by less than this, and often by nearly this
_MOST_RANKED = 400
_STEP_SHARE = 0.85


@dataclass(frozen=True)
class Trend:
    early: slice  # the first quarter of the calls after any warm-up
    late: slice  # the last quarter
    early_ns: float
    late_ns: float
    lost_ns: float  # what the calls took beyond the early median, going by their stretch's
    steadiness: float  # 1 if every stretch is slower than those before it, and -1 if faster
    chance: float  # that calls in a random order would rise as much
    is_step: bool  # whether nearly all of the rise came at once

    @property
    def growth(self) -> float:
        return self.late_ns / max(self.early_ns, 1)


def _trend_of(durations: Ints) -> Trend:
    """They are in order of time, and there are at least `FEWEST_CALLS`."""
    first = _after_warm_up(durations)
    warm = durations[first:]
    quarter, medians = len(warm) // 4, stretch_medians(warm)
    early, late = slice(first, first + quarter), slice(len(durations) - quarter, None)
    early_ns = float(median(durations[early]))
    # A burst that fills only the last stretch must not pass for the whole quarter.
    has_lasted = min(medians[-2:]) - early_ns > 0.25 * (max(medians[-2:]) - early_ns)
    late_ns = float(median(durations[late]) if has_lasted else min(medians[-2:]))
    # Over two stretches, since a step inside one leaves its median on the way up.
    largest_jump = max(map(sub, medians[2:], medians))
    return Trend(
        early,
        late,
        early_ns,
        late_ns,
        fmean(max(each - early_ns, 0) for each in medians) * len(warm),
        _concordance(medians),
        _chance_of_rise(warm),
        largest_jump > _STEP_SHARE * (medians[-1] - medians[0]),
    )


def stretch_medians(values: Ints) -> list[float]:
    size, longer = divmod(len(values), _STRETCHES)
    edges = accumulate((size + (each < longer) for each in range(_STRETCHES)), initial=0)
    return [median(values[start:end]) for start, end in pairwise(edges)]


def evenly(values: Ints, most: int) -> Ints:
    """Some that are spread over them all, from the first to the last."""
    if len(values) <= most:
        return values
    return [values[each * (len(values) - 1) // (most - 1)] for each in range(most)]


def _after_warm_up(durations: Ints) -> int:
    """Slow first calls, from cold caches and code, would hide a rise that follows them."""
    medians = stretch_medians(durations)
    fastest = medians.index(min(medians[:3]))
    first = fastest * len(durations) // _STRETCHES
    is_cold = medians[0] > LEAST_GROWTH * medians[fastest]
    return min(first, len(durations) - FEWEST_CALLS) if is_cold else 0


def _concordance(values: Sequence[float]) -> float:
    """Kendall's tau against time."""
    earlier, rises = list[float](), 0
    for value in values:
        lower, not_higher = bisect_left(earlier, value), bisect_right(earlier, value)
        rises += lower - (len(earlier) - not_higher)
        earlier.insert(lower, value)
    return rises / math.comb(len(values), 2)


def _chance_of_rise(durations: Ints) -> float:
    """The Mann-Kendall test, on calls spread evenly over the series where there are many."""
    count = len(spread := evenly(durations, _MOST_RANKED))
    deviation = math.sqrt(2 * (2 * count + 5) / (9 * count * (count - 1)))
    return NormalDist().cdf(-_concordance(spread) / deviation)


# How the rest of the server changed while one operation slowed. A busy machine slows it all.

_FEWEST_STEPS, _FEWEST_CALLS = 3, 6


def _pace_between(
    timeline: Timeline, early: Ints, late: Ints, inside: Container[int]
) -> float | None:
    """The middle growth among the other steps that ran in both periods. None if too few did.

    Means are compared, since a process that waits for a core has a few calls much longer.
    """
    before, after = _means(timeline, early, inside), _means(timeline, late, inside)
    growths = [after[step] / before[step] for step in before.keys() & after.keys()]
    return median_low(growths) if len(growths) >= _FEWEST_STEPS else None


def _means(timeline: Timeline, calls: Ints, left_out: Container[int]) -> dict[int, float]:
    """The foreground time of each step that ran often enough while those calls did."""
    spans, means = timeline.spans, {}
    first = bisect_left(spans.start, spans.start[calls[0]])
    last = bisect_left(spans.start, max(at(spans.end, calls)))
    for alike in timeline.short_lived_by_step:
        meanwhile = alike[bisect_left(alike, first) : bisect_left(alike, last)]
        spent = [*at(timeline.foreground, filterfalse(left_out.__contains__, meanwhile))]
        if len(spent) >= _FEWEST_CALLS and any(spent):
            means[timeline.step[alike[0]]] = sum(spent) / len(spent)
    return means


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
    earlier = set(at(timeline.thread, calls[trend.early]))
    has_moved_on = fmean(each in earlier for each in at(timeline.thread, calls[trend.late])) < 0.5
    if has_moved_on and (trend.is_step or trend.steadiness < _STEADINESS_ACROSS_THREADS):
        return Verdict.OTHER_THREADS
    return None if is_costly(timeline, calls, trend) else Verdict.SLIGHT


def is_costly(timeline: Timeline, calls: Ints, trend: Trend) -> bool:
    least_added = _LEAST_ADDED_TO_SQL_NS if timeline.statement_of(calls[0]) else _LEAST_ADDED_NS
    is_felt = trend.late_ns - trend.early_ns >= least_added
    return is_felt or trend.lost_ns >= _LEAST_SHARE * timeline.busy_ns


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
    steps = grouped(filterfalse(is_shared.__getitem__, timeline.short_lived), timeline.step)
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
    trend, threads = _trend_of([*at(timeline.duration, calls)]), {*at(timeline.thread, calls)}
    thread = threads.pop() if len(threads) == 1 else 0
    if verdict := doubt(timeline, calls, trend, chance):
        return Series(calls, trend, verdict, thread=thread)
    inside = timeline.within(timeline.alike(calls[0]))
    pace = _pace_between(timeline, calls[trend.early], calls[trend.late], inside)
    if trend.growth / max(pace or 1, 1) < (_LEAST_STEP if trend.is_step else LEAST_GROWTH):
        verdict = Verdict.WITH_THE_REST if (pace or 1) >= LEAST_GROWTH else Verdict.UNCLEAR
    else:
        verdict = Verdict.STEPS_UP if trend.is_step else Verdict.SLOWS
    return Series(calls, trend, verdict, pace, thread)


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


def _break_down(timeline: Timeline, series: Series) -> Breakdown:
    early = _typical(timeline, series.calls[series.trend.early])
    late = _typical(timeline, series.calls[series.trend.late])
    call, periods, parts = timeline.within([*early, *late]), (set(early), set(late)), []
    for places in grouped(sorted(call), timeline.step):
        before, after = ([each for each in places if call[each] in period] for period in periods)
        runs = len(before) / len(early), len(after) / len(late)
        early_ns = sum(at(timeline.self_time, before)) / len(early)
        late_ns = sum(at(timeline.self_time, after)) / len(late)
        parts.append(Part(places[0], *runs, early_ns, late_ns))
    return Breakdown(sorted(parts, key=lambda each: -each.added_ns))


def _typical(timeline: Timeline, calls: Ints) -> Ints:
    """Means add up, which medians do not; so the slowest and fastest fifths are left out."""
    ordered = sorted(calls, key=timeline.duration.__getitem__)
    return ordered[len(calls) // 5 : len(calls) - len(calls) // 5]


# One slow function makes its callers slow, and whatever waits for them. Only it is blamed.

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
            found.append(Culprit(series, _break_down(timeline, series)))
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
    culprit = found[explained.index(max(explained))]
    is_caller = any(
        step in at(timeline.step, ancestors(timeline.parent, call)) for call in culprit.series.calls
    )
    (culprit.callers if is_caller else culprit.bystanders).append(series)
    return True


def _explained_ns(timeline: Timeline, series: Series, by: Series) -> float:
    """How much less the series would have grown, without the other's time within its calls."""
    whole = [*at(timeline.duration, series.calls)]
    rest = [
        *map(sub, whole, time_inside(timeline.spans, series.calls, timeline.alike(by.calls[0])))
    ]
    early, late = series.trend.early, series.trend.late
    added = [median(each[late]) - median(each[early]) for each in (whole, rest)]
    return max(float(added[0] - added[1]), 0)


def _rank_as_caller(timeline: Timeline, series: Series) -> tuple[bool, float]:
    above = at(timeline.parent, series.calls)
    return not any(each == NONE or timeline.is_long_lived[each] for each in above), -series.lost_ns
