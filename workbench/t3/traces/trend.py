"""Whether a series of durations rises. Medians and ranks only, so that no outlier decides."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from workbench.t3.traces.columns import Floats, Ints

STRETCHES = 8
FEWEST_CALLS = 3 * STRETCHES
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


def trend_of(durations: Ints) -> Trend:
    """They are in order of time, and there are at least `FEWEST_CALLS`."""
    first = _after_warm_up(durations)
    warm = durations[first:]
    quarter, medians = len(warm) // 4, stretch_medians(warm)
    early, late = slice(first, first + quarter), slice(len(durations) - quarter, None)
    early_ns = float(np.median(durations[early]))
    # A burst that fills only the last stretch must not pass for the whole quarter.
    has_lasted = min(medians[-2:]) - early_ns > 0.25 * (max(medians[-2:]) - early_ns)
    late_ns = float(np.median(durations[late]) if has_lasted else min(medians[-2:]))
    # Over two stretches, since a step inside one leaves its median on the way up.
    largest_jump = np.max(medians[2:] - medians[:-2])
    return Trend(
        early,
        late,
        early_ns,
        late_ns,
        float(np.maximum(medians - early_ns, 0).mean() * len(warm)),
        _concordance(medians),
        _chance_of_rise(warm),
        bool(largest_jump > _STEP_SHARE * (medians[-1] - medians[0])),
    )


def stretch_medians(values: Ints) -> Floats:
    return np.array([np.median(each) for each in np.array_split(values, STRETCHES)])


def _after_warm_up(durations: Ints) -> int:
    """Slow first calls, from cold caches and code, would hide a rise that follows them."""
    medians = stretch_medians(durations)
    fastest = int(np.argmin(medians[:3]))
    first = fastest * len(durations) // STRETCHES
    is_cold = medians[0] > LEAST_GROWTH * medians[fastest]
    return min(first, len(durations) - FEWEST_CALLS) if is_cold else 0


def _concordance(values: Floats) -> float:
    """Kendall's tau against time."""
    signs = np.sign(values[None, :] - values[:, None])
    return float(np.triu(signs).sum() / math.comb(len(values), 2))


def _chance_of_rise(durations: Ints) -> float:
    """The Mann-Kendall test, on calls spread evenly over the series where there are many."""
    count = min(len(durations), _MOST_RANKED)
    spread = durations[np.linspace(0, len(durations) - 1, count).astype(int)].astype(float)
    deviation = math.sqrt(2 * (2 * count + 5) / (9 * count * (count - 1)))
    return NormalDist().cdf(-_concordance(spread) / deviation)
