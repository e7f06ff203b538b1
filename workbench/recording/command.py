"""Running a user's command as a shell would, passing signals on once, and seeing it out."""

import codecs
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

import psutil

from workbench.base.errors import InputError

_ENDINGS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]
_ONE_SIGNAL_SECONDS = 0.1  # `timeout` and `uv run` pass on a signal that has reached us already
_WITNESS_SECONDS, _POLL_SECONDS, _SURVIVOR_SECONDS = 0.5, 0.02, 5
_ESCAPE_SECONDS = 0.008
_CARRIERS = {"python": "PYTHONPATH", "pypy": "PYTHONPATH", "node": "NODE_OPTIONS"}
_MAY_RUN_SQL = (*_CARRIERS, "sh", "bash", "dash", "zsh")


def run_command(
    command: Sequence[str], environment: Mapping[str, str], folder: Path | None = None
) -> int | None:
    """Its exit status, or None after Ctrl-C. What it prints goes to our own streams."""
    has_terminal = sys.stdout in (sys.__stdout__, sys.__stderr__)
    stream = sys.stdout if has_terminal else subprocess.PIPE  # a notebook's has no descriptor
    with _passing_signals_on() as signals:
        try:
            child = subprocess.Popen(
                command,
                # On Windows, `npm` is `npm.cmd`.
                executable=shutil.which(command[0], path=environment.get("PATH")),
                env=environment,
                cwd=folder,
                stdout=stream,
                stderr=None if has_terminal else subprocess.STDOUT,
                close_fds=False,  # such as those of a shell's `<(…)`, or of make's jobs
            )
        except OSError as error:
            raise InputError(f"{command[0]}: cannot run it: {error.strerror}") from None
        signals.pid = child.pid
        if child.stdout:
            with child.stdout:
                _relay(child.stdout)
        status = child.wait()
        while any(map(_is_running, signals.told)):
            time.sleep(_POLL_SECONDS)
    return None if signals.first_at else status


def survivors(variable: str, folder: Path) -> list[str]:
    """The names of the command's processes that could run SQL and have not ended soon after it.

    One is known by the variable that names the folder of counts, or by its file there.
    """
    deadline = time.monotonic() + _SURVIVOR_SECONDS
    while True:
        counting = {path.name.partition("-")[0] for path in folder.iterdir()}
        names = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if _is_running(process) and (
                    str(process.pid) in counting.difference([str(os.getpid())])
                    or (process.environ().get(variable) == str(folder) and _may_run_sql(process))
                ):
                    names.append(Path(process.exe()).name)
        if not names or time.monotonic() > deadline:
            return names
        time.sleep(5 * _POLL_SECONDS)


@contextmanager
def noticing_escapes(variable: str, ours: Mapping[str, str]) -> Iterator[set[str]]:
    """Which of our variables a Python or Node process of the command's was started without.

    A shell script or a makefile may replace one, and no probe is there to see it. So new processes
    are looked at more often than either language can start.
    """
    lost, has_ended = set[str](), threading.Event()

    def watch(seen: set[int]) -> None:
        programs: dict[psutil.Process, str] = {}  # of those that may yet become another
        while not has_ended.wait(_ESCAPE_SECONDS):
            new, seen = (now := set(psutil.pids())) - seen, now
            for pid in new:
                with suppress(psutil.Error):
                    programs[psutil.Process(pid)] = ""
            for process, earlier in list(programs.items()):
                try:
                    if (program := _program(psutil.Process(process.pid))) != earlier:
                        own, carrier = process.environ(), _CARRIERS.get(program)
                        programs[process] = program if own else ""  # it is empty during an exec
                        is_ours = own.get(variable) == ours[variable]
                        if carrier and is_ours and ours[carrier] not in own.get(carrier, ""):
                            lost.add(carrier)
                        if carrier and own:  # its probe follows what it becomes, or it has none
                            del programs[process]
                except (psutil.Error, OSError):
                    del programs[process]

    watcher = threading.Thread(target=watch, args=(set(psutil.pids()),), daemon=True)
    watcher.start()
    try:
        yield lost
    finally:
        has_ended.set()
        watcher.join()


def _may_run_sql(process: psutil.Process) -> bool:
    return _program(process) in _MAY_RUN_SQL


def _program(process: psutil.Process) -> str:
    return Path(process.exe()).name.lower().removesuffix(".exe").rstrip("0123456789.t")


def _is_running(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _relay(output: IO[bytes]) -> None:
    chunks = iter(lambda: os.read(output.fileno(), 2**16), b"")
    for text in codecs.iterdecode(chunks, "utf-8", errors="replace"):
        sys.stdout.write(text)


class _Signals:
    """A terminal signals our whole process group, and so the command too. `kill` signals only us.

    To tell which it was, an idle `cat` stands in the group: it dies in the first case.
    """

    def __init__(self, witness: "subprocess.Popen[bytes] | None") -> None:
        self._witness = witness
        self.pid = 0
        self.first_at = 0.0
        self.told: list[psutil.Process] = []  # to be waited for, however long they take

    def receive(self, number: int, _frame: object) -> None:
        if not self.pid:
            raise KeyboardInterrupt
        if not self.first_at:
            self.first_at = time.monotonic()
            self.told = [each for each in self._family() if _shares_our_group(each)]
            if self._reached_only_us():
                _send(number, self.told)
        elif number == signal.SIGINT and time.monotonic() > self.first_at + _ONE_SIGNAL_SECONDS:
            for process in {*self.told, *self._family()}:
                with suppress(psutil.Error):
                    process.kill()

    def _family(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            parent = psutil.Process(self.pid)
            return [parent, *parent.children(recursive=True)]
        return []

    def _reached_only_us(self) -> bool:
        if self._witness is None:
            return os.name != "nt"
        with suppress(subprocess.TimeoutExpired):
            self._witness.wait(_WITNESS_SECONDS)
        return self._witness.returncode is None


def _shares_our_group(process: psutil.Process) -> bool:
    with suppress(OSError):
        return os.name == "nt" or os.getpgid(process.pid) == os.getpgrp()
    return False


def _send(number: int, processes: Sequence[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


@contextmanager
def _passing_signals_on() -> Iterator[_Signals]:
    with ExitStack() as stack:
        witness = None
        if os.name != "nt" and shutil.which("cat"):
            witness = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
            stack.enter_context(witness)
        signals = _Signals(witness)
        if threading.current_thread() is threading.main_thread():
            for number in _ENDINGS:
                if callable(earlier := signal.getsignal(number)):  # neither ignored nor fatal
                    stack.callback(signal.signal, number, earlier)
                    signal.signal(number, signals.receive)
        yield signals
