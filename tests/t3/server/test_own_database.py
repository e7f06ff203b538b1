"""A server's copy of someone's database holds their history, and nothing that could act."""

import json
import shutil

import pytest

from tests.shrinking.sql import ask, change
from workbench import Scribe
from workbench.t3.pipeline.clock import ManualClock, seeded_ids
from workbench.t3.pipeline.v2.author import Author
from workbench.t3.pipeline.v2.upkeep import rebuild
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.server.own_database import copy_away
from workbench.t3.server.scratch import private_scratch

V2, EVENTS = "orchestration_v2_projection_", "orchestration_events"
MARKER = "zebra"  # in whatever must not come along


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A thread in the middle of a turn."""
    author = Author("busy", ManualClock(), seeded_ids(1))
    thread = author.thread(title="/review", limitRecovery={"autoResume": True, "runId": MARKER})
    session = {"id": "s", "providerInstanceId": "codex", "driver": "codex", "updatedAt": ""}
    events = [thread, *author.start_turn(1, "prompt", "/only/shown")]
    events.append(author.event("provider-session.attached", session | {"status": "of later"}))
    with Store(path := tmp_path_factory.mktemp("own") / "mine.sqlite") as store:
        store.write_v1(Scribe().project())
        store.write(events)
    return path


@pytest.fixture
def copied(original, tmp_path):
    def copied(script=""):
        source = change(shutil.copy(original, tmp_path / "mine.sqlite"), script)
        before = source.read_bytes()
        with private_scratch() as scratch:
            copy_away(source, tmp_path, scratch)
            ((root,),) = ask(
                tmp_path / "state.sqlite", "SELECT workspace_root FROM projection_projects"
            )
            assert root in map(str, (scratch.folder / "workspaces").iterdir())
        assert source.read_bytes() == before
        return tmp_path / "state.sqlite"

    return copied


def in_payloads(table, field, value):
    rows = "event_type = 'run.created'" if table == EVENTS else "1"
    return f"""UPDATE {table} SET payload_json =
        json_set(payload_json, '$.{field}', json('{json.dumps(value)}')) WHERE {rows}"""


@pytest.mark.parametrize(
    "script",
    [
        "CREATE TABLE auth_sessions AS SELECT 'zebra' AS token",
        "CREATE TABLE workflow_hooks AS SELECT 'zebra' AS secret",
        "CREATE TABLE later_messages AS SELECT 'zebra' AS work",
        "CREATE VIRTUAL TABLE later USING fts5 (x); INSERT INTO later VALUES ('zebra')",
        """CREATE TABLE a AS SELECT 'zebra' AS x; CREATE TABLE z AS SELECT * FROM a;
            CREATE TRIGGER back AFTER DELETE ON z BEGIN INSERT INTO a VALUES (old.x); END""",
        """UPDATE projection_projects SET scripts_json = '[{"command": "cd /zebra && make"}]'""",
        "UPDATE projection_projects SET favicon_path = '../zebra.png'",
        """ALTER TABLE projection_projects ADD tracked NOT NULL DEFAULT '[]';
            UPDATE projection_projects SET tracked = '["../zebra"]'""",
        f"ALTER TABLE {V2}runs ADD resume_with; UPDATE {V2}runs SET resume_with = 'zebra'",
        f"ALTER TABLE {V2}messages ADD file; UPDATE {V2}messages SET file = '/zebra'",
        in_payloads(f"{V2}provider_sessions", "cwd", "relative/zebra"),
        in_payloads(f"{V2}runs", "later", {"roots": ["C:\\zebra", "~/zebra", "file:///zebra"]}),
        in_payloads(EVENTS, "later", {"/zebra": "\\\\host\\zebra"}),
        f"""UPDATE {V2}runs SET payload_json = '{{"cwd": "/zebra'""",
    ],
)
def test_nothing_but_history_is_left(copied, script):
    copy = copied(script)
    tables = ask(copy, "SELECT name FROM sqlite_master WHERE type = 'table'")
    assert MARKER not in str([ask(copy, f"SELECT * FROM {table}") for (table,) in tables])


def test_no_turn_is_left_running_even_after_a_rebuild(copied, original):
    query = " UNION ".join(
        f"SELECT status FROM {V2}{table} UNION SELECT payload_json ->> 'status' FROM {V2}{table}"
        for table in ("runs", "run_attempts", "nodes", "provider_sessions")
    )
    copy = copied()
    assert ("starting",) in ask(original, query)
    assert ask(copy, query) == [("interrupted",), ("stopped",)]
    with Store(copy) as store:
        rebuild(store.db, "now")
    assert ask(copy, query) == [("interrupted",), ("stopped",)]


def test_what_is_shown_and_what_a_server_starts_from_are_the_same(copied, tmp_path):
    copy = copied(
        f"""CREATE TABLE effect_sql_migrations AS SELECT 116 AS migration_id;
        CREATE TABLE {V2}thread_item_counts AS SELECT 'busy' AS thread_id, 1 AS item_count;
        CREATE TRIGGER kept AFTER UPDATE ON {V2}runs BEGIN DELETE FROM {V2}messages; END"""
    )
    for query in (
        *(f"SELECT * FROM {V2}{table}" for table in ("messages", "turn_items", "metadata")),
        f"SELECT title, payload_json ->> 'title' FROM {V2}threads",
        f"SELECT * FROM {V2}thread_item_counts",
        "SELECT * FROM effect_sql_migrations",
        "SELECT sql FROM sqlite_master ORDER BY name",
        f"SELECT sequence FROM {EVENTS}",
    ):
        assert ask(copy, query) == ask(tmp_path / "mine.sqlite", query) != []
