"""The planted regressions as plain timing benchmarks, at the largest sizes that our gate uses."""

import gzip
import json
import os
from functools import reduce

import pytest

from tests.results.planted import GOOD, PLANTED
from workbench import Scribe, scratch_pipeline, thread_snapshot
from workbench.t3.pipeline.transport.javascript import encode
from workbench.t3.pipeline.v1.events import decode
from workbench.t3.pipeline.v1.model import empty_state
from workbench.t3.workloads.fixtures import busy_threads, one_thread, thread_with_activities


def design(study):
    planted = PLANTED.get(os.environ.get("PLANTED"))
    if planted and planted.study != study:
        pytest.skip("not the job that is spoiled")
    return planted.variant() if planted else GOOD[study]()


def test_delta(benchmark):
    variant = design("delta-cost")
    with scratch_pipeline(thread_with_activities(400), variant) as pipeline:
        scribe = Scribe(pipeline.thread_ids()[0])
        pipeline.apply(scribe.delta("answer", "text " * 4000, "turn"))
        benchmark.pedantic(
            lambda: pipeline.apply(scribe.delta("answer", "word", "turn")), rounds=300
        )
        messages = thread_snapshot(pipeline.db, scribe.thread_id)["thread"]["messages"]
    (text,) = (each["text"] for each in messages if each["id"] == "answer")
    assert text == "text " * 4000 + "word" * (1 if benchmark.disabled else 300)


def test_snapshot(benchmark):
    wire = design("snapshot-size")
    with scratch_pipeline(one_thread("light", 4).events()) as pipeline:
        thread = pipeline.thread_ids()[0]
        body = benchmark(
            lambda: gzip.compress(encode(thread_snapshot(pipeline.db, thread, wire)), 6)
        )
    assert len(json.loads(gzip.decompress(body))["thread"]["checkpoints"]) == 4


def test_fold(benchmark):
    model = design("retained-memory")
    events = [decode(event) for event in busy_threads(2, open_request=False)]
    state = benchmark(lambda: reduce(type(model)().fold, events, empty_state()))
    assert [len(thread["checkpoints"]) for thread in state["threads"]] == [20, 20]
