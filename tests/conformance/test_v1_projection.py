import re

import pytest

from tests.support import read_tables
from workbench import record_sql
from workbench.t3.measuring.readings import is_scan
from workbench.t3.pipeline.v1.events import decode, from_json
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.projection import RESCAN, ROUTED, SCOPED

CASES = "lifecycle streaming requests plans-turns revert collisions random-2000".split()
COMMITS = {"before": RESCAN, "intermediate": SCOPED, "after": ROUTED}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    ("options", "differences"),
    [
        ((), None),
        (("--rebuild",), "replay"),
        (("--variant", "rescan"), "before"),
        (("--variant", "lean"), None),
        (("--variant", "lean", "--rebuild"), None),
    ],
    ids=["live", "rebuilt", "rescan", "lean", "lean-rebuilt"],
)
def test_tables_equal_t3s(reference, cli, case, options, differences):
    folder = f"v1/cases/{case}"
    expected = reference.json(f"{folder}/expected.json")
    if reference.path(name := f"{folder}/expected-{differences}.json"):
        expected |= reference.json(name)
    source = reference.path(f"{folder}/events.jsonl")

    assert cli("replay", source, "--into", "new.sqlite", *options).status == 0
    assert read_tables("new.sqlite") == expected


@pytest.fixture
def t3s_tables(reference, tmp_path):
    (tmp_path / "t3.sqlite").write_bytes(reference.bytes("v1/state.sqlite"))
    return read_tables(tmp_path / "t3.sqlite")


@pytest.mark.slow
@pytest.mark.parametrize("options", ["", "--variant lean", "--variant lean --rebuild"])
def test_replaying_t3s_database_gives_its_own_tables(reference, cli, t3s_tables, options):
    source = reference.path("v1/state.sqlite")
    assert cli("replay", source, "--into", "new.sqlite", *options.split()).status == 0
    assert read_tables("new.sqlite") == t3s_tables


@pytest.mark.slow
def test_rebuilding_t3s_database_forgets_one_error_as_t3_does(reference, cli, t3s_tables):
    cli("replay", reference.path("v1/state.sqlite"), "--into", "new.sqlite", "--rebuild")
    changes = [
        (table, live["state"], rebuilt["state"])
        for table, rows in read_tables("new.sqlite").items()
        for live, rebuilt in zip(t3s_tables[table], rows, strict=True)
        if live != rebuilt
    ]
    assert changes == [("projection_turns", "error", "completed")]


def step(call):
    """A statement in the words of T3's recording, such as `list thread_messages`."""
    sql = call.statement.fingerprint
    verb = {"SELECT": "get", "INSERT": "write"}.get(sql[:6], sql[:6].lower())
    if verb == "get" and re.search(r"WHERE \w+\.thread_id = \? ORDER BY", sql):
        verb = "list"
    return f"{verb} {re.search(r'projection_([a-z_]+)', sql)[1]}"


@pytest.mark.parametrize("commit", COMMITS)
def test_every_event_runs_t3s_statements_in_t3s_order(reference, tmp_path, commit):
    expected = {
        each["sequence"]: each[commit] for each in reference.json("v1/costs.json")["probes"]
    }
    found = {}
    with Pipeline(tmp_path / "state.sqlite", COMMITS[commit]) as pipeline:
        for event in map(from_json, reference.lines("v1/costs-events.jsonl")):
            pipeline.append([event])
            with record_sql(pipeline.engine) as trace:
                pipeline.projection.project(pipeline.db, decode(event))
            lists = [call for call in trace.calls if step(call).startswith("list")]
            found[event.sequence] = {
                "statements": trace.statements,
                "collection_scans": sum(map(is_scan, trace.calls)),
                "rows_read_in_full": sum(call.rows_read for call in lists),
                "trace": ", ".join(map(step, trace.calls)),
            }
    assert len(expected) > 40
    for sequence, costs in expected.items():
        assert found[sequence] == {key: costs[key] for key in found[sequence]}, sequence
