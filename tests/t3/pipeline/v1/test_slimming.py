import pytest

from workbench import Scribe, scratch_pipeline, thread_snapshot
from workbench.t3.pipeline.refusals import ThreadNotFound
from workbench.t3.pipeline.v1.slimming import drop_superseded, slim_payload
from workbench.t3.pipeline.v1.snapshots import shell_snapshot
from workbench.t3.pipeline.v1.wire import RAW


def slim(data, item_type="command_execution"):
    return slim_payload({"itemType": item_type, "data": data})["data"]


def test_a_command_keeps_its_text_and_loses_its_output():
    data = {"item": {"command": "ls", "aggregatedOutput": "..."}, "toolCallId": None, "cwd": "/"}
    assert slim(data) == {"item": {"command": "ls"}, "toolCallId": None}


@pytest.mark.parametrize(
    ("text", "preview"),
    [
        ("```\r\n  two \t words \nmore", "two words"),
        ("y" * 84, "y" * 84),
        ("y" * 85, "y" * 83 + "…"),
        ("😀" * 43, "😀" * 41 + "\ud83d…"),
        ("```\n```\n```", "3 lines"),
    ],
)
def test_a_result_becomes_its_first_line_cut_to_84_utf16_units(text, preview):
    assert slim({"result": text}, "mcp_tool_call") == {"result": {"content": preview}}


def test_at_most_twelve_distinct_paths_are_listed():
    changes = [{"path": f" file-{number // 2} "} for number in range(40)]
    assert slim({"changes": changes})["files"] == [{"path": f"file-{n}"} for n in range(12)]


def kept(scribe, *activities):
    stored = [scribe.activity(*each).payload["activity"] for each in activities]
    return [stored.index(each) for each in drop_superseded(stored)]


def test_only_a_turns_last_valid_usage_row_stays(scribe):
    rows = [(1, "a"), (2, "a"), (-1, "a"), (3, "b")]
    usage = [("context-window.updated", {"usedTokens": used}, turn) for used, turn in rows]
    assert kept(scribe, *usage) == [1, 2, 3]


def test_progress_goes_once_its_call_completes_in_the_same_turn(scribe):
    call = {"data": {"toolCallId": "c"}}
    rows = [("started", "a"), ("updated", "a"), ("updated", "b"), ("completed", "a")]
    assert kept(scribe, *((f"tool.{kind}", call, turn) for kind, turn in rows)) == [0, 2, 3]


def test_slimming_happens_on_reading_and_stored_bodies_stay(scribe):
    payload = {"data": {"output": "body"}}
    with scratch_pipeline([scribe.created(), scribe.activity("tool.completed", payload)]) as stored:
        slimmed = thread_snapshot(stored.db, "thread-1")
        raw = thread_snapshot(stored.db, "thread-1", RAW)
    assert slimmed["snapshotSequence"] == 2
    assert slimmed["thread"]["activities"][0]["payload"] == {"data": {}}
    assert raw["thread"]["activities"][0]["payload"] == payload


def test_an_archived_thread_is_in_neither_snapshot(scribe):
    other = Scribe("other")
    archived = other.event("thread.archived", archivedAt=other.now, updatedAt=other.now)
    approval = scribe.activity("approval.requested", {"requestId": "r"})
    history = [scribe.project(), scribe.created(), other.created(), archived, approval]
    with scratch_pipeline(history) as pipeline:
        (row,) = shell_snapshot(pipeline.db)["threads"]
        assert (row["id"], row["hasPendingApprovals"]) == ("thread-1", True)
        with pytest.raises(ThreadNotFound, match="archived"):
            thread_snapshot(pipeline.db, "other")
