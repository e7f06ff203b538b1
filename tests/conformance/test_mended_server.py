"""T3's own server does not start on a faulty file, and starts once the diagnosis has mended it."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.conformance.test_real_server import AFTER, MAIN, V2
from tests.conformance.test_shrunk_server import booted_on, launcher  # noqa: F401
from workbench import InputError, diagnose
from workbench.t3.server.launch import Server
from workbench.t3.server.own_database import copy_away

MESSAGE = (
    "(SELECT max(sequence) FROM orchestration_events WHERE event_type = 'thread.message-sent')"
)
REPLAY = f"""UPDATE projection_state SET last_applied_sequence = {MESSAGE} - 1
    WHERE projector = 'projection.pending-approvals'"""


def in_a_message(change):
    return f"UPDATE orchestration_events SET {change} WHERE sequence = {MESSAGE}; {REPLAY}"


# The commit, what is done to the file, the cause, and what the server says as it stops.
FAULTS = {
    "metadata": (
        AFTER,
        in_a_message("metadata_json = json_object('adapterKey', 7)"),
        "refused-value",
        "adapterKey",
    ),
    "payload": (
        MAIN,
        in_a_message("payload_json = json_set(payload_json, '$.role', 'robot', '$.turnId', '')"),
        "refused-value",
        "role",
    ),
    "key": (
        AFTER,
        in_a_message("payload_json = json_remove(payload_json, '$.turnId')"),
        "missing-key",
        "turnId",
    ),
    "rows": (
        AFTER,
        """UPDATE projection_threads SET runtime_mode = 'yolo' WHERE rowid = 2;
        UPDATE projection_threads SET model_selection_json = NULL WHERE rowid = 3""",
        "refused-value",
        "runtimeMode",
    ),
    "skipped": (
        AFTER,
        """UPDATE effect_sql_migrations SET name = 'ProjectionTasks' WHERE migration_id = 38;
        ALTER TABLE projection_threads DROP COLUMN pin_order_key""",
        "migration-mismatch",
        "pin_order_key",
    ),
    "repeated": (
        V2,
        "DELETE FROM effect_sql_migrations WHERE migration_id > 42",
        "migration-mismatch",
        "application_event_version",
    ),
}


def run(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


@pytest.mark.parametrize(
    ("launcher", "script", "cause", "said"), FAULTS.values(), ids=FAULTS, indirect=["launcher"]
)
def test_the_file_stops_the_server_and_the_mended_one_does_not(
    launcher,  # noqa: F811
    reference,
    tmp_path,
    script,
    cause,
    said,
):
    is_v2 = launcher.checkout.folder.name == V2
    source = reference.path("v2/database/state.sqlite" if is_v2 else "v1/state.sqlite")
    copy_away(source, tmp_path, launcher.scratch)
    run(path := tmp_path / "state.sqlite", script)
    with closing(Server(launcher, shares_code=True, is_private=False)) as server:
        shutil.copy(path, server.userdata / "state.sqlite")
        with pytest.raises(InputError):
            server.start()
        assert said in (server.home / "log").read_text()
    findings = [each for each in diagnose(path).findings if each.severity == "critical"]
    assert {each.cause for each in findings} == {cause}
    run(path, ";".join(sql for each in findings for sql in each.evidence["fix_sql"]))
    with booted_on(launcher, path) as (server, _):
        assert server.is_running
