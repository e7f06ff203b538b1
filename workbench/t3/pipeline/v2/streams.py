"""v2's subscriptions: to a thread, to the sidebar and to the archive."""

from collections.abc import Callable, Container, Hashable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Generic, NamedTuple, NotRequired, TypedDict, TypeVar

from workbench.t3.pipeline.clock import Cancel, Timer
from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.transport.service import SYNCHRONIZED, Stream, limited_stream
from workbench.t3.pipeline.transport.shapes import Trimmed, decoder, record_decoder
from workbench.t3.pipeline.v1 import tables
from workbench.t3.pipeline.v1.snapshots import project_object
from workbench.t3.pipeline.v2 import sequences
from workbench.t3.pipeline.v2.events import ITEM, envelope_of
from workbench.t3.pipeline.v2.shell import ACTIVE, ARCHIVED, shell_row, shell_rows
from workbench.t3.pipeline.v2.tables import IS_APPLICATION, SCHEMA_VERSION
from workbench.t3.pipeline.v2.wire import WireV2, opening, size, whole
from workbench.t3.pipeline.v2.writer import GET_THREAD, Store

# Holding values back for a moment, so that only the last for each key is passed on.

T = TypeVar("T")


class Batcher(Generic[T]):
    def __init__(
        self, timer: Timer, seconds: float, most: int, deliver: Callable[[list[T]], object]
    ) -> None:
        self._timer, self._seconds, self._most, self._deliver = timer, seconds, most, deliver
        self._held: dict[Hashable, T] = {}
        self._added = 0
        self._cancel: Cancel | None = None

    def add(self, key: Hashable, value: T) -> None:
        self._held.pop(key, None)  # survivors keep the order of their own arrival
        self._held[key] = value
        self._added += 1
        if self._added >= self._most:
            self.flush()
        elif self._cancel is None:
            self._cancel = self._timer(self._seconds, self.flush)

    def flush(self) -> None:
        if held := self.discard():
            self._deliver(held)

    def discard(self) -> list[T]:
        if self._cancel:
            self._cancel()
        held = list(self._held.values())
        self._held, self._added, self._cancel = {}, 0, None
        return held


# Repository identities, looked up in the background so that no snapshot waits for Git.


class Enrichment:
    def __init__(self, timer: Timer, look_up: Callable[[str], Json | None] | None = None) -> None:
        """Without a way to `look_up` a workspace root, nothing ever resolves."""
        self.identities: dict[str, Json | None] = {}
        self.subscribers: list[Callable[[str], None]] = []
        self._timer, self._look_up = timer, look_up
        self._asked: set[str] = set()

    def cached(self, projects: Iterable[Json]) -> list[Json]:
        enriched = []
        for project in projects:
            root = project["workspaceRoot"]
            enriched.append(project | {"repositoryIdentity": self.identities.get(root)})
            if self._look_up and root not in self._asked:
                self._asked.add(root)
                self._timer(0, partial(self._find, root))
        return enriched

    def _find(self, root: str) -> None:
        self.resolve(root, self._look_up(root) if self._look_up else None)

    def resolve(self, root: str, identity: Json | None) -> None:
        if root not in self.identities or self.identities[root] != identity:
            self.identities[root] = identity
            for subscriber in tuple(self.subscribers):
                subscriber(root)


# The sidebar and the archive: a snapshot each, and then one delta for each row that changed.

_ONE_ACTIVE = f"{ACTIVE} AND thread_id = :thread_id"
_LONGEST_GAP, _MOST_RESUMED_BYTES = 1000, 8 * 2**20
_PROJECTS = Statement(
    f"SELECT * FROM {tables.projects.name} WHERE deleted_at IS NULL ORDER BY created_at, project_id"
)
_decode = record_decoder({"afterSequence": int | None, "requestCompletionMarker": bool | None})


class _Change(NamedTuple):
    sequence: int
    kind: str
    id: str


def projects(db: Database) -> list[Json]:
    """Some of T3's v2 files lack the newest project columns."""
    cursor, blank = db.run(_PROJECTS), dict.fromkeys(tables.projects.c.keys())
    names = [column[0] for column in cursor.description]
    return [project_object(blank | dict(zip(names, row, strict=True))) for row in cursor]


def shell_snapshot(db: Database, where: str = ACTIVE) -> Json:
    with db.transaction():
        return {
            **_header(db),
            "projects": projects(db),
            "threads": shell_rows(db, where),
            **({"archivedThreads": []} if where == ACTIVE else {}),
        }


def _header(db: Database) -> Json:
    return {
        "schemaVersion": SCHEMA_VERSION,
        "snapshotSequence": sequences.application_high_water(db),
    }


@dataclass
class ShellStreams:
    store: Store
    enrichment: Enrichment
    timer: Timer

    def snapshot(self, where: str = ACTIVE) -> Json:
        snapshot = shell_snapshot(self.store.db, where)
        return snapshot | {"projects": self.enrichment.cached(snapshot["projects"])}

    def subscribe(self, payload: object) -> Stream:
        wanted, stream = _decode(payload or {}), limited_stream()
        missed, known = self.missed(wanted["afterSequence"]), self.enrichment.identities
        if missed is None:
            stream.start_with({"kind": "snapshot", "snapshot": self.snapshot()})
        stream.start_with(*self._identities(known), *missed or ())
        if wanted["requestCompletionMarker"]:
            stream.start_with(SYNCHRONIZED)
        self._follow(stream, self._delta)
        roots = Batcher[str](
            self.timer, 0.025, 64, lambda each: _push(stream, self._identities(each))
        )
        self.enrichment.subscribers.append(hear := lambda root: roots.add(root, root))
        stream.on_close += [partial(self.enrichment.subscribers.remove, hear), roots.discard]
        return stream

    def subscribe_to_archive(self, _: object) -> Stream:
        stream = limited_stream()
        stream.start_with({"kind": "snapshot", "snapshot": (snapshot := self.snapshot(ARCHIVED))})
        listed = {thread["id"] for thread in snapshot["threads"]}

        def delta(change: _Change) -> Json | None:
            row = shell_row(self.store.db, change.id) if change.kind == "thread" else None
            if row and row["archivedAt"]:
                listed.add(change.id)
                return {"kind": "thread.updated", "sequence": change.sequence, "thread": row}
            if change.id not in listed:
                return None
            listed.remove(change.id)
            return {"kind": "thread.removed", "sequence": change.sequence, "threadId": change.id}

        self._follow(stream, delta)
        return stream

    def missed(self, after: int | None) -> list[Json] | None:
        """The deltas since a sequence, or None if a snapshot must be sent instead."""
        db = self.store.db
        if after is None or not 0 <= sequences.application_high_water(db) - after <= _LONGEST_GAP:
            return None
        if sequences.weigh(db, None, after, _LONGEST_GAP)[1] > _MOST_RESUMED_BYTES:
            return None
        latest = {
            (row["aggregate_kind"], row["stream_id"]): row["sequence"]
            for row in sequences.read_rows(db, after, kinds=IS_APPLICATION)
        }
        return list(map(self._delta, sorted(_Change(at, *key) for key, at in latest.items())))

    def _follow(self, stream: Stream, delta: Callable[[_Change], Json | None]) -> None:
        changes = Batcher[_Change](
            self.timer, 0.05, 512, lambda each: _push(stream, map(delta, each))
        )

        def hear(event: Event) -> None:
            if event.is_v2 or event.aggregate_kind == "project":
                key = event.aggregate_kind, event.aggregate_id
                changes.add(key, _Change(event.sequence, *key))

        self.store.subscribers.append(hear)
        stream.on_close += [partial(self.store.subscribers.remove, hear), changes.discard]

    def _delta(self, change: _Change) -> Json:
        db, kind = self.store.db, change.kind
        delta: Json = {"sequence": change.sequence}
        if kind == "project":
            rows = self.enrichment.cached(each for each in projects(db) if each["id"] == change.id)
        else:
            rows, delta["location"] = shell_rows(db, _ONE_ACTIVE, thread_id=change.id), "active"
        if rows:
            return {"kind": f"{kind}.updated", **delta, kind: rows[0]}
        return {"kind": f"{kind}.removed", **delta, f"{kind}Id": change.id}

    def _identities(self, roots: Container[str]) -> list[Json]:
        """A frame that carries nothing but identities, if any have resolved."""
        enriched = self.enrichment.cached(projects(self.store.db))
        if not (resolved := [each for each in enriched if each["workspaceRoot"] in roots]):
            return []
        lists = {"projects": resolved, "threads": [], "archivedThreads": []}
        names = {"resolvedRepositoryIdentityRoots": [each["workspaceRoot"] for each in resolved]}
        return [{"kind": "snapshot", "snapshot": _header(self.store.db) | lists, **names}]


def _push(stream: Stream, items: Iterable[Json | None]) -> None:
    for item in filter(None, items):
        stream.push(item)


# A thread's subscription: a replay if that is cheap, else a snapshot; and then live events.

_MOST_REPLAYED_EVENTS, MOST_REPLAYED_BYTES = 128, 2**20
_COALESCED = ("command_execution", "file_change", "file_search", "web_search", "dynamic_tool")


class Subscription(TypedDict):
    threadId: Trimmed
    afterSequence: NotRequired[int]
    requestCompletionMarker: NotRequired[bool]
    acceptBoundedSnapshot: NotRequired[bool]


@dataclass
class Replays:
    """What a returning client has missed. This only reads, so it works on someone's own file."""

    db: Database
    wire: WireV2

    def replay(self, thread_id: str, after: int) -> list[Json] | None:
        """None if a snapshot must be sent instead."""
        db = self.db
        latest = sequences.high_water(db, thread_id)
        if after > latest or not latest:
            return None
        # Stored bytes are weighed first, because a tiny frame can take megabytes to make.
        count, stored_bytes, creates = sequences.weigh(
            db, thread_id, after, _MOST_REPLAYED_EVENTS + 1
        )
        if count > _MOST_REPLAYED_EVENTS or stored_bytes > MOST_REPLAYED_BYTES:
            return None
        if creates and db.value(GET_THREAD, {"thread_id": thread_id}):
            return None
        items = self.items_after(thread_id, after)
        return items if sum(map(size, items)) <= MOST_REPLAYED_BYTES else None

    def items_after(self, thread_id: str, after: int) -> list[Json]:
        events = sequences.read_thread(self.db, thread_id, after)
        return [event_item(event, self.wire) for event in events]


class ThreadStreams(Replays):
    def __init__(self, store: Store, wire: WireV2, timer: Timer) -> None:
        super().__init__(store.db, wire)
        self.store, self.timer = store, timer

    def subscribe(self, payload: object) -> Stream:
        """Nothing is written while this runs, so no event falls between the past and the live."""
        wanted: Subscription = decoder(Subscription)(payload)
        thread_id, after = wanted["threadId"], wanted.get("afterSequence")
        stream = limited_stream()
        missed = None if after is None else self.replay(thread_id, after)
        stream.start_with(*([self.snapshot(wanted)] if missed is None else missed))
        if wanted.get("requestCompletionMarker"):
            stream.start_with(SYNCHRONIZED)
        self._follow(thread_id, stream)
        return stream

    def snapshot(self, wanted: Subscription) -> Json:
        read = opening if wanted.get("acceptBoundedSnapshot") else whole
        return {"kind": "snapshot", **read(self.store.db, wanted["threadId"], self.wire)}

    def _follow(self, thread_id: str, stream: Stream) -> None:
        def send(events: list[Event]) -> None:
            for event in events:
                stream.push(event_item(event, self.wire))

        progress = Batcher(self.timer, 0.05, 512, send)

        def hear(event: Event) -> None:
            if not event.is_v2 or event.aggregate_id != thread_id:
                return
            item = event.payload
            if event.type == ITEM and item["status"] == "running" and item["type"] in _COALESCED:
                progress.add((item.get("runId"), item["id"]), event)
            else:
                send([*progress.discard(), event])

        self.store.subscribers.append(hear)
        stream.on_close += [partial(self.store.subscribers.remove, hear), progress.discard]


def event_item(event: Event, wire: WireV2) -> Json:
    envelope = envelope_of(event)
    if event.type == ITEM:
        envelope["payload"] = wire.item(event.payload)
    return {"kind": "event", "sequence": event.sequence, "event": envelope}
