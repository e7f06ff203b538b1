"""How much a finding matters. Rules fade in over a range, so no file sits on a cliff's edge."""

import math

LEAST_BYTES = 500_000  # from here on, a share of a file counts in full
FAINTEST = 0.01  # the least weight that is reported
_SEVERITIES = ((1.001, "critical"), (0.4, "high"), (0.15, "medium"), (0, "low"))


def grade(value: float, start: float, full: float) -> float:
    """0 up to `start`, 1 from `full`, and rising by the same step for each doubling between."""
    return min(math.log(value / start) / math.log(full / start), 1) if value > start else 0


def sizeable(size: float) -> float:
    return grade(size, LEAST_BYTES / 2, LEAST_BYTES)


def severity_of(weight: float) -> str:
    return next((name for least, name in _SEVERITIES if weight >= least), "low")
