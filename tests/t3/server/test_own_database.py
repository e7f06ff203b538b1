import sqlite3
from contextlib import closing

from workbench.t3.server.own_database import copy_away
from workbench.t3.server.yard import private_yard


def test_no_real_folder_login_or_waiting_work_is_left_in_the_copy(tmp_path):
    with closing(sqlite3.connect(source := tmp_path / "mine.sqlite")) as db:
        db.executescript(
            r"""CREATE TABLE projection_threads (worktree_path, model_selection_json, payload_json);
            INSERT INTO projection_threads
                VALUES ('/real/a', '{}', '{"x":{"cwd": "C:\\real\\\"b"}}');
            CREATE TABLE orchestration_events (event_type, payload_json);
            INSERT INTO orchestration_events VALUES
                ('project.created', '{"workspaceRoot":"/real/a"}'),
                ('thread.activity-appended', '{"cwd":"/only/shown"}');
            CREATE TABLE auth_sessions (token); INSERT INTO auth_sessions VALUES ('real');
            CREATE TABLE v2_effect_outbox (work); INSERT INTO v2_effect_outbox VALUES ('real');"""
        )
    with private_yard() as yard:
        copy_away(source, tmp_path, yard)
        assert len(list((yard.folder / "workspaces").iterdir())) == 2
    with closing(sqlite3.connect(tmp_path / "state.sqlite")) as copy:
        dump = "".join(copy.iterdump())
    assert "real" not in dump and "/only/shown" in dump and not yard.folder.exists()
