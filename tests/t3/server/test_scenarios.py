"""Each shipped scenario catches the fault that it is for, on our small server."""

import pytest

from workbench import Results, compare, sweep
from workbench.experiment.catalog import studies

pytestmark = pytest.mark.slow


@pytest.fixture
def both(checkout):
    """Plays a scenario on the healthy server, and on one with some faults."""

    def play(study, faults, **settings):
        return [sweep(study, checkout=checkout(**each), **settings) for each in ({}, faults)]

    return play


def change_in(metric, base, new):
    return next(each for each in compare(base, new).changes if each.row.metric == metric)


def test_a_burst_shows_merged_progress_as_fewer_events(both):
    every, merged = both("server-burst", {"mergesProgress": True}, activities=4, subagents=5)
    assert (every.value("events"), merged.value("events")) == (5 * 4 * 2 + 2, 2)
    change = change_in("events", every, merged)
    assert change.kind == "improvement" and "task.progress" in change.causes[0][0]
    assert change_in("events", merged, every).kind == "regression"
    assert len(every.row("other_wait_ns").samples) == 3


def test_output_that_is_stored_again_with_each_piece_grows_quadratically(both):
    sizes = {"output_bytes": [20_000, 80_000, 320_000], "provider": "codex"}
    once, again = both("server-output", {"repeatsOutput": True}, **sizes)
    assert [each.growth("stored_bytes").shape for each in (once, again)] == ["linear", "quadratic"]
    assert "tool.updated" in change_in("stored_bytes", once, again).causes[0][0]


def test_a_resume_without_a_limit_reads_every_missed_event(both):
    bounded, unbounded = both("server-resume", {"replaysAll": True})
    for window in ("thread", "sidebar"):
        rows = [e.where(metric="rows_read", window=window).rows for e in (bounded, unbounded)]
        (near, far), (near_too, all_of_them) = ([row.value for row in each] for each in rows)
        assert (near, near_too, all_of_them) == (100, 100, 1100) and far < 10
    assert "orchestration_events" in change_in("rows_read", bounded, unbounded).causes[0][0]


def test_the_sidebar_has_as_many_threads_as_it_says_and_hears_each_delta(checkout):
    results = sweep("server-sidebar", checkout=checkout(), threads=[3, 12])
    assert results.growth("rows_read", window="open").values == [3, 12]
    assert results.value("items", window="delta", threads=3) == 2  # the thread's, and the sidebar's


@pytest.mark.parametrize("provider", ["codex", "claudeAgent"])
def test_a_tool_result_on_the_wire_shows_in_the_transfer_table(both, provider):
    slim, whole = both("server-transfer", {"sendsBodies": True}, provider=provider)
    assert slim.value("live_decoded_bytes") < 30_000 < 1_100_000 < whole.value("live_decoded_bytes")
    assert change_in("snapshot_decoded_bytes", slim, whole).causes[0][0].endswith("payload.output")
    comment = compare(slim, whole).to_markdown()
    assert "Thread transfer impact" in comment and "within its ceiling" not in comment


def test_a_start_that_reads_every_thread_grows_with_them(both):
    lazy, eager = both("server-start", {"loadsThreads": True}, threads=[2, 20, 40])
    assert lazy.growth("rows_read").values == [1, 1, 1]
    assert eager.growth("rows_read").values == [3, 21, 41]
    assert eager.value("ready_ns", threads=2) > 0 < eager.value("heap_bytes", threads=2)


def test_what_deleted_threads_leave_is_weighed_with_its_holder(both):
    clean, leaking = both("server-uptime", {"retains": True}, threads=4, heap_causes=True)
    name, size = change_in("heap_growth_bytes", clean, leaking).causes[0]
    assert name == "recentOutputs[]" and 4_000_000 < size < 4_500_000


def test_processes_are_named_and_an_idle_servers_timers_are_counted(both):
    quiet, polling = both("server-workspace", {"v2": True})
    assert quiet.row("processes", window="turn with Git").causes == {"git status": 1}
    assert quiet.value("processes", window="turn without Git") == 0
    assert (
        quiet.value("statements", window="idle") == 0 < polling.value("statements", window="idle")
    )


def test_every_scenario_runs_on_a_server_with_the_ways_of_later_versions(checkout, cli):
    finished = cli("report", "--checkout", checkout(later=True, rescans=True))
    assert finished.status == 0, finished.err
    results = Results.load("report/results.json")
    assert set(results.distinct("study")) == {each.name for each in studies() if each.is_live}
    assert all(row.value is not None for row in results.rows)
    delta = results.where(study="server-delta")
    assert delta.growth("statements").values == [3, 3, 3]
    assert delta.growth("rows_read").values == [5, 201, 601]
    assert "refreshSummary" in results.callers["server-delta server"].values()


@pytest.mark.parametrize(("derives", "how"), [(False, "are copies"), (True, "were played")])
def test_a_long_history_is_copied_only_where_that_gives_what_playing_does(
    checkout, monkeypatch, derives, how
):
    played = sweep("server-open", checkout=checkout(derivesPreview=derives), activities=400)
    monkeypatch.setattr("workbench.t3.server.scenario._LONGEST_PLAYED", 300)
    shortcut = sweep("server-open", checkout=checkout(derivesPreview=derives), activities=400)
    assert how in shortcut.notes[0].text
    for metric in ("json_bytes", "gzip_bytes", "rows_read"):
        assert shortcut.value(metric) == pytest.approx(played.value(metric), rel=0.05)
