"""Everything that was counted in one of T3's files, for the rules and the tables to read."""

import math
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from workbench.base.errors import InputError, NotInstalled, needs_the_full_package
from workbench.base.files import scratch_directory
from workbench.base.place import NOT_UTF_8, Place
from workbench.base.progress import progress_bar
from workbench.diagnosis.facts import FileFacts, look_inside
from workbench.diagnosis.finding import Saving
from workbench.diagnosis.names import Names
from workbench.diagnosis.reader import Reader, as_text, beside
from workbench.diagnosis.storage import (
    SMALL_FILE_BYTES,
    Effort,
    Storage,
    list_trees,
    measure_pages,
    used_bytes,
    weigh_tables,
)
from workbench.t3.diagnosis import schema, values
from workbench.t3.diagnosis.events import FixName
from workbench.t3.diagnosis.scan import (
    Contents,
    Entry,
    LogScan,
    Total,
    closed_in_tables,
    entries_of,
    total,
    totals,
)
from workbench.t3.files.connection import T3Connection
from workbench.t3.files.gaps import gap_in
from workbench.t3.files.known_schema import (
    ACTIVITIES,
    COLUMNS,
    CURSORS,
    EVENTS,
    GENERATION,
    HANDLED_TYPES,
    ITEMS,
    LOG_DEFINITIONS,
    PROGRESS,
    V1_MESSAGES,
    V1_TABLES,
    V2_PROJECTOR,
)
from workbench.t3.files.lines import JsonLines, event_in, open_log
from workbench.t3.files.migrations import MIGRATIONS
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.javascript import stringify, well_formed

if TYPE_CHECKING:
    from workbench.t3.diagnosis.costs import Excerpts

# No rule reads who wrote an event, which a line does not say.
_APPEND = f"""INSERT INTO {EVENTS} (aggregate_kind, stream_id, sequence, event_id, event_type,
        occurred_at, command_id, causation_event_id, correlation_id, payload_json, metadata_json,
        {GENERATION}, actor_kind, stream_version)
    VALUES (?1, ?2, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'server', (
        SELECT coalesce(max(stream_version) + 1, 0) FROM {EVENTS}
        WHERE aggregate_kind = ?1 AND stream_id = ?2))"""


@dataclass
class Opened:
    reader: Reader
    is_database: bool
    bad_lines: list[int] = field(default_factory=list)


@contextmanager
def open_for_diagnosis(path: Path, database: Reader | None) -> Iterator[Opened]:
    """A JSON Lines log is loaded into a scratch database first."""
    if database:
        yield Opened(database, is_database=True)
        return
    with ExitStack() as stack:
        loaded = stack.enter_context(scratch_directory()) / "log.sqlite"
        with (place := Place(path)).explaining():
            bad_lines = _load(open_log(path, place), loaded, place)
        yield Opened(stack.enter_context(closing(Reader(loaded))), False, bad_lines)


def _load(lines: JsonLines, target: Path, place: Place) -> list[int]:
    """Returns the numbers of the lines that hold no event, or one that is there already."""
    bad_lines, first_error = [], None
    with closing(sqlite3.connect(target)) as db, progress_bar("Loading", lines.size, "B") as bar:
        db.executescript(";".join(["PRAGMA synchronous = OFF", *LOG_DEFINITIONS]))
        for line in lines.lines(place, lambda reached: bar.update(reached - bar.n)):
            try:
                db.execute(_APPEND, _cells(event_in(line)[0]))
            except (ValueError, sqlite3.IntegrityError) as error:
                bad_lines.append(place.number)
                cause = NOT_UTF_8 if isinstance(error, UnicodeDecodeError) else error
                first_error = first_error or place.error(cause)
        if not db.total_changes:
            raise first_error or Place(place.path).error("the log holds no events")
        db.commit()
    return bad_lines


def _cells(event: Event) -> list[object]:
    cells = (
        *(event.aggregate_kind, event.aggregate_id, event.sequence or None, event.event_id),
        *(event.type, event.occurred_at, event.command_id, event.causation_event_id),
        *(event.correlation_id, stringify(event.payload), stringify(event.metadata)),
        event.generation,
    )
    return [well_formed(e) if type(e) is str and not e.isascii() else e for e in cells]


# How far each projector is behind, which is what the next start-up has to replay.

_NOT_A_CURSOR = "event-log-"  # how far the log was pruned is kept in the same table


class Backlog(NamedTuple):
    projector: str
    cursor: int
    behind: Total
    needed_events: int | None  # those that it has a handler for, if we know its handlers


def _read_cursors(reader: Reader) -> dict[str, int]:
    """A projector that has no row starts from the beginning."""
    found: dict[str, int] = {}
    for table, columns, known in (
        (CURSORS, "projector, last_applied_sequence", HANDLED_TYPES),
        (PROGRESS, "projection_name, last_sequence", [V2_PROJECTOR]),
    ):
        if (rows := reader.ask(f"SELECT {columns} FROM {table}")) is not None:
            # A fork that dropped a projector's table has no use for its cursor.
            is_whole = table == PROGRESS or {*V1_TABLES} <= reader.columns.keys()
            found |= dict.fromkeys(known if is_whole else (), 0)
            if is_whole or any(each in reader.columns for each in (ACTIVITIES, V1_MESSAGES)):
                found |= {
                    as_text(name): at
                    for name, at in rows
                    if isinstance(at, int) and not as_text(name).startswith(_NOT_A_CURSOR)
                }
    return found


def backlogs(positions: dict[str, int], entries: Sequence[Entry]) -> Iterator[Backlog]:
    epochs = sorted(set(positions.values()))
    for projector, cursor in positions.items():
        epoch, is_v2 = epochs.index(cursor), projector == V2_PROJECTOR
        behind = [each for each in entries if each.epoch > epoch and each.is_v2 == is_v2]
        needed = None
        if (handlers := HANDLED_TYPES.get(projector)) is not None:
            needed = sum(each.events for each in behind if as_text(each.topic[0]) in handlers)
        yield Backlog(projector, cursor, total(behind), needed)


# Threads whose events were pruned, so that only the file's tables tell how large they are.

_MOST_CHECKED = 10
_BULK = {"v1": ACTIVITIES, "v2": ITEMS.name}


class Pruned(NamedTuple):
    is_v2: bool
    is_open: bool
    rows: int  # activities, or items
    bytes: int  # of their payloads


def _pruned_threads(reader: Reader, entries: list[Entry], last_sequence: int) -> dict[str, Pruned]:
    """Among the heaviest in the tables, and heaviest first."""
    if entries and total(entries).events >= last_sequence:
        return {}
    held = {
        id: (generation, rows, size)
        for generation, table in _BULK.items()
        for id, rows, size in reader.ask(
            f"SELECT thread_id, count(*), sum(length(CAST(payload_json AS BLOB))) FROM {table} "
            "GROUP BY 1"
        )
        or ()
    }
    closed = closed_in_tables(reader, {id for id, each in held.items() if each[0] == "v2"})
    heaviest = sorted(held, key=lambda id: (id in closed, -(held[id][2] or 0)))[:_MOST_CHECKED]
    with suppress(InputError), closing(T3Connection(reader.path, Place(reader.path))) as database:
        return {
            as_text(id): Pruned(held[id][0] == "v2", id not in closed, held[id][1], held[id][2])
            for id in heaviest
            if gap_in(database, as_text(id), held[id][0])
        }
    return {}


_SAMPLES, _LONGEST_STRIDE = 6000, 1_000_000
T = TypeVar("T")


@dataclass
class Facts:
    opened: Opened
    file: FileFacts
    scan: LogScan
    entries: list[Entry]
    backlogs: list[Backlog]
    missing_indexes: list[schema.MissingIndex]
    excerpts: "Excerpts | None"  # None without the model of T3, which replays them
    pruned: dict[str, Pruned]
    unexamined: list[str] = field(default_factory=list)

    @property
    def names(self) -> Names:
        return self.file.names

    @property
    def storage(self) -> Storage:
        return self.file.storage

    @cached_property
    def total(self) -> Total:
        return total(self.entries)

    @cached_property
    def threads(self) -> dict[str, Total]:
        return totals((each for each in self.entries if each.thread), lambda each: each.thread)

    @cached_property
    def served(self) -> list[Entry]:
        """Those of open threads, in the generation that clients are sent."""
        return [each for each in self.entries if each.state == "open" and not each.is_legacy]

    @cached_property
    def migrations(self) -> dict[int, str]:
        rows = self.opened.reader.ask(f"SELECT migration_id, name FROM {MIGRATIONS}") or ()
        return {id: as_text(name) for id, name in rows if isinstance(id, int) and id > 0}

    def is_v2(self, id: str) -> bool:
        in_log = (each.is_v2 for each in self.entries if each.thread == id)
        return self.pruned[id].is_v2 if id in self.pruned else any(in_log)

    def share(self, size: float) -> float:
        return size / (self.total.bytes or 1)

    def thread(self, id: str | bytes) -> str:
        return self.names.id("thread", as_text(id)) if id else ""

    def tree(self, name: str) -> str:
        return self.file.tree(name)

    def attempt(self, what: str, measure: Callable[[], T]) -> T | None:
        """A log that our pipeline cannot replay still gets the rest of its diagnosis."""
        try:
            return measure()
        except Exception as error:  # whose text could quote the log
            self.unexamined.append(f"{what} could not be replayed ({type(error).__name__}).")
            return None

    def saving(self, fix: FixName, thread: str | bytes, last: int, first: int = 0) -> Saving | None:
        if self.excerpts is None:
            return None
        measure = partial(self.excerpts.saving, fix, as_text(thread), last, first)
        return self.attempt("The events behind a finding", measure)


def gather(opened: Opened, names: Names, *, full: bool) -> Facts:
    reader = opened.reader
    # The head before the cursors: a live server's cursors are then never behind by accident.
    head, positions = reader.last_rowid(EVENTS), _read_cursors(reader)
    used, covered = used_bytes(reader), frozenset(COLUMNS)
    stride = 0 if full or used <= SMALL_FILE_BYTES else used // _SAMPLES
    scan = LogScan(Contents(names, min(stride, _LONGEST_STRIDE)), list(positions.values()))

    def survey(second: Reader) -> Storage:
        effort = Effort(full, covered, schema.json_columns(), values.faults(second))
        weigh_tables(second, trees := list_trees(second), effort)
        return measure_pages(second, trees)

    with beside(reader, survey) as surveyed:
        if head and "payload_json" in reader.columns[EVENTS]:
            scan.take(reader, head)
        storage = surveyed.result()
    entries = entries_of(scan, reader)
    facts = Facts(
        opened,
        look_inside(reader, names, storage, covered, skipped=[EVENTS], full=full),
        scan,
        entries,
        list(backlogs(positions, entries)),
        schema.missing_indexes(reader) if opened.is_database else [],
        None,
        _pruned_threads(reader, entries, head or 0) if opened.is_database else {},
    )
    try:
        facts.excerpts = _excerpts(reader, facts.total, is_large=bool(stride), full=full)
    except NotInstalled as error:
        facts.unexamined.append(f"What fixes would save, and what threads cost to open: {error}.")
    for id in facts.threads:  # so that anonymous threads are numbered by size
        names.id("thread", id)
    return facts


def _excerpts(reader: Reader, log: Total, *, is_large: bool, full: bool) -> "Excerpts":
    """Replaying an event takes twenty times as long as counting it, so excerpts stay small."""
    with needs_the_full_package("replaying events"):
        from workbench.t3.diagnosis.costs import Excerpts
    if full:
        return Excerpts(reader, -1, math.inf)
    events, size = (1000, 2e6) if is_large else (3000, 5e6)
    return Excerpts(reader, max(events, log.events // 400), max(size, log.bytes / 400))
