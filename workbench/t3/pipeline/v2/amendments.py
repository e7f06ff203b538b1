"""Event types that later builds of T3 and its forks add, and how each changes one stored record.

No release fixes their payloads, so one of another shape is treated as an unknown type would be.
"""

from collections.abc import Callable
from dataclasses import dataclass

from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.transport.shapes import Decoder, ShapeError, record_decoder
from workbench.t3.pipeline.v2.store.entities import RUNS, THREADS
from workbench.t3.pipeline.v2.store.entity import Entity

_CANCELLED = "restartCancelledBackgroundWork"


@dataclass(frozen=True)
class Amendment:
    entity: Entity
    decode: Decoder
    apply: Callable[[Json, Json], Json]  # to the stored record, given the decoded payload
    names_record_in: str | None = None  # a field of the payload; otherwise it is the thread


def _link_key(link: object) -> list[str]:
    fields = link if isinstance(link, dict) else {}
    return [str(fields.get(name)).lower() for name in ("host", "repository", "number")]


def _replace_link(thread: Json, link: Json) -> Json:
    if not isinstance(links := thread.get("pullRequests"), list):
        return thread
    updated = [link if _link_key(each) == _link_key(link) else each for each in links]
    return thread | {"pullRequests": updated}


_WHOLE_THREAD = Amendment(THREADS, THREADS.decode, lambda _, thread: thread)
AMENDMENTS = {
    "thread.tags-updated": _WHOLE_THREAD,
    "thread.guest-share-updated": _WHOLE_THREAD,
    "thread.pull-request-link-updated": Amendment(
        THREADS, record_decoder({"host": str, "repository": str, "number": int}), _replace_link
    ),
    "run.background-work-cancelled": Amendment(
        RUNS,
        record_decoder({"runId": str, _CANCELLED: list}),
        lambda run, note: run | {_CANCELLED: note[_CANCELLED]},
        names_record_in="runId",
    ),
}


def amendment_of(event: Event) -> Amendment | None:
    try:
        if amendment := AMENDMENTS.get(event.type):
            amendment.decode(event.payload)
    except ShapeError:
        return None
    return amendment
