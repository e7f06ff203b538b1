"""Readings and answers from a trace or a database of T3's."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from pydantic_core import to_json
from sqlalchemy import LargeBinary, cast, func, select

from workbench.experiment.study import Answer, Reading
from workbench.probes.sql import record_sql
from workbench.probes.trace import Call, SqlTrace
from workbench.results.row import Params
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.v1 import tables
from workbench.t3.pipeline.v2.store.entities import LISTS
from workbench.t3.workloads.vocabulary import EVENT_TYPES

_STORED_BY_TYPE = (
    select(
        log.events.c.event_type, func.sum(func.length(cast(log.events.c.payload_json, LargeBinary)))
    )
    .where(log.events.c.aggregate_kind == "thread")
    .group_by(log.events.c.event_type)
)
_V1_COLLECTIONS = tables.messages, tables.activities, tables.plans, tables.approvals
_COLLECTIONS = "|".join(
    [*(table.name for table in _V1_COLLECTIONS), *(entity.name for entity in LISTS.values())]
)
_WHOLE_THREAD = re.compile(rf"SCAN ({_COLLECTIONS})\b|SEARCH ({_COLLECTIONS})\b.*\(thread_id=\?\)")


def traced(db: Database, work: Callable[[], object]) -> SqlTrace:
    with record_sql(db.driver) as trace:
        work()
    return trace


def stored_bytes_by_type(db: Database) -> dict[str, int]:
    """The payloads of the threads' events. A type that T3 does not define shows as `*`."""
    sizes: Counter[str] = Counter()
    for type, size in db.connection.execute(_STORED_BY_TYPE):
        sizes[type if type in EVENT_TYPES else "*"] += size
    return dict(sizes)


def is_scan(call: Call) -> bool:
    """Whether SQLite's plan reads all of a thread's messages, activities, plans or approvals."""
    statement = call.statement
    deletes = statement.fingerprint.upper().startswith("DELETE")
    return not deletes and any(_WHOLE_THREAD.match(step) for step in statement.plan)


def sql_readings(trace: SqlTrace, at: Params) -> Iterator[Reading]:
    scans = SqlTrace([call for call in trace.calls if is_scan(call)])
    for metric in ("statements", "rows_read", "bytes_read", "vm_steps"):
        yield Reading(metric, getattr(trace, metric), trace.causes(metric), at)
        if metric == "statements":
            yield Reading("scans", scans.statements, scans.causes(metric), at)


def table_answers(path: Path) -> Iterator[Answer]:
    with Database.open(path) as db:
        for table in tables.TABLES:
            columns = [column for column in table.c if column.name != "row_id"]
            order = columns[:2] if table is tables.turns else table.primary_key
            rows = db.connection.execute(select(*columns).order_by(*order))
            encoded = (to_json(tuple(row), bytes_mode="hex") for row in rows)
            yield Answer.of(table.name.removeprefix("projection_"), encoded)


def events_decoded(trace: SqlTrace) -> int:
    whole_rows = f"SELECT * FROM {log.events.name}"
    return sum(c.rows_read for c in trace.calls if c.statement.fingerprint.startswith(whole_rows))
