"""A v1 client opens a thread, starts a turn, and watches it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import quote

from workbench.experiment.point import Point
from workbench.experiment.study import Answer, Reading
from workbench.t3.measuring.histories import private_fixture
from workbench.t3.measuring.meter import Leg, Link, in_bursts, linked, transfer_readings
from workbench.t3.pipeline.clock import ManualClock, parse_timestamp, seeded_ids, timestamp
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v1.engine import Engine
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.service import v1_service
from workbench.t3.pipeline.v1.wire.pages import STREAMED_TYPES
from workbench.t3.pipeline.v1.wire.variants import Wire
from workbench.t3.workloads import transfer_v1
from workbench.t3.workloads.timelines import Step


def measure_scenario(point: Point[Wire]) -> Iterator[Reading | Answer]:
    provider = point["provider"]

    def build(path: Path) -> None:
        with Pipeline(path) as pipeline:
            engine = Engine(pipeline, new_id=seeded_ids(f"history:{provider}"))
            for command in transfer_v1.history(provider):
                engine.dispatch(command)

    start, *steps = transfer_v1.measured_turn(provider)
    with Pipeline(private_fixture(point, f"transfer v1 {provider}", build)) as pipeline:
        yield from _measure(point, pipeline, start, steps)


def measure_own_thread(point: Point[Wire]) -> Iterator[Reading | Answer]:
    """The thread's last turn is started again by a client, and its events then follow as stored."""
    assert point.thread
    with Database.open(point.thread.path) as db, Pipeline(point.scratch / "own.sqlite") as pipeline:
        before, start, first_live = _last_turn(log.read(db), point.thread.id)
        pipeline.load(event for event in log.read(db) if event.sequence < before)
        steps = (replace(event, sequence=0) for event in log.read(db, first_live - 1))
        yield from _measure(point, pipeline, start, steps)


def _last_turn(events: Iterable[Event], thread_id: str) -> tuple[int, Json, int]:
    """Where the history ends, the command that starts the turn, and where its events begin."""
    request = prompt = previous = None
    for event in events:
        if event.type == "thread.turn-start-requested":
            request = event
            prompt = previous if previous and previous.payload.get("role") == "user" else None
        previous = event
    last = request or previous
    assert last is not None
    # A new id, so that a reserved or a reused one cannot get the command refused.
    message = (prompt.payload if prompt else {"text": ""}) | {"messageId": seeded_ids(0)()}
    now = timestamp(parse_timestamp(last.occurred_at) or ManualClock()())
    command = {"commandId": seeded_ids(1)(), "threadId": thread_id, "message": message}
    end = (prompt or last).sequence + (request is None)
    return end, {"type": "thread.turn.start", **command, "createdAt": now}, last.sequence + 1


def _measure(
    point: Point[Wire], pipeline: Pipeline, start: Json, steps: Iterable[Step]
) -> Iterator[Reading | Answer]:
    engine = Engine(pipeline, clock=ManualClock(start["createdAt"]), new_id=seeded_ids("live"))
    with linked(v1_service(engine, point.variant)) as link:
        with link.leg() as opening:
            snapshot = link.client.get(f"/api/orchestration/threads/{quote(start['threadId'], '')}")
        bursts = in_bursts(steps, point["burst"])
        live, seen = watch_turn(link, engine, snapshot["snapshotSequence"], start, bursts)
    yield Answer.of("the messages that are opened", snapshot["thread"]["messages"])
    yield from transfer_readings(
        json.loads(link.client.bodies[-1]),
        opening,
        live,
        {} if point.thread else transfer_v1.CEILINGS,
    )
    yield Answer.of("the events that arrive", seen)


def watch_turn(
    link: Link, engine: Engine, after: int, start: Json, bursts: Iterable[Sequence[Step]]
) -> tuple[Leg, list[int]]:
    """Each burst happens between two acknowledgements, so it travels as exactly one chunk."""
    client, thread_id = link.client, start["threadId"]
    published: list[int] = []
    arrived: list[int] = []

    def note(event: Event) -> None:
        if event.type in STREAMED_TYPES and event.aggregate_id == thread_id:
            published.append(event.sequence)

    def perform(burst: Sequence[Step]) -> None:
        for step in burst:
            engine.commit([step]) if isinstance(step, Event) else engine.dispatch(step)

    def catch_up() -> None:
        while len(arrived) < len(published):
            arrived.extend(item["event"]["sequence"] for item in client.next_chunk(stream))

    engine.subscribers.append(note)
    wanted = {"threadId": thread_id, "afterSequence": after, "requestCompletionMarker": True}
    stream = client.start("orchestration.subscribeThread", wanted)
    client.next_chunk(stream)
    with link.leg() as live:
        client.call("orchestration.dispatchCommand", start)
        catch_up()
        for burst in bursts:
            link.server.loop.call(partial(perform, burst))
            catch_up()
    return live, arrived
