"""Rules about settlement and read receipts."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

from workbench.t3.measuring import naive
from workbench.t3.measuring.bench import Bench
from workbench.t3.measuring.readings import traced
from workbench.t3.pipeline.background.settlement import PullRequest, Settlement, candidates
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v2.orchestrator import Orchestrator
from workbench.t3.pipeline.v2.read.projection import get_thread
from workbench.t3.pipeline.v2.read.shell import shell_row
from workbench.t3.pipeline.v2.store.entities import ITEMS, SESSIONS
from workbench.t3.studies.faults.invariants.rule import RuleResult, rule
from workbench.t3.workloads.fixtures_v2 import (
    PUBLISHED_TIME,
    author_of,
    command_item,
    fork_of,
    plain_thread,
)
from workbench.t3.workloads.installs import finished_threads
from workbench.t3.workloads.render_v2 import request

Read = Callable[[Database], list[Json]]
_WEEK_SECONDS = 7 * 24 * 3600


def _visit(at: str) -> Json:
    return {"type": "thread.visit", "commandId": at, "threadId": "thread", "visitedAt": at}


def _blocked() -> Iterator[Event]:
    """A thread for each reason, besides the archive, that keeps one from settling."""
    running, asking = author_of("running"), author_of("asking")
    yield author_of("pinned").thread(pinnedAt=PUBLISHED_TIME)
    yield author_of("settled").thread(settledOverride="settled")
    yield from (running.thread(), running.run(1, "running"))
    yield from (asking.thread(), request(asking, "approval"))


@rule("B9", "rows_read", candidates, earlier=naive.settlement_candidates)
def only_candidates(bench: Bench, read: Read) -> RuleResult:
    """The sweep reads only threads that could settle. It agrees with the sidebar on which ones
    still have a command or a subagent running."""
    agreed = []

    def install(archived: int) -> Iterator[Event]:
        watcher = command_item(bench.author(), "watcher", 0, "", status="running")
        return chain(finished_threads(archived, 10, 1), plain_thread("thread", 10), [watcher])

    stores = [bench.store(install(archived)) for archived in (5, 20)]
    small, large = (traced(store.db, partial(read, store.db)).rows_read for store in stores)
    for store in stores:
        tasks = (shell_row(store.db, "thread") or {}).get("pendingBackgroundTasks")
        found = [(each["id"], each["pendingBackgroundTasks"]) for each in read(store.db)]
        agreed.append(bool(tasks) and found == [("thread", tasks)])
    return small == large and all(agreed) and not read(bench.store(_blocked()).db), large


@rule("B10", "vm_steps", candidates, earlier=naive.settlement_candidates)
def no_history(bench: Bench, read: Read) -> RuleResult:
    """The sweep reads no items, parent threads or sessions, so broken ones cannot stop it."""
    author, traces = bench.author("old"), []
    for broken in (201, 2001):
        items = (command_item(author, str(n), n, "") for n in range(broken))
        history = plain_thread("old", 10, archivedAt=PUBLISHED_TIME)
        db = bench.store(history, items, plain_thread("fork", 10, forkedFrom=fork_of("old", 10))).db
        db.connection.exec_driver_sql(
            f"UPDATE {ITEMS.name} SET payload_json = '' WHERE thread_id = 'old'"
        )
        traces.append(traced(db, partial(read, db)))
    sql = " ".join(call.statement.fingerprint for call in traces[-1].calls)
    seen = [(each["id"], each["latestRunId"], each["latestUserMessageAt"]) for each in read(db)]
    found = seen == [("fork", "run-1:fork", PUBLISHED_TIME)]
    light = "count(" not in sql and SESSIONS.name not in sql
    return found and light and traces[0].vm_steps == traces[1].vm_steps, traces[1].vm_steps or 0


@rule("B11", "stale_settles")
def revalidation(bench: Bench, _: None) -> RuleResult:
    """A thread that changes while the sweep is deciding is not settled."""
    store = bench.store(plain_thread("thread", 10, branch="fix"), plain_thread("quiet", 10))
    bench.clock.advance(_WEEK_SECONDS)

    def slow_lookup(project_id: str, reference: str) -> PullRequest | None:
        store.write([bench.author().message("late", "assistant", "One more thing.")])
        return None

    def stored() -> list[str]:
        return [id for id in ("quiet", "thread") if get_thread(store.db, id)["settledOverride"]]

    reported, settled = Settlement(Orchestrator(store), slow_lookup).sweep(), stored()
    Settlement(Orchestrator(store)).sweep()  # left alone it settles, so the change is what saved it
    holds = reported == settled == ["quiet"] and stored() == ["quiet", "thread"]
    return holds, settled.count("thread")


@rule("B12", "rows_read", Orchestrator, earlier=naive.ReadsTheProjectionFirst)
def cheap_receipts(bench: Bench, design: type[Orchestrator]) -> RuleResult:
    """Marking a thread as read loads one row."""
    stores = [bench.store(plain_thread("thread", items)) for items in (50, 200)]
    small, large = (
        traced(store.db, partial(design(store).dispatch, _visit(PUBLISHED_TIME))).rows_read
        for store in stores
    )
    marked = all(get_thread(s.db, "thread")["lastVisitedAt"] == PUBLISHED_TIME for s in stores)
    return marked and small == large == 1, large


@rule("B13", "wrong_moves")
def visits_only_advance(bench: Bench, _: None) -> RuleResult:
    """Opening a thread only moves its last visit forward, and never makes the thread look newer."""
    store, wrong = bench.store(plain_thread("thread", 10)), 0
    bench.clock.advance(_WEEK_SECONDS)
    first, second, third = (f"2026-06-{day}T00:00:00.000Z" for day in (21, 22, 23))
    for visited_at, latest in ((second, second), (first, second), (third, third)):
        Orchestrator(store).dispatch(_visit(visited_at))
        thread = get_thread(store.db, "thread")
        wrong += (thread["lastVisitedAt"] != latest) + (thread["updatedAt"] != PUBLISHED_TIME)
    return wrong == 0, wrong
