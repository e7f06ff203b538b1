"""A service over HTTP and WebSocket, on loopback."""

import re
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from aiohttp import WSCloseCode, web
from aiohttp.compression_utils import ZLibCompressor

from workbench.t3.pipeline.refusals import Refusal
from workbench.t3.pipeline.transport.compression import DEFLATE_LEVEL, negotiate
from workbench.t3.pipeline.transport.jsontext import Json, encode
from workbench.t3.pipeline.transport.loop import Loop, background_loop
from workbench.t3.pipeline.transport.packing import Packer
from workbench.t3.pipeline.transport.service import Service
from workbench.t3.pipeline.transport.session import Session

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
