import json
import os
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support import run_process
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


INTERRUPTED = """
from pathlib import Path
from types import SimpleNamespace
from workbench import Parameter, Reading, Study

def measure(point):
    import helper
    if Path("interrupt").exists():
        if Path("interrupt").read_text() == "..":  # two points are done
            raise KeyboardInterrupt
        Path("interrupt").write_text(Path("interrupt").read_text() + ".")
    print("measuring", point["n"])
    yield Reading("cost", helper.COST)

STUDY = Study(
    name="s", question="?", measure=measure,
    parameters=[Parameter("n", (1, 2, 3))], variants=[SimpleNamespace(name="v")],
)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cost", "flags", "measured_again"), [(None, [], 1), (8, [], 3), (None, ["--fresh"], 3)]
)
def test_an_interrupted_sweep_resumes_only_on_the_same_code(tmp_path, cost, flags, measured_again):
    def run():
        quiet = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "WORKBENCH_NO_CACHE": ""}
        quiet["XDG_CACHE_HOME"] = str(tmp_path / "cache")
        return run_process(
            "run", "mine:STUDY", "--jobs", 1, "--json", *flags, cwd=tmp_path, env=quiet
        )

    (tmp_path / "mine.py").write_text(INTERRUPTED)
    (tmp_path / "helper.py").write_text("COST = 7")
    (tmp_path / "interrupt").touch()
    assert run().returncode == 130
    (tmp_path / "interrupt").unlink()
    if cost:
        (tmp_path / "helper.py").write_text(f"COST = {cost}")
    resumed = run()
    assert resumed.stderr.count("measuring") == measured_again
    for text in (resumed.stderr, resumed.stdout):
        said = re.search(r"Reused 2 of 3 points \(v\), measured 20\d\d-.*--fresh", text)
        assert bool(said) == (measured_again == 1)
    assert [row["value"] for row in json.loads(resumed.stdout)["rows"]] == [cost or 7] * 3
    assert run().stderr.count("measuring") == 3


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
