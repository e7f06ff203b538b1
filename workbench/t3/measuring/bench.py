"""Scratch servers with metered clients, for checks and studies to run on."""

import json
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, count, islice
from pathlib import Path
from typing import Any, TypeVar

from workbench.experiment.study import Reading
from workbench.probes.sql_trace import SqlTrace
from workbench.probes.wire import SocketTraffic, record_socket
from workbench.t3.measuring.histories import build_v2
from workbench.t3.measuring.readings import json_bytes_by_field, json_reading, traced
from workbench.t3.pipeline.background.polling import Repositories, run_git
from workbench.t3.pipeline.clock import ManualClock, seeded_ids
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.client import Client, connected
from workbench.t3.pipeline.transport.server import Server, serving
from workbench.t3.pipeline.transport.service import Service
from workbench.t3.pipeline.v2.author import Author
from workbench.t3.pipeline.v2.commands import Orchestrator
from workbench.t3.pipeline.v2.service import v2_service
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.workloads.fixtures_v2 import PUBLISHED_TIME, diverged_clone
from workbench.t3.workloads.render_v2 import as_stored
from workbench.t3.workloads.scribe import Scribe

# A server, a client, and the relay between them that counts what the client is sent.

T = TypeVar("T")


@dataclass
class Leg:
    wire_bytes: int = 0
    messages: list[str] = field(default_factory=list, repr=False)


@dataclass(frozen=True)
class Link:
    server: Server
    client: Client
    traffic: SocketTraffic

    @contextmanager
    def leg(self) -> Iterator[Leg]:
        """What reaches the client during the block, which must wait for all that it asks for."""
        leg, size, seen = Leg(), self.traffic.downstream_bytes, len(self.client.received)
        yield leg
        leg.wire_bytes = self.traffic.downstream_bytes - size
        leg.messages = self.client.received[seen:]


@contextmanager
def linked(service: Service) -> Iterator[Link]:
    with (
        serving(service) as server,
        record_socket(server.port) as traffic,
        connected(traffic.port) as client,
    ):
        yield Link(server, client, traffic)


def transfer_readings(
    snapshot: object, opening: Leg, live: Leg, ceilings: Mapping[str, int]
) -> Iterator[Reading]:
    legs = {"the snapshot": opening.wire_bytes, "the live turn": live.wire_bytes}
    fields: Counter[str] = Counter()
    for message in live.messages:
        fields.update(json_bytes_by_field(json.loads(message)))
    for reading in (
        Reading("total_wire_bytes", sum(legs.values()), legs),
        Reading("snapshot_wire_bytes", opening.wire_bytes),
        Reading("live_wire_bytes", live.wire_bytes),
        Reading("live_decoded_bytes", len("".join(live.messages).encode()), fields),
        Reading("live_messages", len(live.messages)),
        json_reading(snapshot, "snapshot_decoded_bytes"),
    ):
        yield replace(reading, ceiling=ceilings.get(reading.metric))


def in_bursts(steps: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(steps)
    return iter(lambda: list(islice(remaining, size)), [])


# A scratch v2 server, with a clock and a Git repository, for checks and studies to run on.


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
