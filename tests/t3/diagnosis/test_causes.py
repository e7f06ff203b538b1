import random
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import select

from workbench import Scribe, diagnose, write_incident
from workbench.diagnosis.examine import QUERIES
from workbench.diagnosis.result import NOTHING_FOUND
from workbench.t3.diagnosis import facts
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.tables import messages
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.workloads.fixtures_v2 import author_of
from workbench.t3.workloads.incidents import INCIDENTS
from workbench.t3.workloads.render_v2 import answer_update
from workbench.t3.workloads.text import Text

CURABLE = {"heavy-thread", "token-sized-events", "quadratic-append", "cumulative-tool-output"}


@pytest.fixture
def text():
    return Text(random.Random(0))


def with_events(path, events):
    with Pipeline(path) as pipeline:
        pipeline.load(events)
    return path


def worst(path):
    return diagnose(path).findings[0]


@pytest.mark.parametrize("generation", ["v1", "v2"])
def test_a_healthy_database_shows_its_largest_parts_and_what_was_not_examined(
    cli, database, generation
):
    finished = cli("diagnose", database(generation=generation))
    assert (finished.status, finished.err) == (0, "")
    parts = NOTHING_FOUND, "orchestration_events", "JSON paths", "Threads", "% is", "Queries."
    assert [part for part in parts if part not in finished.out] == []
    assert finished.out.count("\n") <= 45


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, each in INCIDENTS.items() if each.cause])
def test_an_incidents_own_cause_ranks_first(tmp_path, name):
    found = diagnose(write_incident(name, tmp_path / "state.sqlite"))
    assert found.findings[0].cause == INCIDENTS[name].cause
    assert [each for each in found.unexamined if "another schema" not in each] == [QUERIES]
    if found.findings[0].cause in CURABLE:
        assert found.findings[0].saving.after < found.findings[0].saving.before


@pytest.mark.slow
def test_rewritten_bytes_are_marked_as_calculated_and_match_the_rows_written(tmp_path, scribe):
    written = 0
    with Pipeline(path := tmp_path / "state.sqlite") as pipeline:
        pipeline.apply(scribe.created())
        for _ in range(1000):
            pipeline.apply(scribe.delta("answer", "é" * 20))
            written += len(pipeline.db.connection.scalar(select(messages.c.text)).encode())
    (finding,) = (each for each in diagnose(path).findings if each.cause == "quadratic-append")
    assert finding.evidence["rewritten_bytes"] == written
    assert finding.evidence["calculated"] == ["rewritten_bytes"]
    assert "calculated, not measured" in finding.summary


def test_a_forks_own_bulky_field_is_named_by_its_path(database, scribe, text):
    shots = (scribe.event("thread.shot", frames=[{"png": text.digests(3000)}]) for _ in range(400))
    finding = worst(with_events(database(), shots))
    assert (finding.cause, finding.evidence["path"]) == ("bulky-field", "frames[].png")
    assert finding.evidence["type"] == "thread.shot"


def test_one_text_stored_again_and_again_is_repetition(database, scribe, text):
    rules = text.prose(5000)
    notes = (scribe.activity("rules.loaded", {"rules": rules}) for _ in range(300))
    finding = worst(with_events(database(), notes))
    assert (finding.cause, finding.evidence["bytes"]) == ("repeated-content", 299 * 5000)


def test_many_small_events_of_one_kind_are_a_storm(database, scribe):
    finding = worst(with_events(database(), (scribe.event("thread.ping") for _ in range(1500))))
    assert (finding.cause, finding.evidence["thread"]) == ("event-storm", scribe.thread_id)


def test_progress_rows_for_one_task_supersede_each_other(database, scribe):
    ticks = (scribe.activity("task.progress", {"taskId": "t", "n": n}) for n in range(1500))
    assert worst(with_events(database(), ticks)).cause == "superseded-rows"


def test_a_v2_answer_that_is_stored_whole_each_time_is_cumulative(database, text):
    author, answer = author_of("long"), text.prose(20_000)
    with Store(path := database(generation="v2")) as store:
        store.write([author.thread(), author.run(1, "running")])
        for end in range(200, 20_000, 200):
            store.write(answer_update(author, "answer", answer[:end], streaming=True))
    finding = worst(path)
    assert (finding.cause, finding.saving.cure) == ("cumulative-message-text", "lean")


def test_v1_events_of_an_imported_thread_are_leftovers(database, text):
    old = Scribe("old")
    with Store(path := database(generation="v2")) as store:
        store.load([old.created(), *(old.message(f"m{n}", text.prose(3000)) for n in range(400))])
        store.write([author_of("old").thread()])
    assert worst(path).cause == "legacy-leftovers"


def test_one_heavy_day_is_sudden_growth(tmp_path, text):
    def days():
        for day in range(12):
            scribe = Scribe(f"day-{day}")
            scribe.clock.advance(86_400 * min(day, 5))
            yield scribe.created()
            for n in range(1 if day < 5 else 80):
                yield scribe.message(f"{day}-{n}", text.prose(10_000))

    finding = worst(with_events(tmp_path / "state.sqlite", days()))
    assert (finding.cause, finding.evidence["age_days"]) == ("sudden-growth", 0)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("CREATE TABLE cache AS SELECT zeroblob(9e6)", "bulky-table"),
        (
            "UPDATE orchestration_events SET metadata_json = json_object('a', hex(zeroblob(9000)))",
            "bulky-table",
        ),
        ("CREATE TABLE cache AS SELECT zeroblob(9e6); DROP TABLE cache", "free-pages"),
        ("DELETE FROM projection_state WHERE projector = 'projection.threads'", "projector-lag"),
    ],
)
def test_a_cause_outside_the_log_is_found(database, script, cause):
    assert worst(database(script)).cause == cause


def test_a_wal_that_nothing_checkpoints_is_found(database):
    with closing(sqlite3.connect(path := database())) as server:
        server.executescript("PRAGMA wal_autocheckpoint = 0; PRAGMA synchronous = OFF")
        for n in range(600):
            server.executescript(f"UPDATE projection_threads SET title = {n}, deleted_at = NULL")
        assert worst(path).cause == "large-wal"


def test_a_sample_is_labelled_and_lies_within_its_error(database, monkeypatch):
    exact = diagnose(path := database())
    monkeypatch.setattr(facts, "SMALL_FILE_BYTES", 0)
    monkeypatch.setattr(facts, "_SAMPLES", 300)
    sampled = diagnose(path)
    truth = exact.to_frame("paths").set_index("path")["bytes"]
    top = sampled.to_frame("paths").set_index("path").head(3)
    assert ((top["bytes"] - truth[top.index]).abs() <= top["error_bytes"]).all()
    assert "95%" in sampled.tables["paths"].note and not exact.tables["paths"].note
    assert sampled.to_frame().equals(exact.to_frame())
