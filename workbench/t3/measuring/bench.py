"""A scratch v2 server, with a clock and a Git repository, for checks and studies to run on."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any

from workbench.probes.trace import SqlTrace
from workbench.t3.measuring.histories import build_v2
from workbench.t3.measuring.meter import Link, linked
from workbench.t3.measuring.readings import traced
from workbench.t3.pipeline.background.git import Repositories, run_git
from workbench.t3.pipeline.clock import ManualClock, seeded_ids
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v2.author import Author
from workbench.t3.pipeline.v2.orchestrator import Orchestrator
from workbench.t3.pipeline.v2.service import v2_service
from workbench.t3.pipeline.v2.store.writer import Store
from workbench.t3.workloads.fixtures_v2 import PUBLISHED_TIME
from workbench.t3.workloads.installs import diverged_clone
from workbench.t3.workloads.render_v2 import as_stored
from workbench.t3.workloads.scribe import Scribe


class NotMeasured(Exception):
    """Something that the check needs is not on this machine."""


class Bench(ExitStack):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder, self.clock, self._numbers = folder, ManualClock(PUBLISHED_TIME), count()

    def store(self, *histories: Iterable[Event]) -> Store:
        path = self.folder / f"{next(self._numbers)}.sqlite"
        build_v2(path, as_stored(chain([Scribe().project()], *histories)))
        return self.enter_context(Store(path, clock=self.clock))

    def author(self, thread_id: str = "thread") -> Author:
        return Author(thread_id, self.clock, seeded_ids(next(self._numbers)))

    def link(self, store: Store, **options: Any) -> Link:
        service = v2_service(Orchestrator(store), timer=self.clock.timer, **options)
        return self.enter_context(linked(service))

    def at_two_sizes(
        self, history: Callable[[int], Iterable[Event]], work: Callable[[Store], object], size: int
    ) -> Iterator[SqlTrace]:
        """The work's SQL at this size and at four times it."""
        for store in (self.store(history(size)), self.store(history(4 * size))):
            yield traced(store.db, partial(work, store))


class WatchedGit:
    """Real Git on a diverged clone, with each command and warning noted."""

    def __init__(self, bench: Bench, design: type[Repositories]) -> None:
        if shutil.which("git") is None:
            raise NotMeasured
        self.remote, self.clone, self.worktree = diverged_clone(bench.folder)
        self.commands: list[tuple[str, ...]] = []
        self.warnings: list[str] = []
        self.repositories = design(bench.clock, self.warnings.append, self._run)

    @property
    def fetches(self) -> int:
        return sum(command[0] == "fetch" for command in self.commands)

    def _run(self, folder: Path, *arguments: str) -> str:
        self.commands.append(arguments)
        return run_git(folder, *arguments)
