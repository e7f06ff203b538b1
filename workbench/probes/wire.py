"""The wire probes: the bytes that cross a socket, and which fields of a JSON body they are in."""

import socket
from collections import Counter
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from threading import Lock, Thread

from workbench.base.loopback import HOST, listening


def bytes_by_field(
    value: object,
    encode: Callable[[object], bytes],
    names: Container[str] | None = None,
    whole: Callable[[object], bool] = lambda _: False,
) -> dict[str, int]:
    """Split a compact encoding by path, such as `thread.messages[].text`. The parts sum exactly.

    Keys can be content too. With `names`, any other key shows as `*`. A value is not split
    if `whole` says so.
    """
    sizes: Counter[str] = Counter()
    scalar_bytes = lru_cache(1024, typed=True)(lambda scalar: len(encode(scalar)))  # many repeat

    @cache
    def member(path: str, key: str) -> tuple[str, int]:
        shown = key if names is None or key in names else "*"
        return f"{path}.{shown}" if path else shown, len(encode(key)) + len(":")

    def visit(node: object, path: str, label_bytes: int) -> None:
        if node is None or type(node) in (str, int):
            sizes[path] += label_bytes + scalar_bytes(node)
        elif not isinstance(node, dict | list) or whole(node):
            sizes[path] += label_bytes + len(encode(node))
        else:
            sizes[path] += label_bytes + len("[]") + max(len(node) - 1, 0)
            if isinstance(node, list):
                for item in node:
                    visit(item, f"{path}[]", 0)
            else:
                for key, child in node.items():
                    visit(child, *member(path, key))

    visit(value, "", 0)
    return {path or "(top level)": size for path, size in sizes.most_common()}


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

    def relay(client: socket.socket) -> None:
        with suppress(ConnectionError), socket.create_connection((HOST, server_port)) as server:
            upstream = Thread(target=_pump, args=(client, server, int), daemon=True)
            upstream.start()
            _pump(server, client, count)
            upstream.join()

    with listening(relay) as traffic.port:
        yield traffic


def _pump(source: socket.socket, target: socket.socket, count: Callable[[int], object]) -> None:
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        while data := source.recv(2**16):
            count(len(data))
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)
