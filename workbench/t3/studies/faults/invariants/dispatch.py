"""Rules about what a client must fetch before it acts."""

from collections.abc import Callable
from dataclasses import replace

from workbench.t3.measuring.bench import Bench
from workbench.t3.measuring.meter import linked
from workbench.t3.pipeline.refusals import Rejected
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.client import Client, RemoteError
from workbench.t3.pipeline.v2.client.actions import Actions, server_resolves
from workbench.t3.pipeline.v2.orchestrator import Orchestrator
from workbench.t3.pipeline.v2.read.projection import get_thread, thread_projection
from workbench.t3.pipeline.v2.service import v2_service
from workbench.t3.studies.faults.invariants.rule import RuleResult, rule
from workbench.t3.workloads.fixtures_v2 import author_of, plain_thread
from workbench.t3.workloads.render_v2 import provider_turn, session

Resolves = Callable[[Client], bool]
_CHECKPOINT = "checkpoint:run-1:thread", "scope:thread"


def _fetches(client: Client) -> int:
    return sum("getThreadProjection" in text for text in client.sent)


def _never(_: Client) -> bool:
    return False


def _attempt(act: Callable[[], object]) -> bool:
    """Whether it was accepted. A refusal is for the rule to judge, and does not end the check."""
    try:
        act()
    except (Rejected, RemoteError):
        return False
    return True


def _run_statuses(db: Database, thread_id: str = "thread") -> list[str]:
    return [run["status"] for run in thread_projection(db, thread_id)["runs"]]


@rule("W17", "fetches_and_stale_targets", server_resolves, earlier=_never)
def resolved_under_the_lock(bench: Bench, resolves: Resolves) -> RuleResult:
    """The server, not the client, decides whether a new message goes to the agent in the middle of
    its turn, waits for that turn to end, or starts a turn."""
    author, busy = bench.author(), author_of("busy")  # which has no session that could steer
    thread, turn = author.thread(), author.start_turn(1, "first", "Go.")
    run, attempt = turn[1:3]
    store = bench.store(
        [thread, *turn, session(author), provider_turn(author, attempt.payload["id"], 1)],
        [busy.thread(), busy.run(1, "running")],
    )
    orchestrator, locked = Orchestrator(store), []

    def note_the_lock(event: Event) -> None:
        if event.command_id:
            locked.append(orchestrator.locks[event.aggregate_id].locked())

    store.subscribers.append(note_the_lock)
    link = bench.enter_context(linked(v2_service(orchestrator, timer=bench.clock.timer)))
    actions = Actions(link.client, "thread", resolves(link.client))
    _attempt(lambda: actions.send("Steer this run."))
    command = actions.message("And then this.")
    link.server.loop.call(lambda: store.write([author.update(run, status="completed")]))
    stale = not _attempt(lambda: actions.dispatch(command))
    faults = _fetches(link.client) + stale
    _attempt(lambda: replace(actions, thread_id="busy").send("Wait for your turn."))
    items = thread_projection(store.db, "thread")["turnItems"]
    delivered = [(item["text"], item["inputIntent"]) for item in items[1:]]
    right = delivered == [("Steer this run.", "steer"), ("And then this.", "turn_start")]
    queued = _run_statuses(store.db, "busy") == ["running", "queued"]
    return right and queued and all(locked) and faults == 0, faults


@rule("W18", "fetches", server_resolves, earlier=_never)
def no_fetch_first(bench: Bench, resolves: Resolves) -> RuleResult:
    """A client changes the model or rolls back without first fetching the thread, if the server
    says that it will look up the thread's state itself."""
    client = bench.link(store := bench.store(plain_thread("thread", 20))).client
    actions = Actions(client, "thread", resolves(client))
    selection = {"instanceId": "claudeAgent", "model": "model-2"}
    _attempt(lambda: actions.select_model(selection))
    _attempt(lambda: actions.roll_back(*_CHECKPOINT))
    changed = get_thread(store.db, "thread")["modelSelection"] == selection
    rolled_back = _run_statuses(store.db) == ["completed", "rolled_back"]
    return changed and rolled_back and _fetches(client) == 0, _fetches(client)


@rule("W19", "fetches")
def older_servers(bench: Bench, _: None) -> RuleResult:
    """With an older server, a client still fetches the thread first, unless told to start a new
    turn."""
    client = bench.link(store := bench.store(plain_thread("thread", 20))).client
    actions, counts = Actions(client, "thread", server_resolves=False), []
    acts: tuple[Callable[[], int], ...] = (
        lambda: actions.roll_back(*_CHECKPOINT),
        lambda: actions.send("Go.", "start"),
        lambda: actions.send("Then this.", "queue"),
    )
    for act in acts:
        _attempt(act)
        counts.append(_fetches(client))
    done = _run_statuses(store.db) == ["completed", "rolled_back", "starting", "queued"]
    # What the client fetched must stop it from asking for a checkpoint that is now stale.
    _attempt(lambda: actions.roll_back("checkpoint:run-2:thread", _CHECKPOINT[1]))
    checked = sum("dispatchCommand" in text for text in client.sent) == len(acts)
    return done and checked and counts == [1, 1, 2], counts[-1]
