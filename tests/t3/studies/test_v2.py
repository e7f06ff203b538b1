import json

import pytest

from tests.support import write_log
from workbench import open_source, sweep, workload
from workbench.t3.files.replay import private_copy
from workbench.t3.measuring.metered import linked
from workbench.t3.pipeline.mixed_service import service_over
from workbench.t3.workloads.fixtures_v2 import CEILINGS
from workbench.t3.workloads.scribe import numbered

PUBLISHED = [
    ("raw", "snapshot", "object_bytes", 10_375_079),
    ("raw", "snapshot", "rpc_bytes", 10_375_121),
    ("windowed", "snapshot", "rpc_bytes", 1_038_647),
    ("windowed", "snapshot", "rows", 60),
    ("bounded", "snapshot", "rpc_bytes", 67_412),
    ("bounded", "snapshot", "rows", 75),
    ("raw", "event", "rpc_bytes", 8790),
    ("bounded", "event", "rpc_bytes", 586),
    ("raw", "fetch, then send", "object_bytes", 10_371_678),
    ("raw", "fetch, then send", "rpc_bytes", 10_372_184),
]


def test_the_published_fixtures_weigh_exactly_what_t3_reports():
    results = sweep("v2-wire", variant=["raw", "windowed", "bounded"])
    for variant, frame, metric, value in PUBLISHED:
        assert results.value(metric, variant=variant, frame=frame) == value
    assert results.value("rpc_bytes", variant="bounded", frame="send with intent") <= 1024


def test_the_transfer_fixture_keeps_its_ceilings_and_a_reconnect_decodes_nothing():
    results = sweep("transfer", generation="v2", provider="codex", variant=["stripped", "bounded"])
    for row in results.rows:
        assert row.value <= CEILINGS.get(row.metric, row.value)
    bounded = results.where(variant="bounded")
    assert (bounded.value("reconnect_snapshots"), bounded.value("reconnect_decoded_events")) == (
        1,
        0,
    )


def test_a_streamed_update_is_18_statements_in_3_commits_whatever_the_history():
    results = sweep(
        "delta-cost", generation="v2", activities=[4, 30, 200], message_bytes=99, in_turn=True
    )
    assert [results.growth(metric).values for metric in ("statements", "commits")] == [
        [18] * 3,
        [3] * 3,
    ]
    assert results.growth("vm_steps").shape == "flat"


@pytest.mark.slow
def test_only_a_window_caps_a_snapshot_however_it_forks():
    sizes = sweep(
        "snapshot-size", generation="v2", variant=["stripped", "bounded"], turns=[12, 24], forks=2
    )
    stripped, bounded = (
        sizes.growth("json_bytes", variant=name).values for name in ("stripped", "bounded")
    )
    assert stripped[1] > 1.8 * stripped[0] and bounded[1] < 1.4 * bounded[0]


@pytest.mark.slow
def test_an_idle_hour_ignores_the_archive_and_an_outage_goes_quiet():
    results = sweep("background", archived_threads=[2, 8], scenario="outage")
    ours, naive = (results.growth("rows_read", variant=name).values for name in ("t3", "naive"))
    assert ours[0] == ours[1] and naive[0] < naive[1]
    assert results.value("relay_requests", variant="t3", archived_threads=2) == 6


@pytest.fixture
def mixed_log(tmp_path, small_events):
    small = {"activities_per_turn": 6, "activity_payload_bytes": 300, "fork_share": 0.5}
    newer = list(workload(threads=1, turns=3, seed=1, **small).events("v2"))[1:]
    return write_log(tmp_path / "mixed.jsonl", numbered([*small_events, *newer]))


def test_each_thread_of_a_mixed_log_is_read_by_its_own_generation(cli, mixed_log, small_events):
    cli("replay", mixed_log, "--into", "mixed.sqlite")
    for source in (mixed_log, "mixed.sqlite"):
        newest = json.loads(cli("snapshot", source, "--shell").out)["threads"][-1]["id"]
        assert "historyCursor" in json.loads(cli("snapshot", source, "--thread", newest).out)
        legacy = small_events[-1].aggregate_id
        assert json.loads(cli("snapshot", source, "--thread", legacy).out)["thread"]["id"] == legacy
        assert (
            "generation"
            in cli("snapshot", source, "--thread", legacy, "--variant", "bounded").refusal()
        )


def test_a_mixed_log_is_served_by_both_generations(mixed_log, small_events):
    legacy = small_events[-1].aggregate_id
    with (
        open_source(mixed_log) as source,
        private_copy(source) as copy,
        linked(service_over(copy)) as link,
    ):
        newer = link.client.get("/api/orchestration/shell")["threads"][0]["id"]
        for thread in (newer, legacy):
            archive = {"type": "thread.archive", "commandId": thread, "threadId": thread}
            last = link.client.call("orchestration.dispatchCommand", archive)["sequence"]
        assert last == source.tally.head + 2
