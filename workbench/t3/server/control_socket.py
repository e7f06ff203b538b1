"""Where our helpers inside a server call us: the probe, and the stand-ins for its agents.

They connect to us, on loopback and with a secret, so the server itself opens no further port.
"""

import json
import secrets
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from threading import Lock

from workbench.base.loopback import listening
from workbench.t3.pipeline.transport.javascript import Json


class Line:
    """One JSON object to a line, both ways."""

    def __init__(self, link: socket.socket) -> None:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._link, self._incoming, self._sending = link, link.makefile("rb"), Lock()

    def greeting(self) -> str:
        return self._incoming.readline(200).decode(errors="replace").strip()

    def send(self, message: Json) -> None:
        with self._sending:
            self._link.sendall(json.dumps(message).encode() + b"\n")

    def __iter__(self) -> Iterator[Json]:
        return map(json.loads, filter(bytes.strip, self._incoming))


@dataclass(frozen=True)
class ControlSocket:
    port: int
    greetings: dict[str, str]  # what each role says first


@contextmanager
def control_socket(roles: Mapping[str, Callable[[Line], None]]) -> Iterator[ControlSocket]:
    greetings = {role: secrets.token_hex(16) for role in roles}
    by_greeting = {greetings[role]: serve for role, serve in roles.items()}

    def greet(link: socket.socket) -> None:
        with suppress(OSError, ValueError):  # the server has gone, perhaps in mid-line
            line = Line(link)
            if serve := by_greeting.get(line.greeting()):
                serve(line)

    with listening(greet) as port:
        yield ControlSocket(port, greetings)
