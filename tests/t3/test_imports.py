"""A command loads only what it uses."""

import re

import pytest

from tests.support import run_process

COMMANDS = [
    "run delta-cost --set activities=4 --set message_bytes=10 --variant routed --jobs 1",
    "snapshot events.jsonl --shell",
    "replay events.jsonl --into state.sqlite",
]
UNUSED = r"aiohttp|brotli|memray|http\.server|workbench\.t3\.pipeline\.v\d\.service"


@pytest.mark.parametrize("line", COMMANDS, ids=lambda line: line.split()[0])
def test_a_command_loads_no_server_compressor_or_profiler(monkeypatch, small_log, line):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = run_process(*line.split(), cwd=small_log.parent, check=True)
    loaded = re.findall(r"^import time:.*\| +(\S+)$", done.stderr, re.MULTILINE)
    assert "workbench.t3.pipeline.v1.pipeline" in loaded
    assert [name for name in loaded if re.fullmatch(UNUSED, name)] == []
