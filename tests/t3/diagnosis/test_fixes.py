"""A cure that does nothing saves nothing, and one that drops its work gets no figure."""

from dataclasses import replace

import pytest

from workbench import Scribe, diagnose, write_incident
from workbench.t3.measuring import fixes
from workbench.t3.measuring.fixes import Upkeep, WrongAnswer
from workbench.t3.pipeline.transport.packing import Packer
from workbench.t3.pipeline.v1 import projection, streams
from workbench.t3.pipeline.v1.delivery import Delivery, HeldText
from workbench.t3.pipeline.v1.projection import Routed
from workbench.t3.pipeline.v1.wire import Raw
from workbench.t3.pipeline.v2 import wire as v2
from workbench.t3.workloads.fixtures_v2 import author_of, command_item
from workbench.t3.workloads.scribe import numbered


def answer(scribe):
    return [scribe.created(), *(scribe.delta("answer", "word ") for _ in range(20))]


def tool_call(scribe, kind="tool.updated"):
    data = {"toolCallId": "call", "command": "ls", "rawOutput": {"content": "line\n" * 500}}
    return list(numbered([scribe.created(), scribe.activity(kind, {"data": data})]))


def v2_events():
    author = author_of("thread")
    events = [thread := author.thread(), author.run(1, "completed")]
    events += [command_item(author, "item", 1, "output" * 100)]
    events += [author.update(thread, "thread.visited", lastVisitedAt=author.now) for _ in range(9)]
    return list(numbered(events))


def without(projector):
    design = Routed()
    design.projectors = {**design.projectors, projector: {}}
    return design


@pytest.mark.parametrize("fix", [fixes.SCOPED_SUMMARIES, fixes.TEXT_IN_THE_LOG, fixes.ONE_PASS])
@pytest.mark.parametrize("projector", ["thread-messages", "threads"])
def test_a_projection_that_skips_a_table_is_refused(scribe, fix, projector):
    with pytest.raises(WrongAnswer):
        fix.measure(list(numbered(answer(scribe))), without(projector))


def test_text_left_in_the_log_must_be_readable(scribe, monkeypatch):
    monkeypatch.setattr(streams, "with_streamed_text", lambda db, thread_id, rows: rows)
    with pytest.raises(WrongAnswer):
        fixes.TEXT_IN_THE_LOG.measure(list(numbered(answer(scribe))), fixes.TEXT_IN_THE_LOG.after)


def test_the_next_delta_is_not_aimed_at_another_threads_message(scribe):
    fix, alone = fixes.SCOPED_SUMMARIES, [Scribe("other").created()]
    rows = [fix.measure(list(numbered(e)), fix.after) for e in (alone, answer(scribe) + alone)]
    assert rows[0] == rows[1]


def test_a_catch_up_that_only_moves_cursors_is_refused(scribe):
    events, design = list(numbered(answer(scribe))), Routed()
    design.bootstrap = lambda db: projection.move_cursors(db, len(events), events[-1].occurred_at)
    with pytest.raises(WrongAnswer):
        fixes.ONE_PASS.measure(events, design)


@pytest.mark.parametrize(("hold_units", "stored"), [(0, 20), (24, 4), (1000, 1)])
def test_stored_deltas_follow_how_much_text_is_held(scribe, hold_units, stored):
    events = list(numbered(answer(scribe)))
    assert fixes.BUFFERING.measure(events, Delivery("any", hold_units)) == stored


def test_held_text_is_stored_before_a_request_opens(scribe):
    events = answer(scribe)
    events.insert(10, scribe.activity("approval.requested", {"requestId": "request"}))
    assert fixes.BUFFERING.measure(list(numbered(events)), fixes.BUFFERING.after) == 2


def test_a_diagnosis_quotes_no_saving_for_text_that_is_never_stored(tmp_path, monkeypatch):
    path = write_incident("token-sized-events", tmp_path / "state.sqlite")
    monkeypatch.setattr(HeldText, "release", lambda self: "")
    found = diagnose(path)
    assert (found.findings[0].cause, found.findings[0].saving) == ("token-sized-events", None)
    assert "WrongAnswer" in found.unexamined[0]


@pytest.mark.parametrize("fix", [fixes.SLIMMING, fixes.SLIM_UPDATES])
@pytest.mark.parametrize("payload", [None, {"data": {}}])
def test_slimming_away_what_a_client_draws_is_refused(scribe, fix, payload):
    wire = Raw()
    wire.stream_activity = lambda activity: activity | {"payload": payload}
    with pytest.raises(WrongAnswer):
        fix.measure(tool_call(scribe), wire)


@pytest.mark.parametrize(("kind", "falls"), [("tool.updated", True), ("tool.completed", False)])
def test_only_updates_are_slimmed_before_they_are_stored(scribe, kind, falls):
    fix, events = fixes.SLIM_UPDATES, tool_call(scribe, kind)
    assert (fix.measure(events, fix.after) < fix.measure(events, fix.before)) == falls


def test_stripping_more_than_bodies_is_refused():
    wire = v2.Raw()
    wire.item = lambda item: {"id": item["id"], "type": item["type"]}
    with pytest.raises(WrongAnswer):
        fixes.STRIPPING.measure(v2_events(), wire)


def test_packing_that_loses_an_event_is_refused(monkeypatch):
    pack = Packer.pack
    monkeypatch.setattr(Packer, "pack", lambda self, values: pack(self, values[1:]))
    with pytest.raises(WrongAnswer):
        fixes.PACKING.measure(v2_events(), fixes.PACKING.after)


def test_compaction_must_keep_the_last_visit():
    fix, events = fixes.COMPACTION, v2_events()
    events[-1] = replace(events[-1], payload=events[-1].payload | {"title": "Last"})
    assert fix.measure(events, fix.after) < fix.measure(events, fix.before)
    every_visit = "DELETE FROM orchestration_events WHERE event_type = 'thread.visited'"
    with pytest.raises(WrongAnswer):
        fix.measure(events, Upkeep("greedy", lambda db: db.driver.executescript(every_visit)))
