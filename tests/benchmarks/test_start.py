import subprocess
import sys

import pytest

from tests.benchmarks.conftest import seconds

STARTS = {  # each with something that it must print
    "import": (["-c", "import workbench; print(workbench.__name__)"], "workbench"),
    "help": (["-m", "workbench", "--help"], "diagnose"),
}


def python(*arguments):
    return subprocess.check_output([sys.executable, *arguments], encoding="utf-8")


@pytest.mark.parametrize("start", STARTS)
def test_start(benchmark, beside, monkeypatch, tmp_path, start):
    # An installed package has its bytecode. The warm-up round writes it.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path))
    arguments, expected = STARTS[start]
    assert expected in benchmark.pedantic(python, arguments, rounds=15, warmup_rounds=1)
    beside(seconds(lambda: python("-c", "pass"), 15), "bare_start_floors", 10)
