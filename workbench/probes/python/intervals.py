"""Writes what each test cost as it ends, and the rest of a process's calls as that does."""

import os
import sys
from json import dumps
from pathlib import Path
from typing import Any

from workbench.probes.python.code_counts import CodeCounter
from workbench.probes.python.counts_file import CountsFile, append_line
from workbench.probes.python.cpython import Method, Patches, seen_through
from workbench.probes.python.current_test import CurrentTest, Test


class Intervals:
    def __init__(
        self, folder: Path, counts: CountsFile, counter: CodeCounter | None, *, by_test: bool
    ) -> None:
        self._folder, self._counts, self._by_test = folder, counts, by_test
        self._counter = counter
        self._current = CurrentTest(self._end)
        self._path, self._pid = "", 0

    def start(self, patches: Patches) -> None:
        if self._by_test:
            self._current.follow(patches)
        if self._counter:
            self._counter.start(patches)
        self._begin()
        patches.callback(self._finish)
        for name in ("_exit", "execv", "execve"):  # after which no `atexit` runs
            patches.wrap(os, name, self._finishing)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._after_fork)

    def _begin(self) -> None:
        self._pid = os.getpid()
        self._path = f"{self._folder}{os.sep}{self._pid}-{os.urandom(4).hex()}.code"
        if self._by_test:
            self._counts.end_test(None)
        if self._counter:
            self._counter.take()
            self._write({})

    def _after_fork(self) -> None:
        # `subprocess` forks only to start another program, which has a probe of its own.
        if sys._getframe(1).f_code.co_name != "_execute_child":
            self._begin()

    def _end(self, test: Test) -> None:
        test = test if self._by_test else None
        if self._by_test:
            self._counts.end_test(test)
        if self._counter:
            calls = self._counter.take()._asdict()
            self._write({"test": test, **calls, "lines": self._counter.take_lines()})

    def _finish(self) -> None:
        if self._pid == os.getpid():
            self._end(self._current.test)
            if self._counter:
                self._write({"unseen": self._counter.unseen, "ended": True})

    def _finishing(self, original: Method) -> Method:
        @seen_through
        def leave(*given: Any, **named: Any) -> Any:
            self._finish()
            return original(*given, **named)

        return leave

    def _write(self, entry: object) -> None:
        try:
            append_line(self._path, dumps(entry))
        except OSError:
            self._pid = 0  # a file with no end is reported as that
