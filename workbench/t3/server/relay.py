"""Run as a script, it is the agent that T3 starts. It passes every line to the workbench."""

import json
import os
import socket
import sys
from contextlib import suppress
from threading import Thread


def _answer(link: socket.socket) -> None:
    with suppress(OSError):
        while data := link.recv(2**16):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
    os._exit(0)


if __name__ == "__main__":
    port, greeting, *arguments = sys.argv[1:]
    link = socket.create_connection(("127.0.0.1", int(port)))
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    link.sendall(f"{greeting}\n{json.dumps({'arguments': arguments})}\n".encode())
    Thread(target=_answer, args=(link,), daemon=True).start()
    with suppress(OSError):
        while data := os.read(0, 2**16):
            link.sendall(data)
    os._exit(0)  # T3 gives it a process group of its own, so only the end of its input stops it
