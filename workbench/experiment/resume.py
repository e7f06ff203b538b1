"""Finished points and built histories of our own studies, kept in the user's cache folder.

A point that ran someone's own code, or was made from their file, is kept only until its run ends,
so that an interrupted command can resume. A timing is never kept. Reuse is a convenience, so a
cache that cannot be read or written stops nothing.
"""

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

from workbench.experiment.identity import code_in_memory, installation
from workbench.experiment.study import Study
from workbench.experiment.task import Histories, Outcome, Task, file_versions
from workbench.results.environment import runtime
from workbench.results.row import Row

_MOST_BYTES, _KEPT_SECONDS, _BLOCK_BYTES = 10**9, 30 * 24 * 3600, 4096


class KeptWork:
    """With `fresh` nothing is reused, and what is measured replaces what was kept."""

    def __init__(self, studies: Iterable[Study], *, fresh: bool, in_workers: bool) -> None:
        self._is_fresh = fresh
        self._folder = user_cache_path("workbench") / "sweeps"
        self._keys: dict[tuple[str, int], str] = {}  # by a study's name and function
        self._designs: set[int] = set()
        if os.environ.get("WORKBENCH_NO_CACHE") or not (installed := installation()):
            return
        for study in studies:
            if code := code_in_memory(study):
                # Workers import the code anew, and so miss a constant that a notebook has set.
                key = _digest(installed, study.name, code, in_workers)
                self._keys |= {(study.name, id(each)): key for each in (study.measure, study.time)}
                self._designs |= set(map(id, study.variants))
        with suppress(OSError):
            if self._keys:
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def prepared(self, task: Task) -> Task:
        """The task, with what of it may be kept. Our histories serve a user's variant too."""
        # A parameter may name a user's file, such as a workload profile.
        named = (os.path.expanduser(str(each)) for each in task.params.values())  # noqa: PTH111
        key = self._keys.get((task.study, id(task.measure)))
        if not key or task.thread or any(map(os.path.isfile, named)):
            return task
        task = replace(task, histories=Histories(self._folder / key, is_fresh=self._is_fresh))
        if task.timed or not self.is_ours(task):
            return task
        name = _digest(key, task.variant.name, task.params)
        return replace(task, kept_at=self._folder / f"{name}.json")

    def resumable(self, task: Task, source: Path | None, references: Iterable[str]) -> Task:
        """For a command, whose code is all in files. Any change to one that it loaded shows."""
        if task.kept_at or task.timed or os.environ.get("WORKBENCH_NO_CACHE"):
            return task
        named = [each for each in task.params.values() if isinstance(each, str)]
        named += [f"{source.resolve()}{end}" for end in ("", "-wal")] if source else []
        where = sys.executable, str(Path.cwd()), os.environ.get("PYTHONPATH"), runtime()
        point = task.study, task.variant.name, task.params, file_versions(named)
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        kept_at = self._folder / f"{_digest(where, point, sorted(references))}.json"
        return replace(task, kept_at=kept_at, only_resumes=True)

    def forget(self, tasks: Iterable[Task]) -> None:
        """Their run has ended."""
        for path in (task.kept_at for task in tasks if task.kept_at and task.only_resumes):
            with suppress(OSError):
                path.unlink()

    def is_ours(self, task: Task) -> bool:
        return task.histories is not None and id(task.variant) in self._designs

    def remember(self, task: Task, outcome: Outcome) -> None:
        is_timed = any(row.kind == "time" for row in outcome.rows)
        if task.kept_at and not (outcome.failure or outcome.predictions or is_timed):
            entry = vars(outcome) | {"rows": list(map(asdict, outcome.rows))}
            entry |= {"profiles": {}, "reused_histories": 0}
            with suppress(OSError):
                task.kept_at.write_text(json.dumps(entry), encoding="utf-8")

    def recall(self, task: Task) -> Outcome | None:
        if self._is_fresh or task.profiled or not task.kept_at:
            return None
        try:
            outcome = Outcome(**json.loads(task.kept_at.read_bytes()))
            stored: list[Any] = outcome.rows
            rows = [Row(**row | {"samples": tuple(row["samples"])}) for row in stored]
            os.utime(task.kept_at)
        except (OSError, ValueError, TypeError, KeyError):
            return None
        if task.only_resumes and not (outcome.code and file_versions(outcome.code) == outcome.code):
            return None
        return replace(outcome, rows=rows)

    def trim(self) -> None:
        """Drops what has gone unused longest, until the rest fits."""
        if not self._keys:
            return
        room, oldest = _MOST_BYTES, time.time() - _KEPT_SECONDS
        with suppress(OSError):
            entries = {each: each.stat() for each in self._folder.iterdir()}
            for entry, status in sorted(entries.items(), key=lambda each: -each[1].st_mtime_ns):
                size = max(status.st_size, _BLOCK_BYTES)
                if size > room or status.st_mtime < oldest:
                    entry.unlink(missing_ok=True)
                else:
                    room -= size


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
