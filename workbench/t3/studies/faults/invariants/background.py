"""Rules about what a server and its client do unasked."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise

from workbench.t3.measuring import naive
from workbench.t3.measuring.readings import traced
from workbench.t3.measuring.scratch import Scratch, WatchedGit, loopback_relay
from workbench.t3.pipeline.background.polling import (
    OVERSCAN_PIXELS,
    Badges,
    Bootstraps,
    ListRow,
    Repositories,
    Status,
    run_git,
)
from workbench.t3.pipeline.background.relay import Link, Publisher, post
from workbench.t3.pipeline.background.settlement import PullRequest, Settlement, candidates
from workbench.t3.pipeline.clock import Cancel
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.v2.commands import Orchestrator
from workbench.t3.pipeline.v2.shell import shell_row
from workbench.t3.pipeline.v2.tables import ITEMS, SESSIONS
from workbench.t3.pipeline.v2.timeline import get_thread
from workbench.t3.studies.faults.invariants.rule import RuleResult, rule
from workbench.t3.workloads.fixtures_v2 import (
    PUBLISHED_TIME,
    author_of,
    command_item,
    finished_threads,
    fork_of,
    plain_thread,
)
from workbench.t3.workloads.render_v2 import request

# Rules about what a client keeps polling: badges, Git and the list of servers.

_ROW_PIXELS = 80
_ROWS = [ListRow(f"worktree-{n}", n if n % 2 else None) for n in range(128)]
_BADGES = [f"pull-request {n}" if n % 2 else f"vcs worktree-{n}" for n in range(16)]


def _scrolled() -> Iterator[tuple[list[str], dict[int, str]]]:
    """Queries running and badges shown: with nothing near, rows 0-7, and rows 8-15.

    The model's client draws no list, so the rows, the viewport and the queries are all made up.
    """
    running: list[str] = []

    def watch(kind: str, key: object, report: Callable[[str], None]) -> Cancel:
        running.append(badge := f"{kind} {key}")
        report(badge)
        return lambda: running.remove(badge)

    badges = Badges(_ROWS, _ROW_PIXELS, watch, shown={126: "cached"})
    height = 8 * _ROW_PIXELS - 2 * OVERSCAN_PIXELS
    for first_row, visible in ((0, 0), (0, height), (8, height)):
        badges.scroll(first_row * _ROW_PIXELS + OVERSCAN_PIXELS, visible)
        yield list(running), dict(badges.shown)


@rule("B17", "live_queries", is_illustration=True)
def leases(scratch: Scratch, _: None) -> RuleResult:
    """Of 128 sidebar rows, only those on or near the screen keep a query running."""
    running = [queries for queries, _ in _scrolled()]
    return running == [[], _BADGES[:8], _BADGES[8:]], len(running[-1])


@rule("B18", "badges_lost", is_illustration=True)
def _badges_stay(scratch: Scratch, _: None) -> RuleResult:
    """A sidebar row keeps its badge after it scrolls out of view."""
    shown = [badges for _, badges in _scrolled()]
    wanted = [dict(enumerate(_BADGES[:seen])) | {126: "cached"} for seen in (0, 8, 16)]
    return shown == wanted, len(wanted[-1].keys() - shown[-1].keys())


@rule("B19", "subprocesses", Repositories, earlier=naive.AlwaysCounts)
def local_status(scratch: Scratch, design: type[Repositories]) -> RuleResult:
    """A local Git status neither fetches nor counts commits. The full status does both."""
    git = WatchedGit(scratch, design)
    (git.clone / "new.txt").touch()
    branch = run_git(git.clone, "symbolic-ref", "--short", "HEAD").strip()
    local, commands = git.repositories.local_status(git.clone), list(git.commands)
    full = git.repositories.status(git.clone)
    skips = len(commands) == 1 and "--no-ahead-behind" in commands[0]
    right = local == Status(branch, changed_files=1) and full == Status(branch, 1, 1, 1, 1)
    return skips and right, len(commands)


@rule("B20", "warnings", Repositories, earlier=naive.EveryReaderWarns)
def _shared_backoff(scratch: Scratch, design: type[Repositories]) -> RuleResult:
    """When a Git fetch fails, all of that repository's worktrees wait before the next. Only a real
    attempt logs a warning."""
    git, attempts, fresh = WatchedGit(scratch, design), [], []
    git.remote.rename(scratch.folder / "away")
    for second in range(0, 240, 15):
        before = git.fetches
        fresh += [git.repositories.refresh(folder) for folder in (git.clone, git.worktree)]
        attempts += [second] * (git.fetches - before)
        scratch.clock.advance(15)
    (scratch.folder / "away").rename(git.remote)
    scratch.clock.advance(240)
    right = not any(fresh) and git.repositories.refresh(git.worktree)
    return right and attempts == [0, 30, 90, 210] and len(git.warnings) == 4, len(git.warnings)


@rule("B21", "notifications", Bootstraps, earlier=naive.FreshListEachPoll)
def _stable_bootstraps(scratch: Scratch, design: type[Bootstraps]) -> RuleResult:
    """Polling the list of servers wakes its subscribers only when the list has changed."""
    heard: list[list[Json]] = []
    labels = ["Ubuntu"]
    poller = design(
        lambda: [{"id": "primary"}, *({"id": 1, "label": n} for n in labels)], heard.append
    )
    poller.keep_polling(scratch.clock.timer)
    scratch.clock.advance(60)
    labels.clear()
    scratch.clock.advance(60)
    notifications = len(heard)
    for label in ("Debian", "Fedora"):  # the second change leaves the list as long as it was
        labels[:] = [label]
        scratch.clock.advance(60)
    told = [[server["label"] for server in servers] for servers in heard]
    return told == [["Ubuntu"], [], ["Debian"], ["Fedora"]], notifications


# Rules about publishing to the relay, over HTTP to one that can be made to fail.

Design = type[Publisher]
_HOUR = 3600


class Scene:
    """A running thread, its publisher and the relay."""

    def __init__(self, scratch: Scratch, design: Design = Publisher) -> None:
        self.clock, self.author = scratch.clock, scratch.author()
        self._thread, self._run = self.author.thread(), self.author.run(1, "running")
        self.store = scratch.store([self._thread, self._run])
        self.relay = scratch.enter_context(loopback_relay(scratch.clock))
        self.during_send: list[str] = []  # titles that are set while the next send is under way
        self.publisher = design(self.store, scratch.clock.timer, self.relay.link, self._send)

    def rename(self, title: str, then_wait: float | None = 0) -> None:
        self.store.write([self.author.update(self._thread, "thread.metadata-updated", title=title)])
        if then_wait is not None:
            self.clock.advance(then_wait)

    @property
    def titles(self) -> list[str]:
        return self.sent("threadTitle")

    def sent(self, field: str) -> list[str]:
        return [(state or {}).get(field, "") for _, state in self.relay.requests]

    def fail_run(self) -> None:
        self.store.write([self.author.update(self._run, status="failed")])
        self.clock.advance(0)

    def _send(self, link: Link, thread_id: str, state: Json | None) -> None:
        while self.during_send:
            self.rename(self.during_send.pop(0), None)
        post(link, thread_id, state)


@rule("B22", "queue_depth", Publisher, earlier=naive.QueuesEveryChange)
def _one_pending(scratch: Scratch, design: Design) -> RuleResult:
    """A thread waits in the relay's queue only once. If it changes while being sent, it is sent
    once more."""
    scene = Scene(scratch, design)
    for number in range(100):
        scene.rename(str(number), None)
    depth, scene.during_send = len(scene.publisher.queue), ["during", "last"]
    scratch.clock.advance(_HOUR)
    return depth == 1 and scene.titles == ["99", "last"], depth


@rule("B23", "enqueues", Publisher, earlier=naive.HearsEverything)
def _transcript_is_silent(scratch: Scratch, design: Design) -> RuleResult:
    """None of 10,000 events of conversation is queued for the relay. Changes to a turn's state or
    a thread's details are."""
    scene, enqueues = Scene(scratch, design), 0
    text = scene.author.message("m", "assistant", "Hm."), scene.author.item("i", "reasoning")
    for event in text * 5000:
        scene.store.publish(event)
        enqueues += len(scene.publisher.queue)
        scene.publisher.queue.clear()
    scratch.clock.timers.clear()
    scene.rename("Heard")
    scene.fail_run()
    heard = scene.titles == ["Heard"] * 2 and scene.sent("phase") == ["running", "failed"]
    return enqueues == 0 and heard, enqueues


@rule("B24", "statements")
def _configuration_first(scratch: Scratch, _: None) -> RuleResult:
    """While the relay is switched off, its worker reads nothing."""
    scene = Scene(scratch)
    scene.publisher.link = None
    scene.rename("Unheard", None)
    statements = traced(scene.store.db, lambda: scratch.clock.advance(_HOUR)).statements
    scene.publisher.link = scene.relay.link  # a worker that never works would read nothing too
    scene.rename("Heard")
    return statements == 0 and scene.titles == ["Heard"], statements


@rule("B25", "publications_missed")
def _relinking(scratch: Scratch, _: None) -> RuleResult:
    """An unchanged state is not sent twice, unless the connection has changed in between."""
    scene = Scene(scratch)
    scene.rename("Same")
    scene.rename("Same")
    sent_once = scene.titles == ["Same"]
    scene.publisher.link = replace(scene.relay.link, credential="renewed")
    scene.rename("Same")
    missed = max(2 - len(scene.titles), 0)
    scene.rename("Changed")
    return sent_once and scene.titles == ["Same", "Same", "Changed"], missed


@rule("B26", "retries_missed", Publisher, earlier=naive.NeverRetries)
def retries(scratch: Scratch, design: Design) -> RuleResult:
    """A failed send is tried five more times, after 1, 2, 4, 8 and 16 seconds."""
    scene = Scene(scratch, design)
    scene.relay.is_down = True
    scene.rename("Lost", _HOUR)
    gaps = [later[0] - earlier[0] for earlier, later in pairwise(scene.relay.requests)]
    return gaps == [1, 2, 4, 8, 16] and scene.titles == ["Lost"] * 6, 5 - len(gaps)


@rule("B27", "stale_retries")
def _retries_reset(scratch: Scratch, _: None) -> RuleResult:
    """An event that the relay cares about restarts the retries. Success, or disconnecting the
    relay, cancels them."""
    scene = Scene(scratch)
    scene.relay.is_down = True
    scene.rename("Old", 4)
    scene.rename("New", 1)
    scene.relay.is_down = False
    scratch.clock.advance(2)
    stale = len(scratch.clock.timers)
    scene.relay.is_down = True
    scene.rename("Unlinked")
    scene.publisher.link = None
    scratch.clock.advance(1)
    stale += len(scratch.clock.timers)
    return stale == 0 and scene.titles == ["Old"] * 3 + ["New"] * 3 + ["Unlinked"], stale


@rule("B28", "outage_requests")
def silence(scratch: Scratch, _: None) -> RuleResult:
    """Once the retries are spent, nothing is sent until the next event that the relay cares
    about."""
    scene = Scene(scratch)
    scene.relay.is_down = True
    scene.rename("Lost", 24 * _HOUR)
    requests, scene.relay.is_down = len(scene.titles), False
    scene.rename("Back")
    return requests == 6 and scene.titles == ["Lost"] * 6 + ["Back"], requests


# Rules about settlement and read receipts.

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
def _only_candidates(scratch: Scratch, read: Read) -> RuleResult:
    """The sweep reads only threads that could settle. It agrees with the sidebar on which ones
    still have a command or a subagent running."""
    agreed = []

    def install(archived: int) -> Iterator[Event]:
        watcher = command_item(scratch.author(), "watcher", 0, "", status="running")
        return chain(finished_threads(archived, 10, 1), plain_thread("thread", 10), [watcher])

    stores = [scratch.store(install(archived)) for archived in (5, 20)]
    small, large = (traced(store.db, partial(read, store.db)).rows_read for store in stores)
    for store in stores:
        tasks = (shell_row(store.db, "thread") or {}).get("pendingBackgroundTasks")
        found = [(each["id"], each["pendingBackgroundTasks"]) for each in read(store.db)]
        agreed.append(bool(tasks) and found == [("thread", tasks)])
    return small == large and all(agreed) and not read(scratch.store(_blocked()).db), large


@rule("B10", "vm_steps", candidates, earlier=naive.settlement_candidates)
def _no_history(scratch: Scratch, read: Read) -> RuleResult:
    """The sweep reads no items, parent threads or sessions, so broken ones cannot stop it."""
    author, traces = scratch.author("old"), []
    for broken in (201, 2001):
        items = (command_item(author, str(n), n, "") for n in range(broken))
        history = plain_thread("old", 10, archivedAt=PUBLISHED_TIME)
        db = scratch.store(
            history, items, plain_thread("fork", 10, forkedFrom=fork_of("old", 10))
        ).db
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
def _revalidation(scratch: Scratch, _: None) -> RuleResult:
    """A thread that changes while the sweep is deciding is not settled."""
    store = scratch.store(plain_thread("thread", 10, branch="fix"), plain_thread("quiet", 10))
    scratch.clock.advance(_WEEK_SECONDS)

    def slow_lookup(project_id: str, reference: str) -> PullRequest | None:
        store.write([scratch.author().message("late", "assistant", "One more thing.")])
        return None

    def stored() -> list[str]:
        return [id for id in ("quiet", "thread") if get_thread(store.db, id)["settledOverride"]]

    reported, settled = Settlement(Orchestrator(store), slow_lookup).sweep(), stored()
    Settlement(Orchestrator(store)).sweep()  # left alone it settles, so the change is what saved it
    holds = reported == settled == ["quiet"] and stored() == ["quiet", "thread"]
    return holds, settled.count("thread")


@rule("B12", "rows_read", Orchestrator, earlier=naive.ReadsTheProjectionFirst)
def _cheap_receipts(scratch: Scratch, design: type[Orchestrator]) -> RuleResult:
    """Marking a thread as read loads one row."""
    stores = [scratch.store(plain_thread("thread", items)) for items in (50, 200)]
    small, large = (
        traced(store.db, partial(design(store).dispatch, _visit(PUBLISHED_TIME))).rows_read
        for store in stores
    )
    marked = all(get_thread(s.db, "thread")["lastVisitedAt"] == PUBLISHED_TIME for s in stores)
    return marked and small == large == 1, large


@rule("B13", "wrong_moves")
def _visits_only_advance(scratch: Scratch, _: None) -> RuleResult:
    """Opening a thread only moves its last visit forward, and never makes the thread look newer."""
    store, wrong = scratch.store(plain_thread("thread", 10)), 0
    scratch.clock.advance(_WEEK_SECONDS)
    first, second, third = (f"2026-06-{day}T00:00:00.000Z" for day in (21, 22, 23))
    for visited_at, latest in ((second, second), (first, second), (third, third)):
        Orchestrator(store).dispatch(_visit(visited_at))
        thread = get_thread(store.db, "thread")
        wrong += (thread["lastVisitedAt"] != latest) + (thread["updatedAt"] != PUBLISHED_TIME)
    return wrong == 0, wrong
