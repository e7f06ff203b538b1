"""The private folder in which servers run, and the promise that nothing of theirs is left."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import IO

import psutil

Process = subprocess.Popen[bytes]


def script(name: str) -> list[str]:
    """The command for a script of this package, which needs only the standard library."""
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name(name))]


@dataclass(frozen=True)
class Scratch:
    folder: Path
    _watchdog: IO[bytes]
    _running: set[Process] = field(default_factory=set)
    _is_closing: Event = field(default_factory=Event)

    @property
    def is_closing(self) -> bool:
        return self._is_closing.is_set()

    def require_open(self) -> None:
        if self.is_closing:
            raise CancelledError

    @contextmanager
    def running(
        self, command: Sequence[str], environment: Mapping[str, str], folder: Path, log: Path
    ) -> Iterator[Process]:
        with log.open("wb") as output:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            self._watchdog.write(b"+%d\n" % process.pid)
            self._running.add(process)
            self.require_open()
            yield process
        finally:
            _kill(process)
            self._running.discard(process)
            self._watchdog.write(b"-%d\n" % process.pid)

    def stop_everything(self) -> None:
        """From another thread: whatever waits for a server then fails, and none can start."""
        self._is_closing.set()
        for process in self._running.copy():
            _kill(process)


def _kill(process: Process) -> None:
    """Its files are about to be thrown away, so it need not stop in good order."""
    family: list[psutil.Process] = []
    with suppress(psutil.Error):
        family = psutil.Process(process.pid).children(recursive=True)
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
    for member in family:
        with suppress(psutil.Error):
            member.kill()
    process.wait()


@contextmanager
def private_scratch() -> Iterator[Scratch]:
    folder = Path(tempfile.mkdtemp(prefix="workbench-")).resolve()
    # In a session of its own, a closed terminal does not reach it.
    with subprocess.Popen(
        [*script("watchdog.py"), folder],
        bufsize=0,
        start_new_session=True,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as watchdog:
        assert watchdog.stdin is not None
        scratch = Scratch(folder, watchdog.stdin)
        try:
            yield scratch
        finally:
            watchdog.stdin.close()
            watchdog.wait()
