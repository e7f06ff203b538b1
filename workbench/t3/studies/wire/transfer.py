"""What does a turn cost on the wire? It is counted at a real socket."""

import json
import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from urllib.parse import quote

from workbench.experiment.study import Answer, Observation, Parameter, Point, Reading, Study, View
from workbench.probes.sql import record_sql
from workbench.results.metrics import counts, sizes
from workbench.t3.measuring.histories import private_fixture
from workbench.t3.measuring.metered import Leg, Link, in_bursts, linked, transfer_readings
from workbench.t3.measuring.readings import (
    ALL_WIRES,
    GENERATION,
    by_generation,
    events_decoded,
    of_its_generation,
)
from workbench.t3.pipeline.clock import ManualClock, parse_timestamp, seeded_ids, timestamp
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.v1.engine import Engine
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.service import v1_service
from workbench.t3.pipeline.v1.wire import STREAMED_TYPES, Pages, Wire
from workbench.t3.pipeline.v2.client import ThreadView
from workbench.t3.pipeline.v2.commands import Orchestrator
from workbench.t3.pipeline.v2.sequences import high_water
from workbench.t3.pipeline.v2.service import v2_service
from workbench.t3.pipeline.v2.timeline import identity
from workbench.t3.pipeline.v2.wire import WireV2
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.reporting.presentation import scenario_text
from workbench.t3.workloads import fixtures_v2, transfer_v1
from workbench.t3.workloads.synthetic import PROVIDERS
from workbench.t3.workloads.timelines import Step

# A v1 client opens a thread, starts a turn, and watches it.


def _v1_scenario(point: Point[Wire]) -> Iterator[Reading | Answer]:
    provider = point["provider"]

    def build(path: Path) -> None:
        with Pipeline(path) as pipeline:
            engine = Engine(pipeline, new_id=seeded_ids(f"history:{provider}"))
            for command in transfer_v1.history(provider):
                engine.dispatch(command)

    start, *steps = transfer_v1.measured_turn(provider)
    with Pipeline(private_fixture(point, f"transfer v1 {provider}", build)) as pipeline:
        yield from _measure_v1(point, pipeline, start, steps)


def _v1_own_thread(point: Point[Wire]) -> Iterator[Reading | Answer]:
    """The thread's last turn is started again by a client, and its events then follow as stored."""
    assert point.thread
    with Database.open(point.thread.path) as db, Pipeline(point.scratch / "own.sqlite") as pipeline:
        before, start, first_live = _last_turn(log.read(db), point.thread.id)
        pipeline.load(event for event in log.read(db) if event.sequence < before)
        steps = (replace(event, sequence=0) for event in log.read(db, first_live - 1))
        yield from _measure_v1(point, pipeline, start, steps)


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


def _measure_v1(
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


# A v2 client opens a thread, watches a turn, and then reconnects from before it.


def _v2_scenario(point: Point[WireV2]) -> Iterator[Observation]:
    provider = point["provider"]
    turns = cache(lambda: list(fixtures_v2.transfer_turns(provider)))

    def build(path: Path) -> None:
        with Store(path) as store:
            for batch in turns()[:-1]:
                store.write(batch)

    def keep_last(path: Path) -> None:  # its text can only be drawn after all of the earlier turns'
        path.write_bytes(pickle.dumps(turns()[-1]))

    live = pickle.loads(point.fixture(f"live v2 turn {provider}", keep_last).read_bytes())
    with Store(private_fixture(point, f"transfer v2 {provider}", build)) as store:
        yield from _measure_v2(point, store, fixtures_v2.TRANSFER_THREAD, [live])


def _v2_own_thread(point: Point[WireV2]) -> Iterator[Observation]:
    assert point.thread
    thread_id = point.thread.id
    with Database.open(point.thread.path) as db, Store(point.scratch / "own.sqlite") as store:
        own = (event for event in log.read_both(db) if event.aggregate_id == thread_id)
        start = max((e.sequence for e in own if e.type == "run.created"), default=log.head(db) + 1)
        store.load(
            e for e in log.read_both(db) if e.sequence < start or e.aggregate_id != thread_id
        )
        last_turn = (e for e in log.read_both(db, start - 1) if e.aggregate_id == thread_id)
        bursts = in_bursts((replace(event, sequence=0) for event in last_turn), point["burst"])
        yield from _measure_v2(point, store, thread_id, bursts)


def _measure_v2(
    point: Point[WireV2], store: Store, thread_id: str, bursts: Iterable[Sequence[Event]]
) -> Iterator[Observation]:
    clock = ManualClock()

    def perform(burst: Sequence[Event]) -> int:
        sequence = store.write(burst)
        clock.advance(1)  # so that nothing is still being coalesced
        return sequence

    with linked(v2_service(Orchestrator(store), point.variant, clock.timer)) as link:
        view = ThreadView(link.client, thread_id)
        with link.leg() as opening:
            view.fetch()
        snapshot, before = json.loads(link.client.bodies[-1]), high_water(store.db, thread_id)
        view.subscribe()
        with link.leg() as live:
            for burst in bursts:
                view.follow(link.server.loop.call(partial(perform, burst)))
        yield Answer.of("the newest row", map(identity, view.state.rows[-1:]))
        view.state.sequence = before
        with record_sql(store.db.driver) as trace:
            view.reconnect()
    yield from transfer_readings(
        snapshot, opening, live, {} if point.thread else fixtures_v2.CEILINGS
    )
    yield Reading("reconnect_snapshots", view.snapshots)
    yield Reading("reconnect_decoded_events", events_decoded(trace))


_BURST = Parameter(
    "burst", (8,), (1, 8, 50), about="events between acknowledgements", least=1, most=1000
)
_HOW = (
    "A client fetches the snapshot with gzip, subscribes, and starts one turn over a deflated "
    "WebSocket. A relay on loopback counts what the server sends, headers included. T3 batches "
    "whatever is waiting, which depends on timing; here each chunk holds one burst of events."
)
_METRICS = ("total_wire_bytes", "live_decoded_bytes")

STUDY = Study(
    name="transfer",
    question="What does a turn cost on the wire?",
    parameters=(
        Parameter("provider", PROVIDERS, about="whose names the events carry", closed=True),
        GENERATION,
        _BURST,
    ),
    # T3's scenario opens the whole thread.
    variants=tuple(wire for wire in ALL_WIRES if not isinstance(wire, Pages)),
    job=(Wire, WireV2),
    metrics=(
        *sizes("total_wire_bytes snapshot_wire_bytes live_wire_bytes"),
        *sizes("live_decoded_bytes snapshot_decoded_bytes"),
        *counts("live_messages reconnect_snapshots reconnect_decoded_events"),
    ),
    applies=of_its_generation,
    replays_log=lambda _: True,
    measure=by_generation(_v1_scenario, _v2_scenario),
    scenario=scenario_text(transfer_v1.SCENARIO),
    method=f"T3's scenario: ten past turns and a live one, each with a 1 MB tool result. {_HOW}",
    views=tuple(
        View(_METRICS, "provider", about, {"burst": 8, "generation": generation}, (finding,))
        for generation, about, finding in (
            (
                "v1",
                "The ceilings are those that T3's own CI enforces.",
                "In v1, opening a ten-turn thread and watching one more turn took "
                "{total_wire_bytes[raw]} on the wire before T3 trimmed tool output, and takes "
                "{total_wire_bytes[slimmed]} now.",
            ),
            (
                "v2",
                "v2's scenario is far barer than a real turn, so the two do not compare.",
                "In v2's own scenario T3 sends {total_wire_bytes[bounded]}, where everything would "
                "be {total_wire_bytes[raw]}.",
            ),
        )
    ),
    on_source={
        "parameters": (GENERATION, _BURST),
        "scenario": "",
        "measure": by_generation(_v1_own_thread, _v2_own_thread),
        "method": f"Each thread's last turn is played again. {_HOW}",
        "views": (
            View(
                _METRICS,
                "thread",
                "Opening each thread and watching its last turn.",
                {"burst": 8, "generation": None},
                (
                    "Opening all of thread {thread} and watching its last turn takes "
                    "{total_wire_bytes[slimmed]} on the wire, compressed.",
                    "For the v2 thread {thread}, that takes {total_wire_bytes[bounded]}.",
                ),
            ),
        ),
    },
)
