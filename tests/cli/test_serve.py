import json
import re
import signal
import subprocess
from urllib.request import ProxyHandler, build_opener

import pytest
from websockets.sync.client import connect

from tests.support import command
from tests.t3.pipeline.transport.test_server import DISPATCH, ask


@pytest.mark.parametrize("as_database", [False, True])
def test_serve_answers_from_a_copy_and_leaves_the_source_alone(
    cli, small_log, tmp_path, as_database
):
    cli("replay", small_log, "--into", "state.sqlite")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    arguments = command("serve", "state.sqlite" if as_database else small_log, "--port", 0)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            url, address = re.search(r"(http://(\S+?)/\S+)", server.stdout.readline()).groups()

            def threads():
                return json.load(build_opener(ProxyHandler({})).open(url))["threads"]

            rename = {"type": "thread.meta.update", "commandId": "c", "title": "Renamed"}
            with connect(f"ws://{address}/ws", proxy=None) as socket:
                ask(socket, DISPATCH, rename | {"threadId": threads()[0]["id"]})
            assert threads()[0]["title"] == "Renamed"
        finally:
            server.send_signal(signal.SIGTERM)
    assert server.returncode == 0
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
