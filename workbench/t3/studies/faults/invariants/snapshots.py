"""Rules about opening a thread, paging it and resuming it."""

from collections.abc import Iterator
from itertools import chain

from workbench.t3.measuring import naive
from workbench.t3.measuring.bench import Bench
from workbench.t3.measuring.readings import events_decoded, traced
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json, stringify
from workbench.t3.pipeline.v2.client.thread import ThreadView
from workbench.t3.pipeline.v2.store.entities import ITEMS
from workbench.t3.pipeline.v2.store.sequences import high_water, read_thread
from workbench.t3.pipeline.v2.store.writer import Store
from workbench.t3.pipeline.v2.wire.selection import BUDGET_BYTES, size
from workbench.t3.pipeline.v2.wire.thread_stream import ThreadStreams
from workbench.t3.pipeline.v2.wire.variants import (
    BOUNDED,
    STRIPPED,
    WINDOWED,
    WireV2,
    history_page,
    opening,
    whole,
)
from workbench.t3.studies.faults.invariants.rule import RuleResult, rule
from workbench.t3.workloads.fixtures_v2 import command_item, fork_of, plain_thread

Streams = type[ThreadStreams]


def _rows(body: Json) -> list[Json]:
    rows: list[Json] = body["items"] if "items" in body else body["projection"]["visibleTurnItems"]
    return rows


def _every_response(store: Store, wire: WireV2) -> Iterator[Json]:
    yield (body := opening(store.db, "thread", wire))
    while cursor := body.get("historyCursor") or body.get("nextCursor"):
        yield (body := history_page(store.db, "thread", cursor, wire))


def _first_items(bench: Bench, store: Store, streams: Streams, **wanted: object) -> list[Json]:
    subscribe = streams(store, BOUNDED, bench.clock.timer).subscribe
    return subscribe({"threadId": "thread", **wanted}).take()


@rule("W1", "rows", BOUNDED, naive=STRIPPED)
def cold_open(bench: Bench, wire: WireV2) -> RuleResult:
    """Opening a thread sends at most its newest 75 rows, in about 1 MiB."""
    bodies = [
        opening(bench.store(plain_thread("thread", n)).db, "thread", wire) for n in (100, 400)
    ]
    rows = max(len(_rows(body)) for body in bodies)
    return rows <= 75 and max(map(size, bodies)) <= BUDGET_BYTES, rows


@rule("W2", "rows_unreached", BOUNDED)
def soft_budget(bench: Bench, wire: WireV2) -> RuleResult:
    """A row larger than the budget still ships, and paging moves past it."""
    author = bench.author()
    huge = [author.item(f"huge-{n}", "reasoning", text="x" * (BUDGET_BYTES + 1)) for n in range(3)]
    responses = list(_every_response(bench.store([author.thread(), *huge]), wire))
    unreached = len(huge) - sum(len(_rows(body)) for body in responses)
    return unreached == 0 and responses[0]["payloadBudgetExceeded"], unreached


@rule("W3", "unneeded_messages", BOUNDED, naive=naive.KeepsEveryMessage())
def needed_messages(bench: Bench, wire: WireV2) -> RuleResult:
    """A bounded snapshot carries only the messages that its rows or its live runs need."""
    body = opening(bench.store(plain_thread("thread", 400)).db, "thread", wire)
    named = {row["item"].get("messageId") for row in _rows(body)} - {None}
    sent = {message["id"] for message in body["projection"]["messages"]}
    return sent == named, len(sent - named)


@rule("W4", "largest_response_rows", BOUNDED, naive=STRIPPED)
def bounded_pages(bench: Bench, wire: WireV2) -> RuleResult:
    """Older rows arrive in pages of at most 75, which together hold every row."""
    counts = [
        len(_rows(b)) for b in _every_response(bench.store(plain_thread("thread", 400)), wire)
    ]
    return max(counts) <= 75 and sum(counts) == 400, max(counts)


@rule("W5", "live_rows_harmed")
def merging(bench: Bench, _: None) -> RuleResult:
    """Merging a page never loses, repeats or replaces a row that the client already shows."""
    store, author = bench.store(plain_thread("thread", 100)), bench.author()
    link = bench.link(store)
    (view := ThreadView(link.client, "thread")).open()
    stale = history_page(store.db, "thread", str(view.state.cursor))
    stale["items"] += view.state.rows[:3]  # a page that overlaps the window
    edit = author.update(view.state.rows[0]["item"], "turn-item.updated", title="Edited")
    live = [edit, author.run(11, "running"), command_item(author, "new", 0, "")]
    view.follow(link.server.loop.call(lambda: store.write(live)))
    view.state.merge(stale)
    expected = _rows(whole(store.db, "thread"))
    harmed = (
        sum(row not in view.state.rows for row in expected) + len(view.state.rows) - len(expected)
    )
    return view.state.rows == expected, harmed


@rule("W6", "fallback_rows", ThreadStreams, naive=naive.IgnoresOptIn)
def bounded_fallback(bench: Bench, streams: Streams) -> RuleResult:
    """A client that can page may ask for the socket's snapshot to be bounded too, with a cursor."""
    store = bench.store(plain_thread("thread", 400))
    (item,) = _first_items(bench, store, streams, acceptBoundedSnapshot=True)
    return item == {"kind": "snapshot", **opening(store.db, "thread")}, len(_rows(item))


@rule("W7", "rows_unreached", ThreadStreams)
def whole_for_older_clients(bench: Bench, streams: Streams) -> RuleResult:
    """A client that has not asked for that still gets every row."""
    (item,) = _first_items(bench, bench.store(plain_thread("thread", 200)), streams)
    return len(_rows(item)) == 200, 200 - len(_rows(item))


@rule("W8", "items_read_per_thread", BOUNDED, naive=naive.ReadsAllThenSlices(), unit="ratio")
def window_in_sql(bench: Bench, wire: WireV2) -> RuleResult:
    """SQL limits the rows read from a thread and from each ancestor, however long they are."""

    def line(items: int) -> Iterator[Event]:
        return chain(
            plain_thread("root", items),
            plain_thread("middle", items, forkedFrom=fork_of("root", items)),
            plain_thread("thread", 10, forkedFrom=fork_of("middle", items)),
        )

    small, large = (
        max(call.rows_read for call in trace.calls if ITEMS.name in call.statement.fingerprint)
        for trace in bench.at_two_sizes(line, lambda store: opening(store.db, "thread", wire), 100)
    )
    return small == large <= 77, large


@rule("W9", "events_decoded", ThreadStreams, naive=naive.DecodesThenMeasures)
def weigh_first(bench: Bench, streams: Streams) -> RuleResult:
    """A resume weighs the stored events first, and decodes none if they pass 1 MiB."""
    store, author = bench.store(plain_thread("thread", 10)), bench.author()
    after = high_water(store.db, "thread")
    store.write([command_item(author, f"large-{n}", n, "é" * 200_000) for n in range(3)])
    trace = traced(store.db, lambda: _first_items(bench, store, streams, afterSequence=after))
    return events_decoded(trace) == 0, events_decoded(trace)


@rule("W10", "events_replayed", ThreadStreams, naive=naive.ReplaysEverything)
def short_replays(bench: Bench, streams: Streams) -> RuleResult:
    """A resume replays at most 128 events. Beyond that it sends a snapshot."""
    store = bench.store(plain_thread("thread", 300))
    replayed = [
        sum(
            item["kind"] == "event"
            for item in _first_items(bench, store, streams, afterSequence=after)
        )
        for after in (high_water(store.db, "thread") - missed for missed in (128, 129, 300))
    ]
    return replayed == [128, 0, 0], max(replayed)


@rule("W11", "bodies_sent", BOUNDED, naive=WINDOWED)
def no_bodies(bench: Bench, wire: WireV2) -> RuleResult:
    """Command output, tool results and diffs are never sent, however small they are."""
    store, author = bench.store(plain_thread("thread", 100, output="BODY")), bench.author()
    stream = ThreadStreams(store, wire, bench.clock.timer).subscribe({"threadId": "thread"})
    edit = author.item("edit", "file_change", diffStr="BODY", oldStr="BODY", newStr="BODY")
    store.write([edit, author.item("tool", "dynamic_tool", input={}, output="BODY")])
    sent = stringify([stream.take(), *_every_response(store, wire)]).count("BODY")
    return sent == 0, sent


@rule("W12", "summaries_wrong", BOUNDED)
def flags_and_ids(bench: Bench, wire: WireV2) -> RuleResult:
    """Without the bodies, a client still knows which calls failed and what each one created."""
    author = bench.author()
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
    rows = _rows(opening(bench.store([author.thread(), *(c[0] for c in cases)]).db, "thread", wire))
    wrong = sum(
        row["item"].get(key) != value for row, (_, key, value) in zip(rows, cases, strict=True)
    )
    return wrong == 0, wrong


@rule("W13", "diff_bytes_lost", unit="bytes")
def stored_whole(bench: Bench, _: None) -> RuleResult:
    """Stripping happens on the way out. The store keeps every body, and a method serves diffs."""
    author, diff = bench.author(), "+line\n" * 100
    store = bench.store([author.thread()])
    store.write([author.run(1, "completed"), author.item("edit", "file_change", diffStr=diff)])
    client = bench.link(store).client
    (view := ThreadView(client, "thread")).open()
    served = client.call(
        "orchestration.getFullThreadDiff", {"threadId": "thread", "toTurnCount": 1}
    )
    stored = list(read_thread(store.db, "thread"))[-1].payload["diffStr"]
    stripped = "diffStr" not in view.state.rows[0]["item"]
    return stripped and served["diff"] == stored == diff, len(diff) - len(served["diff"])
