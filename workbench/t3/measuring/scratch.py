"""Throwaway v2 stores and servers on one clock, with a relay and a Git remote to call."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import chain, count
from pathlib import Path
from threading import Thread
from typing import Any

from workbench.probes.sql_trace import SqlTrace
from workbench.t3.measuring.histories import build_v2
from workbench.t3.measuring.metered import Link, linked
from workbench.t3.measuring.readings import traced
from workbench.t3.pipeline.background.polling import Repositories, run_git
from workbench.t3.pipeline.background.relay import Link as RelayLink
from workbench.t3.pipeline.clock import Clock, ManualClock, seeded_ids
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json, parse
from workbench.t3.pipeline.v2.author import Author
from workbench.t3.pipeline.v2.commands import Orchestrator
from workbench.t3.pipeline.v2.service import v2_service
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.workloads.fixtures_v2 import PUBLISHED_TIME
from workbench.t3.workloads.render_v2 import as_stored
from workbench.t3.workloads.scribe import Scribe


class NotMeasured(Exception):
    """Something that the check needs is not on this machine."""


class Scratch(ExitStack):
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

    def __init__(self, scratch: Scratch, design: type[Repositories]) -> None:
        if shutil.which("git") is None:
            raise NotMeasured
        self.remote, self.clone, self.worktree = _diverged_clone(scratch.folder)
        self.commands: list[tuple[str, ...]] = []
        self.warnings: list[str] = []
        self.repositories = design(scratch.clock, self.warnings.append, self._run)

    @property
    def fetches(self) -> int:
        return sum(command[0] == "fetch" for command in self.commands)

    def _run(self, folder: Path, *arguments: str) -> str:
        self.commands.append(arguments)
        return run_git(folder, *arguments)


def _diverged_clone(folder: Path) -> tuple[Path, Path, Path]:
    """A local remote, a clone that is one commit ahead and one behind, and a second worktree."""
    remote, clone, worktree = folder / "remote", folder / "clone", folder / "worktree"
    settings = "user.name=workbench", "user.email=", "commit.gpgSign=false", "core.hooksPath=none"
    options = [word for setting in settings for word in ("-c", setting)]
    run_git(folder, "init", "--quiet", str(remote))
    run_git(remote, *options, "commit", "--allow-empty", "--message", "Start")
    run_git(folder, *options, "clone", "--origin", "origin", str(remote), str(clone))
    for repository in (remote, clone):
        run_git(repository, *options, "commit", "--allow-empty", "--message", repository.name)
    run_git(clone, *options, "worktree", "add", "--detach", str(worktree))
    return remote, clone, worktree


@dataclass
class Relay:
    link: RelayLink
    is_down: bool = False
    requests: list[tuple[float, Json | None]] = field(default_factory=list)  # seconds, and state


@contextmanager
def loopback_relay(clock: Clock) -> Iterator[Relay]:
    started = clock()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            state = parse(self.rfile.read(int(self.headers["Content-Length"])).decode())
            relay.requests.append(((clock() - started).total_seconds(), state))
            self.send_response_only(503 if relay.is_down else 204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        relay = Relay(RelayLink(f"http://127.0.0.1:{server.server_port}", "issuer", "credential"))
        Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield relay
        finally:
            server.shutdown()
