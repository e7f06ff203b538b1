"""Rules about the sidebar, and about what a client must fetch before it acts."""

from collections.abc import Callable
from contextlib import suppress

from workbench.t3.measuring import naive
from workbench.t3.measuring.bench import Bench
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.transport.client import Client, RemoteError
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v2.client.actions import Actions, server_resolves
from workbench.t3.pipeline.v2.client.shell_state import ShellState
from workbench.t3.pipeline.v2.store.sequences import application_high_water
from workbench.t3.pipeline.v2.wire.enrichment import Enrichment
from workbench.t3.pipeline.v2.wire.selection import size
from workbench.t3.pipeline.v2.wire.shell_stream import ShellStreams, shell_snapshot
from workbench.t3.studies.faults.invariants.rule import RuleResult, rule
from workbench.t3.workloads.fixtures_v2 import PUBLISHED_TIME, plain_thread
from workbench.t3.workloads.render_v2 import provider_turn, session

Shell = Callable[[Database], Json]
Resolves = Callable[[Client], bool]
_CHECKPOINT = "checkpoint:run-1:thread", "scope:thread"


def _fetches(client: Client) -> int:
    return sum("getThreadProjection" in text for text in client.sent)


def _never(_: Client) -> bool:
    return False


@rule("W14", "archived_rows_sent", shell_snapshot, naive=naive.shell_with_both_lists)
def active_rows_only(bench: Bench, read: Shell) -> RuleResult:
    """The first sidebar holds active threads only. The archive has a query of its own."""
    archived = (plain_thread(f"old-{n}", 0, archivedAt=PUBLISHED_TIME) for n in range(20))
    store = bench.store(plain_thread("thread", 0), *archived)
    shell = read(store.db)
    archive = bench.link(store).client.call("orchestration.getArchivedShellSnapshot", {})
    sent = sum(bool(row["archivedAt"]) for row in (*shell["threads"], *shell["archivedThreads"]))
    return sent == 0 and len(archive["threads"]) == 20, sent


@rule("W15", "shell_growth_bytes", shell_snapshot, naive=naive.shell_with_latest_text, unit="bytes")
def no_message_text(bench: Bench, read: Shell) -> RuleResult:
    """A sidebar row holds no message text, so its size does not depend on any."""
    author = bench.author()
    short, long = (
        size(read(bench.store([author.thread(), author.message("m", "assistant", "x" * n)]).db))
        for n in (1, 100_000)
    )
    return short == long, long - short


@rule("W16", "thread_rows_sent", ShellStreams, naive=naive.ResendsTheShell)
def shell_deltas(bench: Bench, design: type[ShellStreams]) -> RuleResult:
    """Resuming the sidebar sends the rows that changed, and repository identities on their own."""
    store, author = bench.store(*(plain_thread(f"t{n}", 0) for n in range(40))), bench.author("t0")
    enrichment = Enrichment(bench.clock.timer, lambda root: {"remote": "origin"})
    streams, state = design(store, enrichment, bench.clock.timer), ShellState()
    state.apply({"kind": "snapshot", "snapshot": streams.snapshot()})
    after = application_high_water(store.db)
    store.write([author.run(1, "running"), author.run(2, "queued")])
    bench.clock.advance(1)
    sent = 0
    for item in streams.subscribe({"afterSequence": after}).take():
        state.apply(item)
        sent += len(item["snapshot"]["threads"]) if "snapshot" in item else 1
    current = streams.snapshot()
    agrees = all(
        getattr(state, k) == {x["id"]: x for x in current[k]} for k in ("threads", "projects")
    )
    return sent == 1 and agrees, sent


@rule("W17", "fetches_and_stale_targets", server_resolves, naive=_never)
def resolved_under_the_lock(bench: Bench, resolves: Resolves) -> RuleResult:
    """The server decides whether a message steers, queues or starts, under the thread's lock."""
    author = bench.author()
    thread, turn = author.thread(), author.start_turn(1, "first", "Go.")
    run, attempt = turn[1:3]
    store = bench.store(
        [thread, *turn, session(author), provider_turn(author, attempt.payload["id"], 1)]
    )
    link = bench.link(store)
    actions = Actions(link.client, "thread", resolves(link.client))
    actions.send("Steer this run.")
    command, stale = actions.message("And then this."), 1
    link.server.loop.call(lambda: store.write([author.update(run, status="completed")]))
    with suppress(RemoteError):
        actions.dispatch(command)
        stale = 0
    return _fetches(link.client) + stale == 0, _fetches(link.client) + stale


@rule("W18", "fetches", server_resolves, naive=_never)
def no_fetch_first(bench: Bench, resolves: Resolves) -> RuleResult:
    """Where the server says that it can, changing model and rolling back need no fetch."""
    client = bench.link(bench.store(plain_thread("thread", 20))).client
    actions = Actions(client, "thread", resolves(client))
    actions.select_model({"instanceId": "claudeAgent", "model": "model-2"})
    actions.roll_back(*_CHECKPOINT)
    return _fetches(client) == 0, _fetches(client)


@rule("W19", "fetches")
def older_servers(bench: Bench, _: None) -> RuleResult:
    """Against an older server a client still fetches to check, except for an explicit start."""
    client = bench.link(bench.store(plain_thread("thread", 20))).client
    actions, counts = Actions(client, "thread", server_resolves=False), []
    acts: tuple[Callable[[], int], ...] = (
        lambda: actions.roll_back(*_CHECKPOINT),
        lambda: actions.send("Go.", "start"),
        lambda: actions.send("Then this.", "queue"),
    )
    for act in acts:
        act()
        counts.append(_fetches(client))
    return counts == [1, 1, 2], counts[-1]
