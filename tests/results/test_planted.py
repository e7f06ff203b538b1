from functools import cache

import pytest

from tests.results.planted import GOOD, PLANTED, measure
from workbench import compare

baseline = cache(measure)


@pytest.mark.parametrize("planted", PLANTED.values(), ids=PLANTED)
def test_a_planted_regression_is_caught_with_its_cause_first(planted):
    if planted.study == "retained-memory":
        pytest.importorskip("memray")
    verdict = compare(baseline(planted.study), measure(planted.study, planted.variant))
    assert verdict.failures[0].causes[0][0].startswith(planted.cause), verdict


@pytest.mark.parametrize("study", GOOD)
def test_unchanged_code_raises_no_alarm(study):
    assert compare(baseline(study), measure(study))
