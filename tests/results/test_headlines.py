"""A sentence says only what its rows show."""

from workbench import Metric, Results
from workbench.results.headlines import bars_headline
from workbench.results.row import Row


def test_variants_are_set_against_each_other_at_one_point_which_is_named():
    values = {("v1", "a"): 10, ("v1", "b"): 40, ("v2", "a"): 5, ("v2", "b"): 30}
    rows = [
        Row.of("s", variant, {"n": 1, "window": window}, Metric("rows"), value)
        for (variant, window), value in values.items()
    ]
    assert bars_headline(rows, "n") == "Rows at n=1 (window=b): 40 for v1, down to 30 for v2"


def test_a_rise_within_its_tolerance_is_no_growth():
    def said(tolerance):
        pages = Metric("pages", tolerance=tolerance)
        points = {1: 37, 2: 37, 4: 40}
        rows = (Row.of("s", "v", {"n": n}, pages, at, {"INSERT": at}) for n, at in points.items())
        return repr(Results(tuple(rows)))

    assert "of the growth" in said(0)
    assert "v is flat in n" in said(0.15) and "of the growth" not in said(0.15)
