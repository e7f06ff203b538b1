"""The report says only what its results bear out, and says it next to the chart."""

import html
import re
from dataclasses import replace

import pytest

from tests.results.handmade import results, row, series
from workbench import Study
from workbench.experiment.catalog import find_study, studies
from workbench.experiment.study import View
from workbench.reports.report import report_html
from workbench.reports.sentences import finding


def words(page):
    shown = re.sub(r"<(svg|style)\b.*?</\1>|<[^>]+>", " ", page, flags=re.DOTALL)
    return " ".join(html.unescape(shown).split())


def of_t3(rows, **params):
    return [replace(each, subject="t3", params=each.params | params) for each in rows]


def deltas(*variants, **params):
    costs = {"rescan": 15, "routed": 0, "lean": 0, "mine": 1}
    return [
        row(100 + costs[name] * n, variant=name, study="delta-cost", activities=n, **params)
        for name in variants
        for n in (4, 40, 400)
    ]


def delta_page(*variants, **environment):
    rows = of_t3(deltas(*variants), generation="v1")
    return words(report_html(results(*rows, **environment), [find_study("delta-cost")]))


def test_a_sentence_is_filled_at_the_largest_size_or_else_left_out():
    view = View(["vm_steps"], "activities", "", {}, ["{vm_steps[rescan]} at {activities}.", "{x}"])
    assert finding(of_t3(deltas("rescan")), view) == "6,100 at 400."
    assert finding(of_t3(deltas("routed")), view) == (
        "SQLite VM steps at 400 activities: 100 for routed."
    )


def test_a_variant_of_ones_own_gets_its_figure_and_no_role():
    page = delta_page("rescan", "routed", "mine")
    assert "took SQLite 6,100 steps before T3's fix, and takes 100 after it." in page
    assert "at 400 activities: 500 for mine." in page and "mine (" not in page
    assert "rescan (T3 before its fix)" in page and "routed (T3 after its fix)" in page


def test_a_headline_needs_all_three_designs_and_gives_way_to_ones_own_file():
    answer = "T3 before 6,100 rescan T3 after 100 routed ours 100 lean"
    assert answer in delta_page("rescan", "routed", "lean")
    assert "T3 after 100" not in delta_page("rescan", "routed")
    own = delta_page("rescan", "routed", "lean", source="state.sqlite")
    assert answer not in own and "were written by T3's v1" in own
    assert "the designs called routed , paged and slim" in own  # as code, and not its tags


def test_a_checkouts_design_is_named_only_if_it_was_seen():
    rows = [
        row(cost, "rows_read", study="server-delta", variant=name, activities=n)
        for name, cost in (("old", 2000), ("new", 17))
        for n in (4, 400)
    ]
    predicted = of_t3(rows[:1], design="rescan")
    measured = replace(results(*of_t3(rows)), predictions=tuple(predicted))
    page = words(report_html(measured, [find_study("server-delta")]))
    assert "“old” runs v1 without the streaming fix" in page and "“new” runs" not in page
    assert page.index("2,000 for “old” and 17 for “new”") < page.index("Before and after")


@pytest.mark.parametrize(("part", "is_named"), [(0.03, False), (0.6, True)])
def test_a_small_part_of_the_growth_is_no_cause(part, is_named):
    rows = [replace(e, causes={"SELECT scan": part * e.value}) for e in series(lambda n: 9 * n)]
    study = Study(name="s", question="?", parameters=(), variants=(), measure=list)
    assert ("SELECT scan" in report_html(results(*rows), [study])) == is_named
    assert ("SELECT scan" in repr(results(*rows))) == is_named


@pytest.mark.slow
def test_every_sentence_of_every_study_can_be_said(baseline):
    """A misspelt name would silence it. The baseline has no heap sizes."""
    page = words(report_html(baseline, studies()))
    views = (view for study in studies() if not study.is_live for view in study.views)
    written = [each for view in views for each in view.finding if "peak_bytes" not in each]
    patterns = (".+?".join(map(re.escape, re.split(r"\{.*?\}", each))) for each in written)
    assert len(written) > 20 and [each for each in patterns if not re.search(each, page)] == []
