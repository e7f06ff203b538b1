"""What stops T3 from starting: values that it refuses, and migrations that do not match."""

import sqlite3
from contextlib import closing

import pytest

from workbench import diagnose
from workbench.t3.files.migrations import LINES, MAIN
from workbench.t3.files.superseded import can_drop

EVENTS = "orchestration_events"
MESSAGES = "event_type = 'thread.message-sent'"


def recorded(migrations):
    rows = ", ".join(f"({id}, '{name}')" for id, name, *_ in migrations)
    return f"""CREATE TABLE effect_sql_migrations (migration_id INTEGER PRIMARY KEY, name);
        INSERT INTO effect_sql_migrations VALUES {rows};"""


def payload(change, where=MESSAGES):
    return f"UPDATE {EVENTS} SET payload_json = json_set(payload_json, {change}) WHERE {where}"


def surface(word):
    metadata = f"json_object('origin', json_object('surface', '{word}'))"
    return f"UPDATE {EVENTS} SET metadata_json = {metadata} WHERE sequence = 3"


def mend(path, findings):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(";".join(sql for each in findings for sql in each.evidence["fix_sql"]))
    assert diagnose(path).findings == []


@pytest.mark.parametrize(
    ("script", "place"),
    [
        (surface("s3cret"), ("metadata_json", "origin.surface")),
        (payload("'$.role', 's3cret'"), ("payload_json", "role")),
        (payload("'$.streaming', 's3cret'"), ("payload_json", "streaming")),
        (payload("'$.title', ''", "event_type = 'thread.created'"), ("payload_json", "title")),
        (
            payload("'$.session.status', json('[1]')", "event_type = 'thread.session-set'"),
            ("payload_json", "session.status"),
        ),
        ("UPDATE projection_threads SET runtime_mode = 's3cret'", ("runtime_mode", None)),
        ("UPDATE projection_threads SET settled_override = 1", ("settled_override", None)),
        ("UPDATE projection_projects SET scripts_json = '{}'", ("scripts_json", None)),
    ],
)
def test_a_refused_value_is_named_and_mended_but_not_quoted(database, script, place):
    found = diagnose(path := database(script))
    (finding,) = found.findings
    assert (finding.cause, finding.severity) == ("refused-value", "critical")
    assert (finding.evidence["column"], finding.evidence.get("path")) == place
    assert "s3cret" not in found.to_json() and finding.evidence["fix_sql"][0] in str(found)
    mend(path, found.findings)


@pytest.mark.parametrize("script", [surface("cli"), payload("'$.role', 'reasoning'")])
def test_a_value_that_later_builds_accept_is_no_finding(database, script):
    assert diagnose(database(script)).findings == []


def test_a_value_in_a_file_of_an_unknown_build_is_not_called_fatal(database):
    (finding,) = diagnose(database(recorded([(2, "Own")]) + surface("watch"))).findings[-1:]
    assert (finding.cause, finding.severity) == ("refused-value", "low")


def test_broken_json_that_t3_can_do_without_is_replaced(database):
    path = database(f"UPDATE {EVENTS} SET metadata_json = '{{' WHERE sequence = 3")
    mend(path, diagnose(path).findings)


def test_shrink_is_advised_only_for_events_that_it_drops():
    assert can_drop("turn-item.updated", is_later=False) and can_drop("node.updated", is_later=True)
    assert not can_drop("turn-item.updated", is_later=True)
    assert not can_drop("run.updated", is_later=False)


def test_absent_keys_are_added_and_other_rows_are_left_alone(database):
    lost = "json_remove(payload_json, '$.turnId', '$.createdAt')"
    path = database(f"UPDATE {EVENTS} SET payload_json = {lost} WHERE {MESSAGES} AND sequence % 2")
    others = f"SELECT * FROM {EVENTS} WHERE NOT ({MESSAGES} AND sequence % 2)"
    with closing(sqlite3.connect(path)) as db:
        before = db.execute(others).fetchall()
        mend(path, diagnose(path).findings)
        assert db.execute(others).fetchall() == before


@pytest.mark.parametrize(
    ("migrations", "severity"),
    [
        (MAIN[:43], "critical"),
        ([*MAIN[:40], (41, "OrchestrationV2"), (42, "Own"), (43, "Other")], "critical"),
        ([*MAIN[:41], (42, "s3cret"), MAIN[42]], "critical"),
        ([*MAIN[:41], (42, "s3cret")], "high"),
    ],
)
def test_a_skipped_migration_gets_its_columns(database, migrations, severity):
    found = diagnose(path := database(recorded(migrations)))
    (finding,) = found.findings
    assert (finding.cause, finding.severity) == ("migration-mismatch", severity)
    assert "projection_threads.linked_pull_request_json" in finding.evidence["columns"]
    assert "s3cret" not in found.to_json()
    mend(path, found.findings)


def test_a_migration_that_would_run_twice_is_recorded(database):
    assert diagnose(database(recorded(MAIN[:40]))).findings == []
    (finding,) = diagnose(path := database(recorded(MAIN[:11]))).findings
    assert "fails on 12, ProjectionThreadsInteractionMode" in finding.summary
    mend(path, [finding])


def test_every_line_of_migrations_is_numbered_without_a_gap():
    assert all([each.id for each in line] == [*range(1, len(line) + 1)] for line in LINES)
