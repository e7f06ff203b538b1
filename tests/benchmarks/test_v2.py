import os
from pathlib import Path

import pytest

from tests.benchmarks.conftest import seconds
from tests.conformance.conftest import DEFAULT
from workbench import open_source, record_memory, workload
from workbench.t3.measuring.histories import build_v2
from workbench.t3.measuring.readings import traced
from workbench.t3.measuring.scratch import Scratch
from workbench.t3.pipeline.v2 import sequences
from workbench.t3.pipeline.v2.shell import shell_rows
from workbench.t3.pipeline.v2.timeline import thread_projection
from workbench.t3.pipeline.v2.upkeep import rebuild, verify
from workbench.t3.pipeline.v2.wire import opening
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.workloads.fixtures_v2 import command_item, plain_thread, shared_log

ITEMS_PER_ROUND = 50
T3_DATABASE = Path(os.environ.get("T3_REFERENCE", DEFAULT)) / "v2/database/state.sqlite.gz"


@pytest.fixture
def scratch(tmp_path):
    with Scratch(tmp_path) as scratch:
        yield scratch


def test_item_event(benchmark, costs, beside, write_floor, scratch):
    store, author = scratch.store(plain_thread("thread", 200)), scratch.author()
    store.write([author.run(21, "running")])

    def next_round():
        write_floor.sample()
        return (
            [command_item(author, author.new_id(), 0, "x" * 500) for _ in range(ITEMS_PER_ROUND)],
        ), {}

    with costs.recorded_in(benchmark):
        store.write([command_item(author, "first", 0, "")])

    def write(items):
        for item in items:
            store.write([item])
        return items

    written = benchmark.pedantic(write, setup=next_round, rounds=21)
    stored = thread_projection(store.db, "thread")["turnItems"][-ITEMS_PER_ROUND:]
    assert [each["id"] for each in stored] == [each.payload["id"] for each in written]
    assert {each["output"] for each in stored} == {"x" * 500}
    beside(write_floor.seconds * ITEMS_PER_ROUND, "write_floors", 40)


@pytest.mark.parametrize("log", ["synthetic", "t3"])
def test_rebuild_and_verify(benchmark, beside, read_floor, tmp_path, log):
    path = tmp_path / "state.sqlite"
    if log == "synthetic":
        build_v2(path, workload(threads=4, turns=3).events("v2"))
    elif T3_DATABASE.exists():
        with open_source(T3_DATABASE) as source:
            source.reader.db.copy_to(path)
    else:
        pytest.skip("T3's reference database is absent")
    with Store(path) as store:
        before = shell_rows(store.db, "1")
        assert benchmark.pedantic(lambda: rebuild(store.db, "") or verify(store.db), rounds=9).valid
        assert shell_rows(store.db, "1") == before != []
    beside(read_floor(path), "read_floors", 15)


def test_bounded_open_at_a_hundred_times_the_items(benchmark, beside, scratch):
    found = []
    for db in (scratch.store(plain_thread("thread", items)).db for items in (600, 60_000)):
        trace = traced(db, lambda db=db: opening(db, "thread"))
        with record_memory() as heap:
            opening(db, "thread")
        found.append((trace.rows_read, trace.vm_steps, heap.peak_bytes))
        found.append(seconds(lambda db=db: opening(db, "thread"), 9))
    benchmark.extra_info.update(zip(("rows_read", "vm_steps", "peak_bytes"), found[2], strict=True))
    assert found[2] == pytest.approx(found[0], rel=0.05)
    rows = benchmark.pedantic(opening, (db, "thread"), rounds=9)["projection"]["visibleTurnItems"]
    assert (len(rows), rows[-1]["sourceItemId"]) == (75, "item:checkpoint:run-6000:thread")
    beside(found[1], "small_thread_floors")


def test_high_waters_at_ten_times_the_events(benchmark, scratch):
    def ask(db):
        threads = (sequences.high_water(db, each) for each in ("target", "legacy", "unknown"))
        return sequences.application_high_water(db), *threads

    steps = []
    for events in (25_000, 250_000):
        store = scratch.enter_context(Store(scratch.folder / f"{events}.sqlite"))
        store.v1.append(shared_log(events))
        assert ask(store.db) == (events, 1, 0, 0)
        steps.append(traced(store.db, lambda store=store: ask(store.db)).vm_steps)
    benchmark.extra_info["vm_steps"] = steps[1]
    assert steps[0] == steps[1]
    assert benchmark(ask, store.db) == (250_000, 1, 0, 0)
