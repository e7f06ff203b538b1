"""A server, a client, and the proxy between them that counts what the client is sent."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TypeVar

from workbench.experiment.study import Reading
from workbench.probes.wire import SocketTraffic, record_socket
from workbench.t3.measuring.readings import json_bytes_by_field, json_reading
from workbench.t3.pipeline.transport.client import Client, connected
from workbench.t3.pipeline.transport.server import Server, serving
from workbench.t3.pipeline.transport.service import Service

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
