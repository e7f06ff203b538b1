"""One pass over a table inside SQLite: exact rows and bytes by column, and a sample's rowids."""

import sqlite3
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from workbench.diagnosis.reader import Reader, as_text
from workbench.diagnosis.sampling import (
    EVERYTHING,
    FRACTION_SQL,
    ROW_BYTES,
    Quota,
    Reservoir,
    Sample,
    while_reading,
)
from workbench.diagnosis.storage import Tree, used_bytes
from workbench.progress import progress_bar
from workbench.text import quoted

SMALL_FILE_BYTES = 64 * 2**20
_WHOLE_TABLE = Quota(20_000, 12e6)  # in a small file, a table within this is not sampled
_SHARED, _LEAST = Quota(6000, 4e6), Quota(400, 250e3)
_WINDOW_ROWS = 2000
MOST_COLUMNS = 1000  # in one query. A table may have 2,000, and a result no more
# The bytes that SQLite gives an integer: in a row, and as a rowid. Beyond these it takes 8, and 9.
_INTEGER_BITS = {1: 7, 2: 15, 3: 23, 4: 31, 6: 47}
_ROWID_BITS = {size: 7 * size for size in range(1, 9)}
_TYPES = "SELECT name, upper(type) FROM pragma_table_xinfo(?) WHERE hidden != 2"
_LAST_ID = "SELECT seq FROM sqlite_sequence WHERE name = ?"


@dataclass(frozen=True)
class Plan:
    full: bool = False
    glanced_at: Container[str] = ()  # tables of which the least sample will do
    json_columns: Mapping[str, Container[str]] = field(default_factory=dict)  # are checked


def weigh_tables(reader: Reader, trees: Mapping[str, Tree], plan: Plan) -> None:
    used = used_bytes(reader)
    with progress_bar("Weighing tables", used, "B") as bar:
        for tree in (trees[name] for name in reader.columns if name in trees):
            _Scales(reader, tree, plan, used, bar.update).weigh()
            if tree.name in reader.damaged:
                counted = reader.number(f"SELECT count(*) FROM {quoted(tree.name)}")
                tree.is_damaged, tree.lost_rows = True, counted and counted - (tree.rows or 0)
                if not tree.rows:  # none could be reached, which does not make it empty
                    tree.rows, tree.column_bytes, tree.disk_bytes = None, {}, None


def column_sizes(reader: Reader, table: str) -> list[str]:
    """SQL for the bytes that SQLite stores for each column's value, without the row's header."""
    rowid = reader.rowid_column(table)
    columns = reader.ask(_TYPES, table, pause=False) or ()
    return [
        _rowid_size(quoted(name)) if name == rowid else _value_size(quoted(name), declared)
        for name, declared in ((as_text(name), declared) for name, declared in columns)
    ]


def _rowid_size(name: str) -> str:
    fits = (f"WHEN {name} < {2**bits} THEN {size}" for size, bits in _ROWID_BITS.items())
    return f"CASE WHEN {name} < 0 THEN 9 {' '.join(fits)} ELSE 9 END"


def _value_size(name: str, declared: bytes) -> str:
    fits = " ".join(
        f"WHEN {name} BETWEEN {-(2**bits)} AND {2**bits - 1} THEN {size}"
        for size, bits in _INTEGER_BITS.items()
    )
    integer = f"CASE WHEN {name} BETWEEN 0 AND 1 THEN 0 {fits} ELSE 8 END"
    text = f"length(CAST({name} AS BLOB))"
    if sqlite3.sqlite_version_info >= (3, 43):
        text = f"octet_length({name})"  # which need not load the value
    real = "8"
    if any(each in declared for each in (b"REAL", b"FLOA", b"DOUB")):  # stores 2.0 as it does 2
        real = f"CASE WHEN {name} = CAST({name} AS INTEGER) THEN {integer} ELSE 8 END"
    return f"""CASE typeof({name}) WHEN 'text' THEN {text} WHEN 'null' THEN 0
        WHEN 'blob' THEN length({name}) WHEN 'integer' THEN {integer} ELSE {real} END"""


def added(terms: Sequence[str]) -> str:
    """In halves, since SQLite limits how deep an expression may be."""
    half = len(terms) // 2
    return f"({added(terms[:half])} + {added(terms[half:])})" if half else terms[0]


class _Scales:
    def __init__(
        self, reader: Reader, tree: Tree, plan: Plan, used: int, advance: Callable[[int], Any]
    ) -> None:
        self.reader, self.tree, self.plan = reader, tree, plan
        self.used, self.advance = used, advance
        self.sizes = column_sizes(reader, tree.name)
        self.may_be_whole = used <= SMALL_FILE_BYTES and tree.name not in plan.glanced_at
        most = _WHOLE_TABLE if self.may_be_whole else _SHARED
        self.reservoir = Reservoir(int((_LEAST if tree.name in plan.glanced_at else most).rows))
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
        if self.plan.full and tree.name not in self.plan.glanced_at:
            tree.sample = Sample()
        elif last is None:
            tree.sample = while_reading(quota, self.rows, content)
        else:
            tree.sample = self.reservoir.within(quota, content)

    def _quota(self) -> Quota:
        content = sum(self.totals)
        if self.tree.name in self.plan.glanced_at:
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
            if found and found[0][0]:
                _, count, reached, offered, *sizes = found[0]
                self._add(count, sizes)
                numbers = map(int, (offered or b"").split())
                for rowid, size in zip(numbers, numbers, strict=True):
                    self.reservoir.offer(rowid, size)
            else:  # broken JSON, damage or the table's end: only rows can tell
                columns = ", ".join([valid, *self.sizes, added(self.sizes)])
                if not (rows := next(reader.pages(name, columns, last, after), None)):
                    return
                for reached, is_valid, *sizes, size in rows:
                    self._add(1, sizes)
                    self.reservoir.offer(reached, size)
                    self.tree.bad_json += [] if is_valid else [reached]
            after = max(reached, after + 1)

    def _window(self, valid: str) -> str:
        key, names = self.reader.key(self.tree.name), [f"s{n}" for n in range(len(self.sizes))]
        size, each = added(names), zip(self.sizes, names, strict=True)
        return f"""SELECT min(valid), count(*), max(id),
                group_concat(CASE WHEN {size} + {ROW_BYTES} > ? * {FRACTION_SQL}
                    THEN id || ' ' || {size} END, ' '),
                {", ".join(f"sum({name})" for name in names)}
            FROM (SELECT {key} AS id, {valid} AS valid, {", ".join(map(" AS ".join, each))}
                FROM {quoted(self.tree.name)} WHERE {key} > ? AND {key} <= ?
                ORDER BY 1 LIMIT {_WINDOW_ROWS})"""

    def _validity(self) -> str:
        wanted = self.plan.json_columns.get(self.tree.name, ())
        columns = (quoted(name) for name in self.reader.columns[self.tree.name] if name in wanted)
        checks = [f"({each} IS NULL OR json_valid(CAST({each} AS TEXT)))" for each in columns]
        return " AND ".join(checks) or "1"

    def _add(self, rows: int, sizes: Sequence[float]) -> None:
        self.rows += rows
        self.totals = [total + int(size) for total, size in zip(self.totals, sizes, strict=True)]
        self.advance(int(sum(sizes)))
