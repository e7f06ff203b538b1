"""Commands through the dispatch loop: what each writes, and what refuses it."""

import subprocess
import sys
from contextlib import ExitStack
from itertools import count

import pytest

from tests.support import read_tables
from workbench import Scribe, record_sql
from workbench.t3.pipeline.clock import ManualClock, timestamp
from workbench.t3.pipeline.refusals import Blocked, Refusal, Rejected
from workbench.t3.pipeline.store import log, receipts
from workbench.t3.pipeline.v1.decider import COMMANDS, InvalidCommand
from workbench.t3.pipeline.v1.engine import Engine
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v1.variants import MODELS, PROJECTIONS

LATER = "2027-01-01T00:00:00.000Z"
PROMPT = {"message": {"messageId": "m", "text": "Go."}}
ASYNC = {"requestId": "q", "responseMode": "message", "questions": [{"id": "a", "question": "?"}]}


class Driver:
    """`send` returns the types of the events that a command stored, without their prefix."""

    def __init__(self, pipeline, model):
        self.clock, self.scribe, self._ids, self.stored = ManualClock(), Scribe(), count(), []
        pipeline.load([self.scribe.project(), self.scribe.created()])
        self.engine = Engine(pipeline, model, self.clock)
        self.engine.subscribers.append(self.stored.append)

    def send(self, type, **fields):
        self.stored.clear()
        self.clock.advance(1)
        ids = {"commandId": f"c{next(self._ids)}", "threadId": "thread-1", "projectId": "project-1"}
        self.engine.dispatch(
            {"type": type if "project" in type else f"thread.{type}"} | ids | fields
        )
        return [event.type.removeprefix("thread.") for event in self.stored]

    def report(self, event):
        """Send the command that a provider's event comes from."""
        type = {"thread.session-set": "session.set", "thread.activity-appended": "activity.append"}
        return self.send(type.get(event.type, "turn.diff.complete"), **event.payload)


@pytest.fixture(params=MODELS)
def d(request, tmp_path):
    with Pipeline(tmp_path / "state.sqlite") as pipeline:
        yield Driver(pipeline, MODELS[request.param])


def test_every_command_has_its_events(d):
    s, sent = d.scribe, set()
    imported = [{"messageId": "import:1", "role": "user", "text": "", "createdAt": s.now}]
    script = [
        ("history.import", {"messages": imported}, "message-sent settled"),
        ("unsettle", {}, "unsettled"),
        ("meta.update", {"title": "New"}, "meta-updated"),
        ("runtime-mode.set", {"runtimeMode": "auto"}, "runtime-mode-set"),
        ("interaction-mode.set", {"interactionMode": "plan"}, "interaction-mode-set"),
        ("archive", {}, "archived"),
        ("unarchive", {}, "unarchived"),
        ("pin", {}, "pinned"),
        ("pin.reorder", {"orderKey": "a"}, "pin-reordered"),
        ("snooze", {"snoozedUntil": LATER}, "snoozed"),
        ("settle", {}, "settled unpinned unsnoozed"),
        ("session.stop", {"onlyIfSettled": True}, "session-stop-requested"),
        ("snooze", {"snoozedUntil": LATER}, "snoozed"),
        ("pin", {}, "pinned unsettled unsnoozed"),
        ("unpin", {}, "unpinned"),
        ("unsnooze", {}, "unsnoozed"),
        ("session.set", s.session("running", "t").payload, "unsettled session-set"),
        ("session.set", s.session("ready").payload, "session-set"),
        ("auto-settle", {"snapshotSequence": 99, "settledAt": s.now}, "settled"),
        ("auto-settle.set", {"enabled": False}, "auto-settle-set"),
        ("message.user.append", PROMPT, "message-sent"),
        ("turn.start", PROMPT, "unsettled turn-start-requested"),
        ("message.assistant.delta", {"messageId": "a", "delta": "Hi"}, "message-sent"),
        ("message.assistant.complete", {"messageId": "a"}, "message-sent"),
        ("message.reasoning.delta", {"messageId": "r", "delta": "Hm"}, "message-sent"),
        ("message.reasoning.complete", {"messageId": "r"}, "message-sent"),
        ("proposed-plan.upsert", s.plan("p", "Plan").payload, "proposed-plan-upserted"),
        ("activity.append", s.activity("user-input.requested", ASYNC).payload, "activity-appended"),
        ("user-input.dismiss", {"requestId": "q"}, "activity-appended"),
        ("user-input.respond", {"requestId": "x", "answers": {}}, "user-input-response-requested"),
        (
            "approval.respond",
            {"requestId": "r", "decision": "accept"},
            "approval-response-requested",
        ),
        ("turn.interrupt", {}, "turn-interrupt-requested"),
        ("turn.diff.complete", s.checkpoint("t", 1).payload, "turn-diff-completed"),
        ("checkpoint.revert", {"turnCount": 0}, "checkpoint-revert-requested"),
        ("conversation.revert", {"turnCount": 0}, "checkpoint-revert-requested"),
        ("revert.complete", {"turnCount": 0}, "reverted"),
        ("delete", {}, "deleted"),
        ("create", s.created().payload, "created"),
        ("project.meta.update", {"title": "New"}, "project.meta-updated"),
        ("project.delete", {"force": True}, "deleted project.deleted"),
        ("project.create", s.project().payload | {"projectId": "next"}, "project.created"),
    ]
    for type, fields, events in script:
        assert d.send(type, **fields) == events.split(), type
        sent.add(type if "project" in type else f"thread.{type}")
    assert sent == COMMANDS.keys()


@pytest.mark.parametrize(
    ("type", "fields", "reason"),
    [
        ("project.create", {"title": "", "workspaceRoot": "/new"}, "already exists"),
        ("project.create", Scribe().project().payload | {"projectId": "b"}, "workspace root"),
        ("project.delete", {}, "still has threads"),
        ("create", {"title": ""}, "already exists"),
        ("create", {"title": "", "threadId": "b", "projectId": "b"}, "project 'b' does not exist"),
        ("archive", {"threadId": "b"}, "thread 'b' does not exist"),
        ("unarchive", {}, "not archived"),
        ("pin.reorder", {"orderKey": "a"}, "not pinned"),
        ("snooze", {"snoozedUntil": "2020-01-01T00:00:00Z"}, "not in the future"),
        ("auto-settle", {"snapshotSequence": 1, "settledAt": LATER}, "changed since"),
        ("session.stop", {"onlyIfSettled": True}, "not settled"),
        ("turn.start", {"message": {"messageId": "import:1", "text": ""}}, "reserved"),
        ("turn.start", PROMPT | {"sourceProposedPlan": {"threadId": "b", "planId": "p"}}, "plan"),
        ("user-input.dismiss", {"requestId": "q"}, "no such async question"),
        ("history.import", {"messages": []}, "no history"),
    ],
)
def test_a_broken_invariant_is_rejected_now_and_on_retry(d, type, fields, reason):
    for pattern in (reason, f"previously rejected: .*{reason}"):
        with pytest.raises(Rejected, match=pattern):
            d.send(type, commandId="same", **fields)
    assert log.head(d.engine.db) == 2


def test_a_prompt_blocks_settling_for_two_minutes(d):
    d.send("turn.start", **PROMPT)
    assert d.stored[1].causation_event_id == d.stored[0].event_id
    d.clock.advance(119)
    with pytest.raises(Blocked, match="queued"):
        d.send("settle")
    assert d.send("settle") == ["settled"]


def test_background_work_stops_auto_settling(d):
    d.engine.threads_with_background_work.add("thread-1")
    with pytest.raises(Rejected, match="still running"):
        d.send("auto-settle", snapshotSequence=2, settledAt=LATER)


@pytest.mark.parametrize("type", ["settle", "pin", "snooze", "unsettle", "unpin", "unsnooze"])
def test_repeating_a_change_keeps_its_times(d, type):
    d.send(type, snoozedUntil=LATER)
    first = d.stored[0]
    d.send(type, snoozedUntil=LATER)
    assert d.stored[0].payload == first.payload
    assert d.stored[0].occurred_at == timestamp(d.clock()) != first.occurred_at


def test_an_async_answer_starts_a_turn_even_after_a_restart(d):
    d.report(d.scribe.activity("user-input.requested", ASYNC, "t"))
    d.engine = Engine(d.engine.pipeline, clock=d.clock)
    d.engine.subscribers.append(d.stored.append)
    with pytest.raises(Rejected, match="needs an answer"):
        d.send("user-input.respond", requestId="q", answers={"a": " "})
    events = d.send("user-input.respond", requestId="q", answers={"a": "yes"})
    assert events == ["activity-appended", "message-sent", "turn-start-requested"]
    assert d.stored[1].payload["messageId"] == "async-answer:q"
    with pytest.raises(Rejected, match="resolved already"):
        d.send("user-input.respond", requestId="q", answers={"a": "yes"})


def test_a_repeated_command_id_only_reads_its_receipt(d):
    command = {"type": "thread.pin", "commandId": "once", "threadId": "thread-1"}
    sequence = d.engine.dispatch(command)
    with record_sql(d.engine.db.engine) as trace:
        assert d.engine.dispatch(command) == sequence
    assert trace.statements == len(d.stored) == 1
    with pytest.raises(Refusal, match="another thread"):
        d.engine.dispatch(command | {"threadId": "other"})


def test_a_malformed_command_gets_no_receipt(d):
    with pytest.raises(InvalidCommand, match=r"message\.text is missing"):
        d.send("turn.start", message={"messageId": "m"})
    assert d.engine.db.one(receipts.GET, {"command_id": "c0"}) is None


def test_a_failure_in_the_second_event_changes_neither_tables_nor_model(d, tmp_path):
    before = read_tables(tmp_path / "state.sqlite"), d.engine.state
    execute = d.engine.db.connection.exec_driver_sql
    execute(
        "CREATE TRIGGER no BEFORE INSERT ON projection_turns BEGIN SELECT RAISE(FAIL, 'no'); END"
    )
    with pytest.raises(Exception, match="no"):
        d.send("turn.start", commandId="retried", **PROMPT)
    assert (read_tables(tmp_path / "state.sqlite"), d.engine.state, d.stored) == (*before, [])
    execute("DROP TRIGGER no")
    assert len(d.send("turn.start", commandId="retried", **PROMPT)) == 2


@pytest.mark.parametrize(
    ("variant", "statements"), [("rescan", 25), ("scoped", 19), ("routed", 12)]
)
def test_dispatching_a_delta_adds_two_statements_for_its_receipt(tmp_path, variant, statements):
    with Pipeline(tmp_path / "state.sqlite", PROJECTIONS[variant]) as pipeline:
        d = Driver(pipeline, MODELS["slim"])
        with record_sql(pipeline.engine) as trace:
            d.send("message.assistant.delta", messageId="m", delta="word", turnId="t")
    assert trace.statements == statements


KILLED = """
import os, sys
from itertools import count
from pathlib import Path
from workbench.t3.pipeline.v1.engine import Engine
from workbench.t3.pipeline.v1.pipeline import Pipeline

engine, statements = Engine(Pipeline(Path(sys.argv[1]))), count()
def die(sql):
    is_control = sql.startswith(("BEGIN", "COMMIT", "SAVEPOINT", "RELEASE"))
    if not is_control and next(statements) == int(sys.argv[2]):
        os._exit(9)
engine.db.driver.set_trace_callback(die)
for n in count():
    start = {"type": "thread.turn.start", "commandId": f"c{n}", "threadId": "thread-1"}
    engine.dispatch(start | {"message": {"messageId": f"m{n}", "text": "Go."}})
"""


@pytest.mark.parametrize("statement", [16, 24, 29])
def test_a_process_killed_in_mid_dispatch_reopens_in_agreement(tmp_path, scribe, statement):
    path = tmp_path / "state.sqlite"
    with Pipeline(path) as pipeline:
        pipeline.apply(scribe.created())
    assert subprocess.run([sys.executable, "-c", KILLED, path, str(statement)]).returncode == 9
    with ExitStack() as stack:
        db = stack.enter_context(Pipeline(path)).db
        events = list(log.read(db))
        stack.enter_context(Pipeline(tmp_path / "replayed.sqlite")).load(events)
        answers = {
            row.command_id: row.result_sequence
            for row in db.connection.execute(receipts.receipts.select())
        }
    assert answers == {event.command_id: event.sequence for event in events[1:]} != {}
    assert len(events) == 1 + 2 * len(answers)
    assert read_tables(path) == read_tables(tmp_path / "replayed.sqlite")
