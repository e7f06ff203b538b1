import pytest

from workbench import explore


@pytest.fixture(scope="module")
def explorer():
    return explore("uptime")


def test_a_control_changes_the_sweep_and_going_back_measures_nothing(explorer):
    (threads,), first, chart = explorer.settings.children, explorer.results, explorer.chart.value
    before, threads.value = threads.value, "5, 10"
    assert explorer.results.distinct("threads") == [5, 10] and explorer.chart.value != chart
    threads.value = before
    assert explorer.results is first and explorer.chart.value == chart


def test_a_point_opens_to_its_causes(explorer):
    assert "threads[].activities[]" in explorer.causes.value
    explorer.metric.value = "decision_statements"
    assert explorer.point.value.startswith("lean") and "SELECT" in explorer.causes.value


def test_a_bad_size_is_explained_as_text_and_the_controls_still_work(explorer):
    explorer.settings.children[0].value = "<b>"
    assert "whole number" in explorer.status.value and "&lt;b&gt;" in explorer.status.value
    explorer.study.value = "streamed-answer"
    assert explorer.results.distinct("study") == ["streamed-answer"]
    assert explorer.variants.value == ("bounded", "lean")
