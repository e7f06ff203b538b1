"""The real server's scenarios, against that server's own start."""

from contextlib import closing
from statistics import median

from tests.conformance.test_real_server import AFTER, real_checkout
from tests.support import run_process
from workbench import Results, diff
from workbench.t3.server.checkout import find_checkouts
from workbench.t3.server.launch import Launcher, Server
from workbench.t3.server.scratch import private_scratch


def boot_seconds(folder):
    def boot():
        with closing(Server(launcher, shares_code=False, is_private=False)) as server:
            return server.start() / 1e9

    with private_scratch() as scratch:
        launcher = Launcher(*find_checkouts([str(folder)], None), scratch)
        return median(boot() for _ in range(3))


def test_the_quick_scenarios(benchmark, beside, tmp_path):
    folder = real_checkout(AFTER)
    done = benchmark.pedantic(run_process, ("report", "--checkout", folder, "--out", tmp_path))
    assert done.returncode == 0, done.stderr
    results = Results.load(tmp_path / "results.json")
    assert results.growth("statements", study="server-delta").values == [16, 16, 16]
    beside(boot_seconds(folder), "boot_floors", 20)


def test_a_diff_whose_base_is_reused(benchmark, beside):
    sides = real_checkout(AFTER), real_checkout(AFTER)
    diff(*sides)
    found = benchmark.pedantic(diff, sides)
    assert "were reused" in "".join(found.remarks)
    assert found.verdict == "passed" and len(found.new.distinct("study")) == 12
    beside(boot_seconds(sides[1]), "boot_floors", 25)
