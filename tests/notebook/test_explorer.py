import html
from base64 import b64encode
from types import SimpleNamespace

import pytest

from workbench import Parameter, Reading, Study, explore
from workbench.notebook.saving import drop_controls
from workbench.t3.studies.faults.invariants.rule import RULES


class Shop:
    """A study that notes each point that it measures, and raises what it is told to."""

    def __init__(self):
        self.measured, self.trouble = [], {}
        self.study = Study(
            name="shop",
            question="What does an order cost?",
            parameters=[Parameter("n", (1, 2)), Parameter("era", ("old", "new"), closed=True)],
            variants=[SimpleNamespace(name=name) for name in ("plain", "cached", "modern")],
            measure=self.measure,
            applies=lambda variant, params: variant.name != "modern" or params["era"] == "new",
        )

    def measure(self, point):
        if trouble := self.trouble.pop((point.variant.name, point["n"]), None):
            raise trouble
        self.measured.append((point.variant.name, point["n"]))
        yield Reading("calls", 1)
        yield Reading("lookups", point["n"], {"<the index>": point["n"]})
        if point.variant.name == "cached":
            yield Reading("hits", 1)


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def explorer(shop):
    return explore(shop.study)


def set_sizes(explorer, text):
    explorer.settings.children[0].value = text


def shows_nothing(explorer):
    shown = explorer.chart.value, explorer.causes.value, explorer.point.options, explorer.results
    return not any(shown) and "Measuring" not in explorer.status.value


def test_a_change_measures_only_new_points_and_going_back_measures_nothing(shop, explorer):
    first, chart = explorer.results, explorer.chart.value
    shop.measured.clear()
    set_sizes(explorer, "1, 2, 3,")
    assert explorer.results.distinct("n") == [1, 2, 3] and explorer.chart.value != chart
    set_sizes(explorer, "1, 2")
    assert explorer.results is first and explorer.chart.value == chart
    explorer.variants.value = ("cached",)
    assert sorted(shop.measured) == [("cached", 3), ("plain", 3)]


def test_a_slow_sweep_draws_its_smaller_sizes_first(shop, explorer, monkeypatch):
    monkeypatch.setattr("workbench.notebook.explorer._PATIENCE_SECONDS", -1)
    seen = []
    explorer.status.observe(lambda change: seen.append((change.new, len(shop.measured))), "value")
    shop.measured.clear()
    set_sizes(explorer, "9, 7, 8")
    assert [points for status, points in seen if "the larger sizes" in status] == [2]
    assert explorer.results.distinct("n") == [9, 7, 8] and len(shop.measured) == 6
    assert "Measuring" not in explorer.status.value


def test_a_study_opens_on_a_metric_with_causes_and_a_chosen_one_stays(explorer):
    assert explorer.metric.value == "lookups" and "&lt;the index&gt;" in explorer.causes.value
    explorer.metric.value = "calls"
    set_sizes(explorer, "2")
    assert explorer.metric.value == "calls" and "not split" in explorer.causes.value


@pytest.mark.parametrize(
    ("sizes", "refusal"), [("<b>", "not &#x27;&lt;b&gt;&#x27;"), (" ", "at least one value")]
)
def test_a_refused_size_is_explained_as_text_in_place_of_the_chart(explorer, sizes, refusal):
    set_sizes(explorer, sizes)
    assert refusal in explorer.status.value and shows_nothing(explorer)
    set_sizes(explorer, "1, 2")
    assert explorer.chart.value and "the index" in explorer.causes.value


def test_an_interrupted_run_says_so_and_resumes_where_it_stopped(shop, explorer):
    shop.trouble["plain", 4] = KeyboardInterrupt()
    set_sizes(explorer, "3, 4, 5")
    assert "Interrupted" in explorer.status.value and shows_nothing(explorer)
    assert explorer.again.layout.display is None
    explorer.again.click()
    assert explorer.results.distinct("n") == [3, 4, 5] and explorer.again.layout.display == "none"
    assert len(shop.measured) == len(set(shop.measured)) == 10


def test_a_point_that_failed_is_named_and_can_be_measured_again(shop, explorer):
    shop.trouble["plain", 3] = ValueError("no stock")
    set_sizes(explorer, "3")
    assert "no stock" in explorer.status.value and "plain is not drawn" in explorer.status.value
    chart = explorer.chart.value
    explorer.again.click()
    assert "plain" not in explorer.status.value and explorer.chart.value != chart


def test_a_chart_that_cannot_be_drawn_leaves_no_old_one(explorer, monkeypatch):
    monkeypatch.setattr("workbench.notebook.explorer.chart_png", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        set_sizes(explorer, "3")
    assert "ZeroDivisionError" in explorer.status.value and shows_nothing(explorer)


def test_a_selected_variant_that_is_not_drawn_says_why(explorer):
    assert "modern is not drawn: it needs other settings, such as era=new" in explorer.status.value
    explorer.settings.children[1].value = "new"
    assert "not drawn" not in explorer.status.value
    explorer.metric.value = "hits"
    assert "plain is not drawn: it has no hits" in explorer.status.value


def test_another_study_brings_its_own_controls_and_causes(explorer):
    explorer.study.value = "uptime"
    assert explorer.results.distinct("study") == ["uptime"]
    assert explorer.variants.value == ("full", "slim", "lean")
    assert "threads[].activities[]" in explorer.causes.value


def test_what_the_causes_leave_over_is_a_line_of_its_own():
    def measure(point):
        yield Reading("lookups", 200, {f"index {n}": 10 for n in range(15)})

    parameters, variants = [Parameter("n", (1,))], [SimpleNamespace(name="plain")]
    study = Study(name="s", question="?", parameters=parameters, variants=variants, measure=measure)
    *_, last_line = explore(study).causes.value.split("<tr")
    assert all(each in last_line for each in (">80<", ">40%<", "(everything else)"))


def test_a_rule_is_shown_with_what_it_says(explorer):
    assert not explorer.table.value
    explorer.study.value = "invariants"
    assert ">W1<" in explorer.table.value
    assert html.escape(RULES["W1"].statement.split("`")[0], quote=False) in explorer.table.value


def test_saving_drops_the_explorers_controls_and_no_other_widgets(explorer):
    ours, theirs = explorer._repr_mimebundle_(), explorer.again._repr_mimebundle_()
    assert ours.keys() - {"text/html"} == theirs.keys()
    drop_controls({"cells": [{}, {"outputs": [{}, {"data": ours}, {"data": theirs}]}]})
    assert ours.keys() == {"text/plain", "text/html"}
    assert "application/vnd.jupyter.widget-view+json" in theirs


def test_the_picture_to_be_saved_follows_the_chart_and_leaves_the_controls_alone(
    explorer, monkeypatch
):
    controls, pictures = [], {}

    def display(data, *, display_id, **_):
        pictures[display_id] = data["text/html"]

    monkeypatch.setattr("workbench.notebook.explorer.display", lambda d, **_: controls.append(d))
    monkeypatch.setattr("IPython.core.display_functions.display", display)
    explorer._ipython_display_()
    first = explorer.chart.value
    explorer.study.value = "invariants"
    (picture,) = pictures.values()
    assert explorer.chart.value != first and b64encode(explorer.chart.value).decode() in picture
    explorer.variants.value = ()
    assert [*pictures.values()] == [""] and len(controls) == 1


def test_a_study_of_the_real_server_asks_for_a_checkout():
    explorer = explore("server-delta")
    assert "needs a checkout" in explorer.status.value and shows_nothing(explorer)
