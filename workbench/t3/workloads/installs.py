"""Whole installs for start-up and background work, and the services that a server calls."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

from workbench.t3.pipeline.background.git import run_git
from workbench.t3.pipeline.background.relay import Link
from workbench.t3.pipeline.clock import Clock
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json, parse
from workbench.t3.pipeline.v2.author import Author
from workbench.t3.workloads.fixtures_v2 import PUBLISHED_TIME, author_of, command_item, plain_thread
from workbench.t3.workloads.render_v2 import request, session
from workbench.t3.workloads.scribe import Scribe


def shared_log(events: int) -> Iterator[Event]:
    """The first event is the target thread's only one, and every third is a legacy thread's."""
    legacy, other = Scribe("legacy"), author_of("other")
    yield replace(author_of("target").thread(), command_id="first")
    old, new = legacy.event("thread.noted"), other.event("note.added", {})
    for number in range(2, events + 1):
        yield replace(new if number % 3 else old, event_id=str(number), command_id=str(number))


def finished_threads(threads: int, items: int, archived_share: float = 0) -> Iterator[Event]:
    for number in range(threads):
        archived = PUBLISHED_TIME if number < threads * archived_share else None
        yield from plain_thread(f"done-{number}", items, "x" * 1000, archivedAt=archived)


def unfinished_threads() -> Iterator[Event]:
    """One thread for each thing that a restart can interrupt. All but the first are archived."""

    def thread(name: str, **fields: object) -> tuple[Author, Event]:
        author = author_of(name)
        return author, author.thread(
            archivedAt=None if name == "queued" else PUBLISHED_TIME, **fields
        )

    author, created = thread("queued")
    yield from (created, author.run(1, "queued"))
    author, created = thread("running")
    yield from (created, author.run(1, "running"))
    author, created = thread("asking")
    yield from (created, request(author, "approval"))
    author, created = thread("connected")
    yield from (created, session(author))
    author, created = thread("with-tasks")
    yield from (created, author.provider_thread("idle", pendingBackgroundTasks=[{"taskId": "t"}]))
    author, created = thread("watching")
    yield from (created, command_item(author, "watcher", 0, "", status="running"))
    author, created = thread("delegating")
    yield from (created, author.run(1, "completed", delegatedCompletion={"delivery": {}}))
    lineage = {"parentThreadId": "delegating", "relationshipToParent": "subagent"}
    author, created = thread("unreported", forkedFrom={"type": "node"}, lineage=lineage)
    yield from (created, author.run(1, "completed"))


@dataclass
class Relay:
    link: Link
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
        relay = Relay(Link(f"http://127.0.0.1:{server.server_port}", "issuer", "credential"))
        Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield relay
        finally:
            server.shutdown()


def diverged_clone(folder: Path) -> tuple[Path, Path, Path]:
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
