import pytest

from workbench import sweep
from workbench.t3.workloads.transfer_v1 import CEILINGS

T3_MEASURED = {
    "total_wire_bytes": 11_500,
    "snapshot_wire_bytes": 5_600,
    "live_wire_bytes": 5_900,
    "live_decoded_bytes": 51_000,
}


@pytest.mark.slow
def test_slimmed_keeps_the_budget_near_t3s_figures_and_raw_breaks_it():
    results = sweep("transfer", generation="v1", variant=["raw", "slimmed"])
    for provider in ("codex", "claudeAgent"):
        for metric, ceiling in CEILINGS.items():
            assert results.value(metric, variant="slimmed", provider=provider) <= ceiling
        for metric, figure in T3_MEASURED.items():
            ours = results.where(provider=provider)
            assert ours.value(metric, variant="slimmed") == pytest.approx(figure, rel=0.2)
            assert ours.value(metric, variant="raw") > 10 * CEILINGS[metric]


def test_a_run_repeats_exactly_and_its_chunking_is_a_parameter():
    first, second = (
        sweep("transfer", variant="slimmed", provider="codex", burst=[1, 50]) for _ in range(2)
    )
    assert first.rows == second.rows
    assert [row.value for row in first.where(metric="live_messages").rows] == [53, 4]


def test_buffering_stores_the_same_text_in_far_fewer_events():
    results = sweep("delivery", message_bytes=400)
    assert [row.value for row in results.where(metric="events").rows] == [101, 2]
    assert [note.kind for note in results.notes] == ["agreement"]
    spilled = sweep("delivery", variant="buffered", message_bytes=[24_000, 24_008])
    assert [row.value for row in spilled.where(metric="events").rows] == [2, 3]
