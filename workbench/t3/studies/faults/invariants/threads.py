"""Rules about what a client is sent of a thread."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from workbench.probes.sql import record_sql
from workbench.t3.measuring import naive
from workbench.t3.measuring.metered import linked
from workbench.t3.measuring.readings import events_decoded
from workbench.t3.measuring.scratch import Scratch
from workbench.t3.pipeline.refusals import Rejected
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.client import Client, RemoteError
from workbench.t3.pipeline.transport.javascript import Json, stringify
from workbench.t3.pipeline.v2.client import Actions, ThreadView, server_resolves
from workbench.t3.pipeline.v2.commands import Orchestrator
from workbench.t3.pipeline.v2.events import ITEM
from workbench.t3.pipeline.v2.sequences import high_water, read_thread
from workbench.t3.pipeline.v2.service import v2_service
from workbench.t3.pipeline.v2.streams import ThreadStreams
from workbench.t3.pipeline.v2.tables import ITEMS
from workbench.t3.pipeline.v2.timeline import get_thread, thread_projection
from workbench.t3.pipeline.v2.wire import (
    BOUNDED,
    BUDGET_BYTES,
    STRIPPED,
    WINDOWED,
    WireV2,
    history_page,
    opening,
    size,
    whole,
)
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.studies.faults.invariants.rule import RuleResult, rule
from workbench.t3.workloads.fixtures_v2 import author_of, command_item, fork_of, plain_thread
from workbench.t3.workloads.render_v2 import provider_turn, session

# What a client is sent of the thread named `thread`, and what the workload says it should be.

Streams = type[ThreadStreams]


def _written_ids(events: Iterable[Event]) -> list[str]:
    """From the workload and not from the store, so that no reader is compared with itself."""
    return [event.payload["id"] for event in events if event.type == ITEM]


def _rows_of(*bodies: Json) -> list[Json]:
    """Of snapshots and pages, which come newest first. The rows are oldest first."""
    return [
        row
        for body in reversed(bodies)
        for row in body.get("items") or body.get("projection", {}).get("visibleTurnItems", ())
    ]


def _sent_ids(*bodies: Json) -> list[str]:
    return [row["item"]["id"] for row in _rows_of(*bodies)]


def _every_response(store: Store, wire: WireV2) -> Iterator[Json]:
    yield (body := opening(store.db, "thread", wire))
    followed = {None}  # paging that stalls must fail its rule, and not hang
    while (cursor := body.get("historyCursor") or body.get("nextCursor")) not in followed:
        followed.add(cursor)
        yield (body := history_page(store.db, "thread", str(cursor), wire))


def _first_items(scratch: Scratch, store: Store, streams: Streams, **wanted: object) -> list[Json]:
    subscribe = streams(store, BOUNDED, scratch.clock.timer).subscribe
    return subscribe({"threadId": "thread", **wanted}).take()


# Rules about the bodies of tool calls: output, results and diffs.


def _bodies(items: Iterable[Json]) -> list[str | None]:
    return [item.get("diffStr") or item.get("output") for item in items]


@rule("W11", "bodies_sent", BOUNDED, earlier=WINDOWED)
def _no_bodies(scratch: Scratch, wire: WireV2) -> RuleResult:
    """Command output, tool results and diffs are never sent, however small they are."""
    events, author = list(plain_thread("thread", 100, output="BODY")), scratch.author()
    store = scratch.store(events)
    stream = ThreadStreams(store, wire, scratch.clock.timer).subscribe({"threadId": "thread"})
    edit = author.item("edit", "file_change", diffStr="BODY", oldStr="BODY", newStr="BODY")
    store.write(live := [edit, author.item("tool", "dynamic_tool", input={}, output="BODY")])
    streamed, responses = stream.take(), list(_every_response(store, wire))
    sent = stringify([streamed, *responses]).count("BODY")
    # Sending nothing at all would send no bodies either.
    heard = [item["event"]["payload"].get("id") for item in streamed if item["kind"] == "event"]
    written = sorted(_written_ids([*events, *live]))
    complete = sorted(_sent_ids(*streamed) + heard) == sorted(_sent_ids(*responses)) == written
    return complete and sent == 0, sent


@rule("W12", "summaries_wrong", BOUNDED)
def _flags_and_ids(scratch: Scratch, wire: WireV2) -> RuleResult:
    """Even without tool output, a client can tell which calls failed and what each one created."""
    author = scratch.author()
    wrapped = {"content": [{"text": stringify({"threads": [{"threadId": "a", "log": "…"}]})}]}
    cases: list[tuple[Event, str, object]] = [
        (command_item(author, "fine", 0, "exit code 0"), "outputIndicatesFailure", None),
        (
            command_item(author, "lost", 0, "sh: x: Command not found"),
            "outputIndicatesFailure",
            True,
        ),
        (command_item(author, "failed", 0, "", exitCode=2), "outputIndicatesFailure", True),
        (
            author.item("made", "dynamic_tool", output=wrapped),
            "output",
            {"threads": [{"threadId": "a"}]},
        ),
        (author.item("broke", "dynamic_tool", output={"error": "no"}), "output", {"isError": True}),
    ]
    rows = _rows_of(
        opening(scratch.store([author.thread(), *(c[0] for c in cases)]).db, "thread", wire)
    )
    items = {row["item"]["id"]: row["item"] for row in rows}
    wrong = sum(
        (item := items.get(event.payload["id"])) is None or item.get(key) != value
        for event, key, value in cases
    )
    return wrong == 0, wrong


@rule("W13", "diff_bytes_lost", unit="bytes")
def _stored_whole(scratch: Scratch, _: None) -> RuleResult:
    """Tool output is removed only from what is sent. The database keeps it, and diffs can be
    fetched."""
    author, diff = scratch.author(), "+line\n" * 100
    store = scratch.store([author.thread()])
    run, edit = author.run(1, "completed"), author.item("edit", "file_change", diffStr=diff)
    store.write([run, edit, command_item(author, "command", 0, "BODY")])
    client = scratch.link(store).client
    (view := ThreadView(client, "thread")).open()
    wanted = {"threadId": "thread", "toTurnCount": 1}
    served = client.call("orchestration.getFullThreadDiff", wanted).get("diff", "")
    stored = _bodies(e.payload for e in read_thread(store.db, "thread") if e.type == ITEM)
    stripped = _bodies(row["item"] for row in view.state.rows) == [None, None]
    return stripped and stored == [diff, "BODY"] and served == diff, len(diff) - len(served)


# Rules about opening a thread and paging it.


@rule("W1", "rows", BOUNDED, earlier=STRIPPED)
def _cold_open(scratch: Scratch, wire: WireV2) -> RuleResult:
    """Opening a thread sends at most its newest 75 rows, in about 1 MiB."""
    author = scratch.author()
    heavy = [author.item(f"heavy-{n}", "reasoning", text="x" * 50_000) for n in range(20)]
    threads = [*(list(plain_thread("thread", n)) for n in (100, 400)), [author.thread(), *heavy]]
    bodies = [opening(scratch.store(events).db, "thread", wire) for events in threads]
    # A row ships twice, so ten of the heavy ones fill the budget.
    newest = [_written_ids(events)[-n:] for events, n in zip(threads, (75, 75, 10), strict=True)]
    holds = list(map(_sent_ids, bodies)) == newest and max(map(size, bodies)) <= BUDGET_BYTES
    return holds, max(len(_rows_of(body)) for body in bodies)


@rule("W2", "rows_unreached", BOUNDED)
def _soft_budget(scratch: Scratch, wire: WireV2) -> RuleResult:
    """A single row that is larger than that limit is still sent, and the next page starts after
    it."""
    author, text = scratch.author(), "x" * (BUDGET_BYTES + 1)
    huge = [author.item(f"huge-{n}", "reasoning", text=text) for n in range(3)]
    responses = list(_every_response(scratch.store([author.thread(), *huge]), wire))
    ids = _sent_ids(*responses)
    intact = ids == _written_ids(huge) and all(
        r["item"].get("text") == text for r in _rows_of(*responses)
    )
    flagged = responses[0].get("payloadBudgetExceeded") is True
    return intact and flagged and len(responses) == len(huge), len(
        set(_written_ids(huge)) - set(ids)
    )


@rule("W3", "unneeded_messages", BOUNDED, earlier=naive.KeepsEveryMessage())
def _needed_messages(scratch: Scratch, wire: WireV2) -> RuleResult:
    """A snapshot of the newest rows carries only the messages that those rows, or a turn in
    progress, need."""
    author, events = scratch.author(), list(plain_thread("thread", 400))
    items = [event.payload for event in events if event.type == ITEM]
    needed = {item["messageId"] for item in items[-75:] if "messageId" in item}
    for ordinal, id in enumerate(("next", "after-that"), 41):  # queued, so no row names them yet
        events += [author.run(ordinal, "queued", userMessageId=id), author.message(id, "user", id)]
        needed.add(id)
    body = opening(scratch.store(events).db, "thread", wire)
    sent = {message["id"] for message in body.get("projection", {}).get("messages", ())}
    return sent == needed, len(sent - needed)


@rule("W4", "largest_response_rows", BOUNDED, earlier=STRIPPED)
def _bounded_pages(scratch: Scratch, wire: WireV2) -> RuleResult:
    """Older rows arrive in pages of at most 75, which together hold every row."""
    events = list(plain_thread("thread", 400))
    responses = list(_every_response(scratch.store(events), wire))
    largest = max(len(_rows_of(body)) for body in responses)
    return largest <= 75 and _sent_ids(*responses) == _written_ids(events), largest


@rule("W5", "live_rows_harmed")
def _merging(scratch: Scratch, _: None) -> RuleResult:
    """When a client adds a page to what it shows, no row is lost, repeated or replaced."""
    store, author = scratch.store(plain_thread("thread", 100)), scratch.author()
    link = scratch.link(store)
    (view := ThreadView(link.client, "thread")).open()
    stale = history_page(store.db, "thread", str(view.state.cursor))
    stale["items"] += view.state.rows[:3]  # a page that overlaps the window
    edit = author.update(view.state.rows[0]["item"], "turn-item.updated", title="Edited")
    live = [edit, author.run(11, "running"), command_item(author, "new", 0, "")]
    view.follow(link.server.loop.call(lambda: store.write(live)))
    view.state.merge(stale)
    expected = _rows_of(whole(store.db, "thread"))
    complete = _sent_ids({"items": expected}) == [*_written_ids(plain_thread("thread", 100)), "new"]
    harmed = (
        sum(row not in view.state.rows for row in expected) + len(view.state.rows) - len(expected)
    )
    return complete and view.state.rows == expected, harmed


@rule("W8", "items_read_per_thread", BOUNDED, inferred=naive.ReadsAllThenSlices(), unit="ratio")
def _window_in_sql(scratch: Scratch, wire: WireV2) -> RuleResult:
    """The query itself limits how many rows are read, from a thread and from those that it was
    forked from."""
    most_read, right = [], []
    for items in (100, 400):
        line = [
            *plain_thread("root", items),
            *plain_thread("middle", items, forkedFrom=fork_of("root", items)),
            *plain_thread("thread", 10, forkedFrom=fork_of("middle", items)),
        ]
        db = scratch.store(line).db
        with record_sql(db.driver) as trace:
            body = opening(db, "thread", wire)
        reads = (c.rows_read for c in trace.calls if ITEMS.name in c.statement.fingerprint)
        most_read.append(max(reads, default=0))
        # One of the 75 rows marks the fork.
        shown = [row["item"]["id"] for row in _rows_of(body) if row["item"]["type"] != "fork"]
        right.append(shown == _written_ids(line)[-74:])
    small, large = most_read
    return all(right) and 0 < small == large <= 77, large


# Rules about subscribing to a thread, afresh or from where a client left off.


def _replayed(items: list[Json]) -> list[str]:
    return [item["event"]["id"] for item in items if item["kind"] == "event"]


@rule("W6", "fallback_rows", ThreadStreams, earlier=naive.IgnoresOptIn)
def _bounded_fallback(scratch: Scratch, streams: Streams) -> RuleResult:
    """A client that can fetch older pages may ask for a short snapshot on its socket too."""
    store = scratch.store(events := list(plain_thread("thread", 400)))
    items = _first_items(scratch, store, streams, acceptBoundedSnapshot=True)
    as_over_http = items == [{"kind": "snapshot", **opening(store.db, "thread")}]
    cursor = as_over_http and items[0].get("historyCursor")
    older = history_page(store.db, "thread", cursor) if cursor else {}
    newest = _sent_ids(*items) == _written_ids(events)[-75:]
    return newest and _sent_ids(older) == _written_ids(events)[-150:-75], len(_rows_of(*items))


@rule("W7", "rows_unreached", ThreadStreams)
def _whole_for_older_clients(scratch: Scratch, streams: Streams) -> RuleResult:
    """A client that has not asked for a short snapshot still gets every row."""
    events = list(plain_thread("thread", 200))
    sent = _sent_ids(*_first_items(scratch, scratch.store(events), streams))
    return sent == _written_ids(events), len(set(_written_ids(events)) - set(sent))


@rule("W9", "events_decoded", ThreadStreams, inferred=naive.DecodesThenMeasures)
def _weigh_first(scratch: Scratch, streams: Streams) -> RuleResult:
    """Before a resume, the server adds up the size of the missed events. Over 1 MiB, it decodes
    none."""
    store, author = scratch.store(events := list(plain_thread("thread", 10))), scratch.author()
    after = high_water(store.db, "thread")
    light = _first_items(scratch, store, streams, afterSequence=after - 1)
    store.write(large := [command_item(author, f"large-{n}", n, "é" * 200_000) for n in range(3)])
    with record_sql(store.db.driver) as trace:
        heavy = _first_items(scratch, store, streams, afterSequence=after)
    # The large items belong to no run, which may place them before the others.
    caught_up = sorted(_sent_ids(*heavy)) == sorted(_written_ids([*events, *large]))
    replays_light = _replayed(light) == [events[-1].event_id]
    return caught_up and replays_light and events_decoded(trace) == 0, events_decoded(trace)


@rule("W10", "events_replayed", ThreadStreams, earlier=naive.ReplaysEverything)
def _short_replays(scratch: Scratch, streams: Streams) -> RuleResult:
    """A resume replays at most 128 events. Beyond that it sends a snapshot."""
    store = scratch.store(events := list(plain_thread("thread", 300)))
    near, *far = (
        _first_items(scratch, store, streams, afterSequence=high_water(store.db, "thread") - missed)
        for missed in (128, 129, 300)
    )
    replays = _replayed(near) == [event.event_id for event in events[-128:]] and len(near) == 128
    snapshots = all(len(items) == 1 and _sent_ids(*items) == _written_ids(events) for items in far)
    return replays and snapshots, max(len(_replayed(items)) for items in (near, *far))


# Rules about what a client must fetch before it acts.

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
def _resolved_under_the_lock(scratch: Scratch, resolves: Resolves) -> RuleResult:
    """The server, not the client, decides whether a new message goes to the agent in the middle of
    its turn, waits for that turn to end, or starts a turn."""
    author, busy = scratch.author(), author_of("busy")  # which has no session that could steer
    thread, turn = author.thread(), author.start_turn(1, "first", "Go.")
    run, attempt = turn[1:3]
    store = scratch.store(
        [thread, *turn, session(author), provider_turn(author, attempt.payload["id"], 1)],
        [busy.thread(), busy.run(1, "running")],
    )
    orchestrator, locked = Orchestrator(store), []

    def note_the_lock(event: Event) -> None:
        if event.command_id:
            locked.append(orchestrator.locks[event.aggregate_id].locked())

    store.subscribers.append(note_the_lock)
    link = scratch.enter_context(linked(v2_service(orchestrator, timer=scratch.clock.timer)))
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
def _no_fetch_first(scratch: Scratch, resolves: Resolves) -> RuleResult:
    """A client changes the model or rolls back without first fetching the thread, if the server
    says that it will look up the thread's state itself."""
    client = scratch.link(store := scratch.store(plain_thread("thread", 20))).client
    actions = Actions(client, "thread", resolves(client))
    selection = {"instanceId": "claudeAgent", "model": "model-2"}
    _attempt(lambda: actions.select_model(selection))
    _attempt(lambda: actions.roll_back(*_CHECKPOINT))
    changed = get_thread(store.db, "thread")["modelSelection"] == selection
    rolled_back = _run_statuses(store.db) == ["completed", "rolled_back"]
    return changed and rolled_back and _fetches(client) == 0, _fetches(client)


@rule("W19", "fetches")
def _older_servers(scratch: Scratch, _: None) -> RuleResult:
    """With an older server, a client still fetches the thread first, unless told to start a new
    turn."""
    client = scratch.link(store := scratch.store(plain_thread("thread", 20))).client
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
