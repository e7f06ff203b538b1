"""How one metric grows along one parameter, and what is behind the growth."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from workbench.results.fit import SHAPES, UNCLEAR, Fit, fit, stays_under
from workbench.results.metrics import show
from workbench.results.row import Params, Row, cause_changes, describe, is_size, largest_cause


@dataclass(frozen=True, repr=False)
class Growth:
    along: str
    rows: tuple[Row, ...]  # measured, in ascending size, alike in everything else

    @property
    def sizes(self) -> list[float]:
        return [float(row.params[self.along]) for row in self.rows]

    @property
    def values(self) -> list[float]:
        return [row.value or 0 for row in self.rows]

    @property
    def rise(self) -> float:
        return self.values[-1] - self.values[0]

    @property
    def rise_by_cause(self) -> dict[str, float]:
        return cause_changes(self.rows[-1:], self.rows[:1])

    @property
    def held(self) -> Params:
        return {name: value for name, value in self.rows[0].params.items() if name != self.along}

    @property
    def key(self) -> tuple[str, ...]:
        first = self.rows[0]
        held = describe(dict(sorted(self.held.items())))
        return first.study, first.variant, held, first.metric, self.along

    @cached_property
    def fit(self) -> Fit:
        return fit(self.sizes, self.values, self.rows[0].kind)

    @property
    def shape(self) -> str:
        """One of flat, logarithmic, linear, quadratic and unclear."""
        return self.fit.shape

    @property
    def shape_in_words(self) -> str:
        if self.shape != UNCLEAR:
            return self.shape
        values = self.values
        if values[-1] < values[0] and values == sorted(values, reverse=True):
            return "falls"
        # It must have risen, by more than a page split would explain, and then stopped.
        rose = len(values) > 2 and values[-2] > 1.25 * values[0]
        stopped = math.isclose(values[-1], max(values[:-1]), rel_tol=0.02)
        return "levels off" if rose and stopped else "no clear shape"

    def is_within(self, shape: str) -> bool:
        """Whether it grows no faster than `shape`. An unclear series is judged by its extremes."""
        if self.shape != UNCLEAR:
            return SHAPES.index(self.shape) <= SHAPES.index(shape)
        return stays_under(shape, self.sizes, self.values, self.rows[0].kind)

    @property
    def cause(self) -> tuple[str, float] | None:
        """The statement, field or allocation site that grew most, and its share of the growth."""
        if self.shape == "flat":
            return None
        return largest_cause(self.rise_by_cause, self.rise)

    @property
    def summary(self) -> str:
        first, last, along = self.rows[0], self.rows[-1], self.rows[0].label(self.along)
        start, end = show(first.value, first.unit), show(last.value, last.unit)
        small, large = show(self.sizes[0]), show(self.sizes[-1])
        if start == end and self.shape == "flat":
            return f"flat at {start}, from {small} to {large} {along}"
        span = f"{start} at {small} to {end} at {large} {along}"
        if len(self.rows) < 3:
            return f"from {span} (it takes three sizes to name a shape)"
        return f"{self.shape_in_words}, from {span}"

    def __repr__(self) -> str:
        text = f"{self.rows[0].metric} of {self.rows[0].variant}: {self.summary}."
        return text + (
            f"\n{self.cause[1]:.0%} of the growth: {self.cause[0]}" if self.cause else ""
        )


def growths(rows: Iterable[Row], along: str | None = None) -> list[Growth]:
    """Every series of two or more sizes, along one numeric parameter or along each."""
    series: defaultdict[tuple[str, ...], list[Row]] = defaultdict(list)
    for row in rows:
        for name, size in row.params.items():
            if along in (None, name) and is_size(size) and row.value is not None:
                series[Growth(name, (row,)).key].append(row)
    return [
        Growth(key[-1], tuple(sorted(members, key=lambda row: float(row.params[key[-1]]))))
        for key, members in series.items()
        if len(members) > 1
    ]


def steepest(rows: Iterable[Row]) -> list[Growth]:
    """For each variant and parameter, the series most worth reading. Timings are left out."""
    candidates: defaultdict[tuple[str, str, str], list[Growth]] = defaultdict(list)
    for growth in growths(row for row in rows if row.kind != "time"):
        candidates[growth.rows[0].study, growth.along, growth.rows[0].variant].append(growth)
    return [max(each, key=_interest) for each in candidates.values()]


def _interest(growth: Growth) -> tuple[bool, bool, float]:
    rise = (growth.values[-1] + 1) / (abs(growth.values[0]) + 1)
    return growth.shape != "flat" and rise > 1.1, growth.cause is not None, rise
