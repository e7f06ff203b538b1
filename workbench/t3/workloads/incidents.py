"""Real performance incidents, each as a small database with the same mechanism."""

import random
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from workbench.base.errors import checked, unknown
from workbench.base.files import new_file
from workbench.t3.pipeline.clock import ManualClock, seeded_ids
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v1.pipeline import build_history
from workbench.t3.pipeline.v2.author import Author
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.workloads.fixtures import busy_threads, nine_days
from workbench.t3.workloads.fixtures_v2 import PUBLISHED_TIME, author_of, command_item, plain_thread
from workbench.t3.workloads.render_v2 import as_stored
from workbench.t3.workloads.scribe import Scribe, numbered
from workbench.t3.workloads.text import Text

THREAD = "culprit"
QUIET_THREAD = "t1"  # one of the ordinary threads beside it
_T3 = "https://github.com/pingdotgg/t3code"

Story = Callable[[Scribe, Text], Iterable[Event]]


@dataclass(frozen=True)
class Incident:
    link: str
    events: Callable[[], Iterable[Event]]
    cause: str | None = None  # what a diagnosis names first, if it leaves a trace in a database
    afterwards: str = ""  # SQL that completes the scene


def _among_others(story: Story) -> Callable[[], Iterable[Event]]:
    """A few ordinary threads, and then the one that the story is about."""

    def events() -> Iterator[Event]:
        scribe = Scribe(THREAD, clock=ManualClock("2026-06-01T00:00:00.000Z"))
        told = story(scribe, Text(random.Random("incident")))
        others = nine_days(12, ManualClock("2026-05-23T00:00:00.000Z"))
        return numbered(chain(others, [scribe.created()], told))

    return events


def _tool_calls(count: int, output_bytes: int, scribe: Scribe, text: Text) -> Iterator[Event]:
    for _ in range(count):
        data = {"item": {"command": text.command(), "aggregatedOutput": text.output(output_bytes)}}
        yield scribe.activity("tool.completed", {"itemType": "command_execution", "data": data})


def _streamed(deltas: int, delta_bytes: int, scribe: Scribe, text: Text) -> Iterator[Event]:
    return (scribe.delta("answer", text.prose(delta_bytes)) for _ in range(deltas))


def _growing_output(scribe: Scribe, text: Text) -> Iterator[Event]:
    output = text.output(30_000)
    for end in range(200, len(output) + 1, 200):
        data = {"toolCallId": "call", "rawOutput": {"content": output[:end]}}
        yield scribe.activity("tool.updated", {"itemType": "command_execution", "data": data})


def _mcp_results(scribe: Scribe, text: Text) -> Iterator[Event]:
    for _ in range(40):
        item = {"tool": "search", "result": {"content": [{"text": text.output(40_000)}]}}
        yield scribe.activity(
            "tool.completed", {"itemType": "mcp_tool_call", "data": {"item": item}}
        )


def _every_file(scribe: Scribe, text: Text) -> Iterator[Event]:
    yield scribe.checkpoint("turn", 1, [f"{n}/{text.path()}" for n in range(24_444)])


def _then_abandoned(*, archived: bool) -> Iterator[Event]:
    clock, new_id = ManualClock("2026-01-01T00:00:00.000Z"), seeded_ids("abandoned")
    text = Text(random.Random("abandoned"))
    for scribe in (Scribe(f"old-{n}", clock=clock, new_id=new_id) for n in range(60)):
        yield scribe.created()
        yield from _tool_calls(5, 2000, scribe, text)
        if archived:
            yield scribe.event("thread.archived", archivedAt=scribe.now, updatedAt=scribe.now)
    yield from nine_days(4, ManualClock("2026-06-01T00:00:00.000Z"))


def _visits() -> Iterator[Event]:
    author = Author(THREAD, clock := ManualClock(PUBLISHED_TIME), seeded_ids(THREAD))
    yield from chain.from_iterable(plain_thread(f"other-{n}", 10) for n in range(20))
    yield (thread := author.thread())
    for _ in range(1200):
        clock.advance(1)
        yield author.update(thread, "thread.visited", lastVisitedAt=author.now)


def _huge_v2_thread() -> Iterator[Event]:
    author, text = author_of(THREAD), Text(random.Random("huge"))
    yield from chain.from_iterable(plain_thread(f"other-{n}", 10) for n in range(4))
    yield from (author.thread(), author.run(1, "completed"))
    yield from (command_item(author, f"item-{n}", n, text.output(8000)) for n in range(700))


def _ordinary(calls: int) -> Callable[[], Iterable[Event]]:
    return _among_others(partial(_tool_calls, calls, 100))


INCIDENTS = {
    "summary-rescan": Incident(f"{_T3}/issues/4008", _ordinary(5000), "heavy-thread"),
    "token-sized-events": Incident(
        f"{_T3}/issues/5110", _among_others(partial(_streamed, 3024, 3)), "token-sized-events"
    ),
    "quadratic-text-append": Incident(
        f"{_T3}/pull/9032", _among_others(partial(_streamed, 1200, 40)), "quadratic-append"
    ),
    "cumulative-tool-output": Incident(
        f"{_T3}/issues/6673", _among_others(_growing_output), "cumulative-tool-output"
    ),
    "cursor-writes": Incident(f"{_T3}/pull/9671", _ordinary(100)),
    "fat-command-model": Incident(
        f"{_T3}/commit/acfa329", partial(busy_threads, 2, open_request=False)
    ),
    "stale-cursor-reconnect": Incident(f"{_T3}/pull/5147", _ordinary(1500)),
    "startup-replay-crash": Incident(
        f"{_T3}/issues/10774",
        _ordinary(3000),
        "projector-lag",
        # As after an upgrade that adds this projector: few events matter to it, and it reads all.
        """DELETE FROM projection_pending_approvals;
        UPDATE projection_state SET last_applied_sequence = 0
        WHERE projector = 'projection.pending-approvals'""",
    ),
    "dead-threads-at-boot": Incident(
        f"{_T3}/issues/2245", lambda: numbered(_then_abandoned(archived=True)), "dead-threads"
    ),
    "no-retention": Incident(
        f"{_T3}/issues/5550", lambda: numbered(_then_abandoned(archived=False)), "no-retention"
    ),
    "mcp-results": Incident(f"{_T3}/pull/5482", _among_others(_mcp_results), "bulky-field"),
    "visit-storm": Incident(f"{_T3}/pull/4971", lambda: as_stored(_visits()), "visit-storm"),
    "compatibility-endpoint": Incident(
        f"{_T3}/pull/10512", lambda: as_stored(_huge_v2_thread()), "heavy-thread"
    ),
    "second-writer": Incident(f"{_T3}/issues/5099", _ordinary(1)),
    "missing-list-index": Incident(
        "https://github.com/openai/codex/pull/27391",
        _ordinary(500),
        "missing-index",
        """DROP INDEX idx_projection_thread_activities_thread_created;
        DROP INDEX idx_projection_thread_activities_thread_sequence;
        DROP INDEX idx_projection_thread_activities_thread_sequence_created_id""",
    ),
    "giant-file-list": Incident(
        "https://github.com/anomalyco/opencode/pull/50360",
        _among_others(_every_file),
        "oversized-event",
    ),
}


@checked
def write_incident(name: str, path: str | Path) -> Path:
    """Write a new database in which a known incident has happened."""
    if name not in INCIDENTS:
        raise unknown("incident", name, INCIDENTS)
    events = list(INCIDENTS[name].events())
    with new_file(Path(path)) as draft:
        if events[-1].is_v2:
            with Store(draft) as store:
                store.load(events)
        else:
            build_history(draft, events)
        with closing(sqlite3.connect(draft)) as connection:
            connection.executescript(INCIDENTS[name].afterwards)
    return Path(path)
