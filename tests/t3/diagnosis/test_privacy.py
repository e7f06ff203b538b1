import gzip
import json
import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import replay_costs, write_log
from tests.t3.pipeline.v1.timelines import timelines
from workbench import Scribe, diagnose, open_source, workload
from workbench.t3.files.scrub import Filler, Scrubber, blank, filler_number
from workbench.t3.files.vocabulary import WORDS
from workbench.t3.pipeline.generations import to_json
from workbench.t3.pipeline.transport.javascript import encode
from workbench.t3.pipeline.v1.requests import is_stale
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.workloads.fixtures_v2 import fork_of, plain_thread
from workbench.t3.workloads.render_v2 import as_stored
from workbench.t3.workloads.scribe import numbered

MARK, NUMBER = "zqmark", 73_914_682
EXTRA = {
    MARK: [NUMBER, {"id": MARK, "status": MARK, "createdAt": f"2026-01-01{MARK}"}],
    "sequence": NUMBER,
    "data": {"item": {"durationMs": NUMBER, f"{MARK}Key": MARK * 9000}},
}


def marked(value):
    if isinstance(value, dict):
        return {key: marked(child) for key, child in value.items()}
    if isinstance(value, list):
        return list(map(marked, value))
    keep = not isinstance(value, str) or value in WORDS or re.match(r"\d{4}-\d\d-\d\dT", value)
    return value if keep else value + MARK


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Both generations, with a marker in every text and id, and in keys, types and tables."""
    small = {"turns": 2, "activities_per_turn": 4, "activity_payload_bytes": 300}
    often = {"request_share": 0.5, "plan_share": 0.5}
    scribe = Scribe("odd")
    events = [
        *workload(threads=1, **small, **often).events(),
        *list(workload(threads=1, seed=1, **small, **often).events("v2"))[1:],
        scribe.created(),
        *(scribe.activity(f"tool.{MARK}", EXTRA | {"itemType": MARK}) for _ in range(20)),
        scribe.event(f"thread.{MARK}", metadata={MARK: NUMBER}, **EXTRA),
        scribe.event("thread.unpinned", updatedAt=MARK, **{MARK: NUMBER}),
    ]
    names = "event_id", "aggregate_id", "command_id", "correlation_id", "metadata", "payload"
    path = tmp_path_factory.mktemp("marked") / f"{MARK}.sqlite"
    with Store(path) as store:
        store.load(
            numbered(replace(e, **{n: marked(getattr(e, n)) for n in names}) for e in events)
        )
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"""CREATE TABLE {MARK} AS SELECT zeroblob(3e6) AS {MARK};
            CREATE INDEX {MARK}_index ON projection_threads (title);
            INSERT INTO projection_state VALUES ('{MARK}', 0, '')""")
    return path


def leaks(text):
    return re.findall(f".{{0,40}}(?:{MARK}|{NUMBER})", text, re.IGNORECASE)[:3]


@pytest.mark.parametrize("form", ["--json", "--tables"])
def test_an_anonymous_diagnosis_has_no_marker(cli, source, form):
    assert leaks(cli("diagnose", source, form).out)  # in the names of the file and a table
    finished = cli("diagnose", source, form, "--anonymous")
    assert "projector-lag" in finished.out and not leaks(finished.out + finished.err)


@pytest.mark.slow
def test_an_anonymous_report_has_no_marker_and_opens_with_the_findings(cli, source, tmp_path):
    finished = cli("report", "--source", source, "--anonymous", "--jobs", 1)
    page, data = ((tmp_path / "report" / n).read_text() for n in ("index.html", "results.json"))
    assert (finished.status, leaks(page + data + finished.out)) == (0, [])
    assert (
        page.index("projector-lag") < page.index("Where the bytes are") < page.index("delta-cost")
    )


@pytest.fixture
def plainly_named(source, tmp_path):
    with closing(sqlite3.connect(path := shutil.copy(source, tmp_path / "own.sqlite"))) as db:
        db.executescript(f"DROP TABLE {MARK}; DROP INDEX {MARK}_index")
    return path


@pytest.mark.parametrize("form", ["--json", "--tables"])
def test_a_default_diagnosis_has_no_marker_unless_asked(cli, plainly_named, form):
    finished = cli("diagnose", plainly_named, form)
    assert "projector-lag" in finished.out and not leaks(finished.out + finished.err)
    assert f"tool.{MARK}" in cli("diagnose", plainly_named, form, "--show-values").out


@pytest.mark.slow
def test_nor_has_a_default_report(cli, plainly_named, tmp_path):
    finished = cli("report", "--source", plainly_named, "--jobs", 1)
    page, data = ((tmp_path / "report" / n).read_text() for n in ("index.html", "results.json"))
    assert (finished.status, leaks(page + data + finished.out + finished.err)) == (0, [])


def test_a_findings_sql_shows_its_masked_thread_kind_and_key(tmp_path):
    scribe = Scribe("okafor")
    events = [scribe.created(), scribe.activity("nakamura", {"lindqvist": "x" * 3_000_000})]
    with Store(path := tmp_path / "own.sqlite") as store:
        store.load(numbered(events))
    found = diagnose(path)
    finding = next(each for each in found.findings if each.cause == "oversized-event")
    with closing(sqlite3.connect(path)) as db:
        rows = str([db.execute(each).fetchall() for each in finding.queries])
    for word in ("okafor", "nakamura", "lindqvist"):
        assert word in rows and word not in found.to_json()


def test_an_owners_diagnosis_shows_no_text_and_no_question(tmp_path, scribe):
    asked = {"answers": {MARK: "x" * 999}, f"is it {MARK}?": MARK * 999}
    events = numbered([scribe.created(MARK), scribe.activity("user-input.resolved", asked)])
    assert not leaks(diagnose(write_log(tmp_path / "log", events)).to_json())


@pytest.mark.slow
def test_a_scrubbed_log_has_no_marker_and_the_same_costs(cli, source, tmp_path):
    assert cli("scrub", source, "--into", "clean.jsonl").status == 0
    assert not leaks((tmp_path / "clean.jsonl").read_text())
    with open_source(source) as before, open_source("clean.jsonl") as after:
        assert replay_costs(after.events()) == replay_costs(before.events())


@pytest.mark.slow
@given(timelines())
def test_scrubbing_keeps_rows_statements_and_bytes(events):
    scrubber = Scrubber(b"secret")
    (*scrubbed, size), (*original, bytes) = map(replay_costs, (map(scrubber.event, events), events))
    assert (scrubbed, size) == (original, pytest.approx(bytes, rel=0.01))


@given(st.text(max_size=600))
def test_filler_is_as_long_in_json(text):
    filler = Filler(b"secret")
    assert len(encode(filler.text(text))) == len(encode(filler.name(text))) == len(encode(text))


@given(st.floats(allow_nan=False, allow_infinity=False), st.text(" \n\t\xa0"))
def test_so_are_numbers_and_blanks(value, spaces):
    assert len(encode([filler_number(value), blank(spaces)])) == len(encode([value, spaces]))


def test_short_ids_stay_distinct_and_a_growing_text_still_grows():
    filler, text = Filler(b"secret"), "".join(map(str, range(1000)))
    assert len({filler.name(chr(code)) for code in range(40, 127)}) == 87
    assert filler.text(text).startswith(filler.text(text[:1024])[:-1])


def test_a_stale_marker_stays_and_equal_tokens_do_not(scribe):
    scrubber = Scrubber(b"secret")
    failed = scribe.activity("x", {"detail": f"{MARK}: Stale pending approval request {MARK}"})
    payload = scrubber.event(failed).payload["activity"]["payload"]
    assert is_stale(payload, ["stale pending approval request"]) and not leaks(json.dumps(payload))
    deltas = numbered(scribe.delta("m", "the same") for _ in range(9))
    assert len({scrubber.event(each).payload["text"] for each in deltas}) > 5


def test_one_thread_comes_with_its_ancestors_and_nothing_is_overwritten(cli, tmp_path):
    threads = (
        plain_thread("a", 10),
        plain_thread("b", 10),
        plain_thread("c", 0, forkedFrom=fork_of("a", 10)),
    )
    write_log(tmp_path / "log", as_stored(event for thread in threads for event in thread))
    new_id = cli("scrub", "log", "--into", "c.jsonl", "--thread", "c").out.split()[-1].rstrip(".")
    with open_source("c.jsonl") as scrubbed:
        assert len({to_json(event)["event"]["threadId"] for event in scrubbed.events()}) == 2
    body = json.loads(cli("snapshot", "c.jsonl", "--thread", new_id).out)
    assert len(body["projection"]["visibleTurnItems"]) >= 10
    cli("scrub", "log", "--into", "c.jsonl.gz", "--thread", "c")
    assert gzip.decompress(Path("c.jsonl.gz").read_bytes()) == Path("c.jsonl").read_bytes()
    assert "already exists" in cli("scrub", "log", "--into", "c.jsonl").refusal()
    assert "unknown" in cli("scrub", "log", "--into", "d.jsonl", "--thread", "d").refusal()
    assert not (tmp_path / "d.jsonl").exists()
