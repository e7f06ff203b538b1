"""Which of four shapes a cost follows, if any does."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Literal, get_args

from workbench.results.metrics import Kind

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


def stays_under(shape: str, sizes: Sequence[float], values: Sequence[float], kind: Kind) -> bool:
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
    import numpy as np

    floor = min(abs(value) for value in values if value)
    weights = np.array([1 / max(abs(value), floor) for value in values])
    design = np.array([[1.0, *(term(size) for term in terms)] for size in sizes]) * weights[:, None]
    target = np.array(values) * weights
    norms = np.linalg.norm(design, axis=0)
    solution = np.linalg.lstsq(design / norms, target, rcond=None)[0] / norms
    constant, *factors = map(float, solution)

    def curve(size: float) -> float:
        return constant + sum(f * term(size) for f, term in zip(factors, terms, strict=True))

    return curve, float(np.abs(design @ solution - target).max()), factors[-1]
