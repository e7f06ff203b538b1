"""One client's WebSocket: its requests, its streams, and the order of what it is sent."""

import asyncio
import logging
from contextlib import suppress

from aiohttp import WSCloseCode, WSMsgType, web

from workbench.t3.pipeline.refusals import Refusal
from workbench.t3.pipeline.transport import frames
from workbench.t3.pipeline.transport.frames import RequestId
from workbench.t3.pipeline.transport.jsontext import Json, parse, stringify
from workbench.t3.pipeline.transport.packing import Packer
from workbench.t3.pipeline.transport.service import Service, Stream
from workbench.t3.pipeline.transport.shapes import ShapeError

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
                self._outbox.put_nowait(frames.PONG)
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
            return self._outbox.put_nowait(frames.success(request_id, result))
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
            self._outbox.put_nowait(frames.chunk(request_id, sent))

    def _fail(self, request_id: RequestId, code: str, message: str) -> None:
        if stream := self._streams.pop(request_id, None):
            stream.close()
        self._outbox.put_nowait(frames.failure(request_id, code, message))
