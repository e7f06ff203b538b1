"""The visible timeline: what a fork inherits, its marker, and then its own items."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from workbench.t3.pipeline.transport.jsontext import Json

INTERRUPT_REQUEST, INTERRUPT_RESULT = "run_interrupt_request", "run_interrupt_result"
MARKER_PREFIX = "turn-item:fork:"


@dataclass
class Generation:
    """A thread, or one of its ancestors, with the items that it gives to the timeline."""

    thread: Json
    items: list[Json]
    has_fork_run: bool = True  # if not, nothing is inherited from it or from before it
    stored_markers: list[Json] = field(default_factory=list)


class Visibility:
    """Which of a projection's own items are hidden."""

    def __init__(self, projection: Json) -> None:
        self._runs = {run["id"]: run["status"] for run in projection["runs"]}
        asked = {i.get("runId") for i in projection["turnItems"] if i["type"] == INTERRUPT_REQUEST}
        self._superseded = {
            (attempt["runId"], attempt["rootNodeId"])
            for attempt in projection["attempts"]
            if attempt["status"] == "superseded" and attempt["runId"] not in asked
        }

    def shows(self, item: Json) -> bool:
        status = self._runs.get(item.get("runId"))
        queued = item["type"] == "user_message" and item.get("inputIntent") == "queued_turn"
        dropped = status == "rolled_back" or (queued and status == "cancelled")
        return not dropped and self.passes_on(item)

    def passes_on(self, item: Json) -> bool:
        """A fork keeps what its source has since rolled back."""
        place = item.get("runId"), item.get("nodeId")
        return item["type"] != INTERRUPT_RESULT or place not in self._superseded


def fork_source(thread: Json) -> Json | None:
    source: Json | None = thread.get("forkedFrom")
    return source if source and source["type"] == "run" and "threadId" in source else None


def ancestors(thread: Json, load: Callable[[str], Json]) -> Iterator[tuple[Json, str | None]]:
    """Each ancestor, nearest first, with the run that was forked. A cycle ends the line."""
    seen = {thread["id"]}
    while (source := fork_source(thread)) and source["threadId"] not in seen:
        seen.add(source["threadId"])
        thread = load(source["threadId"])
        yield thread, source.get("runId")


def visible_rows(line: Sequence[Generation]) -> list[Json]:
    """`line` starts with the thread itself."""
    rows: list[Json] = []
    for source, fork in pairwise(reversed(line)):
        rows += [row(item, "inherited") for item in (*source.stored_markers, *source.items)]
        rows = [each | {"visibility": "inherited"} for each in rows] if source.has_fork_run else []
        rows.append(
            row(_marker(fork.thread), "synthetic") | {"sourceThreadId": source.thread["id"]}
        )
    return renumbered([*rows, *(row(item, "local") for item in line[0].items)])


def row(item: Json, visibility: str) -> Json:
    source = {"sourceThreadId": item["threadId"], "sourceItemId": item["id"]}
    return {"position": 0, "visibility": visibility, **source, "item": item}


def renumbered(rows: Iterable[Json]) -> list[Json]:
    return [each | {"position": position} for position, each in enumerate(rows)]


def identity(each: Json) -> tuple[str, str]:
    return each["sourceThreadId"], each["sourceItemId"]


def _marker(fork: Json) -> Json:
    return {
        "id": MARKER_PREFIX + fork["id"],
        "threadId": fork["id"],
        **dict.fromkeys(("runId", "nodeId", "providerTurnId", "nativeItemRef", "parentItemId")),
        "ordinal": 0,
        "status": "completed",
        "title": "Forked from conversation",
        "startedAt": None,
        "completedAt": fork["createdAt"],
        "updatedAt": fork["createdAt"],
        "type": "fork",
        "source": fork["forkedFrom"],
        "targetThreadId": fork["id"],
    }
