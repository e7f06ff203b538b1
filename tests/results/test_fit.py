import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.results.growth import Growth, fit
from workbench.results.row import Row

SIZES = [10, 100, 1000, 10_000]
CURVES = {"logarithmic": math.log, "linear": float, "quadratic": lambda n: n * n}


@pytest.mark.parametrize("shape", CURVES)
@given(st.integers(0, 50), st.integers(5, 500))
def test_a_shape_is_found_whatever_its_constants(shape, constant, factor):
    assert fit(SIZES, [constant + factor * CURVES[shape](n) for n in SIZES]).shape == shape


def test_a_quadratic_may_have_a_linear_part():
    assert fit(SIZES, [500 * n + n * n for n in SIZES]).shape == "quadratic"


@pytest.mark.parametrize(
    "values", [[5, 5, 90, 90], [9, 7, 5, 3], [5, 900, 20, 400], [n**1.5 for n in SIZES]]
)
def test_steps_falls_and_other_powers_are_unclear(values):
    assert fit(SIZES, values).shape == "unclear"


def test_two_points_prove_nothing():
    assert fit([1, 2], [5, 5]).shape == "unclear"


def test_noise_that_is_flat_for_a_timing_is_not_flat_for_a_count():
    wobble = [100, 120, 95, 115]
    assert (fit(SIZES, wobble, "time").shape, fit(SIZES, wobble).shape) == ("flat", "unclear")


@pytest.mark.parametrize(
    "values", [[86.5, 86.5, 98.9], [86.5, 98.9, 98.9], [86.5, 87, 98.9], [40, 40, 400], [9, 12, 12]]
)
def test_one_step_is_no_shape(values):
    assert fit([4, 40, 400], values).shape == "unclear"


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([857, 200, 57.7], "falls"),
        ([857, 57.7, 57.7], "falls"),
        ([10, 40, 90, 90], "levels off"),
        ([10, 900, 20, 20], "no clear shape"),
        ([86.5, 98.9, 98.9], "no clear shape"),
        ([86.5, 98.9, 86.5], "no clear shape"),
    ],
)
def test_only_a_series_that_rose_and_stopped_levels_off(values, words):
    rows = [
        Row("s", "v", {"n": n}, "m", value, "count")
        for n, value in zip(SIZES, values, strict=False)
    ]
    assert Growth("n", tuple(rows)).shape_in_words == words


def test_a_rise_within_its_slack_names_no_curve_and_meets_the_same_budgets():
    def frames(slack, *values):
        points = zip((50, 100, 200), values, strict=True)
        rows = (Row("s", "v", {"n": n}, "m", value, "count", slack=slack) for n, value in points)
        return Growth("n", tuple(rows))

    assert [frames(slack, 12, 16, 20).shape for slack in (0, 16)] == ["logarithmic", "unclear"]
    assert frames(16, 12, 14, 18).shape == "linear"
    doubtful = frames(16, 12, 16, 20)
    assert doubtful.is_within("logarithmic") and not doubtful.is_within("flat")
    assert (
        doubtful.summary == "rising, from 12 at n=50 to 20 at n=200, which is within its tolerance"
    )
