from dataclasses import replace

import matplotlib
import pytest
from matplotlib import pyplot

from tests.results.handmade import results, row, series
from workbench import Study
from workbench.experiment.catalog import studies
from workbench.reports.report import report_html
from workbench.results.presentation import looks_of
from workbench.t3.reporting.presentation import LOOKS

HOSTILE = "<script>$\\frac$\x1b[2J"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_the_title_states_the_finding_and_the_theme_does_not_leak():
    before = dict(matplotlib.rcParams)
    ax = results(*series(lambda n: 6 * n), *series(lambda n: 0, variant="b")).plot("vm_steps")
    assert "linear for a; flat for b" in ax.get_title("left").replace("\n", " ")
    assert ax.get_xscale() == "log"
    assert dict(matplotlib.rcParams) == before


def test_zero_stays_visible_beside_a_log_axis():
    rows = [row(value, n=n) for n, value in [(1, 0), (30, 10), (900, 9000)]]
    ax = results(*rows).plot("vm_steps")
    assert (ax.get_yscale(), ax.get_ylim()[0]) == ("symlog", 0)


def test_a_size_too_near_the_next_has_no_tick():
    ax = results(*(row(n, n=n) for n in (1, 30, 950, 1000))).plot("vm_steps")
    assert list(ax.get_xticks()) == [1, 30, 1000]


def test_too_many_lines_become_bars_at_the_largest_size():
    rows = [row(n * k, n=n, kind=f"k{k}") for k in range(20) for n in (1, 10)]
    ax = results(*rows).plot("vm_steps")
    assert [bar.get_width() for bar in ax.patches[:2]] == [190, 180]


def test_bars_start_at_zero():
    ax = results(row(900, kind="x"), row(990, kind="y")).plot("vm_steps")
    assert ax.get_xlim()[0] == 0


def test_the_costliest_are_those_with_the_longest_bars_and_each_bar_is_named():
    rows = [row(15_000 + k, variant="slow", kind=f"k{k}") for k in range(12)]
    rows += [row(1, variant="fast", kind=f"k{k}") for k in range(12)]
    rows += [row(595, variant=name, kind="steady") for name in ("slow", "fast")]
    ax = results(*rows).plot("vm_steps")
    texts = [each.get_text() for each in ax.texts]
    assert texts[:3] == ["k11", "15,011", "1"] and "steady" not in texts
    assert [each.get_text() for each in ax.get_yticklabels()] == ["slow", "fast"] * 10
    assert ax.get_xlabel().endswith("the 10 costliest of 13")


def test_no_two_variants_of_a_chart_look_alike():
    own = [row(1, variant=f"mine-{n}") for n in range(30)]
    assert len(set(looks_of(own).values())) == 30
    for study in studies():
        rows = [replace(row(1, variant=each.name), subject="t3") for each in study.variants]
        assert looks_of(rows) == {each.variant: LOOKS[each.variant] for each in rows}


def test_names_stay_text_in_every_view():
    hostile = results(*series(lambda n: n, variant=HOSTILE, cause=HOSTILE), source=HOSTILE)
    study = Study(name="s", question=HOSTILE, parameters=(), variants=(), measure=list)
    hostile.plot("vm_steps").figure.canvas.draw()
    for page in (report_html(hostile, [study]), hostile._repr_html_()):
        assert "<script>" not in page and "&lt;script&gt;" in page
    assert "\x1b" not in repr(hostile)
