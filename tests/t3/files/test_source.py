import gzip
import json
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import log_text, write_log
from workbench import InputError, open_source, record_memory
from workbench.base.files import scratch_directory
from workbench.t3.files import lines as json_lines
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.workloads.scribe import Scribe, numbered


def read(path):
    with open_source(path) as source:
        return list(source.events())


def write_database(path, events):
    with Pipeline(path) as pipeline:
        pipeline.append(events)
    return path


@pytest.fixture
def database(tmp_path, small_events):
    return write_database(tmp_path / "state #1?.sqlite", small_events)


def test_a_log_reads_the_same_however_it_was_saved(tmp_path, small_events, database):
    windows = ("\ufeff" + log_text(small_events).replace("\n", "\r\n\r\n")).encode()
    forms = {
        "é 1": windows,
        "é 2": gzip.compress(windows),
        "é 3": gzip.compress(database.read_bytes()),
    }
    for name, content in forms.items():
        (tmp_path / name).write_bytes(content)
        assert read(tmp_path / name) == small_events
    assert read(database) == small_events


@given(st.text(st.characters(categories=["Zl", "Zp", "Cc", "L"])))
def test_no_character_in_a_message_ends_its_line(text):
    events = list(numbered([Scribe().prompt("m", text)]))
    with scratch_directory() as scratch:
        assert read(write_log(scratch / "log", events)) == events


def test_reading_a_database_changes_and_creates_nothing(database):
    before = {path: path.read_bytes() for path in database.parent.iterdir()}
    read(database)
    assert {path: path.read_bytes() for path in database.parent.iterdir()} == before


def test_events_still_in_a_running_servers_wal_are_seen(database, small_events):
    with Pipeline(database) as server:
        server.append([Scribe("new").created()])
        assert len(read(database)) == len(small_events) + 1


def test_unknown_types_and_fields_are_kept_and_counted(tmp_path, scribe):
    newer = [scribe.event("thread.starred"), scribe.event("thread.reverted", turnCount=0, why="x")]
    with open_source(write_log(tmp_path / "log", numbered(newer))) as source:
        assert [event.payload for event in source.events()] == [each.payload for each in newer]
    assert source.tally.unknown_types == {"thread.starred": 1}
    assert source.tally.unknown_fields == {"thread.reverted why": 1}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda line: line[:-30], "invalid JSON"),
        (lambda line: "[]", "not a T3 event"),
        (lambda line: line.replace('"sequence":3', '"sequence":1'), "sequence 1 must be above 2"),
        (lambda line: line.replace('"role"', '"part"'), "payload.role is missing"),
        (lambda line: "[" * 300 + "]" * 300, "JSON is nested more than 200 deep"),
    ],
)
def test_a_bad_line_is_named_and_not_quoted(small_log, damage, message):
    lines = small_log.read_text().split("\n")
    prompt = json.loads(lines[2])["payload"]["text"]
    small_log.write_text("\n".join([*lines[:2], damage(lines[2]), *lines[3:]]))
    with pytest.raises(InputError, match=f"events.jsonl: line 3: {message}") as raised:
        read(small_log)
    assert prompt[:12] not in str(raised.value)


def test_an_oversized_event_is_refused(small_log, monkeypatch):
    monkeypatch.setattr(json_lines, "MAX_VALUE_BYTES", 100)
    with pytest.raises(InputError, match="line 1: one event is over"):
        read(small_log)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        (
            "UPDATE {} SET payload_json = '{{' WHERE sequence = 7",
            "sequence 7: payload_json: invalid",
        ),
        (
            "UPDATE {} SET payload_json = CAST(x'ff' AS TEXT) WHERE sequence = 7",
            "sequence 7: a col",
        ),
        ("DROP TABLE {}", "not T3's"),
        ("DELETE FROM {}", "holds no events"),
    ],
)
def test_a_bad_database_is_explained(database, sql, message):
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute(sql.format("orchestration_events"))
    with pytest.raises(InputError, match=message):
        read(database)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_cut_off_database_is_explained(database, pack):
    whole = pack(database.read_bytes())
    database.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match="cut off"):
        read(database)


@pytest.mark.slow
@pytest.mark.parametrize("write", [write_log, write_database])
def test_ten_times_the_events_take_the_same_peak_memory(tmp_path, scribe, write):
    pytest.importorskip("memray")
    peaks = []
    for count in (10, 600, 6000):  # the first warms caches
        path = write(
            tmp_path / str(count), numbered(scribe.delta("m", "x" * 4000) for _ in range(count))
        )
        with open_source(path) as source, record_memory() as heap:
            assert sum(1 for _ in source.events()) == count
        peaks.append(heap.peak_bytes)
    assert peaks[2] < 1.2 * peaks[1]
