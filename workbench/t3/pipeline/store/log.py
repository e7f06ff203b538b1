"""The append-only event log."""

import json
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain
from operator import length_hint
from typing import Any

from sqlalchemy import (
    Column,
    Integer,
    MetaData,
    Select,
    Table,
    Text,
    bindparam,
    column,
    func,
    insert,
    literal_column,
    select,
    table,
)
from sqlalchemy import text as text_clause

from workbench.t3.pipeline.store.database import (
    Database,
    Row,
    Statement,
    index,
    integers,
    matching,
    nullables,
    serial_column,
    texts,
)
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import stringify

PAGE_ROWS = 500
PAGE_BYTES = 8 * 2**20

events = Table(
    "orchestration_events",
    MetaData(),
    serial_column("sequence"),
    Column("event_id", Text, nullable=False, unique=True),
    *texts("aggregate_kind", "stream_id"),
    *integers("stream_version"),
    *texts("event_type", "occurred_at"),
    *nullables("command_id", "causation_event_id", "correlation_id"),
    *texts("actor_kind", "payload_json", "metadata_json"),
    sqlite_autoincrement=True,
)

_STREAM = ("aggregate_kind", "stream_id")
INDEXES = (
    index(events, "idx_orch_events_stream_version", *_STREAM, "stream_version", unique=True),
    index(events, "idx_orch_events_stream_sequence", *_STREAM, "sequence"),
    index(events, "idx_orch_events_command_id", "command_id"),
    index(events, "idx_orch_events_correlation_id", "correlation_id"),
)

_ZERO, _ONE = literal_column("0", Integer), literal_column("1", Integer)
_NEXT_VERSION = select(func.coalesce(func.max(events.c.stream_version) + _ONE, _ZERO)).where(
    matching(events, *_STREAM)
)
# Under v2's partial indexes SQLite plans that again for every value bound, but not behind a `+`.
_NEXT_VERSION_PLANNED_ONCE = select(*_NEXT_VERSION.selected_columns).where(
    *(events.c[name] == text_clause(f"+:{name}") for name in _STREAM)
)
GENERATION = "application_event_version"  # a column that v2 adds
_generation = column(GENERATION, Integer)


def _insert(version: Select[Any], *extra: str) -> Statement:
    names = [*events.c.keys(), *extra]
    values: Row = {name: bindparam(name) for name in names}
    values["stream_version"] = version.scalar_subquery()
    return Statement(insert(table(events.name, *map(column, names))).values(values))


_APPEND, _APPEND_IN_BULK = (
    {1: _insert(version), 2: _insert(version, GENERATION)}
    for version in (_NEXT_VERSION, _NEXT_VERSION_PLANNED_ONCE)
)
_HEAD = Statement(select(func.coalesce(func.max(events.c.sequence), _ZERO)))
_PROVIDER_METADATA = frozenset({"providerTurnId", "providerItemId", "adapterKey"})


def paged(query: Select[Any]) -> Statement:
    """Narrow a query on the log to the page after a sequence."""
    after = events.c.sequence > bindparam("after")
    return Statement(query.where(after).order_by(events.c.sequence).limit(PAGE_ROWS))


_PAGE = paged(select(events))
IS_V1 = (_generation == _ONE) | (events.c.aggregate_kind != literal_column("'thread'"))
_V1_PAGE = paged(select(events).where(IS_V1))
_V1_HEAD = Statement(
    select(events.c.sequence).where(IS_V1).order_by(events.c.sequence.desc()).limit(1)
)
_SHARED_PAGE = paged(select(events, _generation))


def is_shared(db: Database) -> bool:
    """Whether the log can hold both generations."""
    return GENERATION in db.columns_of(events.name)


def append(db: Database, event: Event, stored: tuple[str, str] | None = None) -> int:
    """Store the event in one statement, under its own sequence if it has one.

    `stored` is its payload and metadata as another log holds them, which saves encoding them.
    """
    return db.run(_APPEND[event.generation], _to_row(event, stored)).lastrowid or 0


def append_all(db: Database, batch: Iterable[Event]) -> None:
    """For building a log, where T3's own statement is not what is being measured."""
    for event in batch:
        db.run(_APPEND_IN_BULK[event.generation], _to_row(event))


def _to_row(event: Event, stored: tuple[str, str] | None = None) -> Row:
    payload, metadata = stored or (stringify(event.payload), stringify(event.metadata))
    return {
        "sequence": event.sequence or None,
        "event_id": event.event_id,
        "aggregate_kind": event.aggregate_kind,
        "stream_id": event.aggregate_id,
        "event_type": event.type,
        "occurred_at": event.occurred_at,
        "command_id": event.command_id,
        "causation_event_id": event.causation_event_id,
        "correlation_id": event.correlation_id,
        "actor_kind": _actor(event),
        "payload_json": payload,
        "metadata_json": metadata,
        GENERATION: event.generation,
    }


def head(db: Database) -> int:
    return int(db.value(_HEAD))


def v1_head(db: Database) -> int:
    return int(db.value(_V1_HEAD) or 0) if is_shared(db) else head(db)


def read(db: Database, after: int = 0) -> Iterator[Event]:
    """What v1 reads, which leaves out v2's events."""
    return map(parsed, read_rows(db, _V1_PAGE if is_shared(db) else _PAGE, after))


def read_both(db: Database, after: int = 0) -> Iterator[Event]:
    return map(parsed, read_rows(db, _SHARED_PAGE if is_shared(db) else _PAGE, after))


def parsed(row: Row) -> Event:
    return from_row(row, json.loads(row["payload_json"]), json.loads(row["metadata_json"]))


def read_rows(db: Database, page: Statement, after: int = 0, **values: object) -> Iterator[Row]:
    return chain.from_iterable(read_pages(db, page, after, **values))


def read_pages(db: Database, page: Statement, after: int, **values: object) -> Iterator[list[Row]]:
    """Hold one page at a time, bounded by rows and by size. No cursor stays open in between."""
    while rows := _read_page(db, page, values | {"after": after}):
        after = rows[-1]["sequence"]
        yield rows
        rows.clear()


def from_row(row: Row, payload: Any, metadata: Any) -> Event:
    return Event(
        sequence=row["sequence"],
        event_id=row["event_id"],
        aggregate_kind=row["aggregate_kind"],
        aggregate_id=row["stream_id"],
        occurred_at=row["occurred_at"],
        command_id=row["command_id"],
        causation_event_id=row["causation_event_id"],
        correlation_id=row["correlation_id"],
        metadata=metadata,
        type=row["event_type"],
        payload=payload,
        generation=row.get(GENERATION, 1),
    )


def _read_page(db: Database, page: Statement, values: Row) -> list[Row]:
    rows, size = [], 0
    with closing(db.run(page, values)) as result:
        names = [description[0] for description in result.description]
        for cells in result:
            rows.append(dict(zip(names, cells, strict=True)))
            size += length_hint(rows[-1]["payload_json"])  # a fork's may be null
            if size >= PAGE_BYTES:
                break
    return rows


def _actor(event: Event) -> str:
    if event.is_v2:
        return "provider" if "rawEventId" in event.metadata else "server"
    origin, colon, _ = (event.command_id or "").partition(":")
    if colon and origin in ("provider", "server"):
        return origin
    if not _PROVIDER_METADATA.isdisjoint(event.metadata):
        return "provider"
    return "server" if event.command_id is None else "client"
