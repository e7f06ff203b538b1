"""An event loop on a thread of its own, because Jupyter already runs one on the main thread."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from threading import Thread
from typing import TypeVar

T = TypeVar("T")


class Loop:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop

    def wait(self, start: Callable[[], Awaitable[T]]) -> T:
        async def run() -> T:
            return await start()

        future = asyncio.run_coroutine_threadsafe(run(), self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C, or it would be left pending

    def call(self, work: Callable[[], T]) -> T:
        """Run `work` on the loop, with nothing else in between."""

        async def run() -> T:
            return work()

        return self.wait(run)


@contextmanager
def background_loop() -> Iterator[Loop]:
    loop = asyncio.new_event_loop()
    thread = Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield Loop(loop)
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
