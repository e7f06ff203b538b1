"""The trace that a real T3 server wrote, for its boot and one small turn."""

from collections import Counter

import pytest

from workbench.diagnosis.names import Names
from workbench.t3.files.traces import is_trace
from workbench.t3.traces.examine import examine_trace

TRACE = "live/v1-baa977a.server.trace.ndjson"


@pytest.fixture(scope="module")
def found(reference):
    return examine_trace(reference.path(TRACE), Names())


def test_only_the_trace_is_taken_for_one(reference):
    folder = reference.path(TRACE).parent
    assert [path for path in folder.iterdir() if is_trace(path)] == [reference.path(TRACE)]
    assert not is_trace(reference.path("v1/state.sqlite"))


def test_every_span_is_counted_under_its_own_name(found, reference):
    assert (found.totals["spans"], found.totals["statements"]) == (1206, 527)
    written = Counter(span["name"] for span in reference.lines(TRACE))
    listed = {row["operation"]: row["calls"] for row in found.tables["operations"].rows}
    renamed = {
        name.split()[0].split("/")[0] for name in written if listed.get(name) != written[name]
    }
    assert renamed == {"Migrator", "McpServer"}


def test_a_healthy_turn_has_no_finding_and_says_what_was_too_rare(found):
    assert found.findings == [] and "too few to tell" in found.unexamined[0]


def test_statements_are_listed_under_the_function_that_ran_them(found):
    rows = found.tables["statements"].rows
    assert sum(row["runs"] for row in rows) == 527
    assert "refreshThreadShellSummary" in {row["operation"] for row in rows}


def test_no_attribute_but_sql_and_no_error_is_shown(found, reference):
    shown = found.to_json() + found.text_with_every_table()
    private = ("url.full", "url.query", "provider.cwd.effective", "orchestration.command_id")
    for span in reference.lines(TRACE):
        values = [*map(span["attributes"].get, private), span["exit"].get("cause")]
        assert not any(value in shown for value in values if value)
