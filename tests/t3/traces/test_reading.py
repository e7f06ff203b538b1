"""Trace files as they really are: rotated, zipped, cut off and mixed with other things."""

import gzip
import json
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.t3.traces.support import rows, streaming
from workbench.base.errors import InputError
from workbench.diagnosis.names import Names
from workbench.t3.files.traces import is_trace
from workbench.t3.traces import spans
from workbench.t3.traces.examine import examine_trace

NAME = "server.trace.ndjson"
LINES = streaming(lambda at: 1 + 20 * at, calls=30).lines()
WHOLE = b"".join(LINES)
SEEDED = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def examined(path, content=None):
    if content is not None:
        path.write_bytes(content)
    assert is_trace(path)
    return examine_trace(path, Names())


@pytest.fixture
def rotated(tmp_path):
    """Twelve files, cut so that children and their parents are apart."""
    names = [f"{NAME}.{age}" for age in range(11, 0, -1)] + [NAME]
    for number, name in enumerate(names):
        (tmp_path / name).write_bytes(b"".join(LINES[23 * number : 23 * (number + 1)]))
    (tmp_path / "desktop.trace.ndjson").write_bytes(LINES[0].replace(b"sql.execute", b"desktop"))
    return names


@pytest.mark.parametrize("given", [NAME, f"{NAME}.10", "."])
def test_any_file_of_a_set_reads_it_all_in_order(given, rotated, tmp_path, tmp_path_factory):
    found, whole = examined(tmp_path / given), examined(tmp_path_factory.mktemp("a") / NAME, WHOLE)
    assert list(rows(found, "files")) == rotated
    assert (found.findings, found.tables["operations"]) == (
        whole.findings,
        whole.tables["operations"],
    )


def test_a_gap_in_the_set_and_the_parents_lost_with_it_are_told(rotated, tmp_path):
    (tmp_path / f"{NAME}.9").unlink()
    told = " ".join(examined(tmp_path / NAME).unexamined)
    assert "missing from the set: .9." in told and "whose parents are not in these" in told


@pytest.mark.parametrize("content", [b"", LINES[0][:40]])
def test_a_current_file_that_was_only_just_begun_leads_to_the_others(content, tmp_path):
    (tmp_path / f"{NAME}.1").write_bytes(WHOLE)
    assert examined(tmp_path / NAME, content).totals["spans"] == len(LINES)


def test_a_file_that_is_there_twice_counts_once(tmp_path):
    (tmp_path / f"{NAME}.gz").write_bytes(gzip.compress(WHOLE))
    assert examined(tmp_path / NAME, WHOLE).totals["spans"] == len(LINES)


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(WHOLE),
        b"\xef\xbb\xbf" + WHOLE.replace(b"\n", b"\r\n\r\n"),
        b'{"type":"otlp-span","name":"click"}\n{"level":"info"}\n' + WHOLE,
        LINES[0][30:] + WHOLE + LINES[0][:30],
        WHOLE + b"[" * 100_000 + b"\n\xff\x00\n",
    ],
    ids=["gzip", "windows", "foreign", "cut at both ends", "rubbish"],
)
def test_the_form_of_a_file_changes_nothing(content, tmp_path):
    plain, found = examined(tmp_path / "plain", WHOLE), examined(tmp_path / "odd.txt", content)
    assert (found.findings, found.tables["operations"]) == (
        plain.findings,
        plain.tables["operations"],
    )


def test_what_could_not_be_read_is_told_with_its_place(tmp_path):
    found = examined(tmp_path / NAME, WHOLE[:-9])
    assert f"in {NAME}; the first is line {len(LINES)}." in " ".join(found.unexamined)
    found = examined(tmp_path / NAME, gzip.compress(WHOLE)[:-400])
    assert "the gzip file is cut off" in " ".join(found.unexamined) and found.totals["spans"]


def test_only_the_newest_spans_of_a_huge_trace_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(spans, "MOST_SPANS", 100)
    found = examined(tmp_path / NAME, WHOLE)
    assert found.totals["spans"] == 100 and "The oldest 170 spans" in " ".join(found.unexamined)


def test_other_files_are_not_traces(tmp_path):
    with closing(sqlite3.connect(tmp_path / "state.sqlite")) as db, db:
        db.execute("CREATE TABLE notes AS SELECT ? AS text", ["\n" + LINES[0].decode()])
    event = {"sequence": 1, "type": "thread.created", "payload": json.loads(LINES[0])}
    (tmp_path / "events.jsonl").write_text(json.dumps(event))
    (tmp_path / "empty").touch()
    (tmp_path / "broken.gz").write_bytes(b"\x1f\x8bnot gzip")
    assert not any(map(is_trace, [*tmp_path.iterdir(), tmp_path / "absent", tmp_path]))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "the trace is empty"),
        (b'\n{"type":"effect-span","name":"secret"}', "line 2: not a span"),
        (b'{"type":"otlp-span","name":"secret"}', "no line has the type"),
        (b"\x1f\x8bsecret words", "line 1: the gzip data is damaged"),
    ],
)
def test_a_file_without_spans_is_refused(content, cause, tmp_path):
    if content is not None:
        (tmp_path / NAME).write_bytes(content)
    with pytest.raises(InputError, match=f"{NAME}: {cause}") as refusal:
        examine_trace(tmp_path / NAME, Names())
    assert "secret" not in str(refusal.value).rpartition(NAME)[2]


def test_a_folder_of_unrelated_traces_asks_which(tmp_path):
    for name in "monday", "tuesday":
        (tmp_path / name).write_bytes(WHOLE)
    with pytest.raises(InputError, match="name one of them: monday, tuesday"):
        examined(tmp_path)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=3,
)
ATTRIBUTES = ["db.query.text", "orchestration.aggregate_id", "url.path"]


@SEEDED
@given(st.sampled_from([*json.loads(LINES[0]), *ATTRIBUTES]), VALUES)
def test_any_value_in_any_field_is_read_or_counted(tmp_path_factory, key, value):
    record = json.loads(LINES[0])
    (record["attributes"] if key in ATTRIBUTES else record)[key] = value
    content = b"".join(LINES[1:9]) + json.dumps(record).encode()
    found = examined(tmp_path_factory.getbasetemp() / "fields", content)
    (file,) = found.tables["files"].rows
    assert file["spans"] + file["other_records"] + file["unreadable_lines"] == 9
    assert repr(found) and json.loads(found.to_json())


@SEEDED
@given(st.integers(len(LINES[0]), 3000))
def test_a_file_cut_anywhere_keeps_its_whole_lines(tmp_path_factory, size):
    found = examined(tmp_path_factory.getbasetemp() / "cut", WHOLE[:size])
    assert found.totals["spans"] == WHOLE[: size + 1].count(b"\n")
