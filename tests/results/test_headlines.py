"""A sentence says only what its rows show."""

import pytest

from workbench import Metric, Results
from workbench.results.growth import growths
from workbench.results.headlines import bars_headline, growth_headline
from workbench.results.row import Row


def test_variants_are_set_against_each_other_at_one_point_which_is_named():
    values = {("v1", "a"): 10, ("v1", "b"): 40, ("v2", "a"): 5, ("v2", "b"): 30}
    rows = [
        Row.of("s", variant, {"n": 1, "window": window}, Metric("rows"), value)
        for (variant, window), value in values.items()
    ]
    assert bars_headline(rows, "n") == "Rows at n=1 (window=b): highest 40 for v1, lowest 30 for v2"


def test_a_parameter_that_follows_from_the_variant_does_not_narrow_a_title():
    rows = [
        Row.of("s", variant, {"n": 1, "generation": generation}, Metric("rows"), value)
        for variant, generation, value in (("a", "v1", 40), ("b", "v1", 9), ("c", "v2", 3))
    ]
    assert bars_headline(rows, "n") == "Rows at n=1: highest 40 for a (v1), lowest 3 for c (v2)"


@pytest.mark.parametrize(
    ("values", "title"),
    [
        ((10, 90, 10), "from 10 at n=1 to 10 at n=4, with a peak of 90 at n=2"),
        ((100, 200, 190), "from 100 at n=1 to 190 at n=4"),
        ((105, 119, 120), "flat, from 105 at n=1 to 120 at n=4, which is within its tolerance"),
    ],
)
def test_a_title_says_what_its_two_ends_would_hide(values, title):
    pages = Metric("pages", tolerance=0.15)
    rows = [Row.of("s", "v", {"n": 2**n}, pages, value) for n, value in enumerate(values)]
    assert growth_headline(growths(rows)) == f"Pages: {title}"


def test_a_rise_within_its_tolerance_is_no_growth():
    def said(tolerance):
        pages = Metric("pages", tolerance=tolerance)
        points = {1: 37, 2: 37, 4: 40}
        rows = (Row.of("s", "v", {"n": n}, pages, at, {"INSERT": at}) for n, at in points.items())
        return repr(Results(tuple(rows)))

    assert "of the growth" in said(0)
    assert "v is flat in n" in said(0.15) and "of the growth" not in said(0.15)
