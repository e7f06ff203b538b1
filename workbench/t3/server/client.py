"""A logged-in client of the real server, which counts all that reaches it."""

import asyncio
import gzip
import json
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import count
from threading import Condition
from typing import Any, NamedTuple

import aiohttp

from workbench.base.loopback import HOST
from workbench.probes.wire import SocketTraffic, record_socket
from workbench.t3.pipeline.transport.javascript import Json, stringify
from workbench.t3.pipeline.transport.loop import background_loop
from workbench.t3.server.faults import ServerFault, patience_seconds

# Each has a WebSocket of its own, which is how its bytes are told from the others'.
CALLS, THREADS, SIDEBAR = "answers to calls", "threads' streams", "the sidebar's stream"
_PROTOCOL = "2"  # which later servers require, and earlier ones ignore
_EXCHANGE = {
    "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
    "subject_token_type": "urn:t3:params:oauth:token-type:environment-bootstrap",
    "requested_token_type": "urn:ietf:params:oauth:token-type:access_token",
}


class Response(NamedTuple):
    request: str
    status: int
    body: bytes
    sent_bytes: int  # of the body, as the server encoded it
    socket_bytes: int  # with the headers

    def json(self) -> Any:
        if self.status != 200:
            said = self.body[:300].decode(errors="replace")
            raise ServerFault(f"answered {self.request} with HTTP {self.status} {said}".strip())
        try:
            return json.loads(self.body)
        except ValueError:
            raise ServerFault(f"answered {self.request} with something other than JSON") from None


@dataclass
class Received:
    """What has reached a scenario's clients, across restarts."""

    bodies: list[object] = field(default_factory=list)  # of HTTP, and answers to calls
    items: list[Json] = field(default_factory=list)  # of streams
    messages: list[int] = field(default_factory=list)  # the size of each, on any WebSocket
    responses: Counter[str] = field(default_factory=Counter)
    sockets: list[tuple[str, SocketTraffic]] = field(default_factory=list)

    def socket_bytes(self) -> Counter[str]:
        sizes = self.responses.copy()
        for name, traffic in self.sockets:
            sizes[name] += traffic.downstream_bytes
        return sizes

    def forget_content(self) -> None:
        self.bodies, self.items, self.messages = [], [], []


@dataclass
class Request:
    """A call or a stream, under way."""

    id: str  # a string, since servers of before 27 July 2026 refuse a number
    channel: str
    hear: Callable[[Json], None]
    is_synchronized: bool = False
    exit: Json | None = None
    holds_back: bool = False  # its acknowledgement, so that the server sends no more
    owes: bool = False


class Client:
    """Another thread reads the sockets, so whatever `hear` changes is read through `wait`."""

    def __init__(self, port: int, received: Received, secrets: list[str]) -> None:
        self._port, self._received, self._secrets = port, received, secrets
        self._ids, self._requests = count(1), dict[str, Request]()
        self._sockets: dict[str, aiohttp.ClientWebSocketResponse] = {}
        self._readers: list[asyncio.Task[None]] = []
        self._news, self._stack = Condition(), ExitStack()
        self._fault: Exception | None = None
        self._loop = self._stack.enter_context(background_loop())
        self._http_traffic = self._stack.enter_context(record_socket(port))
        self._http = self._loop.call(
            lambda: aiohttp.ClientSession(
                headers={"Accept-Encoding": "gzip", "x-t3-orchestration-protocol": _PROTOCOL},
                timeout=aiohttp.ClientTimeout(sock_read=patience_seconds()),
                auto_decompress=False,
                # A kept connection could be closed by the server just as it is used again.
                connector=aiohttp.TCPConnector(force_close=True),
            )
        )

    def log_in(self, pairing_token: str) -> None:
        """Each credential joins the secrets, so that no message shows it."""
        form = _EXCHANGE | {"subject_token": pairing_token}
        token = self.request("POST", "/oauth/token", data=form).json()["access_token"]
        self._secrets.append(token)
        self._http.headers["Authorization"] = f"Bearer {token}"

    def connect(self) -> None:
        """Afresh, which ends every stream."""
        self._loop.wait(self._disconnect)
        ticket = self.request("POST", "/api/auth/websocket-ticket").json()["ticket"]
        self._secrets.append(ticket)
        for channel in (CALLS, THREADS, SIDEBAR):
            traffic = self._stack.enter_context(record_socket(self._port))
            self._loop.wait(lambda: self._open(channel, traffic, ticket))  # noqa: B023

    def close(self) -> None:
        with self._stack:
            self._loop.wait(self._disconnect)
            self._loop.wait(self._http.close)

    def request(self, method: str, path: str, **options: Any) -> Response:
        async def fetch() -> tuple[int, bytes, str]:
            url = f"http://{HOST}:{self._http_traffic.port}{path}"
            async with self._http.request(method, url, allow_redirects=False, **options) as answer:
                return (
                    answer.status,
                    await answer.read(),
                    answer.headers.get("Content-Encoding", ""),
                )

        before = self._http_traffic.downstream_bytes
        status, sent, encoding = self._loop.wait(fetch)
        name = f"{method} {'/'.join(path.partition('?')[0].split('/')[:4])}"
        size = self._http_traffic.downstream_bytes - before
        answer = Response(
            name, status, gzip.decompress(sent) if encoding else sent, len(sent), size
        )
        self._received.responses[f"{name}, {encoding or 'not compressed'}"] += size
        if status == 200 and method == "GET" and answer.body[:1] in (b"{", b"["):
            self._received.bodies.append(answer.json())
        return answer

    def call(self, method: str, payload: Json) -> Any:
        request = self.start(method, payload, CALLS, lambda _: None)
        if not self.wait(lambda: request.exit is not None, patience_seconds()):
            raise TimeoutError
        assert request.exit is not None
        if causes := request.exit.get("cause"):
            raise ServerFault(f"refused {payload.get('type', method)}: {stringify(causes)}")
        return request.exit.get("value")

    def start(
        self, method: str, payload: Json, channel: str, hear: Callable[[Json], None]
    ) -> Request:
        request = Request(str(next(self._ids)), channel, hear)
        self._requests[request.id] = request
        frame = {"_tag": "Request", "id": request.id, "tag": method, "payload": payload}
        self._loop.wait(lambda: self._send(request, frame | {"headers": []}))
        return request

    def cancel(self, request: Request) -> None:
        if self._requests.pop(request.id, None):
            frame = {"_tag": "Interrupt", "requestId": request.id}
            self._loop.wait(lambda: self._send(request, frame))

    def catch_up(self, request: Request) -> None:
        request.holds_back = False
        self._loop.wait(lambda: self._acknowledge(request))

    def wait(self, has_happened: Callable[[], object], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        with self._news:
            while not has_happened():
                if self._fault:
                    raise self._fault
                if time.monotonic() > deadline:
                    return False
                self._news.wait(0.01)  # not all that is waited for arrives on a socket
        return True

    async def _open(self, channel: str, traffic: SocketTraffic, ticket: str) -> None:
        socket = self._sockets[channel] = await self._http.ws_connect(
            f"http://{HOST}:{traffic.port}/ws",
            params={"wsTicket": ticket, "orchestrationProtocol": _PROTOCOL},
            compress=15,
            max_msg_size=0,
        )
        encoding = "deflate" if socket.compress else "not compressed"
        self._received.sockets.append((f"{channel}, {encoding}", traffic))
        self._readers.append(asyncio.create_task(self._read(socket)))

    async def _disconnect(self) -> None:
        for reader in self._readers:
            reader.cancel()
        closing = (asyncio.wait_for(each.close(), 0.5) for each in self._sockets.values())
        await asyncio.gather(*self._readers, *closing, return_exceptions=True)
        self._readers, self._sockets, self._requests = [], {}, {}

    async def _read(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        try:
            async for message in socket:
                if message.type is aiohttp.WSMsgType.TEXT:
                    with self._news:
                        request = self._take(message.data)
                        self._news.notify_all()
                    if request and not request.holds_back:
                        await self._acknowledge(request)
            raise ConnectionError
        except Exception as fault:
            self._fault = fault

    def _take(self, text: str) -> Request | None:
        frame = json.loads(text)
        self._received.messages.append(len(text.encode()))
        if frame["_tag"] == "Defect":
            raise ServerFault(f"failed: {stringify(frame.get('defect'))}")
        if (request := self._requests.get(str(frame.get("requestId")))) is None:
            return None
        for item in frame.get("values", ()):
            self._received.items.append(item)
            request.is_synchronized |= item == {"kind": "synchronized"}
            request.hear(item)
        request.owes, request.exit = "values" in frame, frame.get("exit")
        if request.exit is not None:
            del self._requests[request.id]
            self._received.bodies.append(request.exit.get("value"))
            if request.channel != CALLS and (causes := request.exit.get("cause")):
                raise ServerFault(f"ended {request.channel}: {stringify(causes)}")
        return request

    async def _acknowledge(self, request: Request) -> None:
        if request.owes:
            request.owes = False
            await self._send(request, {"_tag": "Ack", "requestId": request.id})

    async def _send(self, request: Request, frame: Json) -> None:
        await self._sockets[request.channel].send_str(stringify(frame))
