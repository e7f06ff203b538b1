"""Files as other builds of T3, and its forks, leave them."""

import json

import pytest

from tests.t3.diagnosis.test_causes import with_events
from workbench import Scribe, diagnose
from workbench.t3.diagnosis.rules import concentrated

EVENTS = "orchestration_events"


def causes(path):
    return [finding.cause for finding in diagnose(path).findings]


@pytest.mark.parametrize(
    ("generation", "type", "path"),
    [
        ("v1", "thread.message-sent", "turnId"),
        ("v1", "thread.activity-appended", "activity.tone"),
        ("v1", "thread.session-set", "session.lastError"),
        ("v2", "turn-item.updated", "ordinal"),
        ("v2", "message.updated", "runId"),
    ],
)
def test_a_required_key_that_is_absent_is_critical(database, generation, type, path):
    first = f"SELECT sequence FROM {EVENTS} WHERE event_type = '{type}' LIMIT 3"
    script = f"""UPDATE {EVENTS} SET payload_json = json_remove(payload_json, '$.{path}')
        WHERE sequence IN ({first})"""
    (finding,) = diagnose(database(script, generation)).findings
    evidence = [finding.evidence[key] for key in ("table", "column", "path", "type", "rows")]
    assert (finding.cause, finding.severity) == ("missing-key", "critical")
    assert evidence == [EVENTS, "payload_json", path, type, 3]


def test_a_key_that_has_a_default_may_be_absent(database):
    removal = "json_remove(payload_json, '$.runtimeMode', '$.proposedPlan.implementedAt')"
    assert causes(database(f"UPDATE {EVENTS} SET payload_json = {removal}")) == []


def test_an_index_that_t3_never_reads_may_go_and_one_that_it_does_may_not(database):
    unread = "DROP INDEX idx_orch_events_correlation_id"
    assert causes(database(unread, "v2")) == []
    read = "DROP INDEX idx_orch_events_stream_sequence; DROP INDEX idx_orch_events_stream_version"
    assert causes(database(read, "v2")) == ["missing-index"]


def test_v2_without_v1s_tables_is_healthy(database):
    tables = "threads thread_activities thread_messages turns thread_sessions"
    found = diagnose(database("".join(f"DROP TABLE projection_{t};" for t in tables.split()), "v2"))
    assert found.findings == [] and not any("Absent" in each for each in found.unexamined)


@pytest.mark.parametrize("generation", ["v1", "v2"])
def test_a_pruned_log_is_said_and_its_threads_open_as_before(database, generation):
    def opened(found):
        return {row["thread"]: row["open_json_bytes"] for row in found.tables["serving"].rows}

    whole = opened(diagnose(database(generation=generation)))
    pruning = f"""DELETE FROM {EVENTS} WHERE aggregate_kind = 'thread' AND sequence NOT IN (
        SELECT max(sequence) FROM {EVENTS} GROUP BY stream_id, event_type); VACUUM"""
    found = diagnose(database(pruning, generation))
    shared = opened(found).keys() & whole.keys()
    assert shared and all(opened(found)[id] == whole[id] for id in shared)
    assert found.findings == [] and "pruned from the log" in " ".join(found.unexamined)


@pytest.mark.parametrize(("live", "expected"), [(10, ["dead-rows"]), (600, [])])
def test_stopped_sessions_are_found_and_not_to_be_deleted(database, live, expected):
    script = f"""CREATE TABLE provider_session_runtime AS
        WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 900)
        SELECT i AS id, iif(i <= {live}, 'running', 'stopped') AS status FROM n"""
    found = diagnose(database(script)).findings
    assert [each.cause for each in found] == expected
    assert all(each.evidence["rows"] == 890 and "Do not delete" in each.advice for each in found)


def test_the_general_rules_name_the_field_in_a_forks_own_table(database):
    script = """CREATE TABLE previews AS
        WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 300)
        SELECT json_object('page', json_object('png', hex(randomblob(iif(i % 9, 9, 40000))))) AS doc
        FROM n"""
    (finding,) = diagnose(database(script)).findings
    assert [finding.evidence[key] for key in ("table", "column", "path")] == [
        "previews",
        "doc",
        "page.png",
    ]


def test_progress_is_counted_by_the_rows_that_it_leaves(database, scribe):
    def ticks():
        for n in range(1600):
            event = scribe.activity("task.progress", {"taskId": f"t{n % 4}", "n": n})
            event.payload["activity"]["id"] = f"task-{'usage' if n % 8 < 4 else 'step'}:t{n % 4}"
            yield event

    finding = diagnose(with_events(database(), ticks())).findings[0]
    assert (finding.evidence["records"], finding.evidence["path"]) == (8, "activity")
    assert "--drop superseded" in finding.advice


def test_a_thread_grows_heavy_by_degrees(tmp_path, monkeypatch):
    monkeypatch.setattr(concentrated, "_MANY_ROWS", 500)
    scribe, weights = Scribe("long"), []
    path = with_events(tmp_path / "state.sqlite", [scribe.created()])
    for more in (200, 150, 149, 1):
        with_events(path, (scribe.activity("tool.completed", {}) for _ in range(more)))
        heavy = (each.weight for each in diagnose(path).findings if each.cause == "heavy-thread")
        weights.append(next(heavy, 0))
    assert weights[0] == 0 < weights[1] < weights[2] == pytest.approx(weights[3], rel=0.01)


def test_an_activity_that_is_written_again_does_not_make_its_thread_heavier(tmp_path, monkeypatch):
    monkeypatch.setattr(concentrated, "_MANY_ROWS", 500)
    scribe = Scribe("busy")
    ticks = (scribe.activity("task.progress", {"n": n}, id=f"task-{n % 5}") for n in range(600))
    path = with_events(tmp_path / "state.sqlite", [scribe.created(), *ticks])
    assert "heavy-thread" not in causes(path)


def test_with_no_argument_it_finds_the_live_file_and_warns_of_the_stale_one(
    database, cli, tmp_path, monkeypatch
):
    monkeypatch.setenv("T3CODE_HOME", str(tmp_path))
    assert "T3CODE_HOME" in cli("diagnose").refusal()
    (folder := tmp_path / "userdata").mkdir()
    database().rename(folder / "state.sqlite")
    database(generation="v2").rename(folder / "statev2.sqlite")
    assert json.loads(cli("diagnose", "--json").out)["source"] == "statev2.sqlite"
    stale = cli("diagnose", folder / "state.sqlite")
    assert "stale copy" in stale.err and "The live database" in stale.out


def test_a_report_on_a_damaged_file_is_its_diagnosis(database, cli, tmp_path):
    path = database(f"UPDATE {EVENTS} SET payload_json = '{{' WHERE sequence = 40")
    assert cli("report", "--source", path, "--jobs", 1).status == 0
    page = (tmp_path / "report/index.html").read_text(encoding="utf-8")
    assert "unreadable-rows" in page and "No study was run" in page
