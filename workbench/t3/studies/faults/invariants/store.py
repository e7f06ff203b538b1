"""Rules about reading the log, and about start-up."""

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from workbench.probes.sql import record_sql
from workbench.probes.sql_trace import SqlTrace
from workbench.t3.measuring import naive
from workbench.t3.measuring.readings import traced
from workbench.t3.measuring.scratch import Scratch
from workbench.t3.pipeline.background.startup import threads_to_recover
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v2 import sequences
from workbench.t3.pipeline.v2.tables import ENTITIES, ITEMS, READ_TABLES, RUNS
from workbench.t3.pipeline.v2.upkeep import rebuild, unreadable
from workbench.t3.studies.faults.invariants.rule import RuleResult, rule
from workbench.t3.workloads.fixtures_v2 import (
    author_of,
    fork_of,
    plain_thread,
    shared_log,
    unfinished_threads,
)
from workbench.t3.workloads.scribe import Scribe

# Rules about finding a place in the log, and reading on from it.

_SIZES = 300, 1200
_TARGET = 2  # the sequence of the target thread's only event, which follows the project's


def _at_two_sizes(
    scratch: Scratch, ask: Callable[[Database], object]
) -> tuple[bool, int, list[object]]:
    """Whether asking costs the same of a short log and a long one, that cost, and both answers."""
    found: list[object] = []
    traces = scratch.at_two_sizes(shared_log, lambda store: found.append(ask(store.db)), _SIZES[0])
    small, large = (trace.vm_steps or 0 for trace in traces)
    return 0 < small == large, large, found


@rule("B1", "vm_steps")
def _cursors_seek(scratch: Scratch, _: None) -> RuleResult:
    """Finding the number of the newest event costs the same however long the log is."""
    flat, steps, found = _at_two_sizes(
        scratch,
        lambda db: (sequences.application_high_water(db), sequences.high_water(db, "target")),
    )
    # The project comes first, and the log's last event is a legacy thread's, which does not count.
    return flat and found == [(events, _TARGET) for events in _SIZES], steps


@rule("B2", "wrong_high_waters")
def _right_rows_indexed(scratch: Scratch, _: None) -> RuleResult:
    """The search for the newest event passes over v1's thread events. For the whole server it
    counts projects' events too."""
    imported = Scribe("target").created(), Scribe("p").project(), Scribe("target-2").created()
    db = scratch.store([author_of("target").thread(), *imported]).db
    found = (
        sequences.high_water(db, "target"),
        sequences.high_water(db),
        sequences.application_high_water(db),
    )
    wrong = sum(got != want for got, want in zip(found, (2, 2, 4), strict=True))
    return wrong == 0, wrong


@rule("B3", "vm_steps", sequences.high_water, earlier=naive.high_water)
def _absent_threads(scratch: Scratch, high_water: Callable[[Database, str], int]) -> RuleResult:
    """Asked for the newest event of a thread that has no v2 events, the server answers 0 without
    reading any other thread."""
    flat, steps, found = _at_two_sizes(
        scratch, lambda db: [high_water(db, thread_id) for thread_id in ("unknown", "legacy")]
    )
    knows_others = high_water(scratch.store(shared_log(3)).db, "target") == _TARGET
    return flat and knows_others and found == [[0, 0]] * 2, steps


@rule("B4", "vm_steps", sequences.read_rows, earlier=naive.read_rows)
def _indexable_filters(scratch: Scratch, read: Callable[..., Any]) -> RuleResult:
    """Catching up on one thread, or on one command, reads only its events."""
    filters = {"thread_id": "target"}, {"command_id": "first"}
    flat, steps, found = _at_two_sizes(
        scratch, lambda db: [[row["sequence"] for row in read(db, **each)] for each in filters]
    )
    return flat and found == [[[_TARGET], [_TARGET]]] * 2, steps


# Rules about start-up: recovering, verifying and rebuilding.

Ids = Callable[[Database], list[str]]
Rebuild = Callable[[Database, str], None]


@rule("B5", "finished_threads_loaded", threads_to_recover, earlier=naive.every_thread)
def _candidates_first(scratch: Scratch, choose: Ids) -> RuleResult:
    """Recovery first lists the ids of unfinished threads. It loads no finished one, even a corrupt
    one."""
    done = (e for n in range(600) for e in _completed(f"done-{n}"))
    db = scratch.store(done, unfinished_threads()).db
    db.connection.exec_driver_sql(f"UPDATE {RUNS.name} SET payload_json = '{{' WHERE rowid = 1")
    chosen = choose(db)
    return sorted(chosen) == _unfinished(), sum(id.startswith("done") for id in chosen)


def _unfinished() -> list[str]:
    return sorted({event.aggregate_id for event in unfinished_threads()})


def _completed(thread_id: str) -> list[Event]:
    author = author_of(thread_id)
    return [author.thread(), author.run(1, "completed")]


@rule("B6", "threads_missed", threads_to_recover)
def _candidates_complete(scratch: Scratch, choose: Ids) -> RuleResult:
    """Recovery finds every kind of unfinished work, in archived threads too."""
    chosen = choose(scratch.store(unfinished_threads(), _completed("done")).db)
    return sorted(chosen) == _unfinished(), len(set(_unfinished()) - set(chosen))


@rule("B7", "rows_decoded", unreadable, earlier=naive.unreadable)
def _paged_verify(scratch: Scratch, find: Ids) -> RuleResult:
    """The start-up check decodes each row once, 500 at a time. A bad row also marks its thread's
    forks as unreadable."""
    forks = (plain_thread(f"fork-{n}", 0, forkedFrom=fork_of("root", 600)) for n in range(3))
    db = scratch.store(plain_thread("root", 600), *forks, plain_thread("sound", 10)).db
    execute = db.connection.exec_driver_sql
    stored = sum(execute(f"SELECT count(*) FROM {each.name}").scalar_one() for each in ENTITIES)
    with record_sql(db.driver) as trace:
        accused = find(db)
    execute(f"UPDATE {ITEMS.name} SET payload_json = '[]' WHERE rowid = 1")
    marked = not accused and sorted(find(db)) == ["fork-0", "fork-1", "fork-2", "root"]
    paged = _largest_read(trace) <= log.PAGE_ROWS
    return marked and paged and trace.rows_read == stored, trace.rows_read


@rule("B8", "events_held", rebuild, earlier=naive.rebuild)
def _paged_rebuild(scratch: Scratch, design: Rebuild) -> RuleResult:
    """A rebuild holds one page of the log at a time, inside one transaction."""
    held, right = list[int](), list[bool]()
    for items in (400, 1600):
        # Written live, because the scratch makes its histories by a rebuild.
        (store := scratch.store()).write(list(plain_thread("thread", items)))
        db, live = store.db, _projections(store.db)
        # Only a rebuild that does its work brings the lost rows back and takes the stray one away.
        db.driver.executescript(
            f"""DELETE FROM {RUNS.name};
            UPDATE {ITEMS.name} SET turn_item_id = 'stray', payload_json = '[]' WHERE rowid = 1"""
        )
        if not held:
            right.append(_is_undone_by_a_failure(db, design, items))
        held.append(_largest_read(traced(db, partial(design, db, ""))))
        right.append(_projections(db) == live)
    small, large = held
    return all(right) and 0 < small == large <= log.PAGE_ROWS, large


def _is_undone_by_a_failure(db: Database, design: Rebuild, items: int) -> bool:
    """The last item is refused, after the first page has been written."""
    before = _projections(db)
    db.driver.execute(
        f"""CREATE TEMP TRIGGER refuse AFTER INSERT ON {ITEMS.name}
        WHEN (SELECT count(*) FROM {ITEMS.name}) = {items} BEGIN SELECT RAISE(ABORT, 'full'); END"""
    )
    with suppress(sqlite3.IntegrityError):
        design(db, "")
    db.driver.execute("DROP TRIGGER refuse")
    return _projections(db) == before


def _projections(db: Database) -> list[set[object]]:
    return [set(db.driver.execute(f"SELECT * FROM {table.name}")) for table in READ_TABLES]


def _largest_read(trace: SqlTrace) -> int:
    return max((call.rows_read for call in trace.calls), default=0)
