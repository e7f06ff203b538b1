"""A server is kept private, a fault gets one clear message, and nothing is left behind."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from tests.support import command

pytestmark = pytest.mark.slow

RUN = "run", "server-delta", "--set", "activities=4", "--checkout"


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        ("crashes", 1, "exited with status 1, at the step “play a turn”. Its log says:"),
        ("hangs", 1, "hung"),
        ("answers500", 1, "HTTP 500"),
        ("dropsDeltas", 1, "did not pass on a streamed delta"),
        ("forgetsText", 1, "that its snapshot then lacked"),
        ("discardsSettings", 2, "would run the real Codex"),
        ("failsDeepDown", 2, "the disk is full"),
        ("protocol", 2, "HTTP 426, at the step “open a WebSocket”"),
    ],
)
def test_a_fault_gets_one_message_with_no_token(checkout, cli, monkeypatch, fault, status, message):
    monkeypatch.setenv("WORKBENCH_SERVER_TIMEOUT", "4")
    finished = cli(*RUN, checkout(**{fault: True}))
    assert (finished.status, finished.err.count("\n")) == (status, 1)
    assert message in finished.err and "SECRET" not in finished.err + finished.out
    assert fault != "crashes" or "out of luck" in finished.err


def test_missing_dependencies_are_named(checkout, cli):
    ((folder := checkout()) / "node_modules").unlink()
    assert "install the checkout's dependencies" in cli(*RUN, folder).refusal()


def test_a_wrong_folder_an_old_node_and_wrong_options_are_refused(cli):
    Path("old/apps/server/src").mkdir(parents=True)
    Path("old/apps/server/src/bin.ts").touch()
    Path("node").write_text("#!/bin/sh\necho v20.1.0 /bin/node")
    Path("node").chmod(0o755)
    for words, message in {
        (*RUN, "."): "not a T3 checkout",
        (*RUN, "absent"): "no such folder",
        (*RUN, "old", "--node", "./node"): "v20.1.0 is too old",
        RUN[:2]: "give it a --checkout",
        ("run", "delta-cost", "--checkout", "old"): "takes no checkout",
    }.items():
        assert message in cli(*words).refusal()


def test_the_server_sees_nothing_of_the_users_and_reaches_nothing_else(checkout, cli, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "mine")
    folder = checkout(tells=str(Path("told").absolute()), phonesHome=True, newProvider=True)
    finished = cli(*RUN, folder)
    assert finished.status == 0 and "tried to reach telemetry.invalid" in finished.out
    boots = [json.loads(line)["env"] for line in Path("told").read_text().splitlines()]
    assert len(boots) == 2  # the second has the provider that the first showed turned off
    assert "OPENAI_API_KEY" not in boots[1] and "workbench-" in boots[1]["HOME"]
    assert boots[1]["T3CODE_TELEMETRY_ENABLED"] == "false"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_no_process_or_file_is_left_however_the_workbench_ends(checkout, tmp_path, ending):
    (scratch := tmp_path / "tmp").mkdir()
    environment = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(command(*RUN, checkout(hangs=True)), env=environment) as run:
        family = []

        def has_a_stand_in():
            family[:] = psutil.Process(run.pid).children(recursive=True)
            return len(family) >= 3

        assert eventually(has_a_stand_in)
        run.send_signal(ending)

    def is_gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert eventually(lambda: all(map(is_gone, family)) and not list(scratch.iterdir()))
