"""Whole commands on someone's file, without the start of Python and its imports."""

import gzip
from statistics import median

import pytest

from tests.benchmarks.conftest import seconds
from tests.benchmarks.test_v1 import T3_DATABASE, assert_projected_as_if_live
from workbench import Scribe, open_source, thread_snapshot
from workbench.t3.files.projected import projected
from workbench.t3.files.replay import replay
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.variants import LEAN_PROJECTION


def test_replay_with_a_lean_rebuild(benchmark, beside, read_floor, tmp_path):
    if not T3_DATABASE.exists():
        pytest.skip("T3's reference database is absent")
    (path := tmp_path / "t3.sqlite").write_bytes(gzip.decompress(T3_DATABASE.read_bytes()))
    target, floors = tmp_path / "new.sqlite", []

    def prepare():
        floors.append(read_floor(path, 3))
        target.unlink(missing_ok=True)

    def work():
        with open_source(path) as source:
            replay(source, target, LEAN_PROJECTION, rebuild=True)

    benchmark.pedantic(work, setup=prepare, rounds=5)
    assert_projected_as_if_live(target)
    beside(median(floors), "read_floors", 16)


@pytest.mark.parametrize("lagging", ["thread-0", "thread-1"], ids=["its own", "another's"])
def test_snapshot_with_one_event_of_lag(benchmark, beside, tmp_path, lagging):
    def snapshot_among(threads):
        scribes = {f"thread-{n}": Scribe(f"thread-{n}") for n in range(threads)}
        with Pipeline(path := tmp_path / f"{threads}.sqlite", LEAN_PROJECTION) as pipeline:
            for name, scribe in scribes.items():
                deltas = (scribe.delta(f"{name}-{n // 10}", "word ") for n in range(200))
                pipeline.load([scribe.created(), *deltas])
            pipeline.append([scribes[lagging].delta("late", "word")])

        def snapshot():
            with open_source(path) as source, projected(source, None, "thread-0") as db:
                return thread_snapshot(db, "thread-0")

        return snapshot

    small, large = snapshot_among(2), snapshot_among(100)
    messages = benchmark.pedantic(large, rounds=9, warmup_rounds=1)["thread"]["messages"]
    late = ["word"] if lagging == "thread-0" else []
    assert [each["text"] for each in messages] == ["word " * 10] * 20 + late
    beside(seconds(small, 9), "times_that_among_2_threads", 1.5)
