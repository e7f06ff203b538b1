"""The real server's studies, against that server's own start and its unprobed CPU time."""

import time

import psutil

from tests.conformance.test_real_server import AFTER, real_checkout
from tests.support import run_process
from workbench import Results
from workbench.t3.server.checkout import find_checkouts
from workbench.t3.server.launch import Boot, Launcher
from workbench.t3.server.scratch import private_yard
from workbench.t3.server.thread import LiveThread, create_project, play


def boot_and_play(launcher, *, probed):
    """Seconds to start, and CPU seconds for two long turns."""
    started = time.perf_counter()
    with launcher.booted(Boot(records_sql=probed)) as server:
        boot_seconds, cpu = time.perf_counter() - started, psutil.Process(server.pid).cpu_times
        create_project(server)
        thread = LiveThread.create(server, "thread")
        play(thread, "first", commands=20, deltas=50)
        before = sum(cpu()[:2])
        for name in "ab":
            play(thread, name, commands=50, deltas=200)
        return boot_seconds, sum(cpu()[:2]) - before


def test_report_and_probe(benchmark, beside, tmp_path):
    folder = real_checkout(AFTER)
    with private_yard() as yard:
        launcher = Launcher(*find_checkouts([str(folder)], None), yard)
        runs = [boot_and_play(launcher, probed=probed) for probed in (True, False) * 3]
    done = benchmark.pedantic(run_process, ("report", "--checkout", folder, "--out", tmp_path))
    assert done.returncode == 0, done.stderr
    rows = (
        Results.load(tmp_path / "results.json")
        .where(study="server-delta", metric="statements")
        .rows
    )
    assert rows and all(row.value > 0 for row in rows)
    beside(sorted(boot for boot, _ in runs)[3], "boot_floors", 12)
    probed, bare = (sum(cpu for _, cpu in runs[side::2]) for side in (0, 1))
    beside(benchmark.stats.stats.median * bare / probed, "unprobed_cpu_floors", 1.5)
