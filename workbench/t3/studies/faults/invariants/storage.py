"""Rules about sequences, start-up and the sidebar's indexes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from workbench.probes.trace import SqlTrace
from workbench.t3.measuring import naive
from workbench.t3.measuring.bench import Bench
from workbench.t3.measuring.readings import traced
from workbench.t3.pipeline.background import recovery
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v2.read.shell import shell_row
from workbench.t3.pipeline.v2.store import sequences
from workbench.t3.pipeline.v2.store.entities import ENTITIES, ITEMS, MESSAGES, RUNS
from workbench.t3.pipeline.v2.store.writer import Store
from workbench.t3.pipeline.v2.upkeep.rebuild import rebuild
from workbench.t3.pipeline.v2.upkeep.verify import unreadable
from workbench.t3.studies.faults.invariants.rule import RuleResult, rule
from workbench.t3.workloads.fixtures_v2 import author_of, command_item, fork_of, plain_thread
from workbench.t3.workloads.installs import shared_log, unfinished_threads
from workbench.t3.workloads.scribe import Scribe

Ids = Callable[[Database], list[str]]


def _is_flat(traces: Iterator[SqlTrace]) -> RuleResult:
    small, large = (trace.vm_steps or 0 for trace in traces)
    return small == large, large


@rule("B1", "vm_steps")
def cursors_seek(bench: Bench, _: None) -> RuleResult:
    """Finding the newest sequence costs the same however long the log is."""

    def ask(store: Store) -> object:
        return sequences.application_high_water(store.db), sequences.high_water(store.db, "target")

    return _is_flat(bench.at_two_sizes(shared_log, ask, 300))


@rule("B2", "wrong_high_waters")
def right_rows_indexed(bench: Bench, _: None) -> RuleResult:
    """The application's high-water counts project and v2 events. A thread's counts only v2's."""
    imported = Scribe("target").created(), Scribe("p").project(), Scribe("target-2").created()
    db = bench.store([author_of("target").thread(), *imported]).db
    found = (
        sequences.high_water(db, "target"),
        sequences.high_water(db),
        sequences.application_high_water(db),
    )
    wrong = sum(got != want for got, want in zip(found, (2, 2, 4), strict=True))
    return wrong == 0, wrong


@rule("B3", "vm_steps", sequences.high_water, naive=naive.high_water)
def absent_threads(bench: Bench, high_water: Callable[[Database, str], int]) -> RuleResult:
    """An unknown or legacy-only thread has high-water 0, found without reading other threads."""
    found: list[int] = []

    def ask(store: Store) -> None:
        found.extend(high_water(store.db, thread_id) for thread_id in ("unknown", "legacy"))

    flat, steps = _is_flat(bench.at_two_sizes(shared_log, ask, 300))
    return flat and not any(found), steps


@rule("B4", "vm_steps", sequences.read_rows, naive=naive.read_rows)
def indexable_filters(bench: Bench, read: Callable[..., Any]) -> RuleResult:
    """Catching up on one thread, or on one command, reads only its events."""
    found: list[int] = []

    def ask(store: Store) -> None:
        for wanted in ({"thread_id": "target"}, {"command_id": "first"}):
            found.append(len(list(read(store.db, **wanted))))

    flat, steps = _is_flat(bench.at_two_sizes(shared_log, ask, 300))
    return flat and set(found) == {1}, steps


@rule("B5", "finished_threads_loaded", recovery.threads_to_recover, naive=naive.every_thread)
def candidates_first(bench: Bench, choose: Ids) -> RuleResult:
    """Recovery picks its threads by id first, and loads no finished one, even a corrupt one."""
    done = (e for n in range(600) for e in _completed(f"done-{n}"))
    db = bench.store(done, unfinished_threads()).db
    db.connection.exec_driver_sql(f"UPDATE {RUNS.name} SET payload_json = '{{' WHERE rowid = 1")
    loaded = sum(thread_id.startswith("done") for thread_id in choose(db))
    return loaded == 0, loaded


def _completed(thread_id: str) -> list[Event]:
    author = author_of(thread_id)
    return [author.thread(), author.run(1, "completed")]


@rule("B6", "threads_missed", recovery.threads_to_recover)
def candidates_complete(bench: Bench, choose: Ids) -> RuleResult:
    """It finds every kind of unfinished work, in archived threads too."""
    wanted = {event.aggregate_id for event in unfinished_threads()}
    missed = len(wanted - set(choose(bench.store(unfinished_threads()).db)))
    return missed == 0, missed


@rule("B7", "rows_decoded", unreadable, naive=naive.unreadable)
def paged_verify(bench: Bench, find: Ids) -> RuleResult:
    """Verifying decodes each row once, 500 at a time, and a bad row marks its thread's forks."""
    forks = (plain_thread(f"fork-{n}", 0, forkedFrom=fork_of("root", 600)) for n in range(3))
    db = bench.store(plain_thread("root", 600), *forks, plain_thread("sound", 10)).db
    execute = db.connection.exec_driver_sql
    stored = sum(execute(f"SELECT count(*) FROM {each.name}").scalar_one() for each in ENTITIES)
    trace = traced(db, partial(find, db))
    execute(f"UPDATE {ITEMS.name} SET payload_json = '[]' WHERE rowid = 1")
    marked = sorted(find(db)) == ["fork-0", "fork-1", "fork-2", "root"]
    paged = max(call.rows_read for call in trace.calls) <= log.PAGE_ROWS
    return marked and paged and trace.rows_read == stored, trace.rows_read


@rule("B8", "events_held", rebuild, naive=naive.rebuild)
def paged_rebuild(bench: Bench, design: Callable[[Database, str], None]) -> RuleResult:
    """A rebuild holds one page of the log at a time, inside one transaction."""
    traces = bench.at_two_sizes(partial(plain_thread, "thread"), lambda s: design(s.db, ""), 400)
    small, large = (max(call.rows_read for call in trace.calls) for trace in traces)
    return small == large <= log.PAGE_ROWS, large


def _shell_steps(bench: Bench, dropped: tuple[str, ...], about: str) -> tuple[int, int]:
    """The VM steps of the sidebar statement that mentions `about`, at 100 items and at 400."""
    steps = []
    for items in (100, 400):
        idle = command_item(bench.author(), "server", 0, "", status="idle")
        db = bench.store(plain_thread("thread", items), [idle]).db
        for index in dropped:
            db.connection.exec_driver_sql(f"DROP INDEX {index}_idx")
        assert (shell_row(db, "thread") or {})["pendingBackgroundTasks"]
        calls = traced(db, partial(shell_row, db, "thread")).calls
        steps.append(sum(call.vm_steps for call in calls if about in call.statement.fingerprint))
    return steps[0], steps[1]


@rule("B14", "vm_steps_per_item", (), naive=(f"{ITEMS.name}_thread_run",), unit="ratio")
def covered_counts(bench: Bench, dropped: tuple[str, ...]) -> RuleResult:
    """A sidebar row counts items in an index, for less than visiting and sorting their rows."""
    small, large = _shell_steps(bench, dropped, "count(*)")
    unindexed = _shell_steps(bench, (f"{ITEMS.name}_thread_run",), "count(*)")
    return large - small < unindexed[1] - unindexed[0], (large - small) / 300


@rule("B15", "vm_steps", (), naive=(f"{ITEMS.name}_background",))
def background_index(bench: Bench, dropped: tuple[str, ...]) -> RuleResult:
    """It finds unfinished background items, idle ones too, without visiting finished ones."""
    small, large = _shell_steps(bench, dropped, "status NOT IN")
    return small == large, large


@rule("B16", "vm_steps", (), naive=(f"{MESSAGES.name}_latest_user",))
def latest_prompt_index(bench: Bench, dropped: tuple[str, ...]) -> RuleResult:
    """It finds the latest user message without sorting the thread's messages."""
    small, large = _shell_steps(bench, dropped, MESSAGES.name)
    return small == large, large
