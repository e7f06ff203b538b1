"""T3's own server starts on a shrunk copy, shows the same threads, and runs a turn."""

import shutil
from contextlib import closing, contextmanager
from urllib.parse import quote

import pytest

from tests.conformance.test_real_server import AFTER, V2, real_checkout
from tests.shrinking.sql import ask
from workbench import InputError, shrink, swap
from workbench.t3.server.checkout import find_checkouts
from workbench.t3.server.launch import Launcher, Server
from workbench.t3.server.own_database import choose_threads, copy_away
from workbench.t3.server.scenario import T3, Session
from workbench.t3.server.scratch import private_scratch
from workbench.t3.server.window import Meter

EVERYTHING = ["deleted", "archived", "superseded"]


@pytest.fixture(params=[AFTER, V2])
def launcher(request):
    (checkout,) = find_checkouts([str(real_checkout(request.param))], None)
    with private_scratch() as scratch:
        yield Launcher(checkout, scratch)


@contextmanager
def booted(launcher, fill=lambda folder: None):
    with closing(Server(launcher, shares_code=True, is_private=False)) as server:
        fill(server.userdata)
        server.start()
        yield server, T3(Session(server, Meter(server)))


def booted_on(launcher, path):
    return booted(launcher, lambda to: shutil.copy(path, to / "state.sqlite"))


def snapshot(server, thread_id):
    return server.client.request("GET", f"/api/orchestration/threads/{quote(thread_id, '')}")


def column(server, query):
    server.wait_until_idle()
    with closing(server.connect()) as db:
        return [value for (value,) in db.execute(query)]


def run_a_turn(thread):
    thread.play(commands=2, deltas=3)
    thread.require_stored()


def test_a_server_carries_on_after_its_newest_threads_are_dropped(launcher, tmp_path):
    with booted(launcher) as (server, t3):
        kept, archived, deleted = (t3.thread() for _ in range(3))
        for thread in t3.threads:
            thread.play(commands=2, deltas=4)
            thread.leave()
        archived.send("thread.archive")
        deleted.delete()
        (head,) = column(server, "SELECT max(sequence) FROM orchestration_events")
        logins = column(server, "SELECT session_id FROM auth_sessions")
        shown = thread.dialect.shown(snapshot(server, kept.id).json())
        result = shrink(server.database, tmp_path / "new.sqlite", drop=EVERYTHING)
    assert result.dropped["thread"] == 2 and any("newest event" in note for note in result.notes)
    with booted_on(launcher, tmp_path / "new.sqlite") as (server, t3):
        assert thread.dialect.shown(snapshot(server, kept.id).json()) == shown
        assert snapshot(server, deleted.id).status == snapshot(server, archived.id).status == 404
        assert logins and set(logins) < set(column(server, "SELECT session_id FROM auth_sessions"))
        run_a_turn(t3.existing(kept.id))
        later = f"SELECT min(sequence) FROM orchestration_events WHERE sequence > {head}"
        assert column(server, later) == [head + 1]


def test_a_swapped_file_serves_and_a_running_server_is_refused(launcher, tmp_path):
    with booted(launcher) as (server, t3):
        (kept := t3.thread()).play(commands=1, deltas=2)
        server.wait_until_idle()
        shrink(server.database, tmp_path / "early.sqlite")
        with pytest.raises(InputError, match="it is open in process"):
            swap(server.database, tmp_path / "early.sqlite")
        for end in ("", "-wal", "-shm"):  # as a crash would leave it
            shutil.copy(f"{server.database}{end}", tmp_path / f"state.sqlite{end}")
    shrink(file := tmp_path / "state.sqlite", tmp_path / "new.sqlite", drop="superseded")
    swap(file, tmp_path / "new.sqlite")
    with booted_on(launcher, file) as (server, t3):
        assert snapshot(server, kept.id).status == 200
        run_a_turn(t3.existing(kept.id))


@pytest.mark.parametrize("launcher", [V2], indirect=True)
def test_a_server_starts_no_work_on_a_copy_of_a_busy_database(launcher, reference, tmp_path):
    source, runs = reference.path("v2/database/state.sqlite"), "orchestration_v2_projection_runs"
    copy_away(source, tmp_path, launcher.scratch)
    before = ask(tmp_path / "state.sqlite", f"SELECT payload_json FROM {runs}")
    with booted_on(launcher, tmp_path / "state.sqlite") as (server, _):
        assert column(server, f"SELECT payload_json FROM {runs}") == [run for (run,) in before]
        assert column(server, "SELECT effect_id FROM orchestration_v2_effect_outbox") == []


def test_a_server_sends_the_same_threads_from_the_shrunk_reference(launcher, reference, tmp_path):
    is_v2 = launcher.checkout.folder.name == V2
    source = reference.path("v2/database/state.sqlite" if is_v2 else "v1/state.sqlite")
    with booted(launcher, lambda to: copy_away(source, to, launcher.scratch)) as (server, t3):
        # The v2 server has just imported this thread from v1. Dropped, it must not come back.
        imported = column(server, "SELECT thread_id FROM projection_threads ORDER BY 1")[0]
        t3.existing(imported).delete()
        server.wait_until_idle()
        table = "orchestration_v2_projection_threads" if is_v2 else "projection_threads"
        is_open = "deleted_at IS NULL AND archived_at IS NULL AND length(thread_id) < 100"
        ids = column(server, f"SELECT thread_id FROM {table} WHERE {is_open}")
        before = {id: snapshot(server, id).json() for id in ids}
        (head,) = column(server, "SELECT max(sequence) FROM orchestration_events")
        result = shrink(server.database, tmp_path / "new.sqlite", drop=EVERYTHING)
    assert result.dropped["thread"] == 3 and result.dropped["superseded event"]
    with booted_on(launcher, tmp_path / "new.sqlite") as (server, t3):
        after = {id: snapshot(server, id).json() for id in ids}
        assert len(ids) > 10 and after == before
        assert not column(server, f"SELECT 1 FROM orchestration_events WHERE sequence > {head}")
        assert imported not in column(server, f"SELECT thread_id FROM {table}")
        with closing(server.connect()) as db:
            run_a_turn(t3.existing(choose_threads(db, [])[-1].id))
