"""The Mann-Whitney test: do two sets of timings differ by more than their own scatter?"""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from statistics import NormalDist


def p_value(first: Sequence[float], second: Sequence[float]) -> float:
    """Two-sided, by the normal approximation with corrections for ties and continuity."""
    pairs, total = len(first) * len(second), len(first) + len(second)
    if not pairs:
        return 1.0
    ordered = sorted(second)
    wins = sum(bisect_left(ordered, each) + bisect_right(ordered, each) for each in first) / 2
    ties = sum(count**3 - count for count in Counter([*first, *second]).values())
    variance = pairs / 12 * (total + 1 - ties / (total * (total - 1)))
    if variance <= 0:
        return 1.0
    return 2 * NormalDist().cdf(-max(abs(wins - pairs / 2) - 0.5, 0) / math.sqrt(variance))
