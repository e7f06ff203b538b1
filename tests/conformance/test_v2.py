import json
from dataclasses import replace
from pathlib import Path

import pytest

from workbench import open_source, record_sql
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.v2.client import ThreadState
from workbench.t3.pipeline.v2.events import ITEM, from_json
from workbench.t3.pipeline.v2.sequences import application_high_water, high_water
from workbench.t3.pipeline.v2.shell import ARCHIVED, shell_row, shell_rows
from workbench.t3.pipeline.v2.streams import shell_snapshot
from workbench.t3.pipeline.v2.upkeep import compact, verify
from workbench.t3.pipeline.v2.wire import RAW, WINDOWED, history_page, opening
from workbench.t3.pipeline.v2.writer import Store

CASES = """forks imported-thread lifecycle long-thread mixed-recorded rare-rules requests-plans
    run-control streaming-tools subagents-background""".split()
DATABASES = ["database", "database-compacted"]
SOURCES = {f"cases/{case}": "events.jsonl" for case in CASES} | dict.fromkeys(
    DATABASES, "state.sqlite"
)


def assert_shell(db, expected):
    lists = {"threads": shell_snapshot(db)["threads"], "archivedThreads": shell_rows(db, ARCHIVED)}
    for name, rows in lists.items():
        assert rows == [row | {"latestVisibleMessage": None} for row in expected[name]]
        assert rows == [shell_row(db, row["id"]) for row in rows]
    assert high_water(db) == expected["snapshotSequence"]


def assert_reads(db, expected):
    snapshots = expected["threads"]
    for snapshot in snapshots.values() if isinstance(snapshots, dict) else snapshots:
        thread_id = snapshot["projection"]["thread"]["id"]
        assert {"schemaVersion": 2, **opening(db, thread_id, RAW)} == snapshot
        state = ThreadState.from_snapshot(opening(db, thread_id, WINDOWED))
        while state.cursor:
            state.merge(history_page(db, thread_id, state.cursor, WINDOWED))
        assert state.rows == snapshot["projection"]["visibleTurnItems"]
    assert_shell(db, expected["shell"])


@pytest.mark.slow
@pytest.mark.parametrize("folder", SOURCES)
@pytest.mark.parametrize("options", [(), ("--rebuild",)], ids=["live", "rebuilt"])
def test_projections_pages_and_shells_equal_t3s(reference, cli, folder, options):
    source = reference.path(f"v2/{folder}/{SOURCES[folder]}")
    assert cli("replay", source, "--into", "new.sqlite", *options).status == 0
    with Database.open(Path("new.sqlite")) as db:
        assert_reads(db, reference.json(f"v2/{folder}/expected.json"))
        assert verify(db).valid


@pytest.mark.parametrize("folder", DATABASES)
def test_t3s_own_tables_read_verify_and_compact_as_they_did_for_t3(reference, tmp_path, folder):
    facts = reference.json(f"v2/{folder}/facts.json")
    with open_source(reference.path(f"v2/{folder}/state.sqlite")) as source:
        assert_reads(source.reader.db, reference.json(f"v2/{folder}/expected.json"))
        assert application_high_water(source.reader.db) == facts["latestApplicationSequence"]
        source.reader.db.copy_to(tmp_path / "copy.sqlite")
    with Store(tmp_path / "copy.sqlite") as store:
        found, reported = verify(store.db), facts["reportedByT3"]
        assert (found.valid, found.expected_sequence) == (
            True,
            reported["verification"]["expectedSequence"],
        )
        assert compact(store.db) == reported.get("eventsCompactionWouldRemove", 0)


def test_a_legacy_only_thread_is_read_by_v1(reference, cli):
    (thread,) = reference.json("v2/database/facts.json")["legacyOnlyThreadIds"]
    body = json.loads(
        cli("snapshot", reference.path("v2/database/state.sqlite"), "--thread", thread).out
    )
    assert body["thread"]["id"] == thread


@pytest.mark.slow
@pytest.mark.parametrize("case", [case for case in CASES if case != "imported-thread"])
def test_writing_gives_t3s_positions_statement_counts_and_shells(reference, tmp_path, case):
    costs = reference.json("v2/costs.json")["perEventWrittenAlone"]
    shells = reference.json(f"v2/cases/{case}/expected.json").get("shellAt", [])
    shell_at = {each["throughSequence"]: each.get("shell", each) for each in shells}
    with Store(tmp_path / "state.sqlite") as store:
        store.subscribers.append((stored := []).append)
        for event in map(from_json, reference.lines(f"v2/cases/{case}/events.jsonl")):
            unplaced = event.payload | {"ordinal": 0} if event.type == ITEM else event.payload
            with record_sql(store.db.engine) as trace:
                store.write([replace(event, payload=unplaced)])
            assert stored[-1].payload.get("ordinal") == event.payload.get("ordinal")
            if event.type in costs and case != "rare-rules":
                assert trace.statements in {each["statements"] for each in costs[event.type]}
            if event.sequence in shell_at:
                assert_shell(store.db, shell_at[event.sequence])
