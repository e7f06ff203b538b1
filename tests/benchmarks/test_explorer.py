"""From a change of one control to the new chart, in an explorer that is already open."""

import gzip
from statistics import median

import pytest

from tests.benchmarks.test_v1 import T3_DATABASE
from workbench import explore

CHANGES = {
    "metric": ("metric", "wal_bytes"),
    "variants": ("variants", ("rescan", "routed")),
    "one more size": ("activities", "4, 200, 500, 1000"),
    "every point": ("message_bytes", "25000"),
    "study": ("study", "snapshot-size"),
}
CASES = [(change, "last") for change in CHANGES] + [("every point", "first"), ("study", "first")]


def interrupt(change):
    if change.new:
        raise KeyboardInterrupt


@pytest.mark.parametrize(("change", "chart"), CASES)
def test_a_change_in_the_explorer(benchmark, beside, read_floor, tmp_path, change, chart):
    if not T3_DATABASE.exists():
        pytest.skip("T3's reference database is absent")
    (path := tmp_path / "t3.sqlite").write_bytes(gzip.decompress(T3_DATABASE.read_bytes()))
    (name, value), floors = CHANGES[change], []

    def prepare():
        explorer = explore("delta-cost")
        if chart == "first":
            explorer.chart.observe(interrupt, "value")
        floors.append(read_floor(path, 3))
        return (explorer, explorer.chart.value), {}

    def work(explorer, old_chart):
        controls = explorer.study, explorer.variants, explorer.metric, *explorer.settings.children
        next(each for each in controls if each.description == name).value = value
        if chart == "first":
            assert "Interrupted" in explorer.status.value
        else:
            assert explorer.chart.value not in (b"", old_chart)

    benchmark.pedantic(work, setup=prepare, rounds=3)
    beside(median(floors), "read_floors", 15)
