"""Where the time went, when spans nest, overlap, wait and stay open."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.t3.traces.support import APPEND, DELTA, RESCAN, SUMMARY, Script, rows


def times(found, column):
    return {name: row[column] / 1e6 for name, row in rows(found, "operations").items()}


def test_children_that_overlap_or_outlive_are_subtracted_once(tmp_path):
    script = Script()
    parent = script.span("request", 0, 100)
    for start, end in (10, 40), (20, 30), (35, 50), (90, 130):
        script.span("child", start, end, parent)
    found = script.examine(tmp_path)
    assert times(found, "self_ns") == {"request": 50, "child": 95}
    assert found.totals["busy_ns"] == 130e6


def test_waiting_for_another_span_is_self_time_but_not_foreground_time(tmp_path):
    script = Script()
    script.span("dispatch", 0, 100)
    script.span("worker", 5, 95)
    found = script.examine(tmp_path)
    assert times(found, "self_ns") == {"dispatch": 100, "worker": 90}
    assert list(times(found, "foreground_ns").items()) == [("worker", 90), ("dispatch", 10)]


def test_an_operation_inside_itself_is_totalled_once(tmp_path):
    script = Script()
    script.span("sql.transaction", 2, 8, script.span("sql.transaction", 0, 10))
    assert times(script.examine(tmp_path), "total_ns") == {"sql.transaction": 10}


@pytest.mark.parametrize(
    ("name", "end", "attributes"),
    [
        ("ws.rpc.orchestration.subscribeThread", 900, {}),
        ("http.server GET", 900, {"url.path": "/ws"}),
        ("shell.subscription", 5000, {}),
        ("watchForever", 600_000, {}),
    ],
)
def test_staying_open_is_not_work(name, end, attributes, tmp_path):
    script = Script()
    script.span("loadSnapshot", 10, 30, script.span(name, 0, end, **attributes))
    found = script.examine(tmp_path)
    assert times(found, "self_ns") == {"loadSnapshot": 20} and found.totals["busy_ns"] == 20e6
    assert [row["open_ns"] for row in found.tables["long_lived"].rows] == [end * 1e6]


def test_a_long_statement_and_its_caller_are_work(tmp_path):
    script = Script(noise=0)
    script.call("runMigrations", 1, (APPEND, 90_000))
    assert times(script.examine(tmp_path), "self_ns") == {"sql.execute": 90_000, "runMigrations": 1}


def test_a_job_that_starts_after_its_parent_ended_is_not_inside_it(tmp_path):
    script = Script()
    script.span("sql.execute", 50, 60, script.span("start", 0, 1), **{"db.query.text": RESCAN})
    (row,) = script.examine(tmp_path).tables["statements"].rows
    assert (row["operation"], row["runs_per_call"]) == ("(no operation)", None)


def test_statements_are_counted_for_each_call_of_the_operation_around_them(tmp_path):
    script = Script()
    for _ in range(4):
        script.delta(rescans=3)
    found = script.examine(tmp_path)
    listed = [(row["operation"], row["runs_per_call"]) for row in found.tables["statements"].rows]
    assert listed == [(SUMMARY, 3), (DELTA, 1)]
    assert rows(found, "operations")[DELTA]["statements_per_call"] == 4


def test_span_ids_may_come_again_after_a_restart(tmp_path):
    first, second = Script(), Script()
    second.now = 1000
    first.delta(), second.delta()
    first.records += second.records
    assert rows(first.examine(tmp_path), "operations")[DELTA]["statements_per_call"] == 2


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(*[st.integers(0, 12)] * 3), min_size=1, max_size=10))
def test_busy_time_is_the_time_with_any_span_open_whoever_the_parents_are(tmp_path_factory, spans):
    script = Script()
    for number, (start, length, parent) in enumerate(spans):
        script.span(f"step{number}", start, start + length, {"spanId": f"{parent:016x}"})
    found = script.examine(tmp_path_factory.getbasetemp())
    open_ms = {ms for start, length, _ in spans for ms in range(start, start + length)}
    assert found.totals["busy_ns"] == len(open_ms) * 1e6
    starts = {number: start for number, (start, _, _) in enumerate(spans, start=1)}
    is_possible = all(start >= starts.get(parent, 0) for start, _, parent in spans)
    for row in found.tables["operations"].rows:
        assert 0 <= row["self_ns"] <= row["total_ns"]
        assert row["foreground_ns"] <= row["self_ns"] or not is_possible


def test_statements_are_found_where_their_spans_are_named_after_the_database(tmp_path):
    script = Script(noise=0)
    script.delta(rescans=3)
    expected = script.examine(tmp_path).tables["statements"].rows
    for record in script.records:
        record["name"] = record["name"].replace("sql.execute", "sqlite")
    assert script.examine(tmp_path).tables["statements"].rows == expected != []
