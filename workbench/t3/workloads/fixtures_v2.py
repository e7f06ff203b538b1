"""Fixed v2 histories: T3's published fixtures, plain threads, and whole installs."""

import random
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any

from workbench.t3.pipeline.clock import ManualClock, seeded_ids
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.v2.author import Author
from workbench.t3.pipeline.v2.tables import LISTS
from workbench.t3.pipeline.v2.timeline import Generation, assembled, visible_rows
from workbench.t3.workloads.render_v2 import answer_update, as_stored, checkpoint, request, session
from workbench.t3.workloads.scribe import Scribe
from workbench.t3.workloads.text import Text

PUBLISHED_TIME = "2026-06-20T00:00:00.000Z"
# T3's own limits for fixture C.
CEILINGS = {
    "total_wire_bytes": 7000,
    "snapshot_wire_bytes": 5000,
    "live_wire_bytes": 2000,
    "live_decoded_bytes": 30_000,
    "live_messages": 8,
}
TRANSFER_THREAD = "transfer-thread"
# Exactly 65 characters, as the published answer's repeated sentence is.
_SENTENCE = "Each step was checked again, and every cursor still moved ahead. "


def author_of(thread_id: str, provider: str = "codex") -> Author:
    return Author(thread_id, ManualClock(PUBLISHED_TIME), seeded_ids(thread_id), provider)


def command_item(author: Author, id: str, number: int, output: str, **fields: Any) -> Event:
    ran: Json = {
        "title": f"Command {number}",
        "input": f"cmd-{number}",
        "output": output,
        "exitCode": 0,
    }
    return author.item(id, "command_execution", **ran | fields)


def long_thread(name: str, model: str) -> list[Event]:
    """Fixtures A and B: 600 commands of 8,192 filler bytes each."""
    author = author_of(f"thread-{name}")
    selection = {"instanceId": "codex", "model": model}
    thread = author.thread(projectId=f"project-{name}", modelSelection=selection)
    items = (command_item(author, f"item-{n}", n, "x" * 8192, ordinal=n + 1) for n in range(600))
    return [thread, *items]


def in_memory(events: list[Event]) -> Json:
    """Their projection as T3's test builds it, without SQL and so without its window."""
    thread, *items = (event.payload for event in events)
    lists: Json = {name: [] for name in LISTS} | {"turnItems": items}
    return assembled(thread, lists, visible_rows([Generation(thread, items)]))


def transfer_turns(provider: str) -> Iterator[list[Event]]:
    """Fixture C, a write at a time: the thread, ten past turns, and the live one."""
    clock, numbers, text = ManualClock(PUBLISHED_TIME), count(1), Text(random.Random(provider))
    author = Author(TRANSFER_THREAD, clock, lambda: f"event-{next(numbers)}", provider)
    yield [author.thread()]
    for turn in range(1, 12):
        commands, result_bytes = (20, 1_100_000) if turn == 11 else (5, 900_000)
        clock.advance(60)
        ids = {"id": f"run-{turn}", "rootNodeId": f"node-{turn}", "userMessageId": f"user-{turn}"}
        run = author.run(turn, "running", **ids)
        yield [
            run,
            author.message(f"user-{turn}", "user", f"Look at turn {turn}."),
            author.message(f"answer-{turn}", "assistant", f"Turn {turn} is done. {_SENTENCE * 60}"),
            *(
                command_item(author, f"item-{turn}-{n}", n, text.digests(4096))
                for n in range(commands)
            ),
            author.item(
                f"item-{turn}-{commands}",
                "dynamic_tool",
                toolName="read_log",
                input={"turn": turn},
                output={"content": [{"type": "text", "text": text.digests(result_bytes)}]},
            ),
            author.update(run, status="completed"),
        ]


def finished_turn(author: Author, ordinal: int, commands: int, output: str = "ok") -> list[Event]:
    """A run with a prompt, its commands and a checkpoint, and none of the provider's records."""
    run = author.run(ordinal, "completed")
    return [
        run,
        *author.prompt(f"prompt:{author.run_id}", "Go on.", "turn_start"),
        *(command_item(author, f"{author.run_id}:{n}", n, output) for n in range(commands)),
        *checkpoint(author, ordinal),
    ]


def plain_thread(
    thread_id: str, items: int, output: str = "ok", **fields: object
) -> Iterator[Event]:
    """Turns of ten items each."""
    author = author_of(thread_id)
    yield author.thread(**fields)
    for ordinal in range(1, items // 10 + 1):
        yield from finished_turn(author, ordinal, 8, output)


def fork_of(source: str, items: int) -> Json:
    """The `forkedFrom` of a fork made after so many of a plain thread's items."""
    return {"type": "run", "threadId": source, "runId": f"run-{items // 10}:{source}"}


def busy_v2_threads(threads: int) -> Iterator[Event]:
    """The last is the command-model benchmark's: 20 turns of an answer, 25 tools and 50 files."""
    text = Text(random.Random("busy"))
    outputs, paths = [text.output(2000) for _ in range(25)], [text.path() for _ in range(50)]

    def events() -> Iterator[Event]:
        for author in (author_of(f"t{number}") for number in range(threads)):
            yield author.thread()
            for turn in range(1, 21 if author.thread_id == f"t{threads - 1}" else 2):
                yield author.run(turn, "completed")
                yield from answer_update(
                    author, f"{author.run_id}:m", text.prose(240), streaming=False
                )
                for number, output in enumerate(outputs):
                    yield command_item(author, f"{author.run_id}:{number}", number, output)
                yield from checkpoint(author, turn, paths)

    return as_stored(events())


# Whole installs for start-up and background work.


def shared_log(events: int) -> Iterator[Event]:
    """The first event is the target thread's only one, and every third is a legacy thread's."""
    legacy, other = Scribe("legacy"), author_of("other")
    yield replace(author_of("target").thread(), command_id="first")
    old, new = legacy.event("thread.noted"), other.event("note.added", {})
    for number in range(2, events + 1):
        yield replace(new if number % 3 else old, event_id=str(number), command_id=str(number))


def finished_threads(threads: int, items: int, archived_share: float = 0) -> Iterator[Event]:
    for number in range(threads):
        archived = PUBLISHED_TIME if number < threads * archived_share else None
        yield from plain_thread(f"done-{number}", items, "x" * 1000, archivedAt=archived)


def unfinished_threads() -> Iterator[Event]:
    """One thread for each thing that a restart can interrupt. All but the first are archived."""

    def thread(name: str, **fields: object) -> tuple[Author, Event]:
        author = author_of(name)
        return author, author.thread(
            archivedAt=None if name == "queued" else PUBLISHED_TIME, **fields
        )

    author, created = thread("queued")
    yield from (created, author.run(1, "queued"))
    author, created = thread("running")
    yield from (created, author.run(1, "running"))
    author, created = thread("asking")
    yield from (created, request(author, "approval"))
    author, created = thread("connected")
    yield from (created, session(author))
    author, created = thread("with-tasks")
    yield from (created, author.provider_thread("idle", pendingBackgroundTasks=[{"taskId": "t"}]))
    author, created = thread("watching")
    yield from (created, command_item(author, "watcher", 0, "", status="running"))
    author, created = thread("delegating")
    yield from (created, author.run(1, "completed", delegatedCompletion={"delivery": {}}))
    lineage = {"parentThreadId": "delegating", "relationshipToParent": "subagent"}
    author, created = thread("unreported", forkedFrom={"type": "node"}, lineage=lineage)
    yield from (created, author.run(1, "completed"))
