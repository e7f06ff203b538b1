"""Our gate beside a 10% timing gate: `python -m tests.benchmarks.gates`. It takes minutes."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.results.planted import GOOD, PLANTED, measure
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


def trial(storage):
    """Both gates take their baseline, and every later run, under the same load."""
    gate = storage, "--benchmark-compare", "--benchmark-compare-fail=median:10%"
    timing_gate_fails(storage, "--benchmark-save=base")
    base = {study: measure(study) for study in GOOD}
    caught = {
        name: (
            not compare(base[study], measure(study, variant)),
            timing_gate_fails(*gate, planted=name),
        )
        for name, (study, variant, _) in PLANTED.items()
    }
    alarms = [
        (not all(compare(base[each], measure(each)) for each in GOOD), timing_gate_fails(*gate))
        for _ in range(RUNS)
    ]
    for side, label in enumerate(("counts", "timing")):
        missed = [name for name, verdicts in caught.items() if not verdicts[side]]
        false = sum(verdicts[side] for verdicts in alarms)
        print(
            f"  {label}: missed {missed} of {len(caught)}; {false} false alarms in {RUNS}",
            flush=True,
        )


def main(folder):
    print("On an idle machine")
    trial(folder / "idle")
    print("Beside a busy core")
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy_core:
        try:
            trial(folder / "busy")
        finally:
            busy_core.kill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
