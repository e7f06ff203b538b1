"""Rules about what the sidebar is sent, and the indexes that its rows are read from."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from workbench.sqlite.plan import QueryPlan
from workbench.t3.measuring import naive
from workbench.t3.measuring.readings import traced
from workbench.t3.measuring.scratch import Scratch
from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.transport.javascript import Json, stringify
from workbench.t3.pipeline.v2.client import ShellState
from workbench.t3.pipeline.v2.sequences import application_high_water
from workbench.t3.pipeline.v2.shell import shell_row
from workbench.t3.pipeline.v2.streams import Enrichment, ShellStreams, shell_snapshot
from workbench.t3.pipeline.v2.tables import ITEMS, MESSAGES
from workbench.t3.pipeline.v2.wire import size
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.studies.faults.invariants.rule import RuleResult, rule
from workbench.t3.workloads.fixtures_v2 import PUBLISHED_TIME, command_item, plain_thread

Shell = Callable[[Database], Json]
Dropped = tuple[str, ...]  # the indexes that a design lacks

_SIZES = 100, 400
_VISIT_AND_SORT = Statement(
    f"SELECT count(*) FROM {ITEMS.name} NOT INDEXED GROUP BY thread_id, run_id"
)


def _ids(shell: Json) -> list[str]:
    return sorted(row["id"] for row in shell.get("threads", ()))


@rule("W14", "archived_rows_sent", shell_snapshot, earlier=naive.shell_with_both_lists)
def active_rows_only(scratch: Scratch, read: Shell) -> RuleResult:
    """At first the sidebar gets only active threads. Archived ones are fetched separately."""
    archived = (plain_thread(f"old-{n}", 0, archivedAt=PUBLISHED_TIME) for n in range(20))
    store = scratch.store(plain_thread("thread", 0), *archived)
    shell = read(store.db)
    archive = scratch.link(store).client.call("orchestration.getArchivedShellSnapshot", {})
    rows = *shell.get("threads", ()), *shell.get("archivedThreads", ())
    sent = sum(bool(row["archivedAt"]) for row in rows)
    listed = _ids(shell) == ["thread"] and _ids(archive) == sorted(f"old-{n}" for n in range(20))
    return listed and sent == 0, sent


@rule(
    "W15", "shell_growth_bytes", shell_snapshot, earlier=naive.shell_with_latest_text, unit="bytes"
)
def no_message_text(scratch: Scratch, read: Shell) -> RuleResult:
    """A sidebar row holds no message text, so its size does not depend on any."""
    author = scratch.author()
    short, long = (
        read(scratch.store([author.thread(), author.message("m", "assistant", "~" * n)]).db)
        for n in (1, 100_000)
    )
    listed, growth = _ids(short) == _ids(long) == ["thread"], size(long) - size(short)
    return listed and growth == 0 and "~" not in stringify(long), growth


@rule("W16", "thread_rows_sent", ShellStreams, earlier=naive.ResendsTheShell)
def shell_deltas(scratch: Scratch, design: type[ShellStreams]) -> RuleResult:
    """When the sidebar resumes, it gets only the rows that changed. Repository details are sent
    apart from them."""
    store, author = (
        scratch.store(*(plain_thread(f"t{n}", 0) for n in range(40))),
        scratch.author("t0"),
    )
    enrichment = Enrichment(scratch.clock.timer, lambda root: {"remote": "origin"})
    streams, state = design(store, enrichment, scratch.clock.timer), ShellState()
    state.apply({"kind": "snapshot", "snapshot": streams.snapshot()})
    after = application_high_water(store.db)
    store.write([author.run(1, "running"), author.run(2, "queued")])
    scratch.clock.advance(1)
    sent = 0
    for item in streams.subscribe({"afterSequence": after}).take():
        state.apply(item)
        sent += len(item["snapshot"]["threads"]) if "snapshot" in item else 1
    current = streams.snapshot()
    agrees = all(
        getattr(state, k) == {x["id"]: x for x in current[k]} for k in ("threads", "projects")
    )
    # The server's own snapshot could be as wrong as its deltas.
    busy = {id: row["status"] for id, row in state.threads.items() if row["status"] != "idle"}
    identities = [project["repositoryIdentity"] for project in state.projects.values()]
    right = len(state.threads) == 40 and busy == {"t0": "queued"}
    return sent == 1 and agrees and right and identities == [{"remote": "origin"}], sent


def _visit_and_sort(db: Database) -> None:
    db.run(_VISIT_AND_SORT).fetchall()


class _Read(NamedTuple):
    store: Store
    row: Json
    steps: int
    plan: QueryPlan


def _reads(scratch: Scratch, dropped: Dropped, about: str) -> Iterator[_Read]:
    """A sidebar row at each size, with the cost of the statements that mention `about`."""
    for items in _SIZES:
        idle = command_item(scratch.author(), "server", 0, "", status="idle")
        store = scratch.store(plain_thread("thread", items), [idle])
        for index in dropped:
            store.db.connection.exec_driver_sql(f"DROP INDEX {index}_idx")
        row = shell_row(store.db, "thread") or {}
        trace = traced(store.db, partial(shell_row, store.db, "thread"))
        calls = [call for call in trace.calls if about in call.statement.fingerprint]
        plan = QueryPlan.of(step for call in calls for step in call.statement.plan)
        yield _Read(store, row, sum(call.vm_steps for call in calls), plan)


@rule("B14", "vm_steps_per_item", (), inferred=(f"{ITEMS.name}_thread_run",), unit="ratio")
def covered_counts(scratch: Scratch, dropped: Dropped) -> RuleResult:
    """A sidebar row counts its thread's items from an index, which costs less than reading and
    sorting them."""
    small, large = reads = list(_reads(scratch, dropped, "count(*)"))
    # The yardstick is a statement of our own, so it is the same whatever the design.
    few, many = (
        traced(read.store.db, partial(_visit_and_sort, read.store.db)).vm_steps or 0
        for read in reads
    )
    growth = large.steps - small.steps
    counted = [read.row.get("itemCount") for read in reads] == [items + 1 for items in _SIZES]
    covered = any(step.is_covering for step in large.plan.steps) and not large.plan.sorts
    return counted and covered and growth < many - few, growth / (_SIZES[1] - _SIZES[0])


@rule("B15", "vm_steps", (), inferred=(f"{ITEMS.name}_background",))
def background_index(scratch: Scratch, dropped: Dropped) -> RuleResult:
    """A sidebar row finds its thread's unfinished commands and subagents, running or idle, without
    reading the finished ones."""
    small, large = reads = list(_reads(scratch, dropped, "status NOT IN"))
    found = [
        task["taskId"] for read in reads for task in read.row.get("pendingBackgroundTasks", ())
    ]
    return found == ["server"] * 2 and 0 < small.steps == large.steps, large.steps


@rule("B16", "vm_steps", (), inferred=(f"{MESSAGES.name}_latest_user",))
def latest_prompt_index(scratch: Scratch, dropped: Dropped) -> RuleResult:
    """A sidebar row finds the latest prompt without sorting the thread's messages."""
    small, large = _reads(scratch, dropped, MESSAGES.name)
    # The latest is neither the last one written nor the newest message of any role.
    author, day = scratch.author(), "2026-07-0{}T00:00:00.000Z".format
    later = ("user", day(2)), ("assistant", day(3)), ("user", day(1))
    large.store.write([author.message(at, role, "Hm.", updatedAt=at) for role, at in later])
    found = (shell_row(large.store.db, "thread") or {}).get("latestUserMessageAt")
    return found == day(2) and 0 < small.steps == large.steps, large.steps
