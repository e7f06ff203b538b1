"""What must be the same after any drop. It is noted from the original, and sought in the copy."""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from workbench.shrinking.connections import reading
from workbench.shrinking.contents import differing
from workbench.shrinking.subject import Checks
from workbench.t3.pipeline.store.database import Database
from workbench.t3.shrinking.layout import EVENTS, V1_THREADS, V2_THREADS, Layout
from workbench.t3.shrinking.references import find_references, mentioned_threads
from workbench.t3.shrinking.snapshots import Snapshots
from workbench.text import counted

_POINTERS = "SELECT target, place, thread_id, sequence FROM temp.pointer WHERE is_sure"


class Witness:
    def __init__(self, original: Path, drops: Sequence[str]) -> None:
        with _opened(original) as (layout, snapshots):
            states = layout.thread_states()
            self._must_stay = {id for id, own in states.items() if own.isdisjoint(drops)}
            small = filter(snapshots.fits_in_memory, states)
            self._snapshots = {id: found for id in small if (found := snapshots.of_snapshot(id))}
            self._rows = {id: snapshots.of_rows(id) for id in states if id not in self._snapshots}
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
        with _opened(copy) as (layout, snapshots):
            kept = layout.thread_states().keys()
            built = kept & self._snapshots.keys()
            faults = {
                "is missing, and was not named": self._must_stay - kept,
                "has another snapshot": [
                    *(id for id in built if snapshots.of_snapshot(id) != self._snapshots[id]),
                    *(id for id in kept - built if snapshots.of_rows(id) != self._rows.get(id)),
                ],
                "lacks its newest event": [
                    id for id in kept if _stream_end(layout, id) != self._stream_ends.get(id)
                ],
                "would be imported from v1 again": _unimported(layout) - self._unimported,
            }
            dangling = self._dangling(layout)
            changed = differing(self._start_up, _start_up(layout))
        checks = _in_words(len(built), len(kept) - len(built))
        checks.failed += [
            f"a thread {fault} ({len(ids):,} in all)" for fault, ids in faults.items() if ids
        ]
        checks.failed += [f"{table} refers to what was dropped" for table in dangling]
        checks.failed += [f"it differs in {what}" for what in changed]
        return checks


def _in_words(snapshots: int, others: int) -> Checks:
    checks = Checks(["T3's start-up finds nothing new to apply, rebuild or import."])
    checks.verified.append("No id, sequence or foreign key that stays leads to what was dropped.")
    if snapshots:
        checks.verified.append(f"The snapshot is the same for {counted(snapshots, 'kept thread')}.")
    if others:
        checks.verified.append(
            f"The rows behind the snapshot are the same for {counted(others, 'kept thread')} whose "
            "snapshot was not built, being archived in v1, very large or unreadable."
        )
    if not snapshots + others:
        checks.unchecked.append("Snapshots: the copy has no thread to compare.")
    return checks


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Layout, Snapshots]]:
    with reading(path, "Comparing threads") as db, Database(lambda: db) as model:
        layout = Layout(db)
        yield layout, Snapshots(layout, model)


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
