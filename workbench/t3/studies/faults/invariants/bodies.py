"""Rules about the bodies of tool calls: output, results and diffs."""

from collections.abc import Iterable

from workbench.t3.measuring.bench import Bench
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json, stringify
from workbench.t3.pipeline.v2.client.thread import ThreadView
from workbench.t3.pipeline.v2.events import ITEM
from workbench.t3.pipeline.v2.store.sequences import read_thread
from workbench.t3.pipeline.v2.wire.thread_stream import ThreadStreams
from workbench.t3.pipeline.v2.wire.variants import (
    BOUNDED,
    WINDOWED,
    WireV2,
    opening,
)
from workbench.t3.studies.faults.invariants.responses import (
    every_response,
    rows_of,
    sent_ids,
    written_ids,
)
from workbench.t3.studies.faults.invariants.rule import RuleResult, rule
from workbench.t3.workloads.fixtures_v2 import command_item, plain_thread


def _bodies(items: Iterable[Json]) -> list[str | None]:
    return [item.get("diffStr") or item.get("output") for item in items]


@rule("W11", "bodies_sent", BOUNDED, earlier=WINDOWED)
def no_bodies(bench: Bench, wire: WireV2) -> RuleResult:
    """Command output, tool results and diffs are never sent, however small they are."""
    events, author = list(plain_thread("thread", 100, output="BODY")), bench.author()
    store = bench.store(events)
    stream = ThreadStreams(store, wire, bench.clock.timer).subscribe({"threadId": "thread"})
    edit = author.item("edit", "file_change", diffStr="BODY", oldStr="BODY", newStr="BODY")
    store.write(live := [edit, author.item("tool", "dynamic_tool", input={}, output="BODY")])
    streamed, responses = stream.take(), list(every_response(store, wire))
    sent = stringify([streamed, *responses]).count("BODY")
    # Sending nothing at all would send no bodies either.
    heard = [item["event"]["payload"].get("id") for item in streamed if item["kind"] == "event"]
    written = sorted(written_ids([*events, *live]))
    complete = sorted(sent_ids(*streamed) + heard) == sorted(sent_ids(*responses)) == written
    return complete and sent == 0, sent


@rule("W12", "summaries_wrong", BOUNDED)
def flags_and_ids(bench: Bench, wire: WireV2) -> RuleResult:
    """Even without tool output, a client can tell which calls failed and what each one created."""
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
    rows = rows_of(
        opening(bench.store([author.thread(), *(c[0] for c in cases)]).db, "thread", wire)
    )
    items = {row["item"]["id"]: row["item"] for row in rows}
    wrong = sum(
        (item := items.get(event.payload["id"])) is None or item.get(key) != value
        for event, key, value in cases
    )
    return wrong == 0, wrong


@rule("W13", "diff_bytes_lost", unit="bytes")
def stored_whole(bench: Bench, _: None) -> RuleResult:
    """Tool output is removed only from what is sent. The database keeps it, and diffs can be
    fetched."""
    author, diff = bench.author(), "+line\n" * 100
    store = bench.store([author.thread()])
    run, edit = author.run(1, "completed"), author.item("edit", "file_change", diffStr=diff)
    store.write([run, edit, command_item(author, "command", 0, "BODY")])
    client = bench.link(store).client
    (view := ThreadView(client, "thread")).open()
    wanted = {"threadId": "thread", "toTurnCount": 1}
    served = client.call("orchestration.getFullThreadDiff", wanted).get("diff", "")
    stored = _bodies(e.payload for e in read_thread(store.db, "thread") if e.type == ITEM)
    stripped = _bodies(row["item"] for row in view.state.rows) == [None, None]
    return stripped and stored == [diff, "BODY"] and served == diff, len(diff) - len(served)
