"""Rules about start-up: recovering, verifying and rebuilding."""

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from workbench.probes.sql import record_sql
from workbench.probes.trace import SqlTrace
from workbench.t3.measuring import naive
from workbench.t3.measuring.bench import Bench
from workbench.t3.measuring.readings import traced
from workbench.t3.pipeline.background import recovery
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v2.store.entities import ENTITIES, ITEMS, RUNS
from workbench.t3.pipeline.v2.store.schema import READ_TABLES
from workbench.t3.pipeline.v2.upkeep.rebuild import rebuild
from workbench.t3.pipeline.v2.upkeep.verify import unreadable
from workbench.t3.studies.faults.invariants.rule import RuleResult, rule
from workbench.t3.workloads.fixtures_v2 import author_of, fork_of, plain_thread
from workbench.t3.workloads.installs import unfinished_threads

Ids = Callable[[Database], list[str]]
Rebuild = Callable[[Database, str], None]


@rule("B5", "finished_threads_loaded", recovery.threads_to_recover, earlier=naive.every_thread)
def candidates_first(bench: Bench, choose: Ids) -> RuleResult:
    """Recovery first lists the ids of unfinished threads. It loads no finished one, even a corrupt
    one."""
    done = (e for n in range(600) for e in _completed(f"done-{n}"))
    db = bench.store(done, unfinished_threads()).db
    db.connection.exec_driver_sql(f"UPDATE {RUNS.name} SET payload_json = '{{' WHERE rowid = 1")
    chosen = choose(db)
    return sorted(chosen) == _unfinished(), sum(id.startswith("done") for id in chosen)


def _unfinished() -> list[str]:
    return sorted({event.aggregate_id for event in unfinished_threads()})


def _completed(thread_id: str) -> list[Event]:
    author = author_of(thread_id)
    return [author.thread(), author.run(1, "completed")]


@rule("B6", "threads_missed", recovery.threads_to_recover)
def candidates_complete(bench: Bench, choose: Ids) -> RuleResult:
    """Recovery finds every kind of unfinished work, in archived threads too."""
    chosen = choose(bench.store(unfinished_threads(), _completed("done")).db)
    return sorted(chosen) == _unfinished(), len(set(_unfinished()) - set(chosen))


@rule("B7", "rows_decoded", unreadable, earlier=naive.unreadable)
def paged_verify(bench: Bench, find: Ids) -> RuleResult:
    """The start-up check decodes each row once, 500 at a time. A bad row also marks its thread's
    forks as unreadable."""
    forks = (plain_thread(f"fork-{n}", 0, forkedFrom=fork_of("root", 600)) for n in range(3))
    db = bench.store(plain_thread("root", 600), *forks, plain_thread("sound", 10)).db
    execute = db.connection.exec_driver_sql
    stored = sum(execute(f"SELECT count(*) FROM {each.name}").scalar_one() for each in ENTITIES)
    with record_sql(db.driver) as trace:
        accused = find(db)
    execute(f"UPDATE {ITEMS.name} SET payload_json = '[]' WHERE rowid = 1")
    marked = not accused and sorted(find(db)) == ["fork-0", "fork-1", "fork-2", "root"]
    paged = _largest_read(trace) <= log.PAGE_ROWS
    return marked and paged and trace.rows_read == stored, trace.rows_read


@rule("B8", "events_held", rebuild, earlier=naive.rebuild)
def paged_rebuild(bench: Bench, design: Rebuild) -> RuleResult:
    """A rebuild holds one page of the log at a time, inside one transaction."""
    held, right = list[int](), list[bool]()
    for items in (400, 1600):
        # Written live, because the bench makes its histories by a rebuild.
        (store := bench.store()).write(list(plain_thread("thread", items)))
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
