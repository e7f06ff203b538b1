import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from workbench import Parameter, Reading, Results, Study, sweep

RUN = "run delta-cost --set activities=4,20 --set message_bytes=9 --variant rescan --json".split()


@pytest.mark.slow
def test_serial_local_and_dask_sweeps_give_equal_exact_rows(cli):
    distributed = pytest.importorskip("distributed")

    def exact_rows(*options):
        Path("out").write_text(cli(*RUN, *options).out)
        return [row for row in Results.load("out").rows if row.kind == "exact"]

    shape = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**shape) as cluster:
        on_dask = exact_rows("--scheduler", cluster.scheduler_address)
    assert exact_rows("--jobs", 1) == exact_rows("--jobs", 2) == on_dask != []


def study(measure, time=None):
    variants, parameters = [SimpleNamespace(name="v")], [Parameter("n", (1, 2, 3, 4))]
    return Study(
        name="s", question="?", parameters=parameters, variants=variants, measure=measure, time=time
    )


def test_a_point_that_kills_its_process_takes_no_other_with_it():
    def measure(point):
        yield Reading("n", os._exit(1) if point["n"] == 2 else point["n"])

    results = sweep(study(measure), jobs=2)
    assert [row.value for row in results.rows] == [1, 3, 4]
    assert [note.text[:15] for note in results.notes] == ["v at n=2 failed"]


def test_a_timed_point_runs_while_no_other_does():
    def neighbours(point):
        yield Reading("others", len(list(point.shared.iterdir())) - 1)

    results = sweep(study(lambda point: [], neighbours), jobs=2)
    assert [row.value for row in results.rows] == [0] * 4


def test_profiles_are_written_for_each_point(cli):
    pytest.importorskip("memray")
    cli(*RUN, "--jobs", 1, "--profiles", "traces")
    assert len([json.loads(path.read_text()) for path in Path("traces").iterdir()]) == 4
    one = "--set threads=1 --set open_request=false --variant slim --jobs 1 --profiles heap"
    cli("run", "retained-memory", *one.split())
    (page,) = Path("heap").iterdir()
    shown = page.read_text(encoding="utf-8")
    assert 'title="checkpoints, ' in shown and "_unpacked" not in shown


def test_v2_gets_a_flame_graph_and_a_study_with_no_profile_says_so(cli):
    pytest.importorskip("memray")
    one = "--set", "threads=1", "--variant", "bounded", "--jobs", 1
    assert "No profile" not in cli("run", "retained-memory", *one, "--profiles", "heap").out
    titles = ["The heap at its peak" in e.read_text("utf-8") for e in Path("heap").iterdir()]
    assert titles == [True, True]
    said = cli("run", "v2-wire", *one[2:], "--profiles", "none").out
    assert "No profile was written for bounded" in said
