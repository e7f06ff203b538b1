import json
import os
import shutil
import sqlite3
from contextlib import closing
from functools import reduce
from pathlib import Path
from statistics import median

import pytest

from tests.benchmarks.conftest import seconds
from tests.conformance.conftest import DEFAULT
from tests.support import read_tables
from workbench import Scribe, open_source, record_sql, scratch_pipeline, thread_snapshot, workload
from workbench.t3.measuring.parity import as_the_decider_sees
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.transport.javascript import encode
from workbench.t3.pipeline.transport.packing import Unpacker, as_sent, is_packed
from workbench.t3.pipeline.v1.events import decode
from workbench.t3.pipeline.v1.model import empty_state
from workbench.t3.pipeline.v1.pipeline import Pipeline, build_history
from workbench.t3.pipeline.v1.variants import MODELS, PROJECTIONS
from workbench.t3.pipeline.v1.wire import WIRES
from workbench.t3.workloads.fixtures import thread_with_activities

DELTAS_PER_ROUND = 50
T3_DATABASE = Path(os.environ.get("T3_REFERENCE", DEFAULT)) / "v1/state.sqlite.gz"


class Streaming:
    """A thread of 200 activities in mid-answer. Each round streams a new message."""

    def __init__(self, pipeline):
        self.pipeline, self.scribe = pipeline, Scribe(pipeline.thread_ids()[0])
        pipeline.apply(self.scribe.session("running", "turn"))
        self.messages = []

    def next_round(self):
        self.messages.append(message := self.scribe.new_id())
        return ([self.scribe.delta(message, "word", "turn") for _ in range(DELTAS_PER_ROUND)],), {}

    def apply(self, deltas):
        for delta in deltas:
            self.pipeline.apply(delta)

    def assert_every_word_is_read_back(self):
        thread = thread_snapshot(self.pipeline.db, self.scribe.thread_id)["thread"]
        texts = {each["id"]: each["text"] for each in thread["messages"]}
        assert {texts[message] for message in self.messages} == {"word" * DELTAS_PER_ROUND}


@pytest.mark.parametrize("variant", PROJECTIONS)
def test_delta(benchmark, costs, beside, write_floor, variant):
    with scratch_pipeline(thread_with_activities(200), variant) as pipeline:
        stream = Streaming(pipeline)
        (deltas,), _ = stream.next_round()
        stream.apply(deltas[:-1])
        with costs.recorded_in(benchmark):
            stream.apply(deltas[-1:])
        benchmark.pedantic(
            stream.apply, setup=lambda: write_floor.sample() or stream.next_round(), rounds=21
        )
        stream.assert_every_word_is_read_back()
    beside(
        write_floor.seconds * DELTAS_PER_ROUND,
        "write_floors",
        {"routed": 40, "lean": 15}.get(variant),
    )


def test_probe_on_a_delta(benchmark, beside):
    with scratch_pipeline(thread_with_activities(200)) as pipeline:
        stream, unprobed = Streaming(pipeline), []

        def probed_round(deltas):
            with record_sql(pipeline.db.driver) as trace:
                stream.apply(deltas)
            return trace

        def unprobed_round():
            (deltas,), _ = stream.next_round()
            unprobed.append(seconds(lambda: stream.apply(deltas), 1))
            return stream.next_round()

        trace = benchmark.pedantic(probed_round, setup=unprobed_round, rounds=21)
        stream.assert_every_word_is_read_back()
    assert trace.causes("statements")["INSERT INTO orchestration_events …"] == DELTAS_PER_ROUND
    beside(median(unprobed), "unprobed_floors", 2)


@pytest.fixture(scope="module")
def events():
    return list(workload("light-streaming", threads=4, turns=2).events())


@pytest.fixture
def stored(tmp_path, events):
    with Pipeline(tmp_path / "log.sqlite") as pipeline:
        pipeline.append(events)
    return tmp_path / "log.sqlite"


def assert_projected_as_if_live(path, variant="lean"):
    with Database.open(path) as db:
        build_history(live := path.with_suffix(".live"), log.read(db))
    found, wanted = read_tables(path), read_tables(live)
    assert wanted["projection_thread_messages"]
    # In T3's own rebuild, a projector sees the other tables as they are at the end of its batch.
    differ = ("projection_turns", "projection_threads") if variant == "routed" else ()
    for name in wanted.keys() - differ:
        assert found[name] == wanted[name], name


@pytest.mark.parametrize("variant", ["routed", "lean"])
@pytest.mark.parametrize("source", ["synthetic", "t3"])
def test_rebuild(benchmark, costs, beside, read_floor, stored, tmp_path, source, variant):
    if source == "t3":
        if not T3_DATABASE.exists():
            pytest.skip("T3's reference database is absent")
        with open_source(T3_DATABASE) as t3, Pipeline(stored := tmp_path / "t3") as pipeline:
            pipeline.append(t3.events())

    floors = []

    def copy():
        floors.append(read_floor(stored, 3))  # between rounds, so that both meet the same load
        return (shutil.copyfile(stored, tmp_path / "copy.sqlite"),), {}

    def rebuild(path):
        with Pipeline(path, PROJECTIONS[variant]) as pipeline:
            list(pipeline.catch_up())

    with costs.recorded_in(benchmark):
        rebuild(*copy()[0])
    benchmark.pedantic(rebuild, setup=copy, rounds=9 if variant == "lean" else 1)
    assert_projected_as_if_live(tmp_path / "copy.sqlite", variant)
    beside(median(floors), "read_floors", 8 if (source, variant) == ("t3", "lean") else None)


@pytest.mark.parametrize("variant", MODELS)
def test_model_fold(benchmark, beside, read_floor, stored, events, variant):
    decoded = [decode(event) for event in events]

    def fold():
        model, state = MODELS[variant].start(empty_state())
        return model, reduce(model.fold, decoded, state)

    model, state = benchmark(fold)
    with closing(sqlite3.connect(stored)) as db:
        turns = "SELECT stream_id, json_extract(payload_json, '$.session.activeTurnId') AS turn"
        running = f"{turns} FROM orchestration_events WHERE turn NOT NULL ORDER BY sequence"
        last_turns = dict(db.execute(running))
    for event in (each for each in events if each.type == "thread.reverted"):
        last_turns.pop(event.aggregate_id, None)
    assert len(last_turns) >= 2
    for thread_id, turn_id in last_turns.items():
        assert as_the_decider_sees(model, state, thread_id)["latestTurn"]["turnId"] == turn_id
    benchmark.extra_info["json_bytes"] = len(encode(state))
    beside(read_floor(stored), "read_floors")


@pytest.mark.parametrize("variant", WIRES)
def test_snapshot_encoding(benchmark, beside, variant):
    with scratch_pipeline(thread_with_activities(1000)) as pipeline:
        snapshot = thread_snapshot(pipeline.db, pipeline.thread_ids()[0], WIRES[variant])
    body = benchmark(lambda: encode(as_sent(WIRES[variant], snapshot)))
    benchmark.extra_info["json_bytes"] = len(body)
    received = json.loads(body)
    assert (Unpacker().unpack(received)[0] if is_packed(received) else received) == snapshot
    beside(seconds(lambda: json.dumps(snapshot).encode(), 15), "json_dumps_floors")
