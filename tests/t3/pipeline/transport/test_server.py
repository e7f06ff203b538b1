"""The server as clients that we did not write see it."""

import gzip
import json
import zlib
from contextlib import ExitStack
from http.client import HTTPConnection

import brotli
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from workbench import Scribe, scratch_pipeline
from workbench.t3.measuring.metered import linked
from workbench.t3.pipeline.mixed_service import service_over
from workbench.t3.pipeline.transport import service
from workbench.t3.pipeline.transport.server import LARGEST_FRAME, serving
from workbench.t3.pipeline.v1.engine import Engine
from workbench.t3.pipeline.v1.service import v1_service
from workbench.t3.workloads.fixtures import thread_with_activities

THREAD = "/api/orchestration/threads/thread-1"
SUBSCRIBE, DISPATCH = "orchestration.subscribeThread", "orchestration.dispatchCommand"


@pytest.fixture
def engine():
    scribe = Scribe()
    history = [scribe.project(), scribe.created(), scribe.prompt("m", "Hello. " * 300)]
    with scratch_pipeline(history) as pipeline:
        yield Engine(pipeline)


@pytest.fixture
def server(engine):
    with serving(v1_service(engine)) as server:
        yield server


@pytest.fixture
def get(server):
    def fetch(path, **headers):
        connection = HTTPConnection("127.0.0.1", server.port)
        connection.request(
            "GET", path, headers={k.replace("_", "-"): v for k, v in headers.items()}
        )
        response = connection.getresponse()
        response.body = response.read()
        connection.close()
        return response

    return fetch


@pytest.fixture
def dial(server):
    with ExitStack() as stack:
        url = f"ws://127.0.0.1:{server.port}/ws"
        yield lambda **options: stack.enter_context(connect(url, proxy=None, **options))


def receive(socket):
    return json.loads(socket.recv(timeout=30))


def ask(socket, method, payload, request_id=1):
    socket.send(json.dumps(service.request_frame(request_id, method, payload)))
    return receive(socket)


def delta(number):
    ids = {"commandId": f"c{number}", "threadId": "thread-1", "messageId": "answer"}
    return {"type": "thread.message.assistant.delta", **ids, "delta": "word"}


@pytest.mark.parametrize(
    ("accepted", "encoding", "decode"),
    [
        ("gzip, br", "br", brotli.decompress),
        ("br;q=0, gzip;q=0.5", "gzip", gzip.decompress),
        ("deflate", "deflate", zlib.decompress),
        ("identity", None, bytes),
    ],
)
def test_a_snapshot_is_compressed_as_the_client_allows(get, accepted, encoding, decode):
    response = get(THREAD, Accept_Encoding=accepted)
    assert response.getheader("Content-Encoding") == encoding
    assert json.loads(decode(response.body))["thread"]["id"] == "thread-1"


def test_an_unknown_thread_is_a_small_plain_404(get):
    response = get(f"{THREAD}0", Accept_Encoding="gzip")
    assert (response.status, json.loads(response.body)["code"]) == (404, "thread_not_found")


def test_a_foreign_origin_or_host_is_forbidden(get, dial, server):
    assert get(THREAD, Origin=f"http://127.0.0.1:{server.port}").status == 200
    for origin in ("https://example.com", "http://127.0.0.1:1", "null"):
        assert get(THREAD, Origin=origin).status == 403
    assert get(THREAD, Host="localhost.example.com").status == 403
    with pytest.raises(InvalidStatus, match="403"):
        dial(origin="https://example.com")


@pytest.mark.parametrize(
    ("after", "kinds"), [(None, ["snapshot"]), (99, ["snapshot"]), (0, ["event"]), (3, [])]
)
def test_a_subscription_replays_when_it_can_and_else_sends_a_snapshot(dial, after, kinds):
    cursor = {} if after is None else {"afterSequence": after}
    chunk = ask(
        dial(), SUBSCRIBE, {"threadId": "thread-1", "requestCompletionMarker": True} | cursor
    )
    assert [item["kind"] for item in chunk["values"]] == [*kinds, "synchronized"]


def test_events_queue_behind_an_unacknowledged_chunk(dial):
    socket = dial()
    ask(socket, SUBSCRIBE, {"threadId": "thread-1"}, "stream")
    for number in (4, 5):
        assert ask(socket, DISPATCH, delta(number))["exit"]["value"] == {"sequence": number}
    socket.send(json.dumps(service.ack_frame("stream")))
    assert [item["event"]["sequence"] for item in receive(socket)["values"]] == [4, 5]


@pytest.mark.parametrize(
    ("method", "payload", "code"),
    [
        ("orchestration.nothing", {}, "unknown_method"),
        (SUBSCRIBE, {"threadId": 7}, "invalid_payload"),
        (SUBSCRIBE, {"threadId": "x"}, "thread_not_found"),
        (DISPATCH, [], "invalid_command"),
        (DISPATCH, delta(0) | {"threadId": "x"}, "rejected"),
    ],
)
def test_a_bad_request_fails_alone(dial, method, payload, code):
    socket = dial()
    assert ask(socket, method, payload)["exit"]["cause"][0]["error"]["code"] == code
    socket.send(json.dumps({"_tag": "Ping"}))
    assert receive(socket) == service.PONG


@pytest.mark.parametrize(
    "frame", ["{", '{"_tag":"Request"}', b"binary", " " * (LARGEST_FRAME + 1)], ids=range(4)
)
def test_a_bad_frame_closes_its_socket_and_no_other(dial, frame):
    bad, good = dial(), dial()
    with pytest.raises(ConnectionClosed):
        bad.send(frame)
        receive(bad)
    assert ask(good, DISPATCH, delta(0))["exit"]["_tag"] == "Success"


def test_a_hundred_subscribers_lose_nothing_even_when_one_drops(dial):
    dropped, *sockets = [dial() for _ in range(101)]
    for socket in (dropped, *sockets):
        ask(socket, SUBSCRIBE, {"threadId": "thread-1"})
    for socket in sockets[::2]:
        socket.send(json.dumps(service.ack_frame(1)))
    dropped.socket.shutdown(2)
    writer = dial()
    sent = [ask(writer, DISPATCH, delta(n))["exit"]["value"]["sequence"] for n in range(20)]
    for socket in sockets[1::2]:
        socket.send(json.dumps(service.ack_frame(1)))
    for socket in sockets:
        seen = []
        while len(seen) < len(sent):
            seen += [item["event"]["sequence"] for item in receive(socket)["values"]]
            socket.send(json.dumps(service.ack_frame(1)))
        assert seen == sent


def test_frames_are_deflated_at_level_6_with_a_shared_window():
    with scratch_pipeline(thread_with_activities(60)) as pipeline:
        wanted = {"threadId": pipeline.thread_ids()[0]}
        with linked(v1_service(Engine(pipeline))) as link:
            link.client.next_chunk(link.client.start(SUBSCRIBE, wanted))
            with link.leg() as leg:
                link.client.next_chunk(link.client.start(SUBSCRIBE, wanted))

    def size(level):
        deflater = zlib.compressobj(level, wbits=-15)
        for message in link.client.received:
            packed = deflater.compress(message.encode()) + deflater.flush(zlib.Z_SYNC_FLUSH)
        return len(packed)  # its four-byte tail is dropped, and a four-byte header added

    assert leg.wire_bytes == size(6) != size(1)


@pytest.mark.parametrize(("deltas", "characters"), [(1001, 1), (8, 2**20)])
def test_a_stalled_v1_subscriber_is_cut_off(deltas, characters):
    scribe = Scribe()
    with scratch_pipeline([scribe.project(), scribe.created()]) as pipeline:
        methods = service_over(pipeline).methods
        stream = methods[SUBSCRIBE]({"threadId": "thread-1"})
        delta = {"type": "thread.message.assistant.delta", "threadId": "thread-1"}
        for number in range(deltas):
            assert not stream.failure
            ids = {"commandId": f"c{number}", "messageId": f"m{number}"}
            methods[DISPATCH](delta | ids | {"delta": "x" * characters, "createdAt": "now"})
    assert stream.failure and not stream.take()
