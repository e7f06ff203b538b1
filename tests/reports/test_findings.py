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
from workbench.results.headlines import bars_headline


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
    assert finding(of_t3(deltas("routed")), view) == ("SQLite VM steps at 400 activities: 100.")


def test_a_variant_of_ones_own_gets_its_figure_and_no_role():
    page = delta_page("rescan", "routed", "mine")
    assert "took SQLite 6,100 steps before T3's fix, and takes 100 after it." in page
    assert "at 400 activities: 500 for “mine”." in page and "mine (" not in page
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
    assert page.index("From “old” to “new”: passed") < page.index(
        "2,000 for “old” and 17 for “new”"
    )


def test_the_memory_headline_is_the_heap_and_says_so_if_it_has_only_json():
    def page(*metrics):
        sizes = {"retained_bytes": (110, 20, 1), "json_bytes": (73, 5, 1)}
        rows = [
            row(size * 10**6, metric, study="retained-memory", variant=name, threads=60)
            for metric in metrics
            for name, size in zip(("full", "slim", "lean"), sizes[metric], strict=True)
        ]
        rows = of_t3(rows, open_request=True)
        return words(report_html(results(*rows), [find_study("retained-memory")]))

    both = page("retained_bytes", "json_bytes")
    assert "T3 before 110 MB full T3 after 20 MB" in both and "JSON: here 73 MB and 5 MB" in both
    assert "These results have no heap sizes. T3 before 73 MB" in page("json_bytes")


@pytest.mark.parametrize(("after", "is_noise"), [(114, True), (60, False)])
def test_noise_is_no_gain(after, is_noise):
    rows = [replace(row(n, variant=f"v{n}", n=1), tolerance=0.1) for n in (118, after)]
    said = finding(rows, View(["vm_steps"], "n", "", {}, ["{vm_steps}"]))
    assert said == ("114 to 118" if is_noise else "118 for “v118” and 60 for “v60”")
    assert ("too close to tell apart" in bars_headline(rows, "n")) == is_noise


def test_a_view_holds_a_parameter_that_cannot_be_set():
    point = {"study": "server-sidebar", "threads": 10}
    sizes = {"open": 73_000, "delta": 200, "burst": 44_000}
    rows = [row(size, "json_bytes", window=name, **point) for name, size in sizes.items()]
    rows.append(row(999, "rows_read", window="burst", **point))
    page = words(report_html(results(*of_t3(rows)), [find_study("server-sidebar")]))
    assert "A sidebar of 10 threads takes 73 kB." in page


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
    heap = re.compile("peak_bytes|retained_bytes")
    views = (view for study in studies() if not study.is_live for view in study.views)
    written = [each for view in views for each in view.finding if not heap.search(each)]
    patterns = (".+?".join(map(re.escape, re.split(r"\{.*?\}", each))) for each in written)
    assert len(written) > 20 and [each for each in patterns if not re.search(each, page)] == []
