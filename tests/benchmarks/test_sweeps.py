"""Whole commands on two cores, start-up included. They take minutes, so they need LARGE=1."""

import gzip
import os
from statistics import median

import pytest

from tests.benchmarks.test_v1 import T3_DATABASE
from tests.support import run_process
from workbench import Results

COMMANDS = {"delta-cost": (["run", "delta-cost", "--json"], 40), "report": (["report"], 350)}


@pytest.mark.parametrize("name", COMMANDS)
def test_command(benchmark, beside, read_floor, tmp_path, name):
    if not os.environ.get("LARGE"):
        pytest.skip("set LARGE=1 to time whole sweeps")
    if not T3_DATABASE.exists():
        pytest.skip("T3's reference database is absent")
    (log := tmp_path / "state.sqlite").write_bytes(gzip.decompress(T3_DATABASE.read_bytes()))
    arguments, target = COMMANDS[name]

    def run():
        return run_process(*arguments, "--jobs", 2, "--fresh", cwd=tmp_path, check=True)

    before = read_floor(log)
    done = benchmark.pedantic(run, rounds=1)
    if name == "delta-cost":
        (saved := tmp_path / "results.json").write_text(done.stdout, encoding="utf-8")
    else:
        saved = tmp_path / "report/results.json"
    deltas = Results.load(saved).where(study="delta-cost", in_turn=True, message_bytes=1000)
    shapes = [deltas.growth("vm_steps", variant=each).shape for each in ("rescan", "routed")]
    assert shapes == ["linear", "flat"]
    beside(median([before, read_floor(log)]), "read_floors", target)
