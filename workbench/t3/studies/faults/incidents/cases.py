"""For each incident: its counter, how that is measured, and the designs before and after."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from workbench.t3.measuring import fixes
from workbench.t3.measuring.fixes.pruning import IDLE_DAYS, closed_threads, idle_threads
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.v1.model.variants import FULL, SLIM
from workbench.t3.pipeline.v1.projection.t3 import ROUTED, SCOPED
from workbench.t3.pipeline.v2.wire.shell_stream import ShellStreams
from workbench.t3.pipeline.v2.wire.variants import BOUNDED, RAW
from workbench.t3.studies.faults.incidents import reading, retention, starting, writing


class Case(NamedTuple):
    fix: str  # in words, for the gallery
    counter: str
    measure: Callable[[Path, Any], float | None]  # raises `WrongAnswer` if the design cheats
    before: Any
    after: Any  # None if we have built no fix


def _on_the_log(words: str, fix: fixes.Fix) -> Case:
    def measure(path: Path, design: object) -> float:
        with Database.open(path) as db:
            return fix.measure(list(log.read_both(db)), design)

    return Case(words, fix.counter, measure, fix.before, fix.after)


CASES = {
    "summary-rescan": _on_the_log("Recompute only what an event affects", fixes.SCOPED_SUMMARIES),
    "token-sized-events": _on_the_log("Hold text back before storing it", fixes.BUFFERING),
    "quadratic-text-append": _on_the_log(
        "Leave text in the log until its message ends (our design)", fixes.TEXT_IN_THE_LOG
    ),
    "cumulative-tool-output": _on_the_log("Slim updates before storing them", fixes.SLIM_UPDATES),
    "cursor-writes": Case(
        "Move all cursors in one statement",
        "cursor_writes_for_an_event",
        writing.cursor_statements,
        before=SCOPED,
        after=ROUTED,
    ),
    "fat-command-model": _on_the_log(
        "Keep only what decisions read",
        fixes.Fix("model_json_bytes", starting.deciding_model_bytes, FULL, SLIM),
    ),
    "stale-cursor-reconnect": Case(
        "Send a snapshot after a long gap",
        "rows_read_for_a_reconnect",
        reading.reconnect_rows,
        before=reading.replay_whole_log,
        after=reading.subscribe,
    ),
    "startup-replay-crash": Case(
        "Release each page once it is replayed",
        "replay_peak_bytes",
        starting.replay_peak,
        before=starting.Hoarding(),
        after=ROUTED,
    ),
    "dead-threads-at-boot": Case(
        "Prune archived and deleted threads",
        "rows_read_at_boot",
        retention.boot_rows,
        before=retention.keep_everything,
        after=closed_threads,
    ),
    "no-retention": Case(
        f"Prune threads idle for {IDLE_DAYS} days (our policy)",
        "stored_bytes",
        retention.stored_bytes,
        before=retention.keep_everything,
        after=idle_threads,
    ),
    "mcp-results": _on_the_log("Send a preview of each result", fixes.SLIMMING),
    "visit-storm": Case(
        "Send only the sidebar row that changed",
        "rows_read_for_a_visit",
        reading.visit_rows,
        before=reading.ReloadingShell,
        after=ShellStreams,
    ),
    "compatibility-endpoint": Case(
        "Open with the newest items, and page back for the rest",
        "bytes_read_for_an_open",
        reading.opening_bytes,
        before=RAW,
        after=BOUNDED,
    ),
    "second-writer": Case(
        "Wait up to 5 seconds for the write lock",
        "busy_errors",
        writing.busy_errors,
        before=0,
        after=5000,
    ),
    "missing-list-index": Case(
        "Create the indexes that the file lacks",
        "vm_steps_for_an_open",
        reading.open_steps,
        before=lambda _: None,
        after=reading.create_missing_indexes,
    ),
    "giant-file-list": Case(
        "None built", "largest_event_bytes", writing.largest_event, before="as stored", after=None
    ),
}
