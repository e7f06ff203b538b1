"""What a client is sent of the thread named `thread`, and what the workload says it should be."""

from collections.abc import Iterable, Iterator

from workbench.t3.measuring.bench import Bench
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v2.events import ITEM
from workbench.t3.pipeline.v2.store.writer import Store
from workbench.t3.pipeline.v2.wire.thread_stream import ThreadStreams
from workbench.t3.pipeline.v2.wire.variants import BOUNDED, WireV2, history_page, opening

Streams = type[ThreadStreams]


def written_ids(events: Iterable[Event]) -> list[str]:
    """From the workload and not from the store, so that no reader is compared with itself."""
    return [event.payload["id"] for event in events if event.type == ITEM]


def rows_of(*bodies: Json) -> list[Json]:
    """Of snapshots and pages, which come newest first. The rows are oldest first."""
    return [
        row
        for body in reversed(bodies)
        for row in body.get("items") or body.get("projection", {}).get("visibleTurnItems", ())
    ]


def sent_ids(*bodies: Json) -> list[str]:
    return [row["item"]["id"] for row in rows_of(*bodies)]


def every_response(store: Store, wire: WireV2) -> Iterator[Json]:
    yield (body := opening(store.db, "thread", wire))
    followed = {None}  # paging that stalls must fail its rule, and not hang
    while (cursor := body.get("historyCursor") or body.get("nextCursor")) not in followed:
        followed.add(cursor)
        yield (body := history_page(store.db, "thread", str(cursor), wire))


def first_items(bench: Bench, store: Store, streams: Streams, **wanted: object) -> list[Json]:
    subscribe = streams(store, BOUNDED, bench.clock.timer).subscribe
    return subscribe({"threadId": "thread", **wanted}).take()
