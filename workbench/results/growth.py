"""How a metric grows along a parameter: which shape it follows, and what is behind that."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise
from typing import Literal, get_args

from workbench.base.text import show
from workbench.display.blocks import Block, Paragraph
from workbench.display.displayed import Displayed
from workbench.display.text import Name
from workbench.results.metrics import Kind
from workbench.results.presentation import is_plural, label_of
from workbench.results.row import Params, Row, cause_changes, describe, is_size, largest_cause

Shape = Literal["flat", "logarithmic", "linear", "quadratic"]  # from best to worst
SHAPES: tuple[str, ...] = get_args(Shape)
UNCLEAR = "unclear"

# A series is flat if it stays within this share of its smallest value,
_FLAT_WITHIN: dict[Kind, float] = {"exact": 0.02, "heap": 0.1, "time": 0.5}
# and a curve fits if it comes this close to every point,
_FIT_WITHIN: dict[Kind, float] = {"exact": 0.1, "heap": 0.1, "time": 0.25}
# misses none by more than this share of the whole rise, and does this much better than any other.
_MISS_OF_RISE, _MARGIN = 0.1, 2
# In a rise of less than this share, a page or two of noise bends a line either way.
_RISE_OF_A_CURVE = 0.25
# Growth is slight if ten times the size adds less than this share.
_SLIGHT = 0.1

_VERBS = {
    "flat": "stays flat",
    "logarithmic": "grows logarithmically",
    "linear": "grows linearly",
    "quadratic": "grows quadratically",
    "linear but slight": "grows only slightly",
    "faster than linear": "grows faster than linearly",
    "steep": "rises steeply, with no clear shape",
    "falls": "falls",
    "levels off": "rises and then levels off",
    "no clear shape": "has no clear shape at these sizes",
}

_Term = Callable[[float], float]
_TERMS: dict[str, _Term] = {
    "logarithmic": math.log1p,
    "linear": float,
    "quadratic": lambda x: x * x,
}


@dataclass(frozen=True)
class Fit:
    shape: str
    curve: Callable[[float], float] | None = None


def fit(sizes: Sequence[float], values: Sequence[float], kind: Kind = "exact") -> Fit:
    """Sizes ascend. Fewer than three cannot tell a line from a curve, or a plateau from a step."""
    if len(sizes) < 3 or sizes[0] < 0:
        return Fit(UNCLEAR)
    if max(values) - min(values) <= _FLAT_WITHIN[kind] * abs(min(values)):
        return Fit("flat", lambda _: sum(values) / len(values))
    rise = values[-1] - values[0]
    if rise <= 0:
        return Fit(UNCLEAR)

    def close(curve: _Term, error: float) -> bool:
        misses = (abs(curve(size) - value) for size, value in zip(sizes, values, strict=True))
        return (
            error <= _FIT_WITHIN[kind]
            and max(misses) <= max(_MISS_OF_RISE, error) * rise
            and _steps_that_follow(curve, sizes, values) >= 2
        )

    fits = {shape: _least_squares(sizes, values, term) for shape, term in _TERMS.items()}
    best, second, _ = sorted(fits, key=lambda shape: fits[shape][1])
    curve, error, _ = fits[best]
    if best != "linear" and rise < _RISE_OF_A_CURVE * values[0]:
        return Fit(UNCLEAR)
    if close(curve, error) and error * _MARGIN <= fits[second][1]:
        return Fit(best, curve)
    if len(sizes) > 3:
        # Real quadratic costs have a linear part too, which takes a fourth point to separate.
        curve, error, square = _least_squares(sizes, values, float, _TERMS["quadratic"])
        if close(curve, error) and square * sizes[-1] ** 2 >= rise / 2:
            return Fit("quadratic", curve)
    return Fit(UNCLEAR)


def _steps_that_follow(curve: _Term, sizes: Sequence[float], values: Sequence[float]) -> int:
    """One step, such as a page split, fits any curve that bends enough. A shape takes two."""
    predicted = (curve(large) - curve(small) for small, large in pairwise(sizes))
    seen = (later - earlier for earlier, later in pairwise(values))
    return sum(
        0 < step / _MARGIN <= actual <= step * _MARGIN
        for step, actual in zip(predicted, seen, strict=True)
    )


def _stays_under(shape: str, sizes: Sequence[float], values: Sequence[float], kind: Kind) -> bool:
    """Whether no value passes what the shape would make of an earlier one."""
    term = _TERMS.get(shape, lambda _: 1)
    points = [(term(max(size, 1)), value) for size, value in zip(sizes, values, strict=True)]
    return all(
        later <= earlier * large / small * (1 + max(_FIT_WITHIN[kind], _FLAT_WITHIN[kind]))
        for (small, earlier), (large, later) in combinations(points, 2)
    )


def _least_squares(
    sizes: Sequence[float], values: Sequence[float], *terms: _Term
) -> tuple[_Term, float, float]:
    """A constant plus the terms: the curve, its worst relative error, and the last coefficient.

    Errors are relative because sweeps are geometric, and the largest point would drown the rest.
    """
    floor = min(abs(value) for value in values if value)
    weights = [1 / max(abs(value), floor) for value in values]
    columns = [[term(x) * w for x, w in zip(sizes, weights, strict=True)] for term in terms]
    target = [value * weight for value, weight in zip(values, weights, strict=True)]
    (constant, *factors), misses = _solved([weights, *columns], target)

    def curve(size: float) -> float:
        return constant + sum(f * term(size) for f, term in zip(factors, terms, strict=True))

    return curve, max(map(abs, misses)), factors[-1]


def _solved(columns: list[list[float]], target: list[float]) -> tuple[list[float], list[float]]:
    """The factors that bring the columns closest to the target, and what they leave of it.

    By Gram-Schmidt, since a gate must run without NumPy.
    """
    if not columns:
        return [], target
    norm = math.hypot(*columns[0]) or math.inf
    unit = [each / norm for each in columns[0]]

    def split(vector: list[float]) -> tuple[float, list[float]]:
        along = sum(u * v for u, v in zip(unit, vector, strict=True))
        return along, [v - along * u for u, v in zip(unit, vector, strict=True)]

    (wanted, rest), others = split(target), [split(column) for column in columns[1:]]
    factors, misses = _solved([across for _, across in others], rest)
    given = sum(factor * along for factor, (along, _) in zip(factors, others, strict=True))
    return [(wanted - given) / norm, *factors], misses


@dataclass(frozen=True, repr=False)
class Growth(Displayed):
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
    def factor(self) -> float:
        """The last value as a multiple of the first, which may be zero."""
        return self.values[-1] / (abs(self.values[0]) or 1)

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
        found = self._closest_fit
        # The slack may be all that bends it.
        is_doubtful = found.shape not in ("flat", "linear") and self.rise <= self.rows[0].slack
        return Fit(UNCLEAR) if is_doubtful else found

    @cached_property
    def _closest_fit(self) -> Fit:
        return fit(self.sizes, self.values, self.rows[0].kind)

    @property
    def shape(self) -> str:
        """One of flat, logarithmic, linear, quadratic and unclear."""
        return self.fit.shape

    @property
    def shape_in_words(self) -> str:
        values, sizes, kind = self.values, self.sizes, self.rows[0].kind
        if len(values) > 2 and self.is_noise:
            return "flat"
        widening = sizes[-1] / sizes[0] if sizes[0] > 0 else max(sizes[-1], 1)
        # Most of a heap is there from the start, so a leak would look slight beside it.
        if self.shape == "linear" and kind != "heap" and values[0] > 0:
            is_slight = self.factor < (1 + _SLIGHT) ** math.log10(widening)
            return "linear but slight" if is_slight else "linear"
        if self.shape != UNCLEAR:
            return self.shape
        if values[-1] < values[0] and values == sorted(values, reverse=True):
            return "falls"
        # It must have risen, by more than a page split would explain, and then stopped.
        rose = len(values) > 2 and values[-2] > 1.25 * values[0]
        stopped = math.isclose(values[-1], max(values[:-1]), rel_tol=0.02)
        if rose and stopped:
            return "levels off"
        if len(values) < 3 or values[-1] < max(values) or self.factor < 2:
            return "no clear shape"
        keeps_rising = values[0] > 0 and all(a < b for a, b in pairwise(values))
        if keeps_rising and not _stays_under("linear", sizes[-2:], values[-2:], kind):
            return "faster than linear"
        return "steep" if self.factor >= 2 * widening else "no clear shape"

    def is_within(self, shape: str) -> bool:
        """Whether it grows no faster than `shape`. An unclear series is judged by its extremes."""
        if (own := self._closest_fit.shape) != UNCLEAR:
            return SHAPES.index(own) <= SHAPES.index(shape)
        return _stays_under(shape, self.sizes, self.values, self.rows[0].kind)

    @property
    def cause(self) -> tuple[str, float] | None:
        """The statement, field or allocation site that grew most, and its share of the growth."""
        if self.shape == "flat" or self.is_noise:
            return None
        return largest_cause(self.rise_by_cause, self.rise)

    @property
    def is_noise(self) -> bool:
        """Whether its values differ by no more than like runs may."""
        least = min(self.rows, key=lambda row: abs(row.value or 0))
        allowed = least.tolerance * abs(least.value or 0) + least.slack
        return 0 < max(self.values) - min(self.values) <= allowed

    @property
    def peak(self) -> Row | None:
        """A point that stands clearly above both ends, which alone would hide it."""
        top, end = max(self.values), max(self.values[0], self.values[-1])
        row = self.rows[self.values.index(top)]
        share = max(row.tolerance, _FIT_WITHIN[row.kind], _FLAT_WITHIN[row.kind])
        return row if top - end > share * abs(end) + row.slack and not self.is_noise else None

    @property
    def span(self) -> str:
        """Such as "from 10 at 1 to 1,000 at 100 turns"."""
        (start, end), first, last = self._ends, self.rows[0].shown, self.rows[-1].shown
        text = f"from {first} at {start} to {last} at {end}"
        if peak := self.peak:
            return f"{text}, with a peak of {peak.shown} at {self._at(peak)}"
        return f"{text}, which is within its tolerance" if self.is_noise and first != last else text

    @property
    def _ends(self) -> tuple[str, str]:
        has_noun = is_plural(label_of(self.rows[0], self.along))
        return show(self.sizes[0]) if has_noun else self._at(self.rows[0]), self._at(self.rows[-1])

    def _at(self, row: Row) -> str:
        noun, size = label_of(row, self.along), show(float(row.params[self.along]))
        return f"{size} {noun}" if is_plural(noun) else f"{self.along}={size}"

    @property
    def summary(self) -> str:
        first, last = self.rows[0], self.rows[-1]
        if first.shown == last.shown and self.shape == "flat":
            return f"flat at {first.shown}, from {' to '.join(self._ends)}"
        if len(self.rows) < 3:
            return f"{self.span} (it takes three sizes to name a shape)"
        if self.is_noise and self._closest_fit.shape not in ("flat", UNCLEAR):
            # A gate still judges it, so "flat" would contradict the verdict.
            return f"{'rising' if self.shape == UNCLEAR else self.shape}, {self.span}"
        return f"{self.shape_in_words}, {self.span}"

    @property
    def predicate(self) -> str:
        """The summary as the rest of a sentence, such as "grows linearly, from …"."""
        verb = "goes" if len(self.rows) < 3 else f"{_VERBS[self.shape_in_words]},"
        return f"{verb} {self.span}"

    @property
    def headline(self) -> str:
        return f"{self.rows[0].metric} of {self.rows[0].variant}: {self.summary}."

    @property
    def blame(self) -> tuple[str, ...]:
        if not self.cause:
            return ()
        name, share = self.cause
        return f"{share:.0%} of the growth{self.rows[0].lead_to(name)}: ", Name(name)

    def blocks(self) -> list[Block]:
        return [Paragraph(self.headline, self.blame)]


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


def _interest(growth: Growth) -> tuple[bool, bool, bool, float]:
    rise = (growth.values[-1] + 1) / (abs(growth.values[0]) + 1)
    grows = growth.shape != "flat" and rise > 1.1 and not growth.is_noise
    return grows, not growth.is_noise, growth.cause is not None, rise
