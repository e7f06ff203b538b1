"""A logged-in client of the real server."""

import gzip
import json
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple

import aiohttp

from workbench.t3.pipeline.transport.javascript import Json, stringify
from workbench.t3.pipeline.transport.loop import Loop, background_loop
from workbench.t3.pipeline.transport.server import HOST
from workbench.t3.pipeline.transport.service import ack_frame, interrupt_frame, request_frame
from workbench.t3.server.faults import ServerFault, patience_seconds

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

    def json(self) -> Any:
        if self.status != 200:
            raise ServerFault(f"answered {self.request} with HTTP {self.status}")
        try:
            return json.loads(self.body)
        except ValueError:
            raise ServerFault(f"answered {self.request} with something other than JSON") from None


class LiveClient:
    def __init__(self, loop: Loop, http: aiohttp.ClientSession, secrets: list[str]) -> None:
        self._loop, self._http, self._secrets = loop, http, secrets
        self._request_ids = count(1)
        self._inbox: defaultdict[object, deque[Json]] = defaultdict(deque)

    def log_in(self, pairing_token: str) -> None:
        form = _EXCHANGE | {"subject_token": pairing_token}
        self._secrets.append(
            token := self.request("POST", "/oauth/token", data=form).json()["access_token"]
        )
        self._http.headers["Authorization"] = f"Bearer {token}"
        self._secrets.append(
            ticket := self.request("POST", "/api/auth/websocket-ticket").json()["ticket"]
        )
        self._socket = self._loop.wait(
            lambda: self._http.ws_connect(
                "/ws", params={"wsTicket": ticket}, compress=15, max_msg_size=0
            )
        )

    def request(self, method: str, path: str, **options: Any) -> Response:
        async def fetch() -> Response:
            async with self._http.request(method, path, allow_redirects=False, **options) as answer:
                sent = await answer.read()
                body = gzip.decompress(sent) if answer.headers.get("Content-Encoding") else sent
                return Response(
                    f"{method} {'/'.join(path.split('/')[:4])}", answer.status, body, len(sent)
                )

        return self._loop.wait(fetch)

    def call(self, method: str, payload: Json) -> Any:
        return self._next_frame(self.start(method, payload), patience_seconds())["exit"].get(
            "value"
        )

    def start(self, method: str, payload: Json) -> int:
        self._send(request_frame(request_id := next(self._request_ids), method, payload))
        return request_id

    def next_chunk(self, request_id: int, timeout: float) -> list[Json]:
        frame = self._next_frame(request_id, timeout)
        if "values" not in frame:
            raise ServerFault("ended a thread's stream")
        self._send(ack_frame(request_id))
        return list(frame["values"])

    def cancel(self, request_id: int) -> None:
        self._send(interrupt_frame(request_id))

    def _send(self, frame: Json) -> None:
        self._loop.wait(lambda: self._socket.send_str(stringify(frame)))

    def _next_frame(self, request_id: int, timeout: float) -> Json:
        while not self._inbox[request_id]:
            message = self._loop.wait(lambda: self._socket.receive(timeout))
            if message.type is not aiohttp.WSMsgType.TEXT:
                raise ConnectionError
            arrived = json.loads(message.data)
            if arrived["_tag"] == "Defect":
                raise ServerFault(f"failed: {stringify(arrived.get('defect'))}")
            self._inbox[arrived.get("requestId")].append(arrived)
        frame = self._inbox[request_id].popleft()
        if causes := frame.get("exit", {}).get("cause"):
            raise ServerFault(f"refused a request: {stringify(causes)}")
        return frame


@contextmanager
def logged_in(port: int, pairing_token: str, secrets: list[str]) -> Iterator[LiveClient]:
    """Each credential is added to `secrets`, so that no message shows it."""
    with background_loop() as loop:
        http = loop.call(
            lambda: aiohttp.ClientSession(
                f"http://{HOST}:{port}",
                headers={"Accept-Encoding": "gzip"},
                timeout=aiohttp.ClientTimeout(sock_read=patience_seconds()),
                auto_decompress=False,
                # A kept connection could be closed by the server just as it is used again.
                connector=aiohttp.TCPConnector(force_close=True),
            )
        )
        try:
            client = LiveClient(loop, http, secrets)
            client.log_in(pairing_token)
            yield client
        finally:
            loop.wait(http.close)
