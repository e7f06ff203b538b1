"""A blocking client for the server: HTTP reads, and calls and subscriptions over one WebSocket."""

import json
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import aiohttp

from workbench.t3.pipeline.transport.javascript import Json, stringify
from workbench.t3.pipeline.transport.loop import Loop, background_loop
from workbench.t3.pipeline.transport.packing import Unpacker, is_packed
from workbench.t3.pipeline.transport.server import HOST
from workbench.t3.pipeline.transport.service import ack_frame, request_frame

_PATIENCE_SECONDS = 120


class RemoteError(Exception):
    def __init__(self, code: str, message: str, status: int | None = None) -> None:
        super().__init__(f"{code}: {message}")
        self.code, self.status = code, status


class Client:
    """`sent` and `received` keep the text of every WebSocket message, and `bodies` of each GET."""

    def __init__(self, loop: Loop, http: aiohttp.ClientSession) -> None:
        self.sent: list[str] = []
        self.received: list[str] = []
        self.bodies: list[bytes] = []
        self.request_ids = count()
        self._loop, self._http = loop, http
        self._socket: aiohttp.ClientWebSocketResponse | None = None
        self._inbox: defaultdict[int, deque[Json]] = defaultdict(deque)
        self._unpackers: defaultdict[int, Unpacker] = defaultdict(Unpacker)

    def get(self, path: str, timeout: float = _PATIENCE_SECONDS, **query: str) -> Any:
        async def fetch() -> tuple[int, bytes]:
            limit = aiohttp.ClientTimeout(timeout)
            async with self._http.get(path, params=query, timeout=limit) as response:
                return response.status, await response.read()

        status, body = self._loop.wait(fetch)
        self.bodies.append(body)
        if status == 200:
            value = json.loads(body)
            return Unpacker().unpack(value)[0] if is_packed(value) else value
        error = json.loads(body) if body.startswith(b"{") else {}
        raise RemoteError(error.get("code", "http_error"), error.get("message", path), status)

    def call(self, method: str, payload: object) -> Any:
        return self._next_frame(self.start(method, payload))["exit"]["value"]

    def start(self, method: str, payload: object) -> int:
        """Send a request, and return its id without waiting."""
        request_id = next(self.request_ids)
        self.send(request_frame(request_id, method, payload))
        return request_id

    def next_chunk(self, request_id: int) -> list[Json]:
        """Wait for a stream's next items, and acknowledge them."""
        values: list[Json] = self._next_frame(request_id)["values"]
        self.send(ack_frame(request_id))
        return self._unpackers[request_id].unpack(values[0]) if is_packed(values[0]) else values

    def send(self, frame: Json) -> None:
        socket = self._connected()
        self.sent.append(text := stringify(frame))
        self._loop.wait(lambda: socket.send_str(text))

    def disconnect(self) -> None:
        """The next request opens a new socket."""
        if self._socket:
            self._loop.wait(self._socket.close)
        self._socket = None
        self._inbox.clear()
        self._unpackers.clear()

    def _next_frame(self, request_id: int) -> Json:
        socket = self._connected()
        while not self._inbox[request_id]:
            message = self._loop.wait(lambda: socket.receive(_PATIENCE_SECONDS))
            if message.type is not aiohttp.WSMsgType.TEXT:
                raise ConnectionError(f"the server closed the socket ({socket.close_code})")
            self.received.append(message.data)
            arrived = json.loads(message.data)
            self._inbox[arrived.get("requestId")].append(arrived)
        frame = self._inbox[request_id].popleft()
        if causes := frame.get("exit", {}).get("cause"):
            raise RemoteError(**causes[0]["error"])
        return frame

    def _connected(self) -> aiohttp.ClientWebSocketResponse:
        if self._socket is None:
            self._socket = self._loop.wait(
                lambda: self._http.ws_connect("/ws", compress=15, max_msg_size=0)
            )
        return self._socket


@contextmanager
def connected(port: int, accept_encoding: str = "gzip") -> Iterator[Client]:
    with background_loop() as loop:
        headers = {"Accept-Encoding": accept_encoding}
        http = loop.call(lambda: aiohttp.ClientSession(f"http://{HOST}:{port}", headers=headers))
        client = Client(loop, http)
        try:
            yield client
        finally:
            client.disconnect()
            loop.wait(http.close)
