"""What is said to grow, and in which order."""

import pytest

from tests.results.handmade import results, row, series
from workbench import InputError, compare
from workbench.results.summary import still_growing


def lines(*rows):
    return ["".join(each) for each in still_growing(rows)]


def test_growth_that_no_shape_fits_is_still_named():
    (line,) = lines(*series(lambda n: n**3, sizes=(10, 20, 40, 80)))
    assert "grows faster than linearly" in line and "SELECT scan" in line
    (line,) = lines(*series(lambda n: 10 * n, sizes=(10, 100)))
    assert "from 150 at n=10 to 1,050 at n=100" in line


def test_a_rise_is_steep_only_if_it_far_outruns_the_size():
    def said(*values):
        (line,) = lines(*(row(v, n=n) for v, n in zip(values, (10, 30, 100), strict=True)))
        return line

    assert "no clear shape at these sizes" in said(12, 80, 127)
    assert "rises steeply" in said(12, 10, 5000)


def test_what_is_flat_or_falls_is_not():
    assert not lines(*series(lambda n: 7), *series(lambda n: 1000 // n, study="other"))


def test_steep_growth_comes_first_slight_growth_last_and_each_study_before_any_second_line():
    found = lines(
        *series(lambda n: 10_000 + n, study="slight"),
        *series(lambda n: 50 * n, study="twice"),
        *series(lambda n: 40 * n, study="twice", metric="rows_read", cause="SELECT other"),
        *series(lambda n: n, study="linear"),
        *series(lambda n: n * n, study="steep"),
    )
    assert [each.partition(":")[0] for each in found] == "steep twice linear twice slight".split()
    assert "only slightly" in found[-1]


def test_a_comparison_shows_the_largest_change_of_a_metric():
    base = results(row(1, at="few"), row(1000, at="many"))
    shown = repr(compare(base, results(row(10, at="few"), row(2000, at="many"))))
    assert "1,000 → 2,000" in shown and "1 other not shown" in shown


def test_an_unknown_metric_is_answered_with_the_known_ones():
    with pytest.raises(InputError, match="unknown metric 'nope'; choose from: vm_steps"):
        results(row(1)).causes("nope")


def test_of_like_series_the_one_that_ends_highest_is_listed():
    (line,) = lines(*series(lambda n: n, by="a"), *series(lambda n: 900 + 2 * n, by="b"))
    assert line.startswith("s (by=b): vm_steps grows linearly, from 970 at n=10 to 2,950")


def test_costs_without_a_cause_do_not_hide_each_other_and_one_more_is_no_growth():
    ends = {"json_bytes": (2000, 26_000), "statements": (1, 80), "items": (1, 2)}
    found = lines(*(row(v, name, n=n + 1) for name in ends for n, v in enumerate(ends[name])))
    assert [each.split()[1] for each in found] == ["statements", "json_bytes"]
