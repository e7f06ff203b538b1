"""The finished points of a sweep that has not finished, kept in the user's cache folder."""

import hashlib
import json
import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from workbench.experiment.task import Outcome, Task, file_versions
from workbench.results.environment import runtime
from workbench.results.row import Row

_KEPT_SECONDS = 7 * 24 * 3600


class FinishedPoints:
    """Resuming is a convenience, so a cache that cannot be read or written stops nothing."""

    def __init__(self, source: Path | None, references: Iterable[str], *, fresh: bool) -> None:
        self._is_fresh = fresh
        self._folder = user_cache_path("workbench") / "unfinished"
        inputs = file_versions([source.resolve(), f"{source.resolve()}-wal"] if source else [])
        where = sys.executable, str(Path.cwd()), os.environ.get("PYTHONPATH")
        self._sweep = [*where, runtime(), inputs, sorted(references)]

    def remember(self, task: Task, outcome: Outcome) -> None:
        if outcome.code and not (outcome.failure or outcome.predictions):
            with suppress(OSError):
                self._folder.mkdir(parents=True, exist_ok=True)
                entry = vars(outcome) | {"rows": list(map(asdict, outcome.rows))}
                self._entry(task).write_text(json.dumps(entry), encoding="utf-8")

    def recall(self, task: Task) -> Outcome | None:
        try:
            outcome = Outcome(**json.loads(self._entry(task).read_bytes()))
        except (OSError, ValueError, TypeError):
            return None
        if self._is_fresh or not outcome.code or file_versions(outcome.code) != outcome.code:
            return None
        stored: list[Any] = outcome.rows
        rows = [Row(**row | {"samples": tuple(row["samples"])}) for row in stored]
        return replace(outcome, rows=rows)

    def forget(self, tasks: Iterable[Task]) -> None:
        with suppress(OSError):
            for task in tasks:
                self._entry(task).unlink(missing_ok=True)
            for entry in self._folder.iterdir():
                if entry.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    entry.unlink()

    def _entry(self, task: Task) -> Path:
        # A parameter may name a file, such as a workload profile.
        files = file_versions(value for value in task.params.values() if isinstance(value, str))
        point = [task.study, task.variant.name, task.params, task.timed, task.profiled, files]
        key = hashlib.sha256(json.dumps([self._sweep, point]).encode()).hexdigest()
        return self._folder / f"{key}.json"
