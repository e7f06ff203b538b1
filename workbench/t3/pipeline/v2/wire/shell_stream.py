"""The sidebar and the archive: a snapshot each, and then one delta for each row that changed."""

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from workbench.t3.pipeline.clock import Timer
from workbench.t3.pipeline.store.database import Database, Statement
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.transport.service import SYNCHRONIZED, Stream, limited_stream
from workbench.t3.pipeline.transport.shapes import record_decoder
from workbench.t3.pipeline.v1 import tables
from workbench.t3.pipeline.v1.wire import objects
from workbench.t3.pipeline.v2.read.shell import ACTIVE, ARCHIVED, shell_row, shell_rows
from workbench.t3.pipeline.v2.store import sequences
from workbench.t3.pipeline.v2.store.indexes import IS_APPLICATION
from workbench.t3.pipeline.v2.store.schema import SCHEMA_VERSION
from workbench.t3.pipeline.v2.store.writer import Store
from workbench.t3.pipeline.v2.wire.batching import Batcher
from workbench.t3.pipeline.v2.wire.enrichment import Enrichment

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
    return [objects.project(blank | dict(zip(names, row, strict=True))) for row in cursor]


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
