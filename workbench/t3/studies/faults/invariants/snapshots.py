"""Rules about opening a thread and paging it."""

from workbench.probes.sql import record_sql
from workbench.t3.measuring import naive
from workbench.t3.measuring.bench import Bench
from workbench.t3.pipeline.v2.client.thread import ThreadView
from workbench.t3.pipeline.v2.events import ITEM
from workbench.t3.pipeline.v2.store.entities import ITEMS
from workbench.t3.pipeline.v2.wire.selection import BUDGET_BYTES, size
from workbench.t3.pipeline.v2.wire.variants import (
    BOUNDED,
    STRIPPED,
    WireV2,
    history_page,
    opening,
    whole,
)
from workbench.t3.studies.faults.invariants.responses import (
    every_response,
    rows_of,
    sent_ids,
    written_ids,
)
from workbench.t3.studies.faults.invariants.rule import RuleResult, rule
from workbench.t3.workloads.fixtures_v2 import command_item, fork_of, plain_thread


@rule("W1", "rows", BOUNDED, earlier=STRIPPED)
def cold_open(bench: Bench, wire: WireV2) -> RuleResult:
    """Opening a thread sends at most its newest 75 rows, in about 1 MiB."""
    author = bench.author()
    heavy = [author.item(f"heavy-{n}", "reasoning", text="x" * 50_000) for n in range(20)]
    threads = [*(list(plain_thread("thread", n)) for n in (100, 400)), [author.thread(), *heavy]]
    bodies = [opening(bench.store(events).db, "thread", wire) for events in threads]
    # A row ships twice, so ten of the heavy ones fill the budget.
    newest = [written_ids(events)[-n:] for events, n in zip(threads, (75, 75, 10), strict=True)]
    holds = list(map(sent_ids, bodies)) == newest and max(map(size, bodies)) <= BUDGET_BYTES
    return holds, max(len(rows_of(body)) for body in bodies)


@rule("W2", "rows_unreached", BOUNDED)
def soft_budget(bench: Bench, wire: WireV2) -> RuleResult:
    """A single row that is larger than that limit is still sent, and the next page starts after
    it."""
    author, text = bench.author(), "x" * (BUDGET_BYTES + 1)
    huge = [author.item(f"huge-{n}", "reasoning", text=text) for n in range(3)]
    responses = list(every_response(bench.store([author.thread(), *huge]), wire))
    ids = sent_ids(*responses)
    intact = ids == written_ids(huge) and all(
        r["item"].get("text") == text for r in rows_of(*responses)
    )
    flagged = responses[0].get("payloadBudgetExceeded") is True
    return intact and flagged and len(responses) == len(huge), len(
        set(written_ids(huge)) - set(ids)
    )


@rule("W3", "unneeded_messages", BOUNDED, earlier=naive.KeepsEveryMessage())
def needed_messages(bench: Bench, wire: WireV2) -> RuleResult:
    """A snapshot of the newest rows carries only the messages that those rows, or a turn in
    progress, need."""
    author, events = bench.author(), list(plain_thread("thread", 400))
    items = [event.payload for event in events if event.type == ITEM]
    needed = {item["messageId"] for item in items[-75:] if "messageId" in item}
    for ordinal, id in enumerate(("next", "after-that"), 41):  # queued, so no row names them yet
        events += [author.run(ordinal, "queued", userMessageId=id), author.message(id, "user", id)]
        needed.add(id)
    body = opening(bench.store(events).db, "thread", wire)
    sent = {message["id"] for message in body.get("projection", {}).get("messages", ())}
    return sent == needed, len(sent - needed)


@rule("W4", "largest_response_rows", BOUNDED, earlier=STRIPPED)
def bounded_pages(bench: Bench, wire: WireV2) -> RuleResult:
    """Older rows arrive in pages of at most 75, which together hold every row."""
    events = list(plain_thread("thread", 400))
    responses = list(every_response(bench.store(events), wire))
    largest = max(len(rows_of(body)) for body in responses)
    return largest <= 75 and sent_ids(*responses) == written_ids(events), largest


@rule("W5", "live_rows_harmed")
def merging(bench: Bench, _: None) -> RuleResult:
    """When a client adds a page to what it shows, no row is lost, repeated or replaced."""
    store, author = bench.store(plain_thread("thread", 100)), bench.author()
    link = bench.link(store)
    (view := ThreadView(link.client, "thread")).open()
    stale = history_page(store.db, "thread", str(view.state.cursor))
    stale["items"] += view.state.rows[:3]  # a page that overlaps the window
    edit = author.update(view.state.rows[0]["item"], "turn-item.updated", title="Edited")
    live = [edit, author.run(11, "running"), command_item(author, "new", 0, "")]
    view.follow(link.server.loop.call(lambda: store.write(live)))
    view.state.merge(stale)
    expected = rows_of(whole(store.db, "thread"))
    complete = sent_ids({"items": expected}) == [*written_ids(plain_thread("thread", 100)), "new"]
    harmed = (
        sum(row not in view.state.rows for row in expected) + len(view.state.rows) - len(expected)
    )
    return complete and view.state.rows == expected, harmed


@rule("W8", "items_read_per_thread", BOUNDED, inferred=naive.ReadsAllThenSlices(), unit="ratio")
def window_in_sql(bench: Bench, wire: WireV2) -> RuleResult:
    """The query itself limits how many rows are read, from a thread and from those that it was
    forked from."""
    most_read, right = [], []
    for items in (100, 400):
        line = [
            *plain_thread("root", items),
            *plain_thread("middle", items, forkedFrom=fork_of("root", items)),
            *plain_thread("thread", 10, forkedFrom=fork_of("middle", items)),
        ]
        db = bench.store(line).db
        with record_sql(db.driver) as trace:
            body = opening(db, "thread", wire)
        reads = (c.rows_read for c in trace.calls if ITEMS.name in c.statement.fingerprint)
        most_read.append(max(reads, default=0))
        # One of the 75 rows marks the fork.
        shown = [row["item"]["id"] for row in rows_of(body) if row["item"]["type"] != "fork"]
        right.append(shown == written_ids(line)[-74:])
    small, large = most_read
    return all(right) and 0 < small == large <= 77, large
