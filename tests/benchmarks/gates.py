"""Our gate beside a 10% timing gate: `python -m tests.benchmarks.gates`. It takes minutes."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.gate.planted import GOOD, PLANTED, measure
from workbench import compare

RUNS = 20


def timing_gate_fails(storage, *options, planted=""):
    command = [sys.executable, "-m", "pytest", Path(__file__).with_name("timing_gate.py")]
    command += [f"--benchmark-storage={storage}", *options]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"PLANTED": planted}
    )
    regressed = "Performance has regressed" in done.stdout + done.stderr
    assert regressed or done.returncode == 0, done.stdout + done.stderr
    return regressed


def main(storage):
    gate = storage, "--benchmark-compare", "--benchmark-compare-fail=median:10%"
    timing_gate_fails(storage, "--benchmark-save=base")
    base = {study: measure(study) for study in GOOD}
    print("regression: counts caught it, timing caught it")
    for name, (study, variant, _) in PLANTED.items():
        ours = not compare(base[study], measure(study, variant))
        print(f"{name}: {ours}, {timing_gate_fails(*gate, planted=name)}", flush=True)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy_core:
        try:
            ours = sum(
                not all(compare(base[each], measure(each)) for each in GOOD) for _ in range(RUNS)
            )
            theirs = sum(timing_gate_fails(*gate) for _ in range(RUNS))
        finally:
            busy_core.kill()
    print(f"False alarms in {RUNS} runs beside a busy core: counts {ours}, timing {theirs}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
