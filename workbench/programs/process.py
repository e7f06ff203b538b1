"""Running a user's command with the probes in its environment, and stopping it on Ctrl-C."""

import codecs
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from workbench.errors import InputError

_PACKAGE = Path(__file__).parents[1]
NODE_PROBE = _PACKAGE / "probes" / "node"
_OWN_STOP_SECONDS, _GRACE_SECONDS = 0.5, 3


def node_preloading(script: Path) -> str:
    """For `NODE_OPTIONS`, which has its own quoting."""
    return '--require "{}"'.format(str(script).replace("\\", "\\\\").replace('"', '\\"'))


def probed_environment(ledgers: Path, journal: Path, *, keeps: bool) -> dict[str, str]:
    def before(name: str, ours: str, separator: str) -> dict[str, str]:
        return {name: separator.join(filter(None, (ours, os.environ.get(name))))}

    return {
        **os.environ,
        **before("PYTHONPATH", str(Path(__file__).with_name("python_startup")), os.pathsep),
        **before("NODE_OPTIONS", node_preloading(NODE_PROBE / "preload.cjs"), " "),
        "WORKBENCH_LEDGERS": str(ledgers),
        "WORKBENCH_JOURNAL": str(journal),
        "WORKBENCH_KEEP": str(journal) if keeps else "",
    }


def run_command(command: Sequence[str], environment: Mapping[str, str]) -> int | None:
    """Its exit status, or None after Ctrl-C. What it prints goes to our own streams."""
    has_terminal = sys.stdout in (sys.__stdout__, sys.__stderr__)
    stream = sys.stdout if has_terminal else subprocess.PIPE  # a notebook's has no descriptor
    try:
        program = shutil.which(command[0]) or command[0]  # on Windows, `npm` is `npm.cmd`
        child = subprocess.Popen(
            [program, *command[1:]],
            env=environment,
            stdout=stream,
            stderr=None if has_terminal else subprocess.STDOUT,
        )
    except OSError as error:
        raise InputError(f"{command[0]}: cannot run it: {error.strerror}") from None
    try:
        if child.stdout:
            for text in codecs.iterdecode(child.stdout, "utf-8", errors="replace"):
                sys.stdout.write(text)
        return child.wait()
    except KeyboardInterrupt:
        stop_tree(child.pid)
        return None
    finally:
        if child.stdout:
            child.stdout.close()


def stop_tree(pid: int) -> None:
    """A terminal has interrupted them all already. Anything else has told only us."""
    family: list[psutil.Process] = []
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        family = [parent, *parent.children(recursive=True)]
    try:
        _, family = psutil.wait_procs(family, _OWN_STOP_SECONDS)
        for process in family:
            with suppress(psutil.Error, ValueError):
                process.send_signal(signal.SIGINT)
        _, family = psutil.wait_procs(family, _GRACE_SECONDS)
    except KeyboardInterrupt:
        pass  # a second Ctrl-C asks for no more patience
    for process in family:
        with suppress(psutil.Error):
            process.kill()
