"""A service over HTTP and WebSocket, on loopback."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from aiohttp import WSCloseCode, WSMsgType, web
from aiohttp.compression_utils import ZLibCompressor

from workbench.t3.pipeline.refusals import Refusal
from workbench.t3.pipeline.transport.encodings import DEFLATE_LEVEL, negotiate
from workbench.t3.pipeline.transport.javascript import Json, encode, parse, stringify
from workbench.t3.pipeline.transport.loop import Loop, background_loop
from workbench.t3.pipeline.transport.packing import Packer
from workbench.t3.pipeline.transport.service import (
    PONG,
    RequestId,
    Service,
    Stream,
    chunk_frame,
    failure_frame,
    success_frame,
)
from workbench.t3.pipeline.transport.shapes import ShapeError

# One client's WebSocket: its requests, its streams, and the order of what it is sent.

_log = logging.getLogger(__name__)


class Session:
    def __init__(self, socket: web.WebSocketResponse, service: Service) -> None:
        self._socket, self._service = socket, service
        self._streams: dict[RequestId, Stream] = {}
        self._outbox: asyncio.Queue[Json] = asyncio.Queue()

    async def run(self) -> None:
        writer = asyncio.create_task(self._write())
        try:
            async for message in self._socket:
                try:
                    self._receive(parse(message.data) if message.type is WSMsgType.TEXT else None)
                except ValueError:
                    await self._socket.close(code=WSCloseCode.INVALID_TEXT, message=b"not a frame")
                # A client that asks without reading holds up only itself.
                await self._outbox.join()
        finally:
            writer.cancel()
            while self._streams:
                self._streams.popitem()[1].close()

    async def _write(self) -> None:
        while True:
            frame = await self._outbox.get()
            with suppress(ConnectionError):  # the reader is about to notice
                await self._socket.send_str(stringify(frame))
            self._outbox.task_done()

    def _receive(self, frame: object) -> None:
        match frame:
            case {"_tag": "Request", "id": int() | str() as request_id, "tag": str(method), **rest}:
                self._answer(request_id, method, rest.get("payload"))
            case {"_tag": "Ack", "requestId": int() | str() as request_id}:
                if stream := self._streams.get(request_id):
                    stream.acknowledge()
                    self._flush(request_id)
            case {"_tag": "Interrupt", "requestId": int() | str() as request_id}:
                self._fail(request_id, "interrupted", "the client ended the stream")
            case {"_tag": "Ping"}:
                self._outbox.put_nowait(PONG)
            case _:
                raise ValueError

    def _answer(self, request_id: RequestId, method: str, payload: object) -> None:
        if request_id in self._streams:
            return self._fail(request_id, "id_in_use", "a stream already has this request id")
        if method not in self._service.methods:
            return self._fail(request_id, "unknown_method", f"unknown method {method[:80]!r}")
        try:
            result = self._service.methods[method](payload)
        except Refusal as refusal:
            return self._fail(request_id, refusal.code, str(refusal))
        except ShapeError as error:
            return self._fail(request_id, "invalid_payload", str(error))
        except Exception as error:
            # Its text could quote someone's prompts.
            _log.error("%s failed with %s", method, type(error).__name__)
            return self._fail(request_id, "internal_error", type(error).__name__)
        if not isinstance(result, Stream):
            return self._outbox.put_nowait(success_frame(request_id, result))
        self._streams[request_id] = result
        result.packer = Packer() if self._service.packs else None
        # Deferred, so that what is published in one go travels in one chunk, after any Exit.
        result.on_ready = lambda: asyncio.get_running_loop().call_soon(self._flush, request_id)
        return self._flush(request_id)

    def _flush(self, request_id: RequestId) -> None:
        if (stream := self._streams.get(request_id)) is None:
            return
        if stream.failure:
            self._fail(request_id, stream.failure.code, str(stream.failure))
        elif values := stream.take():
            sent = [stream.packer.pack(values)] if stream.packer else values
            self._outbox.put_nowait(chunk_frame(request_id, sent))

    def _fail(self, request_id: RequestId, code: str, message: str) -> None:
        if stream := self._streams.pop(request_id, None):
            stream.close()
        self._outbox.put_nowait(failure_frame(request_id, code, message))


HOST = "127.0.0.1"
LARGEST_FRAME = 16 * 2**20
_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


@dataclass(frozen=True)
class Server:
    port: int
    loop: Loop  # the service runs here, and so must anything else that touches it


@contextmanager
def serving(service: Service, port: int = 0) -> Iterator[Server]:
    with background_loop() as loop:
        runner = loop.call(lambda: web.AppRunner(_app(service), shutdown_timeout=1))
        loop.wait(runner.setup)
        try:
            loop.wait(lambda: web.TCPSite(runner, HOST, port).start())
            yield Server(runner.addresses[0][1], loop)
        finally:
            loop.wait(runner.cleanup)


def _app(service: Service) -> web.Application:
    sockets: set[web.WebSocketResponse] = set()

    async def close_sockets(_: web.Application) -> None:
        for socket in tuple(sockets):
            await socket.close(code=WSCloseCode.GOING_AWAY, drain=False)

    app = web.Application(middlewares=[_same_origin_only])
    app.on_shutdown.append(close_sockets)
    app.router.add_get("/ws", partial(_converse, service, sockets))
    for path, read in service.routes.items():
        app.router.add_get(path, partial(_respond, read, service))
    return app


@web.middleware
async def _same_origin_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Any web page can reach loopback: directly with a WebSocket, or by rebinding its name."""
    host = request.headers.get("Host", "")
    own = f"http://{host}"
    if not _LOOPBACK.fullmatch(host) or request.headers.get("Origin", own) != own:
        raise web.HTTPForbidden(text="foreign Host or Origin")
    return await handler(request)


async def _respond(
    read: Callable[[Mapping[str, str]], Json], service: Service, request: web.Request
) -> web.Response:
    try:
        status, value = 200, read({**request.query, **request.match_info})
        value = Packer().pack([value]) if service.packs else value
    except Refusal as refusal:
        status, value = refusal.status, {"code": refusal.code, "message": str(refusal)}
    body, encoding = negotiate(encode(value), request.headers.get("Accept-Encoding", ""))
    # aiohttp's own Server header would put its version's length into every measurement.
    headers = {"Server": "workbench", "Vary": "Accept-Encoding", **service.headers}
    headers |= {"Content-Encoding": encoding} if encoding else {}
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")


async def _converse(
    service: Service, sockets: set[web.WebSocketResponse], request: web.Request
) -> web.WebSocketResponse:
    socket = web.WebSocketResponse(max_msg_size=LARGEST_FRAME, timeout=1)
    await socket.prepare(request)
    if socket.compress and socket._writer:
        # aiohttp deflates at level 1 and has no setting for it. A test guards this private seam.
        socket._writer._compressobj = ZLibCompressor(level=DEFLATE_LEVEL, wbits=-socket.compress)
    sockets.add(socket)
    try:
        await Session(socket, service).run()
    finally:
        sockets.remove(socket)
    return socket
