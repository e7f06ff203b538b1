"""A digest of each thread: of its snapshot, or else of the rows that a snapshot is made from."""

import json
import sqlite3
from collections import Counter
from contextlib import suppress
from functools import cached_property

from workbench.shrinking.connections import error_name, is_unsupported
from workbench.shrinking.contents import Digest, digest, digest_query, rowid_column
from workbench.t3.pipeline.refusals import Refusal
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.payload_sql import field
from workbench.t3.pipeline.v1.payloads import Activity
from workbench.t3.pipeline.v1.wire.snapshots import thread_snapshot
from workbench.t3.pipeline.v1.wire.superseded import drop_superseded
from workbench.t3.pipeline.v1.wire.variants import Raw
from workbench.t3.pipeline.v2.read.projection import thread_projection
from workbench.t3.pipeline.v2.store import entities as e
from workbench.t3.pipeline.v2.store.schema import bindings
from workbench.t3.shrinking.hidden import hidden_activities
from workbench.t3.shrinking.layout import ACTIVITIES, V1_TABLES, V2_THREADS, Layout
from workbench.text import quoted

LARGEST_SNAPSHOT_BYTES = 16 * 2**20  # as stored. A snapshot is built in memory

_OWN = "thread_id = ?1"
_V2_ROWS = dict.fromkeys((entity.name for entity in e.ENTITIES), _OWN) | {
    e.SESSIONS.name: f"""provider_session_id IN (
        SELECT provider_session_id FROM {bindings.name} WHERE {_OWN})""",
    e.PROVIDER_THREADS.name: f"""{_OWN}
        OR owner_node_id IN (SELECT node_id FROM {e.NODES.name} WHERE {_OWN})
        OR provider_thread_id IN (
            SELECT provider_thread_id FROM {e.SUBAGENTS.name} WHERE {_OWN})""",
    e.TRANSFERS.name: "source_thread_id = ?1 OR target_thread_id = ?1",
}


class _Unslimmed(Raw):
    """The activities that a client is sent, with the whole of their payloads."""

    def snapshot_activities(self, activities: list[Activity]) -> list[Activity]:
        return drop_superseded(activities)


class Snapshots:
    def __init__(self, layout: Layout, model: Database) -> None:
        self._layout, self._model = layout, model
        self._v2_digests: dict[str, list[Digest]] = {}
        sources = f"SELECT thread_id, {field('forkedFrom.threadId')} FROM {V2_THREADS}"
        has_v2 = layout.has(V2_THREADS, "thread_id payload_json")
        self._forked_from: dict[str, str | None] = dict(
            layout.db.execute(sources) if has_v2 else ()
        )

    def fits_in_memory(self, thread_id: str) -> bool:
        line = self._line(thread_id) or [thread_id]
        return sum(self._stored_bytes[each] for each in line) <= LARGEST_SNAPSHOT_BYTES

    def of_snapshot(self, thread_id: str) -> Digest | None:
        """None if it has none: an archived v1 thread, a broken row, or a schema that we lack."""
        try:
            with suppress(
                Refusal, ValueError, LookupError, TypeError, AttributeError, RecursionError
            ):
                if thread_id not in self._forked_from:
                    return digest(
                        [json.dumps(thread_snapshot(self._model, thread_id, _Unslimmed()))]
                    )
                snapshot = json.dumps(thread_projection(self._model, thread_id))
                return digest([snapshot, *self._v1_rows(thread_id)])  # which an import may yet read
        except sqlite3.Error as error:
            if error_name(error) and not is_unsupported(error):
                raise
        return None

    def of_rows(self, thread_id: str) -> Digest:
        inherited = map(self._v2_rows, self._line(thread_id))
        return digest(repr(each) for each in (self._v1_rows(thread_id), *inherited))

    def _line(self, thread_id: str | None) -> list[str]:
        """A v2 thread, and those that it was forked from."""
        line: list[str] = []
        while thread_id is not None and thread_id in self._forked_from and thread_id not in line:
            line.append(thread_id)
            thread_id = self._forked_from[thread_id]
        return line

    def _v1_rows(self, thread_id: str) -> list[Digest]:
        db, hidden = self._layout.db, set(hidden_activities(self._layout, thread_id))
        db.create_function("is_hidden", 1, hidden.__contains__)
        shown = {ACTIVITIES: f"{_OWN} AND NOT is_hidden(activity_id)"} if hidden else {}
        return [self._rows(table, shown.get(table, _OWN), thread_id) for table in V1_TABLES]

    def _v2_rows(self, thread_id: str) -> list[Digest]:
        if thread_id not in self._v2_digests:
            self._v2_digests[thread_id] = [
                self._rows(*each, thread_id) for each in _V2_ROWS.items()
            ]
        return self._v2_digests[thread_id]

    def _rows(self, table: str, where: str, thread_id: str) -> Digest:
        if table not in self._layout.columns:
            return digest([])
        if rowid_column(self._layout.db, table):  # only rowids are sorted, and not whole rows
            where = f"rowid IN (SELECT rowid FROM {table} WHERE {where}) ORDER BY rowid"
        return digest_query(self._layout.db, f"SELECT * FROM {table} WHERE {where}", thread_id)

    @cached_property
    def _stored_bytes(self) -> Counter[str]:
        sizes = Counter[str]()
        for table in filter(self._layout.has, (*V1_TABLES, *_V2_ROWS)):
            columns = map(quoted, self._layout.columns[table])
            size = " + ".join(f"total(length(CAST({each} AS BLOB)))" for each in columns)
            query = f"SELECT thread_id, {size} FROM {table} GROUP BY thread_id"
            sizes.update(dict(self._layout.db.execute(query)))
        return sizes
