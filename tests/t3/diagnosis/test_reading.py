import gzip
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support import log_text
from workbench import diagnose
from workbench.diagnosis.reader import Reader
from workbench.diagnosis.result import NOTHING_FOUND
from workbench.t3.measuring.histories import build_history

TOTALS = "SELECT count(*), sum(length(CAST(payload_json AS BLOB))) FROM orchestration_events"
WRITER = """
import select, sqlite3, sys
db = sqlite3.connect(sys.argv[1], timeout=0, isolation_level=None)
db.execute("PRAGMA synchronous = OFF")
n = 0
while not select.select([sys.stdin], [], [], 0.001)[0]:
    n += 1
    db.execute(
        "INSERT INTO orchestration_events VALUES "
        "(NULL, ?, 'thread', 'live', ?, 'thread.ping', '', NULL, NULL, NULL, '', '{}', '{}')",
        (n, n),
    )
    if n == 5:
        print(flush=True)
"""


def totals(found):
    return found.totals["events"], found.totals["payload_bytes"]


def in_sql(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(TOTALS).fetchone()


def causes(found):
    return [finding.cause for finding in found.findings]


def test_sizes_are_utf_8_bytes_and_the_paths_add_up(tmp_path, scribe):
    changes = {"data": {"item": {"changes": [{"diff": 'é😀"\n' * 1000}]}}}
    build_history(path := tmp_path / "db", [scribe.created(), scribe.activity("x", changes)])
    found = diagnose(path)
    paths = found.to_frame("paths")
    assert totals(found) == in_sql(path)
    assert paths["bytes"].sum() == found.totals["payload_bytes"]
    assert paths.iloc[0].to_list()[:3] == ["activity.payload.data.item.changes[].diff", 10_009, 0]


def test_the_largest_page_is_the_heaviest_500_events_in_a_row(tmp_path, scribe):
    events = [scribe.event("x", text="x" * (900 if 700 <= n < 1200 else 9)) for n in range(1500)]
    build_history(path := tmp_path / "db", events)
    found = diagnose(path).totals
    assert found["largest_page_bytes"] == 500 * found["largest_event_bytes"]


@pytest.mark.parametrize(
    "bad",
    [
        "'{\"cut\":'",
        "'[]'",
        "'{} {}'",
        "x'ff00'",
        "'{\"a\":NaN}'",
        "CAST(x'7b2261223a22ff227d' AS TEXT)",
        "json_set(payload_json, '$.a', json(printf('%.*c%.*c', 250, '[', 250, ']')))",
        "printf('%.*c', 5000, '[')",
    ],
)
def test_a_broken_row_is_a_finding_and_the_rest_is_counted(database, bad):
    path = database(f"UPDATE orchestration_events SET payload_json = {bad} WHERE sequence = 40")
    found = diagnose(path)
    assert (causes(found), found.findings[0].evidence["sequences"]) == (["unreadable-rows"], [40])
    assert totals(found)[0] == in_sql(path)[0]


def test_a_broken_projection_row_is_a_finding_too(database):
    path = database("UPDATE projection_thread_activities SET payload_json = '{' WHERE rowid = 7")
    (finding,) = diagnose(path).findings
    assert finding.evidence == {"table": "projection_thread_activities", "rows": 1, "rowids": [7]}


def test_a_damaged_page_loses_only_its_own_rows(database):
    leaves = """SELECT pageno, ncell FROM dbstat
        WHERE name = 'orchestration_events' AND pagetype = 'leaf' LIMIT 1 OFFSET 20"""
    with closing(sqlite3.connect(path := database())) as connection:
        (page, rows), (events, _) = (connection.execute(q).fetchone() for q in (leaves, TOTALS))
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)
    found = diagnose(path)
    assert (causes(found), found.totals["events"]) == (["damaged-pages"], events - rows)
    assert found.findings[0].evidence["lost_rows"] == rows


@pytest.mark.slow
def test_a_file_that_was_cut_off_is_examined_as_far_as_it_goes(database):
    os.truncate(path := database(), path.stat().st_size - 40 * 4096)
    found = diagnose(path)
    assert found.findings[0].evidence["missing_bytes"] == 40 * 4096
    assert found.totals["events"] > 100


def test_a_fork_is_read_and_what_it_lacks_is_said(database):
    path = database("""DROP TABLE projection_state; DROP TABLE projection_threads;
        ALTER TABLE orchestration_events DROP COLUMN occurred_at;
        ALTER TABLE orchestration_events ADD COLUMN tenant;
        CREATE TABLE "odd ""name" (k PRIMARY KEY) WITHOUT ROWID""")
    found = diagnose(path)
    assert (totals(found), causes(found)) == (in_sql(path), [])
    for part in ("projection_state", "orchestration_events.occurred_at"):
        assert part in " ".join(found.unexamined)
    assert found.tables["serving"].rows
    assert found.to_frame("storage").set_index("name").rows['odd "name'] == 0


def test_a_log_gives_the_totals_of_its_database_however_it_was_saved(tmp_path, small_events):
    build_history(tmp_path / "db", small_events)
    saved = "\ufeff\n" + log_text(small_events).replace("\n", "\r\n\r\n") + "{broken\n"
    (tmp_path / "log.gz").write_bytes(gzip.compress(saved.encode()))
    found = diagnose(tmp_path / "log.gz")
    assert totals(found) == in_sql(tmp_path / "db")
    assert found.findings[0].evidence["lines"] == [2 * len(small_events) + 2]


def test_what_is_no_source_is_refused(cli, tmp_path):
    assert "~/.t3/userdata/statev2.sqlite" in cli("diagnose", "absent.sqlite").refusal()
    (tmp_path / "notes.txt").write_text("a secret\n")
    assert "neither a SQLite database nor an event log" in cli("diagnose", "notes.txt").refusal()
    (tmp_path / "shop.py").write_text('DB = "shop.db"\n')
    assert "run it under `workbench record`" in cli("diagnose", "shop.py").refusal()


def test_json_is_all_that_is_printed_and_the_source_is_untouched(cli, database, tmp_path):
    before = (path := database()).read_bytes()
    found = json.loads(cli("diagnose", path, "--json").out)
    assert (found["format"], found["totals"]["events"]) == (1, in_sql(path)[0])
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_a_wal_without_its_index_is_read_in_a_read_only_folder(database, tmp_path, monkeypatch):
    (folder := tmp_path / "backup").mkdir()
    with closing(sqlite3.connect(path := database())) as server:
        server.executescript("DELETE FROM orchestration_events WHERE sequence > 50")
        files = {each: each.read_bytes() for each in tmp_path.glob("*.sqlite*")}
    saved = {folder / each.name: data for each, data in files.items() if "-shm" not in each.name}
    for each, data in saved.items():
        each.write_bytes(data)
    folder.chmod(0o555)
    monkeypatch.setattr(os, "access", lambda *_: False)  # which root would not be told
    assert diagnose(folder / path.name).totals["events"] == 50
    assert {each: each.read_bytes() for each in folder.iterdir()} == saved


@pytest.mark.skipif(sys.platform == "win32", reason="the writer selects on a pipe")
def test_a_running_writer_is_seen_and_never_made_to_wait(database):
    before = in_sql(path := database())[0]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER, path], **pipes) as writer:
        writer.stdout.readline()
        assert diagnose(path).totals["events"] >= before + 5
    assert writer.returncode == 0


def test_no_read_stays_open_between_pages(database):
    with closing(sqlite3.connect(path := database(), timeout=0)) as server:
        server.executescript("UPDATE projection_threads SET title = 'now in use'")
        with closing(Reader(path)) as reader:
            pages = 0
            for _ in reader.pages("orchestration_events", "payload_json", 10**6):
                server.executescript(
                    f"UPDATE projection_threads SET title = {(pages := pages + 1)}"
                )
                assert server.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() == (0, 0, 0)
    assert pages >= 1


def test_a_garbled_rowid_hides_no_later_row_and_stops_a_scrub(cli, database):
    leaf = """SELECT pageno FROM dbstat WHERE name = 'orchestration_events' AND pagetype = 'leaf'
        AND ncell > 2 LIMIT 1 OFFSET 3"""
    with closing(sqlite3.connect(path := database())) as connection:
        (page,), (events, _) = (connection.execute(q).fetchone() for q in (leaf, TOTALS))
    data, start = bytearray(path.read_bytes()), (page - 1) * 4096
    cell = start + int.from_bytes(data[start + 10 : start + 12])  # the page's second
    data[cell + 2] = 0xFF  # its rowid, after two bytes of length
    path.write_bytes(data)
    found = diagnose(path)
    assert causes(found)[0] == "damaged-pages" and events - 3 <= found.totals["events"] < events
    assert "damaged" in cli("scrub", path, "--into", "clean.jsonl").refusal()


def test_a_forks_own_json_columns_are_not_judged(database):
    assert causes(diagnose(database("CREATE TABLE own AS SELECT '' AS note_json"))) == []


def test_nothing_is_called_unremarkable_without_events(database):
    renamed = "ALTER TABLE orchestration_events RENAME payload_json TO body"
    assert NOTHING_FOUND not in repr(diagnose(database(renamed)))
