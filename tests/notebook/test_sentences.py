import pytest

from workbench import Results
from workbench.notebook.sentences import (
    Sentences,
    at_largest,
    how_it_grows,
    how_they_compare,
    whether_they_agree,
)
from workbench.results.row import Note, Row


def measured(sizes, *notes):
    rows = [Row("s", "scan", {"n": n}, "rows", 10 * n, "count", causes={"Q": 9 * n}) for n in sizes]
    rows += [Row("s", "seek", {"n": n}, "rows", 2, "count") for n in sizes]
    return Results(tuple(rows), notes=notes)


@pytest.mark.parametrize(
    ("sizes", "first", "last"),
    [
        ([5], "scan: 50 at n=5.", "One size cannot show growth."),
        ([50, 5], "scan: goes from 50 at n=5 to 500 at n=50.", "Two sizes cannot tell a line"),
        (
            [1, 10, 100],
            "scan: grows linearly, from 10 at n=1 to 1,000 at n=100.",
            "seek: stays flat",
        ),
    ],
)
def test_a_shape_is_named_only_where_the_sizes_support_one(sizes, first, last):
    lines = how_it_grows(measured(sizes), "rows", "n").lines
    assert lines[1] == first and lines[-1].startswith(last)
    assert ("↳ 90% of that growth is Q" in lines) == (len(sizes) == 3)


def test_a_comparison_names_the_costlier_variant_whichever_comes_first():
    largest = at_largest(measured([100, 1]), "n")
    for pair in (("scan", "seek"), ("seek", "scan")):
        assert repr(how_they_compare(largest, "rows", *pair)).endswith(
            "500 times as much for scan."
        )


def test_what_was_not_measured_is_said_with_the_reason():
    nothing = at_largest(measured([], Note("failure", "", "scan failed.")), "n")
    for said in how_it_grows(nothing, "rows", "n"), how_they_compare(nothing, "rows", "a", "b"):
        assert said.lines == ["rows was not measured here.", "scan failed."]
    assert whether_they_agree(nothing).lines == ["No answers were compared.", "scan failed."]


def test_a_users_text_stays_text():
    said = Sentences("<b>\x1b[2J", "")
    assert repr(said) == "<b>\\x1b[2J" and "&lt;b&gt;" in said._repr_html_()
