"""A v2 client opens a thread, watches a turn, and then reconnects from before it."""

import json
import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from workbench.experiment.point import Point
from workbench.experiment.study import Answer, Observation, Reading
from workbench.probes.sql import record_sql
from workbench.t3.measuring.histories import private_fixture
from workbench.t3.measuring.meter import in_bursts, linked, transfer_readings
from workbench.t3.measuring.readings import events_decoded
from workbench.t3.pipeline.clock import ManualClock
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v2.client.thread import ThreadView
from workbench.t3.pipeline.v2.orchestrator import Orchestrator
from workbench.t3.pipeline.v2.read.timeline import identity
from workbench.t3.pipeline.v2.service import v2_service
from workbench.t3.pipeline.v2.store.sequences import high_water
from workbench.t3.pipeline.v2.store.writer import Store
from workbench.t3.pipeline.v2.wire.variants import WireV2
from workbench.t3.workloads import fixtures_v2


def measure_scenario(point: Point[WireV2]) -> Iterator[Observation]:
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
        yield from _measure(point, store, fixtures_v2.TRANSFER_THREAD, [live])


def measure_own_thread(point: Point[WireV2]) -> Iterator[Observation]:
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
        yield from _measure(point, store, thread_id, bursts)


def _measure(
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
        with record_sql(store.db.driver, vm_steps=False) as trace:
            view.reconnect()
    yield from transfer_readings(
        snapshot, opening, live, {} if point.thread else fixtures_v2.CEILINGS
    )
    yield Reading("reconnect_snapshots", view.snapshots)
    yield Reading("reconnect_decoded_events", events_decoded(trace))
