"""Diagnosis of a generated file. With LARGE=1 that includes one of a million events, and 3 GB."""

import gzip
import json
import os
import random
import sqlite3
import subprocess
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from tests.conformance.conftest import DEFAULT
from tests.support import command
from workbench import Scribe, diagnose, workload
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.workloads.text import Text

MILLION = 1_000_000


def generate(path, events):
    """Copies of some streaming threads under new ids, and one event of 68 bytes for each event."""
    with Pipeline(path) as pipeline:
        pipeline.load(workload("light-streaming", threads=10, turns=4).events())
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF")
        (seed,) = db.execute("SELECT count(*) FROM orchestration_events").fetchone()
        (rows,) = db.execute("SELECT count(*) FROM projection_thread_activities").fetchone()
        for copy in range(events // seed):
            db.execute(
                """INSERT INTO orchestration_events SELECT NULL, :n || event_id, aggregate_kind,
                :n || stream_id, stream_version, event_type, occurred_at, :n || command_id, NULL,
                :n || correlation_id, actor_kind, replace(payload_json, stream_id, :n || stream_id),
                metadata_json FROM orchestration_events WHERE sequence <= :seed""",
                {"n": f"{copy}-", "seed": seed},
            )
            db.execute(
                """INSERT INTO projection_thread_activities SELECT :n || activity_id,
                :n || thread_id, turn_id, tone, kind, summary, payload_json, created_at, sequence
                FROM projection_thread_activities WHERE rowid <= :rows""",
                {"n": f"{copy}-", "rows": rows},
            )
        db.execute(
            """UPDATE projection_state
            SET last_applied_sequence = (SELECT max(sequence) FROM orchestration_events)"""
        )
    scribe, diff = Scribe("huge"), Text(random.Random(0)).output(68 * events)
    body = {"itemType": "file_change", "data": {"item": {"changes": [{"diff": diff}]}}}
    with Pipeline(path) as pipeline:
        pipeline.load([scribe.created(), scribe.activity("tool.completed", body)])
    return path


def events_in(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("SELECT count(*) FROM orchestration_events").fetchone()[0]


def peak_resident_bytes(*arguments):
    """Through a small parent, because a child starts with its parent's high-water mark."""
    script = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
    child = command(*arguments)
    return 1024 * int(subprocess.check_output([child[0], "-c", script, *child]))


@pytest.mark.parametrize("events", [MILLION // 10, MILLION])
def test_diagnose(benchmark, beside, read_floor, tmp_path, events):
    if events == MILLION and not os.environ.get("LARGE"):
        pytest.skip("set LARGE=1 to generate a file of 3 GB")
    path = generate(tmp_path / "state.sqlite", events)
    floor = read_floor(path, 3)
    totals = benchmark.pedantic(diagnose, (path,)).totals
    beside(floor, "read_floors", 3 if events == MILLION else None)
    peak = peak_resident_bytes("diagnose", path)
    benchmark.extra_info.update(file_bytes=totals["file_bytes"], resident_peak_bytes=peak)
    assert totals["events"] == events_in(path) > events
    assert totals["largest_event_bytes"] > 68 * events
    path.unlink()
    assert peak < 300e6 + 4 * totals["largest_event_bytes"]


def test_the_command_on_a_small_file(benchmark, beside, read_floor, tmp_path):
    """Start-up is much of it. T3_REFERENCE's v1 database stands in for ours where it is at hand."""
    path = tmp_path / "state.sqlite"
    stored = Path(os.environ.get("T3_REFERENCE", DEFAULT), "v1/state.sqlite.gz")
    if stored.exists():
        path.write_bytes(gzip.decompress(stored.read_bytes()))
    else:
        generate(path, 7500)
    diagnosing = partial(subprocess.check_output, command("diagnose", path, "--json"))
    found = benchmark.pedantic(diagnosing, rounds=5, warmup_rounds=1)
    beside(read_floor(path), "read_floors", 25)
    assert json.loads(found)["totals"]["events"] == events_in(path) >= 7000
