import subprocess
import sys

import pytest

from tests.benchmarks.conftest import seconds

STARTS = {"import": ["-c", "import workbench"], "help": ["-m", "workbench", "--help"]}


def python(*arguments):
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)


@pytest.mark.parametrize("start", STARTS)
def test_start(benchmark, beside, monkeypatch, tmp_path, start):
    # An installed package has its bytecode. The warm-up round writes it.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path))
    benchmark.pedantic(python, STARTS[start], rounds=15, warmup_rounds=1)
    beside(seconds(lambda: python("-c", "pass"), 15), "bare_start_floors", 10)
