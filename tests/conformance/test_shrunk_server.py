"""T3's own server starts on a shrunk copy, shows the same threads, and runs a turn."""

import shutil
from contextlib import closing
from urllib.parse import quote
from uuid import uuid4

import pytest

from tests.conformance.test_real_server import AFTER, V2, real_checkout
from tests.shrinking.sql import ask
from workbench import InputError, shrink, swap
from workbench.t3.server.checkout import find_checkouts
from workbench.t3.server.launch import Boot, Launcher
from workbench.t3.server.own_database import choose_threads, copy_away
from workbench.t3.server.scratch import private_yard
from workbench.t3.server.thread import LiveThread, create_project, play, require_stored

EVERYTHING = ["deleted", "archived", "superseded"]


@pytest.fixture(params=[AFTER, V2])
def launcher(request):
    (checkout,) = find_checkouts([str(real_checkout(request.param))], None)
    with private_yard() as yard:
        yield Launcher(checkout, yard)


def booted_on(launcher, path):
    return launcher.booted(Boot(lambda to: shutil.copy(path, to / "state.sqlite"), False))


def tell(server, type, thread_id):
    command = {"type": type, "commandId": str(uuid4()), "threadId": thread_id}
    server.client.call("orchestration.dispatchCommand", command)


def snapshot(server, thread_id):
    return server.client.request("GET", f"/api/orchestration/threads/{quote(thread_id, '')}")


def column(server, query):
    server.wait_until_idle()
    with closing(server.connect()) as db:
        return [value for (value,) in db.execute(query)]


def run_a_turn(server, thread_id):
    play(thread := LiveThread(server, thread_id), "after shrinking", commands=2, deltas=3)
    require_stored(thread)


def test_a_server_carries_on_after_its_newest_threads_are_dropped(launcher, tmp_path):
    with launcher.booted(Boot(records_sql=False)) as server:
        create_project(server)
        for name in ("kept", "archived", "deleted"):
            play(thread := LiveThread.create(server, name), "first", commands=2, deltas=4)
            thread.leave()
        tell(server, "thread.archive", "archived")
        tell(server, "thread.delete", "deleted")
        (head,) = column(server, "SELECT max(sequence) FROM orchestration_events")
        logins = column(server, "SELECT session_id FROM auth_sessions")
        shown = thread.dialect.shown(snapshot(server, "kept").json())
        result = shrink(server.database, tmp_path / "new.sqlite", drop=EVERYTHING)
    assert result.dropped["thread"] == 2 and any("newest event" in note for note in result.notes)
    with booted_on(launcher, tmp_path / "new.sqlite") as server:
        assert thread.dialect.shown(snapshot(server, "kept").json()) == shown
        assert snapshot(server, "deleted").status == snapshot(server, "archived").status == 404
        assert logins and set(logins) < set(column(server, "SELECT session_id FROM auth_sessions"))
        run_a_turn(server, "kept")
        later = f"SELECT min(sequence) FROM orchestration_events WHERE sequence > {head}"
        assert column(server, later) == [head + 1]


def test_a_swapped_file_serves_and_a_running_server_is_refused(launcher, tmp_path):
    with launcher.booted(Boot(records_sql=False)) as server:
        create_project(server)
        play(LiveThread.create(server, "kept"), "first", commands=1, deltas=2)
        server.wait_until_idle()
        shrink(server.database, tmp_path / "early.sqlite")
        with pytest.raises(InputError, match="it is open in process"):
            swap(server.database, tmp_path / "early.sqlite")
        for end in ("", "-wal", "-shm"):  # as a crash would leave it
            shutil.copy(f"{server.database}{end}", tmp_path / f"state.sqlite{end}")
    shrink(file := tmp_path / "state.sqlite", tmp_path / "new.sqlite", drop="superseded")
    swap(file, tmp_path / "new.sqlite")
    with booted_on(launcher, file) as server:
        assert snapshot(server, "kept").status == 200
        run_a_turn(server, "kept")


@pytest.mark.parametrize("launcher", [V2], indirect=True)
def test_a_server_starts_no_work_on_a_copy_of_a_busy_database(launcher, reference, tmp_path):
    source, runs = reference.path("v2/database/state.sqlite"), "orchestration_v2_projection_runs"
    copy_away(source, tmp_path, launcher.yard)
    before = ask(tmp_path / "state.sqlite", f"SELECT payload_json FROM {runs}")
    with booted_on(launcher, tmp_path / "state.sqlite") as server:
        assert column(server, f"SELECT payload_json FROM {runs}") == [run for (run,) in before]
        assert column(server, "SELECT effect_id FROM orchestration_v2_effect_outbox") == []


def test_a_server_sends_the_same_threads_from_the_shrunk_reference(launcher, reference, tmp_path):
    is_v2 = launcher.checkout.folder.name == V2
    source = reference.path("v2/database/state.sqlite" if is_v2 else "v1/state.sqlite")
    with launcher.booted(Boot(lambda to: copy_away(source, to, launcher.yard), False)) as server:
        # The v2 server has just imported this thread from v1. Dropped, it must not come back.
        imported = column(server, "SELECT thread_id FROM projection_threads ORDER BY 1")[0]
        tell(server, "thread.delete", imported)
        server.wait_until_idle()
        table = "orchestration_v2_projection_threads" if is_v2 else "projection_threads"
        is_open = "deleted_at IS NULL AND archived_at IS NULL AND length(thread_id) < 100"
        ids = column(server, f"SELECT thread_id FROM {table} WHERE {is_open}")
        before = {id: snapshot(server, id).json() for id in ids}
        (head,) = column(server, "SELECT max(sequence) FROM orchestration_events")
        result = shrink(server.database, tmp_path / "new.sqlite", drop=EVERYTHING)
    assert result.dropped["thread"] == 3 and result.dropped["superseded event"]
    with booted_on(launcher, tmp_path / "new.sqlite") as server:
        after = {id: snapshot(server, id).json() for id in ids}
        assert len(ids) > 10 and after == before
        assert not column(server, f"SELECT 1 FROM orchestration_events WHERE sequence > {head}")
        assert imported not in column(server, f"SELECT thread_id FROM {table}")
        with closing(server.connect()) as db:
            run_a_turn(server, choose_threads(db, [])[-1].id)
