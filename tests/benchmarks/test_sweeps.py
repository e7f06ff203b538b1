"""Whole commands on two cores, start-up included. They take minutes, so they need LARGE=1."""

import gzip
import os

import pytest

from tests.benchmarks.test_v1 import T3_DATABASE
from tests.support import run_process
from workbench import Results

COMMANDS = {"delta-cost": ["run", "delta-cost", "--json"], "report": ["report"]}
TARGETS = {"delta-cost": {"first": 140, "second": 50}, "report": {"first": 850, "second": 250}}


@pytest.fixture(scope="module")
def caches(tmp_path_factory):
    """A command's second run takes the cache that its first run left."""
    return tmp_path_factory.mktemp("caches")


@pytest.mark.parametrize("which", ["first", "second"])
@pytest.mark.parametrize("name", COMMANDS)
def test_command(benchmark, beside, read_floor, tmp_path, caches, name, which):
    if not os.environ.get("LARGE"):
        pytest.skip("set LARGE=1 to time whole sweeps")
    if not T3_DATABASE.exists():
        pytest.skip("T3's reference database is absent")
    (log := tmp_path / "state.sqlite").write_bytes(gzip.decompress(T3_DATABASE.read_bytes()))
    variables = os.environ | {"XDG_CACHE_HOME": str(caches / name), "WORKBENCH_NO_CACHE": ""}

    def run(*flags):
        arguments = *COMMANDS[name], "--jobs", 2, *flags
        return run_process(*arguments, cwd=tmp_path, env=variables, check=True)

    if which == "second" and not (caches / name).exists():
        run()
    before = read_floor(log)
    done = benchmark.pedantic(run, ["--fresh"] if which == "first" else [], rounds=1)
    assert ("Reused" in done.stderr) == (which == "second")
    if name == "delta-cost":
        (saved := tmp_path / "results.json").write_text(done.stdout, encoding="utf-8")
    else:
        saved = tmp_path / "report/results.json"
    deltas = Results.load(saved).where(study="delta-cost", in_turn=True, message_bytes=1000)
    shapes = [deltas.growth("vm_steps", variant=each).shape for each in ("rescan", "routed")]
    assert shapes == ["linear", "flat"]
    beside(min(before, read_floor(log)), "read_floors", TARGETS[name][which])
