"""Listening on this machine alone, with a thread for each caller."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

HOST = "127.0.0.1"


@contextmanager
def listening(serve: Callable[[socket.socket], object]) -> Iterator[int]:
    """Gives the port. `socketserver` would poll, and a run has dozens of these at once."""
    is_closing = Event()

    def answer(link: socket.socket) -> None:
        with link:
            serve(link)

    def accept() -> None:
        while not is_closing.is_set():
            with suppress(ConnectionError):  # the caller gave up first
                link, _ = listener.accept()
                if is_closing.is_set():
                    link.close()
                else:
                    Thread(target=answer, args=(link,), daemon=True).start()

    with socket.create_server((HOST, 0)) as listener:
        (accepting := Thread(target=accept, daemon=True)).start()
        try:
            yield listener.getsockname()[1]
        finally:
            is_closing.set()
            with socket.create_connection(listener.getsockname()):  # which wakes it
                accepting.join()
