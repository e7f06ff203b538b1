"""What a client holds of one thread, and how snapshots, events and pages change it."""

from dataclasses import dataclass, field

from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v1.model.state import find, upserted
from workbench.t3.pipeline.v2.events import CARRIES, DETACHED, ITEM
from workbench.t3.pipeline.v2.read.timeline import (
    INTERRUPT_REQUEST,
    Visibility,
    identity,
    renumbered,
    row,
)
from workbench.t3.pipeline.v2.store.entities import ATTEMPTS, LISTS, RUNS, THREADS

_LIST_OF = {entity: name for name, entity in LISTS.items()}
_READ_RECEIPTS = ("thread.visited", "thread.marked-unread")


@dataclass
class ThreadState:
    projection: Json = field(repr=False)
    sequence: int
    cursor: str | None = None  # of the next older page
    watermark: int | None = None  # the highest ordinal that the server had

    @classmethod
    def from_snapshot(cls, snapshot: Json) -> "ThreadState":
        paging = snapshot.get("historyCursor"), snapshot.get("latestLocalTurnOrdinal")
        return cls(dict(snapshot["projection"]), snapshot["snapshotSequence"], *paging)

    @property
    def rows(self) -> list[Json]:
        rows: list[Json] = self.projection["visibleTurnItems"]
        return rows

    def apply(self, sequence: int, event: Json) -> None:
        if sequence <= self.sequence:
            return
        self.sequence, projection = sequence, self.projection
        entity, payload = CARRIES.get(event["type"]), event["payload"]
        if event["type"] == ITEM:
            self._apply_item(payload)
        elif event["type"] == DETACHED:
            sessions, gone = projection["providerSessions"], payload["providerSessionId"]
            projection["providerSessions"] = [each for each in sessions if each["id"] != gone]
        elif entity is THREADS:
            projection["thread"] = payload
        elif entity:
            projection[_LIST_OF[entity]] = upserted(projection[_LIST_OF[entity]], payload)
        if entity in (RUNS, ATTEMPTS) or (
            event["type"] == ITEM and payload["type"] == INTERRUPT_REQUEST
        ):
            self._recheck()
        if event["type"] not in _READ_RECEIPTS:
            projection["updatedAt"] = event["occurredAt"]

    def merge(self, page: Json) -> None:
        """Older rows go in front. What the client holds is newer than the page, and stays."""
        shown, visibility = set(map(identity, self.rows)), Visibility(self.projection)
        held = {item["id"]: item for item in self.projection["turnItems"]}
        older, added = [], []
        for each in (each for each in page["items"] if identity(each) not in shown):
            item = held.get(each["sourceItemId"]) if each["visibility"] == "local" else None
            if item is None and visibility.shows(each["item"]):
                older.append(each)
                added += [each["item"]] if each["visibility"] == "local" else []
            elif item and item["type"] == INTERRUPT_REQUEST and visibility.shows(item):
                older.append(each | {"item": item})
        self.projection["turnItems"] = [*added, *self.projection["turnItems"]]
        self.projection["visibleTurnItems"] = renumbered([*older, *self.rows])
        self.cursor = page["nextCursor"]

    def _apply_item(self, item: Json) -> None:
        local = [each["item"] for each in self.rows if each["visibility"] == "local"]
        is_shown = find(local, item["id"]) is not None
        if self.cursor and not is_shown and self._is_behind_the_window(item, local):
            if find(self.projection["turnItems"], item["id"]):
                self.projection["turnItems"] = upserted(self.projection["turnItems"], item)
            return
        self.watermark = max(self.watermark or 0, item["ordinal"])
        self.projection["turnItems"] = upserted(self.projection["turnItems"], item)
        local = [each for each in local if each["id"] != item["id"]]
        self._show([*local, item] if Visibility(self.projection).shows(item) else local)

    def _is_behind_the_window(self, item: Json, local: list[Json]) -> bool:
        """Shown now, it would sit next to rows that it does not follow. A page will bring it."""
        below_oldest = bool(local) and item["ordinal"] < local[0]["ordinal"]
        return below_oldest or (self.watermark is not None and item["ordinal"] <= self.watermark)

    def _recheck(self) -> None:
        visibility = Visibility(self.projection)
        shown = {each["sourceItemId"] for each in self.rows if each["visibility"] == "local"}
        items = self.projection["turnItems"]
        oldest = min((item["ordinal"] for item in items if item["id"] in shown), default=None)
        in_window = [
            item
            for item in items
            if not self.cursor or (oldest is not None and item["ordinal"] >= oldest)
        ]
        self._show(list(filter(visibility.shows, in_window)))

    def _show(self, local: list[Json]) -> None:
        inherited = [each for each in self.rows if each["visibility"] != "local"]
        ordered = sorted(local, key=lambda item: (item["ordinal"], item["id"]))
        rows = [*inherited, *(row(item, "local") for item in ordered)]
        self.projection["visibleTurnItems"] = renumbered(rows)
