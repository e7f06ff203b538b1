"""What a history counts as a step or a drift, and how it ranks them."""

from dataclasses import replace

import pytest

from tests.results.handmade import results, row, series
from workbench import History
from workbench.results.row import Note


def history(*runs):
    return History([f"b{number}" for number in range(1, len(runs) + 1)], runs)


def of_values(*values):
    return history(*(results(replace(row(value), tolerance=0.1)) for value in values))


def title(found):
    return found.plot("vm_steps").get_title("left").partition(": ")[2]


def test_rises_that_each_pass_and_together_fail_are_a_drift():
    found = of_values(100, 109, 118, 128, 127)
    assert repr(found).startswith("5 runs, 1 drift and 0 steps.")
    assert "b1 to b4 DRIFT s a vm_steps, at its one point: 100 → 128" in repr(found)
    assert title(found) == "drifted from b1 to b4" and found.to_html().count("<svg") == 1


def test_a_drift_starts_at_the_last_step():
    found = of_values(100, 105, 200, 215, 230)
    assert repr(found).startswith("5 runs, 1 drift and 1 step: 1 regression")
    assert title(found) == "stepped at b3; drifted from b3 to b5"


@pytest.mark.parametrize("values", [(100, 109, 101, 108), (100, 93, 86, 80)])
def test_a_wobble_or_a_slow_fall_is_no_drift(values):
    assert repr(of_values(*values)) == "4 runs, 0 steps."


@pytest.mark.parametrize(("params", "at"), [({}, ""), ({"n": 800}, " at n=800")])
def test_a_failed_run_makes_no_step_is_not_drawn_and_is_no_base(params, at):
    def run(value):
        return results(row(value, study="record", **params))

    note = Note("failure", "record", f"The command exited with status 3{at}; it is partial.")
    crashed = replace(run(7), notes=(note,))
    found = history(run(500), crashed, run(500))
    assert repr(found).startswith("3 runs, 0 steps. Also 1 error.")
    assert list(found.plot("vm_steps").lines[0].get_ydata()) == [500, 500]
    assert title(found) == "steady; not checked at b2"
    ((index, step),) = history(run(500), crashed, run(600)).steps
    assert (index, step.amount) == (2, 100)


def test_a_title_counts_the_steps_that_it_does_not_name():
    assert title(of_values(1, 9, 1, 9, 1, 9)) == "stepped at b2, b3, b4, b5 and 1 more"


def test_a_worse_shape_is_said_and_a_large_fix_comes_before_a_small_regression():
    slow = series(lambda n: n * n)
    said = repr(
        history(
            results(*series(lambda n: n), row(144, "statements")),
            results(*slow, row(144, "statements")),
            results(*series(lambda n: n), row(146, "statements")),
        )
    )
    order = ["b2 REGRESSION", "was linear, now quadratic", "b3 IMPROVEMENT", "b3 REGRESSION"]
    assert sorted(order, key=said.index) == order
