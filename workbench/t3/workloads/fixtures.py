"""Fixed histories that studies measure against."""

import random
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count, islice
from typing import Any

from workbench.t3.pipeline.clock import ManualClock, seeded_ids
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v1.delivery import BUFFERED
from workbench.t3.workloads import steps
from workbench.t3.workloads.render_v1 import render_v1
from workbench.t3.workloads.render_v2 import render_v2
from workbench.t3.workloads.scribe import Scribe, numbered
from workbench.t3.workloads.synthetic import Synthetic, load_profile
from workbench.t3.workloads.text import Text


def one_thread(profile: str, turns: int) -> Synthetic:
    """A thread of average turns. A longer one begins with the same turns as a shorter one."""
    return Synthetic(replace(load_profile(profile).averaged(), threads=1), turns)


def thread_with_activities(activities: int) -> Iterator[Event]:
    """A light user's thread, cut off after exactly so many activities."""
    return _until(activities, one_thread("light", turns=activities + 1).events())


def v2_thread_with_activities(activities: int) -> Iterator[Event]:
    """The same conversation, as far as the same step."""
    conversation, taken = one_thread("light", turns=activities + 1), count()
    counted = (step for step, _ in zip(conversation.script(), taken, strict=False))
    deque(_until(activities, render_v1(counted, BUFFERED)), maxlen=0)
    return render_v2(islice(conversation.script(), next(taken) - 1), BUFFERED)


def _until(activities: int, events: Iterator[Event]) -> Iterator[Event]:
    for event in events:
        activities -= event.type == "thread.activity-appended"
        if activities < 0:
            return
        yield event


def forking(script: Iterable[steps.Step], turns: int, forks: int) -> Iterator[steps.Step]:
    """The conversation of so many turns, with its forks spread evenly between them."""
    done = 0
    for step in script:
        yield step
        if not isinstance(step, steps.TurnEnded):
            continue
        done += 1
        for number in range(1, forks + 1):
            if done == max(1, number * turns // (forks + 1)):
                yield steps.Forked(f"fork-{number}")


def busy_threads(threads: int, *, open_request: bool) -> Iterator[Event]:
    """The shape of T3's command-model benchmark, whose script is unpublished.

    Each thread has 300 assistant deltas, 500 activities with 2,000 bytes of output and 20
    checkpoints of 50 files. With `open_request`, the first activity is an unanswered approval.
    We assume 16-character deltas, one answer a turn, and short ids such as `t12-a345`.
    """
    return numbered(_busy_threads(threads, open_request))


def _busy_threads(threads: int, open_request: bool) -> Iterator[Event]:
    clock, new_id, text = ManualClock(), seeded_ids("busy"), Text(random.Random("busy"))
    yield Scribe(clock=clock, new_id=new_id).project()
    for number in range(threads):
        scribe, ids = Scribe(f"t{number}", clock=clock, new_id=new_id), count()
        yield scribe.created()
        for turn in range(1, 21):
            turn_id, message_id = f"t{number}-turn{turn}", f"t{number}-m{turn}"
            for _ in range(15):
                yield scribe.delta(message_id, text.prose(16), turn_id)
            for _ in range(25):
                index = next(ids)
                if open_request and index == 0:
                    kind, payload = "approval.requested", {"requestId": f"t{number}-r"}
                    yield scribe.activity(kind, payload, turn_id, id=f"t{number}-a{index}")
                else:
                    output = {
                        "itemType": "command_execution",
                        "data": {"output": text.output(2000)},
                    }
                    yield scribe.activity(
                        "tool.completed", output, turn_id, id=f"t{number}-a{index}"
                    )
            paths = [text.path() for _ in range(50)]
            yield scribe.checkpoint(turn_id, turn, paths, message_id=message_id)


def nine_days(threads: int, clock: ManualClock | None = None) -> Iterator[Event]:
    """Threads of one short turn each. Every tenth, from the first, leaves an approval open."""
    clock, new_id, text = clock or ManualClock(), seeded_ids("days"), Text(random.Random("days"))
    yield Scribe(clock=clock, new_id=new_id).project()
    for number in range(threads):
        scribe, turn_id = Scribe(f"t{number}", clock=clock, new_id=new_id), new_id()
        yield scribe.created()
        yield scribe.prompt(new_id(), text.prose(200))
        yield scribe.session("running", turn_id)
        if number % 10 == 0:
            yield scribe.activity("approval.requested", {"requestId": new_id()}, turn_id)
        for _ in range(3):
            yield scribe.activity("tool.completed", {"detail": text.output(500)}, turn_id)
        yield scribe.message(new_id(), text.prose(500), turn_id)
        yield scribe.session("ready")
        yield scribe.checkpoint(turn_id, 1, [text.path()])
        clock.advance(9 * 86_400 / threads)


def every_event_type(thread_id: str, turns: int) -> list[Event]:
    """One more turn for a thread of so many, its revert, and then each lifecycle event."""
    scribe = Scribe(
        thread_id, clock=ManualClock("2026-06-01T00:00:00.000Z"), new_id=seeded_ids("every type")
    )
    now, turn_id = scribe.now, "next-turn"

    def event(name: str, **fields: Any) -> Event:
        return scribe.event(f"thread.{name}", **fields)

    def change(name: str, **fields: object) -> Event:
        return event(name, **fields, updatedAt=now)

    return [
        scribe.prompt("next-prompt"),
        scribe.turn_requested("next-prompt"),
        scribe.session("running", turn_id),
        scribe.delta("next-answer", "Done.", turn_id),
        scribe.message("next-answer", "", turn_id),
        scribe.activity("tool.completed", {"itemType": "command_execution"}, turn_id),
        scribe.activity("approval.requested", {"requestId": "approval"}, turn_id),
        event(
            "approval-response-requested", requestId="approval", decision="accept", createdAt=now
        ),
        scribe.activity("approval.resolved", {"requestId": "approval"}, turn_id),
        scribe.activity("user-input.requested", {"requestId": "question"}, turn_id),
        event("user-input-response-requested", requestId="question", answers={}, createdAt=now),
        scribe.activity("user-input.resolved", {"requestId": "question"}, turn_id),
        scribe.plan("next-plan", "Do it.", turn_id),
        event("turn-interrupt-requested", turnId=turn_id, createdAt=now),
        scribe.session("ready"),
        scribe.checkpoint(turn_id, turns + 1, ["src/main.py"]),
        event("checkpoint-revert-requested", turnCount=turns, createdAt=now),
        scribe.reverted(turns),
        event("session-stop-requested", createdAt=now),
        change("meta-updated", title="Renamed"),
        change("runtime-mode-set", runtimeMode="auto"),
        change("interaction-mode-set", interactionMode="plan"),
        change("pinned", pinnedAt=now),
        change("pin-reordered", orderKey="a"),
        change("unpinned"),
        change("snoozed", snoozedUntil=now, snoozedAt=now),
        change("unsnoozed", reason="user"),
        change("settled", settledAt=now),
        change("unsettled", reason="user"),
        change("archived", archivedAt=now),
        change("unarchived"),
        event("deleted", deletedAt=now),
        scribe.created(),
        scribe.project(),
        scribe.event("project.meta-updated", title="Renamed", updatedAt=now),
        scribe.event("project.deleted", deletedAt=now),
    ]
