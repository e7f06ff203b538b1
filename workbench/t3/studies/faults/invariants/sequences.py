"""Rules about finding a place in the log, and reading on from it."""

from collections.abc import Callable
from typing import Any

from workbench.t3.measuring import naive
from workbench.t3.measuring.bench import Bench
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.v2.store import sequences
from workbench.t3.studies.faults.invariants.rule import RuleResult, rule
from workbench.t3.workloads.fixtures_v2 import author_of
from workbench.t3.workloads.installs import shared_log
from workbench.t3.workloads.scribe import Scribe

_SIZES = 300, 1200
_TARGET = 2  # the sequence of the target thread's only event, which follows the project's


def _at_two_sizes(
    bench: Bench, ask: Callable[[Database], object]
) -> tuple[bool, int, list[object]]:
    """Whether asking costs the same of a short log and a long one, that cost, and both answers."""
    found: list[object] = []
    traces = bench.at_two_sizes(shared_log, lambda store: found.append(ask(store.db)), _SIZES[0])
    small, large = (trace.vm_steps or 0 for trace in traces)
    return 0 < small == large, large, found


@rule("B1", "vm_steps")
def cursors_seek(bench: Bench, _: None) -> RuleResult:
    """Finding the number of the newest event costs the same however long the log is."""
    flat, steps, found = _at_two_sizes(
        bench, lambda db: (sequences.application_high_water(db), sequences.high_water(db, "target"))
    )
    # The project comes first, and the log's last event is a legacy thread's, which does not count.
    return flat and found == [(events, _TARGET) for events in _SIZES], steps


@rule("B2", "wrong_high_waters")
def right_rows_indexed(bench: Bench, _: None) -> RuleResult:
    """The search for the newest event passes over v1's thread events. For the whole server it
    counts projects' events too."""
    imported = Scribe("target").created(), Scribe("p").project(), Scribe("target-2").created()
    db = bench.store([author_of("target").thread(), *imported]).db
    found = (
        sequences.high_water(db, "target"),
        sequences.high_water(db),
        sequences.application_high_water(db),
    )
    wrong = sum(got != want for got, want in zip(found, (2, 2, 4), strict=True))
    return wrong == 0, wrong


@rule("B3", "vm_steps", sequences.high_water, earlier=naive.high_water)
def absent_threads(bench: Bench, high_water: Callable[[Database, str], int]) -> RuleResult:
    """Asked for the newest event of a thread that has no v2 events, the server answers 0 without
    reading any other thread."""
    flat, steps, found = _at_two_sizes(
        bench, lambda db: [high_water(db, thread_id) for thread_id in ("unknown", "legacy")]
    )
    knows_others = high_water(bench.store(shared_log(3)).db, "target") == _TARGET
    return flat and knows_others and found == [[0, 0]] * 2, steps


@rule("B4", "vm_steps", sequences.read_rows, earlier=naive.read_rows)
def indexable_filters(bench: Bench, read: Callable[..., Any]) -> RuleResult:
    """Catching up on one thread, or on one command, reads only its events."""
    filters = {"thread_id": "target"}, {"command_id": "first"}
    flat, steps, found = _at_two_sizes(
        bench, lambda db: [[row["sequence"] for row in read(db, **each)] for each in filters]
    )
    return flat and found == [[[_TARGET], [_TARGET]]] * 2, steps
