"""The findings that the README and the report lead with."""

import pytest

from workbench import sweep
from workbench.t3.studies.sql import delta_cost


@pytest.fixture(scope="module")
def deltas():
    return sweep("delta-cost", activities=[4, 30, 200], message_bytes=100, generation="v1")


@pytest.mark.parametrize(
    ("variant", "statements", "scans"), [("rescan", 20, 4), ("scoped", 14, 0), ("routed", 7, 0)]
)
def test_a_delta_runs_a_fixed_number_of_statements(deltas, variant, statements, scans):
    own = deltas.where(variant=variant, activities=[4, 200])
    for in_turn in (False, True):
        counted = own.where(metric="statements", in_turn=in_turn).rows
        assert [row.value for row in counted] == [statements + 3 * in_turn] * 2
    assert {row.value for row in own.where(metric="scans").rows} == {scans}


def test_only_rescan_works_harder_as_history_grows(deltas):
    before, after = (
        deltas.growth("vm_steps", variant=v, in_turn=True) for v in ("rescan", "routed")
    )
    assert (before.shape, after.shape) == ("linear", "flat")
    assert "projection_thread_activities" in before.cause[0]
    assert [note.kind for note in deltas.notes] == ["agreement"]


def test_answers_do_not_depend_on_how_many_deltas_it_took_to_find_a_steady_one(monkeypatch):
    point = {"variant": "routed", "activities": 4, "message_bytes": 100, "in_turn": True}
    usual = sweep("delta-cost", **point).answers
    monkeypatch.setattr(delta_cost, "_DISK_DELTAS", 8)
    assert usual and sweep("delta-cost", **point).answers == usual


def test_a_growing_message_costs_disk_and_no_vm_steps():
    sizes = [1000, 50_000, 200_000]
    grown = sweep("delta-cost", variant="routed", activities=4, in_turn=True, message_bytes=sizes)
    assert (grown.growth("wal_bytes").shape, grown.growth("vm_steps").shape) == ("linear", "flat")


@pytest.mark.slow
def test_slimming_lowers_a_snapshots_slope_and_keeps_it_linear():
    sizes = sweep("snapshot-size", turns=[1, 4, 16], generation="v1")
    raw, slimmed = (sizes.growth("json_bytes", variant=name) for name in ("raw", "slimmed"))
    assert raw.shape == slimmed.shape == "linear"
    assert raw.values[-1] > 5 * slimmed.values[-1]
    assert raw.cause[0] == "thread.activities[].payload.data.item.aggregatedOutput"
    assert any(note.kind == "difference" and "bodies" in note.text for note in sizes.notes)


@pytest.fixture(scope="module")
def retained():
    return sweep("retained-memory", threads=2, generation="v1")


def test_the_slim_model_is_near_the_published_size_per_thread(retained):
    for variant, is_open, published in [
        ("full", False, 71e6),
        ("slim", False, 0.26e6),
        ("slim", True, 4.7e6),
    ]:
        size = retained.value("json_bytes", variant=variant, open_request=is_open)
        assert size / 2 == pytest.approx(published / 60, rel=0.2)


def test_after_the_fix_only_questions_and_reverts_read_every_activity():
    results = sweep("event-cost", variant="routed", activities=[40, 200])
    assert "out of 36: 4 under routed." in results.notes[0].text
    assert "“reverted”" in results.notes[1].text
    costs = results.where(metric="rows_read")
    assert {row.params["event"] for row in costs.rows if row.value > 200} == {
        "activity: user-input.requested",
        "activity: user-input.resolved",
        "user-input-response-requested",
        "reverted",
    }


def test_wal_bytes_are_those_of_nodes_sqlite_and_leave_page_splits_out():
    held = {"variant": "routed", "in_turn": True}
    short = sweep("delta-cost", activities=[4, 40, 400], message_bytes=1000, **held)
    assert short.growth("wal_bytes").values == [21 * 4120] * 3
    long = sweep("delta-cost", activities=4, message_bytes=200_000, **held)
    assert long.value("wal_bytes") == 71 * 4120  # 118 frames where freed pages are zeroed


def test_a_page_grows_only_by_its_checkpoints():
    sizes = sweep("snapshot-size", turns=[12, 24], variant=["slimmed", "paged"], generation="v1")
    whole, paged = (sizes.growth("json_bytes", variant=name) for name in ("slimmed", "paged"))
    assert whole.values[1] > 1.8 * whole.values[0]
    assert paged.values[1] < 1.2 * paged.values[0]


def test_the_heap_is_put_down_to_the_state_that_holds_it(retained):
    pytest.importorskip("memray")
    kept = retained.where(open_request=True)
    for variant in ("full", "slim"):
        (row,) = kept.where(metric="retained_bytes", variant=variant).rows
        named = sum(size for name, size in row.causes.items() if "threads[].activities" in name)
        assert 0.5 * row.value < named <= row.value
    moved = kept.value("json_bytes", variant="slim") - kept.value("json_bytes", variant="lean")
    assert kept.value("shelved_bytes", variant="lean") >= moved > 0


def test_a_thread_that_fits_one_page_is_sent_whole_with_its_first_prompt():
    sizes = sweep("snapshot-size", turns=2, variant=["slimmed", "paged"], generation="v1")
    whole, paged = (
        row.causes["thread.messages[].text"] for row in sizes.where(metric="json_bytes").rows
    )
    assert paged == whole > 0
