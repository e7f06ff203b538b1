"""What must be the same after any drop. It is noted from the original, and sought in the copy."""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.base.errors import NotInstalled, needs_the_full_package
from workbench.base.text import counted, quoted
from workbench.shrinking.connections import error_name, is_unsupported, reading
from workbench.shrinking.droppable import Checks
from workbench.shrinking.verifying import Digest, differing, digest, digest_query
from workbench.t3.files.known_schema import (
    ACTIVITIES,
    BINDINGS,
    ENTITIES,
    EVENTS,
    NODES,
    PROVIDER_THREADS,
    SESSIONS,
    SUBAGENTS,
    TRANSFERS,
    V1_THREADS,
)
from workbench.t3.pipeline.refusals import Refusal
from workbench.t3.pipeline.store.event import payload_field
from workbench.t3.shrinking.layout import (
    V1_THREAD_TABLES,
    V2_THREADS,
    Layout,
    find_references,
    mentioned_threads,
)
from workbench.t3.shrinking.superseded import hidden_activities

if TYPE_CHECKING:
    from workbench.t3.shrinking.snapshots import Snapshots

LARGEST_SNAPSHOT_BYTES = 16 * 2**20  # as stored. A snapshot is built in memory

_OWN = "thread_id = ?1"
_V2_ROWS = dict.fromkeys((entity.name for entity in ENTITIES), _OWN) | {
    SESSIONS.name: f"""provider_session_id IN (
        SELECT provider_session_id FROM {BINDINGS} WHERE {_OWN})""",
    PROVIDER_THREADS.name: f"""{_OWN}
        OR owner_node_id IN (SELECT node_id FROM {NODES.name} WHERE {_OWN})
        OR provider_thread_id IN (
            SELECT provider_thread_id FROM {SUBAGENTS.name} WHERE {_OWN})""",
    TRANSFERS.name: "source_thread_id = ?1 OR target_thread_id = ?1",
}


class ThreadDigests:
    """Of each thread's snapshot, or else of the rows that a snapshot is made from."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.snapshots: Snapshots | None = None
        self.not_installed: NotInstalled | None = None  # why there are none
        self._v2_digests: dict[str, list[Digest]] = {}
        sources = f"SELECT thread_id, {payload_field('forkedFrom.threadId')} FROM {V2_THREADS}"
        has_v2 = layout.has(V2_THREADS, "thread_id payload_json")
        self._forked_from: dict[str, str | None] = dict(
            layout.db.execute(sources) if has_v2 else ()
        )

    def fits_in_memory(self, thread_id: str) -> bool:
        line = self._line(thread_id) or [thread_id]
        return sum(self._stored_bytes[each] for each in line) <= LARGEST_SNAPSHOT_BYTES

    def of_snapshot(self, thread_id: str) -> Digest | None:
        """None if it has none: an archived v1 thread, a broken row, or a schema that we lack."""
        if self.snapshots is None:
            return None
        try:
            with suppress(
                Refusal, ValueError, LookupError, TypeError, AttributeError, RecursionError
            ):
                is_v2 = thread_id in self._forked_from
                snapshot = self.snapshots.as_json(thread_id, is_v2=is_v2)
                # An import may yet read v1's rows.
                return digest([snapshot, *self._v1_rows(thread_id)] if is_v2 else [snapshot])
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
        return [self._rows(table, shown.get(table, _OWN), thread_id) for table in V1_THREAD_TABLES]

    def _v2_rows(self, thread_id: str) -> list[Digest]:
        if thread_id not in self._v2_digests:
            self._v2_digests[thread_id] = [
                self._rows(*each, thread_id) for each in _V2_ROWS.items()
            ]
        return self._v2_digests[thread_id]

    def _rows(self, table: str, where: str, thread_id: str) -> Digest:
        if table not in self._layout.columns:
            return digest([])
        if self._layout.schema.tables[
            table
        ].rowid_name:  # only rowids are sorted, and not whole rows
            where = f"rowid IN (SELECT rowid FROM {table} WHERE {where}) ORDER BY rowid"
        return digest_query(self._layout.db, f"SELECT * FROM {table} WHERE {where}", thread_id)

    @cached_property
    def _stored_bytes(self) -> Counter[str]:
        sizes = Counter[str]()
        for table in filter(self._layout.has, (*V1_THREAD_TABLES, *_V2_ROWS)):
            columns = map(quoted, self._layout.columns[table])
            size = " + ".join(f"total(length(CAST({each} AS BLOB)))" for each in columns)
            query = f"SELECT thread_id, {size} FROM {table} GROUP BY thread_id"
            sizes.update(dict(self._layout.db.execute(query)))
        return sizes


_POINTERS = "SELECT target, place, thread_id, sequence FROM temp.pointer WHERE is_sure"


class Invariants:
    """What must be the same after any drop."""

    def __init__(self, original: Path, drops: Sequence[str]) -> None:
        with _opened(original) as (layout, digests):
            states = layout.thread_states()
            self._must_stay = {id for id, own in states.items() if own.isdisjoint(drops)}
            small = filter(digests.fits_in_memory, states)
            self._snapshots = {id: found for id in small if (found := digests.of_snapshot(id))}
            self._rows = {id: digests.of_rows(id) for id in states if id not in self._snapshots}
            self._stream_ends = {id: _stream_end(layout, id) for id in states}
            self._start_up, self._unimported = _start_up(layout), _unimported(layout)
            find_references(layout)
            self._pointers = layout.db.execute(_POINTERS).fetchall()
            self._mentions = set(mentioned_threads(layout))
            self._threads, self._broken_keys = set(states), _broken_keys(layout)

    def _dangling(self, layout: Layout) -> Counter[str]:
        """By table, the references that stayed although what they lead to did not."""
        gone = self._threads - layout.thread_states().keys()
        query = f"SELECT 1 FROM {EVENTS} WHERE sequence = ?"

        def exists(sequence: int) -> bool:
            return bool(layout.db.execute(query, [sequence]).fetchall())

        dangling = _broken_keys(layout) - self._broken_keys
        for target, table, thread_id, sequence in self._pointers:
            holder_stays = thread_id not in gone if sequence is None else exists(sequence)
            dangling[table] += holder_stays and not exists(target)
        for holder, needed, table in self._mentions:
            dangling[table] += holder not in gone and needed in gone
        return +dangling

    def check(self, copy: Path) -> Checks:
        with _opened(copy) as (layout, digests):
            kept = layout.thread_states().keys()
            built = kept & self._snapshots.keys()
            faults = {
                "is missing, and was not named": self._must_stay - kept,
                "has another snapshot": [
                    *(id for id in built if digests.of_snapshot(id) != self._snapshots[id]),
                    *(id for id in kept - built if digests.of_rows(id) != self._rows.get(id)),
                ],
                "lacks its newest event": [
                    id for id in kept if _stream_end(layout, id) != self._stream_ends.get(id)
                ],
                "would be imported from v1 again": _unimported(layout) - self._unimported,
            }
            dangling = self._dangling(layout)
            changed = differing(self._start_up, _start_up(layout))
        checks = _in_words(len(built), len(kept) - len(built), digests.not_installed)
        checks.failed += [
            f"a thread {fault} ({len(ids):,} in all)" for fault, ids in faults.items() if ids
        ]
        checks.failed += [f"{table} refers to what was dropped" for table in dangling]
        checks.failed += [f"it differs in {what}" for what in changed]
        return checks


def _in_words(snapshots: int, others: int, not_installed: NotInstalled | None) -> Checks:
    checks = Checks(["T3's start-up finds nothing new to apply, rebuild or import."])
    checks.verified.append("No id, sequence or foreign key that stays leads to what was dropped.")
    if snapshots:
        checks.verified.append(f"The snapshot is the same for {counted(snapshots, 'kept thread')}.")
    if others and not_installed:
        checks.verified.append(
            f"The rows behind the snapshot are the same for {counted(others, 'kept thread')}."
        )
        checks.unchecked.append(f"Snapshots: {not_installed}.")
    elif others:
        checks.verified.append(
            f"The rows behind the snapshot are the same for {counted(others, 'kept thread')} whose "
            "snapshot was not built, being archived in v1, very large or unreadable."
        )
    if not snapshots + others:
        checks.unchecked.append("Snapshots: the copy has no thread to compare.")
    return checks


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Layout, ThreadDigests]]:
    with reading(path, "Comparing threads") as db, ExitStack() as stack:
        digests = ThreadDigests(layout := Layout(db))
        try:
            with needs_the_full_package("building one"):
                from workbench.t3.shrinking.snapshots import Snapshots
        except NotInstalled as error:
            digests.not_installed = error
        else:
            digests.snapshots = Snapshots(db)
            stack.enter_context(digests.snapshots.model)
        yield layout, digests


def _broken_keys(layout: Layout) -> Counter[str]:
    broken, query = Counter[str](), "SELECT count(*) FROM pragma_foreign_key_check(?)"
    for table in layout.columns:
        with suppress(sqlite3.OperationalError):  # a key that its parent has no index for
            (broken[table],) = layout.db.execute(query, [table]).fetchone()
    return broken


def _stream_end(layout: Layout, thread_id: str) -> object:
    """A client resumes from the sequence, and T3 numbers the next event from the version."""
    query = f"""SELECT max(sequence), max(stream_version) FROM {EVENTS}
        WHERE aggregate_kind = 'thread' AND stream_id = ?"""
    return layout.db.execute(query, [thread_id]).fetchone()


def _start_up(layout: Layout) -> dict[str, object]:
    unapplied = f"SELECT count(*) FROM {EVENTS} WHERE {layout.is_unapplied}"
    head = None if layout.is_shared else layout.number(f"SELECT max(sequence) FROM {EVENTS}")
    return {
        "the events that T3 has yet to apply": layout.number(unapplied),
        "the end of the log": (head, layout.v1_applied, layout.v2_applied == layout.v2_head),
        "which threads the log creates": _created(layout) ^ _threads(layout, V2_THREADS),
    }


def _unimported(layout: Layout) -> set[str]:
    return _threads(layout, V1_THREADS) - _created(layout)


def _created(layout: Layout) -> set[str]:
    created = f"{layout.is_v2} AND event_type = 'thread.created'"
    return layout.ids(f"SELECT stream_id FROM {EVENTS} WHERE {created}")


def _threads(layout: Layout, table: str) -> set[str]:
    return layout.ids(f"SELECT thread_id FROM {table}") if layout.has(table) else set()
