"""What a server and its clients agree on: routes, methods, streams and RPC frames."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from workbench.t3.pipeline.refusals import Refusal
from workbench.t3.pipeline.transport.javascript import Json, encode
from workbench.t3.pipeline.transport.packing import Packer

# The RPC frames on `/ws`: one JSON object to a text message.

RequestId = int | str

PONG = {"_tag": "Pong"}


def request_frame(request_id: RequestId, method: str, payload: object) -> Json:
    trace = {"traceId": "0" * 32, "spanId": "0" * 16, "sampled": True, "headers": []}
    return {"_tag": "Request", "id": request_id, "tag": method, "payload": payload, **trace}


def chunk_frame(request_id: RequestId, values: list[Json]) -> Json:
    return {"_tag": "Chunk", "requestId": request_id, "values": values}


def ack_frame(request_id: RequestId) -> Json:
    return {"_tag": "Ack", "requestId": request_id}


def interrupt_frame(request_id: RequestId) -> Json:
    return {"_tag": "Interrupt", "requestId": request_id}


def success_frame(request_id: RequestId, value: object) -> Json:
    return {"_tag": "Exit", "requestId": request_id, "exit": {"_tag": "Success", "value": value}}


def failure_frame(request_id: RequestId, code: str, message: str) -> Json:
    cause = [{"_tag": "Fail", "error": {"code": code, "message": message}}]
    return {"_tag": "Exit", "requestId": request_id, "exit": {"_tag": "Failure", "cause": cause}}


# What a generation offers to the server: routes, methods, and the streams that methods return.

SYNCHRONIZED = {"kind": "synchronized"}
_MOST_HELD_ITEMS, _MOST_HELD_BYTES = 1000, 8 * 2**20


class SubscriberTooSlow(Refusal):
    pass


class Stream:
    """Items on their way to one subscriber. A batch counts as held until it is acknowledged."""

    def __init__(self, most_items: float = math.inf, most_bytes: float = math.inf) -> None:
        self.on_ready: Callable[[], object] = lambda: None
        self.on_close: list[Callable[[], object]] = []
        self.failure: Refusal | None = None
        self.packer: Packer | None = None
        self._limits = most_items, most_bytes
        self._waiting: list[Json] = []
        self._held_items = self._held_bytes = 0
        self._in_flight: tuple[int, int] | None = None

    def start_with(self, *items: Json) -> None:
        """A snapshot or a replay has budgets of its own, so the limits leave it out."""
        self._waiting += items

    def push(self, item: Json) -> None:
        if self.failure:
            return
        most_items, most_bytes = self._limits
        self._held_items += 1
        self._held_bytes += len(encode(item)) if most_bytes < math.inf else 0
        self._waiting.append(item)
        if self._held_items > most_items or self._held_bytes > most_bytes:
            self.failure = SubscriberTooSlow("too much is unacknowledged; resume from a sequence")
            self.close()
        self.on_ready()

    def take(self) -> list[Json]:
        """All that has queued, unless the last batch still awaits its acknowledgement."""
        if self._in_flight or not self._waiting:
            return []
        batch, self._waiting = self._waiting, []
        self._in_flight = self._held_items, self._held_bytes
        return batch

    def acknowledge(self) -> None:
        items, size = self._in_flight or (0, 0)
        self._held_items -= items
        self._held_bytes -= size
        self._in_flight = None

    def close(self) -> None:
        self._waiting = []
        while self.on_close:
            self.on_close.pop()()


def limited_stream() -> Stream:
    return Stream(_MOST_HELD_ITEMS, _MOST_HELD_BYTES)


@dataclass(frozen=True)
class Service:
    routes: Mapping[str, Callable[[Mapping[str, str]], Json]]  # given path and query parameters
    methods: Mapping[str, Callable[[Any], Json | Stream]]
    headers: Mapping[str, str] = field(default_factory=dict)
    packs: bool = False  # whether bodies and streams travel packed
