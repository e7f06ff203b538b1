"""The socket probe: a relay on loopback that counts the bytes that really cross it."""

import socket
import socketserver
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from threading import Lock, Thread

_HOST = "127.0.0.1"


@dataclass
class SocketTraffic:
    """TCP payload from the server. A byte is counted before it is passed on."""

    port: int = 0  # connect here in place of the server's
    downstream_bytes: int = 0


@contextmanager
def record_socket(server_port: int) -> Iterator[SocketTraffic]:
    traffic, counting = SocketTraffic(), Lock()

    def count(size: int) -> None:
        with counting:
            traffic.downstream_bytes += size

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection((_HOST, server_port)) as server:
                upstream = Thread(target=_pump, args=(self.request, server, int), daemon=True)
                upstream.start()
                _pump(server, self.request, count)
                upstream.join()

    with socketserver.ThreadingTCPServer((_HOST, 0), Relay) as relay:
        relay.daemon_threads, traffic.port = True, relay.server_address[1]
        Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield traffic
        finally:
            relay.shutdown()


def _pump(source: socket.socket, sink: socket.socket, count: Callable[[int], object]) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        while data := source.recv(2**16):
            count(len(data))
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
