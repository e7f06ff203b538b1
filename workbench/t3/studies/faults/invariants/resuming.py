"""Rules about subscribing to a thread, afresh or from where a client left off."""

from workbench.probes.sql import record_sql
from workbench.t3.measuring import naive
from workbench.t3.measuring.bench import Bench
from workbench.t3.measuring.readings import events_decoded
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v2.store.sequences import high_water
from workbench.t3.pipeline.v2.wire.thread_stream import ThreadStreams
from workbench.t3.pipeline.v2.wire.variants import (
    history_page,
    opening,
)
from workbench.t3.studies.faults.invariants.responses import (
    Streams,
    first_items,
    rows_of,
    sent_ids,
    written_ids,
)
from workbench.t3.studies.faults.invariants.rule import RuleResult, rule
from workbench.t3.workloads.fixtures_v2 import command_item, plain_thread


def _replayed(items: list[Json]) -> list[str]:
    return [item["event"]["id"] for item in items if item["kind"] == "event"]


@rule("W6", "fallback_rows", ThreadStreams, earlier=naive.IgnoresOptIn)
def bounded_fallback(bench: Bench, streams: Streams) -> RuleResult:
    """A client that can fetch older pages may ask for a short snapshot on its socket too."""
    store = bench.store(events := list(plain_thread("thread", 400)))
    items = first_items(bench, store, streams, acceptBoundedSnapshot=True)
    as_over_http = items == [{"kind": "snapshot", **opening(store.db, "thread")}]
    cursor = as_over_http and items[0].get("historyCursor")
    older = history_page(store.db, "thread", cursor) if cursor else {}
    newest = sent_ids(*items) == written_ids(events)[-75:]
    return newest and sent_ids(older) == written_ids(events)[-150:-75], len(rows_of(*items))


@rule("W7", "rows_unreached", ThreadStreams)
def whole_for_older_clients(bench: Bench, streams: Streams) -> RuleResult:
    """A client that has not asked for a short snapshot still gets every row."""
    events = list(plain_thread("thread", 200))
    sent = sent_ids(*first_items(bench, bench.store(events), streams))
    return sent == written_ids(events), len(set(written_ids(events)) - set(sent))


@rule("W9", "events_decoded", ThreadStreams, inferred=naive.DecodesThenMeasures)
def weigh_first(bench: Bench, streams: Streams) -> RuleResult:
    """Before a resume, the server adds up the size of the missed events. Over 1 MiB, it decodes
    none."""
    store, author = bench.store(events := list(plain_thread("thread", 10))), bench.author()
    after = high_water(store.db, "thread")
    light = first_items(bench, store, streams, afterSequence=after - 1)
    store.write(large := [command_item(author, f"large-{n}", n, "é" * 200_000) for n in range(3)])
    with record_sql(store.db.driver) as trace:
        heavy = first_items(bench, store, streams, afterSequence=after)
    # The large items belong to no run, which may place them before the others.
    caught_up = sorted(sent_ids(*heavy)) == sorted(written_ids([*events, *large]))
    replays_light = _replayed(light) == [events[-1].event_id]
    return caught_up and replays_light and events_decoded(trace) == 0, events_decoded(trace)


@rule("W10", "events_replayed", ThreadStreams, earlier=naive.ReplaysEverything)
def short_replays(bench: Bench, streams: Streams) -> RuleResult:
    """A resume replays at most 128 events. Beyond that it sends a snapshot."""
    store = bench.store(events := list(plain_thread("thread", 300)))
    near, *far = (
        first_items(bench, store, streams, afterSequence=high_water(store.db, "thread") - missed)
        for missed in (128, 129, 300)
    )
    replays = _replayed(near) == [event.event_id for event in events[-128:]] and len(near) == 128
    snapshots = all(len(items) == 1 and sent_ids(*items) == written_ids(events) for items in far)
    return replays and snapshots, max(len(_replayed(items)) for items in (near, *far))
