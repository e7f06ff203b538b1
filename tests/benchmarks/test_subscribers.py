from itertools import count

from tests.benchmarks.conftest import seconds
from workbench import Scribe, scratch_pipeline
from workbench.t3.pipeline.transport.client import connected
from workbench.t3.pipeline.transport.server import serving
from workbench.t3.pipeline.v1.engine import Engine
from workbench.t3.pipeline.v1.service import v1_service

SUBSCRIBERS = 100


def test_cost_per_subscriber(benchmark, beside):
    """One delta until every subscriber has acknowledged it. Both ends share this process."""
    numbers, streams = count(), []

    def publish():
        ids = {"commandId": str(next(numbers)), "threadId": "thread-1", "messageId": "answer"}
        delta = {"type": "thread.message.assistant.delta", **ids, "delta": "word"}
        client.call("orchestration.dispatchCommand", delta)
        return [client.next_chunk(stream) for stream in streams]

    with (
        scratch_pipeline([Scribe().created()]) as pipeline,
        serving(v1_service(Engine(pipeline))) as server,
        connected(server.port) as client,
    ):
        alone = seconds(publish, 31)
        for _ in range(SUBSCRIBERS):
            streams.append(client.start("orchestration.subscribeThread", {"threadId": "thread-1"}))
            client.next_chunk(streams[-1])
        chunks = benchmark.pedantic(publish, rounds=15)
    heard = [[item["event"]["commandId"] for item in chunk] for chunk in chunks]
    assert heard == [[str(next(numbers) - 1)]] * SUBSCRIBERS
    beside(alone * SUBSCRIBERS, "dispatches_per_subscriber_floors")
