"""What a file holds on disk: its tables and indexes, their exact weight, and a sample of rows."""

import heapq
import math
import sqlite3
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from workbench.base.progress import progress_bar
from workbench.base.text import quoted
from workbench.diagnosis.reader import Reader
from workbench.sqlite.files import first_bytes, version_of

# Choosing the rows whose content is looked at, each with a chance in proportion to its size.
#
# This is priority sampling: a row's priority is its size over a random fraction, and the highest
# are kept. A kept row stands for `threshold / size` rows, or for itself alone if it is larger.

ROW_BYTES = 256  # added to every size, so that small rows have a fair chance too
_PRIME, _GOLDEN = 1_000_003, 618_036
_FEWEST_ROWS = 30

# The same fraction as `_priority` uses, so that SQLite can pass over the rows that have no chance.
_FRACTION_SQL = f"(abs(id % {_PRIME}) * {_GOLDEN} % {_PRIME} + 1.0) / {_PRIME}"


class Quota(NamedTuple):
    rows: float
    bytes: float


EVERYTHING = Quota(math.inf, math.inf)


@dataclass(frozen=True)
class Sample:
    threshold: float = 0  # at 0, every row is taken
    rowids: list[int] | None = None  # None if they are to be chosen as the table is read

    def weight(self, size: int) -> float:
        return max(self.threshold / (size + ROW_BYTES), 1)


class Reservoir:
    def __init__(self, most_rows: int) -> None:
        self.threshold = 0.0
        self._most_rows = most_rows
        self._kept: list[tuple[float, int, int]] = []

    def offer(self, rowid: int, size: int) -> None:
        heapq.heappush(self._kept, (_priority(rowid, size), rowid, size))
        if len(self._kept) > self._most_rows:
            self.threshold = max(self.threshold, heapq.heappop(self._kept)[0])

    def within(self, quota: Quota, table_bytes: int) -> Sample:
        """Very large rows may exceed the quota, up to a fifth of their table."""
        rowids: list[int] = []
        spent = 0
        for priority, rowid, size in sorted(self._kept, reverse=True):
            is_few = len(rowids) < _FEWEST_ROWS and spent < table_bytes / 5
            if (len(rowids) >= quota.rows or spent >= quota.bytes) and not is_few:
                return Sample(priority, sorted(rowids))
            rowids.append(rowid)
            spent += size
        return Sample(self.threshold, sorted(rowids))


def _while_reading(quota: Quota, rows: int, table_bytes: int) -> Sample:
    """For a table whose rows cannot be fetched again by number."""
    if rows <= quota.rows and table_bytes <= quota.bytes:
        return Sample()
    wanted = min(quota.rows, max(quota.bytes * rows / (table_bytes or 1), _FEWEST_ROWS))
    return Sample((table_bytes + ROW_BYTES * rows) / wanted)


def _priority(rowid: int, size: int) -> float:
    return (size + ROW_BYTES) * _PRIME / (abs(rowid) % _PRIME * _GOLDEN % _PRIME + 1)


_LARGEST_CHECKED_BYTES = 128 * 2**20  # SQLite's own check is one long read, with no progress
# Some versions count the room in an empty page of 65,536 bytes from zero.
_ON_DISK = """SELECT sum(pgsize), total(unused + pgsize * (unused < 0)), total(payload),
    total(pagetype = 'corrupted') > 0 FROM dbstat WHERE name = ?"""


@dataclass
class Tree:
    """A table or an index. What could not be measured is None."""

    name: str
    table: str
    rows: int | None = None
    column_bytes: dict[str, int] = field(default_factory=dict)
    disk_bytes: int | None = None
    unused_bytes: int = 0  # inside its pages, where those were measured
    payload_bytes: int = 0  # of its entries, with their headers
    is_damaged: bool = False
    lost_rows: int | None = None  # of a damaged table, if an index can still count its rows
    bad_json: list[int] = field(default_factory=list)  # rowids
    faulty: list[int] = field(default_factory=list)  # the first rowids that meet `Effort.faults`
    ids_issued: int | None = None  # where SQLite numbers the rows
    sample: Sample | None = None

    @property
    def is_table(self) -> bool:
        return self.name == self.table

    @property
    def content_bytes(self) -> int | None:
        return None if self.rows is None else sum(self.column_bytes.values())

    @property
    def size(self) -> int:
        """On disk, or as near to that as is known."""
        return self.disk_bytes or self.content_bytes or 0


@dataclass
class Storage:
    file_bytes: int
    wal_bytes: int
    free_bytes: int
    page_size: int
    missing_bytes: int  # by which the file is shorter than its header says
    passes_check: bool | None
    by_name: dict[str, Tree]

    @cached_property
    def trees(self) -> list[Tree]:
        """Largest first."""
        return sorted(self.by_name.values(), key=lambda tree: -tree.size)

    @property
    def content_bytes(self) -> dict[str, int]:
        return {tree.name: tree.content_bytes or 0 for tree in self.trees}

    @property
    def whole_bytes(self) -> int:
        return self.file_bytes + self.wal_bytes

    @property
    def used_bytes(self) -> int:
        """Without the free pages."""
        return sum(tree.size for tree in self.trees)

    def indexes_of(self, table: str) -> list[Tree]:
        return [tree for tree in self.trees if tree.table == table and not tree.is_table]


def list_trees(reader: Reader) -> dict[str, Tree]:
    return {e.name: Tree(e.name, e.table) for e in reader.schema.entries if e.root_page > 0}


def used_bytes(reader: Reader) -> int:
    pages, free, size = (
        reader.number(f"PRAGMA {each}") or 0
        for each in ("page_count", "freelist_count", "page_size")
    )
    return (pages - free) * size


def measure_pages(reader: Reader, trees: dict[str, Tree]) -> Storage:
    page_size = reader.number("PRAGMA page_size") or 0
    file_bytes, (_, wal, _) = reader.source.stat().st_size, version_of(reader.source)
    for tree in trees.values():
        for size, unused, payload, is_damaged in reader.ask(_ON_DISK, tree.name) or ():
            tree.disk_bytes, tree.unused_bytes, tree.payload_bytes = size, int(unused), int(payload)
            if is_damaged:
                tree.is_damaged = True
    missing_bytes = page_size * _pages_in_header(reader.path) - reader.path.stat().st_size
    is_checked = file_bytes <= _LARGEST_CHECKED_BYTES and not reader.in_use
    return Storage(
        file_bytes,
        wal.size if wal else 0,
        page_size * (reader.number("PRAGMA freelist_count") or 0),
        page_size,
        0 if reader.in_use else max(missing_bytes, 0),
        reader.passes_check() if is_checked else None,
        trees,
    )


def _pages_in_header(path: Path) -> int:
    return int.from_bytes(first_bytes(path, 32)[28:])


SMALL_FILE_BYTES = 64 * 2**20
_WHOLE_TABLE = Quota(20_000, 12e6)  # in a small file, a table within this is not sampled
_SHARED, _LEAST = Quota(6000, 4e6), Quota(400, 250e3)
_WINDOW_ROWS, MOST_FAULTY = 2000, 10_000
_BAD_JSON, _FAULTY, _SOUND = 0, 1, 2
MOST_COLUMNS = 1000  # in one query. A table may have 2,000, and a result no more
# The bytes that SQLite gives an integer: in a row, and as a rowid. Beyond these it takes 8, and 9.
_INTEGER_BITS = {1: 7, 2: 15, 3: 23, 4: 31, 6: 47}
_ROWID_BITS = {size: 7 * size for size in range(1, 9)}
_LAST_ID = "SELECT seq FROM sqlite_sequence WHERE name = ?"


@dataclass(frozen=True)
class Effort:
    full: bool = False
    glanced_at: Container[str] = ()  # tables of which the least sample will do
    json_columns: Mapping[str, Container[str]] = field(default_factory=dict)  # are checked
    faults: Mapping[str, str] = field(default_factory=dict)  # by table, a condition on a row


def weigh_tables(reader: Reader, trees: Mapping[str, Tree], effort: Effort) -> None:
    used = used_bytes(reader)
    with progress_bar("Weighing tables", used, "B") as bar:
        for tree in (trees[name] for name in reader.columns if name in trees):
            _Weigher(reader, tree, effort, used, bar.update).weigh()
            if tree.name in reader.damaged:
                counted = reader.number(f"SELECT count(*) FROM {quoted(tree.name)}")
                tree.is_damaged, tree.lost_rows = True, counted and counted - (tree.rows or 0)
                if not tree.rows:  # none could be reached, which does not make it empty
                    tree.rows, tree.column_bytes, tree.disk_bytes = None, {}, None


def column_sizes(reader: Reader, table: str) -> list[str]:
    """SQL for the bytes that SQLite stores for each column's value, without the row's header."""
    rowid = reader.rowid_column(table)
    columns = reader.schema.tables[table].columns
    return [
        _rowid_size(quoted(name)) if name == rowid else _value_size(quoted(name), declared)
        for name, declared in ((each.name, each.type.upper()) for each in columns if each.is_stored)
    ]


def _rowid_size(name: str) -> str:
    fits = (f"WHEN {name} < {2**bits} THEN {size}" for size, bits in _ROWID_BITS.items())
    return f"CASE WHEN {name} < 0 THEN 9 {' '.join(fits)} ELSE 9 END"


def _value_size(name: str, declared: str) -> str:
    fits = " ".join(
        f"WHEN {name} BETWEEN {-(2**bits)} AND {2**bits - 1} THEN {size}"
        for size, bits in _INTEGER_BITS.items()
    )
    integer = f"CASE WHEN {name} BETWEEN 0 AND 1 THEN 0 {fits} ELSE 8 END"
    text = f"length(CAST({name} AS BLOB))"
    if sqlite3.sqlite_version_info >= (3, 43):
        text = f"octet_length({name})"  # which need not load the value
    real = "8"
    if any(each in declared for each in ("REAL", "FLOA", "DOUB")):  # stores 2.0 as it does 2
        real = f"CASE WHEN {name} = CAST({name} AS INTEGER) THEN {integer} ELSE 8 END"
    return f"""CASE typeof({name}) WHEN 'text' THEN {text} WHEN 'null' THEN 0
        WHEN 'blob' THEN length({name}) WHEN 'integer' THEN {integer} ELSE {real} END"""


def added(terms: Sequence[str]) -> str:
    """In halves, since SQLite limits how deep an expression may be."""
    half = len(terms) // 2
    return f"({added(terms[:half])} + {added(terms[half:])})" if half else terms[0]


class _Weigher:
    def __init__(
        self, reader: Reader, tree: Tree, effort: Effort, used: int, advance: Callable[[int], Any]
    ) -> None:
        self.reader, self.tree, self.effort = reader, tree, effort
        self.used, self.advance = used, advance
        self.sizes = column_sizes(reader, tree.name)
        self.may_be_whole = used <= SMALL_FILE_BYTES and tree.name not in effort.glanced_at
        most = _WHOLE_TABLE if self.may_be_whole else _SHARED
        self.reservoir = Reservoir(int((_LEAST if tree.name in effort.glanced_at else most).rows))
        self.rows, self.totals = 0, [0] * len(self.sizes)

    def weigh(self) -> None:
        reader, tree = self.reader, self.tree
        last = reader.last_rowid(tree.name) if len(self.sizes) <= MOST_COLUMNS else None
        if not self.sizes or (last is None and not self._at_once()):
            return
        if last is not None:
            self._by_windows(last)
            tree.ids_issued = reader.number(_LAST_ID, tree.name)
            if tree.ids_issued is None and reader.has_hidden_rowids(tree.name):
                tree.ids_issued = None if tree.name in reader.damaged else last
        tree.rows = self.rows
        tree.column_bytes = dict(zip(reader.columns[tree.name], self.totals, strict=True))
        quota, content = self._quota(), sum(self.totals)
        if self.effort.full and tree.name not in self.effort.glanced_at:
            tree.sample = Sample()
        elif last is None:
            tree.sample = _while_reading(quota, self.rows, content)
        else:
            tree.sample = self.reservoir.within(quota, content)

    def _quota(self) -> Quota:
        content = sum(self.totals)
        if self.tree.name in self.effort.glanced_at:
            return _LEAST
        if self.may_be_whole and self.rows <= _WHOLE_TABLE.rows and content <= _WHOLE_TABLE.bytes:
            return EVERYTHING
        share = content / (self.used or 1)
        most_bytes = max(_LEAST.bytes, share * _SHARED.bytes, content / 200)
        return Quota(max(_LEAST.rows, share * _SHARED.rows), most_bytes)

    def _at_once(self) -> bool:
        rows, sizes = 0, []
        for start in range(0, len(self.sizes), MOST_COLUMNS):
            sums = ", ".join(f"total({each})" for each in self.sizes[start : start + MOST_COLUMNS])
            found = self.reader.ask(f"SELECT count(*), {sums} FROM {quoted(self.tree.name)}")
            if not found:
                return False
            rows, *more = found[0]
            sizes += more
        self._add(rows, sizes)
        return True

    def _by_windows(self, last: int) -> None:
        reader, name, valid = self.reader, self.tree.name, self._validity()
        window, after = self._window(valid), reader.before_first_rowid(name)
        while after < last:
            found = reader.ask(window, self.reservoir.threshold, after, last)
            if found and found[0][0] == _SOUND:
                _, count, reached, offered, *sizes = found[0]
                self._add(count, sizes)
                numbers = map(int, (offered or b"").split())
                for rowid, size in zip(numbers, numbers, strict=True):
                    self.reservoir.offer(rowid, size)
            else:  # a bad value, damage or the table's end: only rows can tell
                columns = ", ".join([valid, *self.sizes, added(self.sizes)])
                if not (rows := next(reader.pages(name, columns, last, after), None)):
                    return
                for reached, state, *sizes, size in rows:
                    self._add(1, sizes)
                    self.reservoir.offer(reached, size)
                    if state == _BAD_JSON:
                        self.tree.bad_json.append(reached)
                    elif state == _FAULTY and len(self.tree.faulty) < MOST_FAULTY:
                        self.tree.faulty.append(reached)
            after = max(reached, after + 1)

    def _window(self, valid: str) -> str:
        key, names = self.reader.key(self.tree.name), [f"s{n}" for n in range(len(self.sizes))]
        size, each = added(names), zip(self.sizes, names, strict=True)
        return f"""SELECT min(valid), count(*), max(id),
                group_concat(CASE WHEN {size} + {ROW_BYTES} > ? * {_FRACTION_SQL}
                    THEN id || ' ' || {size} END, ' '),
                {", ".join(f"sum({name})" for name in names)}
            FROM (SELECT {key} AS id, {valid} AS valid, {", ".join(map(" AS ".join, each))}
                FROM {quoted(self.tree.name)} WHERE {key} > ? AND {key} <= ?
                ORDER BY 1 LIMIT {_WINDOW_ROWS})"""

    def _validity(self) -> str:
        wanted = self.effort.json_columns.get(self.tree.name, ())
        columns = (quoted(name) for name in self.reader.columns[self.tree.name] if name in wanted)
        checks = [f"({each} IS NULL OR json_valid(CAST({each} AS TEXT)))" for each in columns]
        return f"""CASE WHEN NOT ({" AND ".join(checks) or 1}) THEN {_BAD_JSON}
            WHEN {self.effort.faults.get(self.tree.name, 0)} THEN {_FAULTY} ELSE {_SOUND} END"""

    def _add(self, rows: int, sizes: Sequence[float]) -> None:
        self.rows += rows
        self.totals = [total + int(size) for total, size in zip(self.totals, sizes, strict=True)]
        self.advance(int(sum(sizes)))
