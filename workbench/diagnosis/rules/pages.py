"""Unused bytes inside pages: gaps that deletions left, or rows that fit their pages badly.

Which it is shows when rows of the same sizes are written afresh, to a database in memory.
"""

import math
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import accumulate
from typing import NamedTuple

from workbench.base.text import show_bytes
from workbench.diagnosis.facts import FileFacts
from workbench.diagnosis.finding import Evidence, Finding, grade, sizeable
from workbench.diagnosis.storage import MOST_COLUMNS, Tree, column_sizes
from workbench.diagnosis.tables import SHRINK, part
from workbench.sqlite.files import uses_wal

_PAGE_SIZES = (4096, 8192, 16384, 32768, 65536)
_TRIED_TREES, _TRIED_ROWS, _TRIED_BYTES, _RUNS = 6, 2000, 4e6, 40
_LEAST_UNUSED = 0.2


class _Rows(NamedTuple):
    """A sample of one table's or index's entries, with their headers."""

    tree: Tree
    sizes: list[int]
    is_keyed: bool  # an index, or a table WITHOUT ROWID
    key_bytes: float  # of the primary key, in all the rows of a table WITHOUT ROWID

    def packed(self, page_size: int, *, with_rowids: bool = False) -> float:
        """The bytes that the whole of it would take. A rowid table needs an index for its key."""
        is_keyed = self.is_keyed and not with_rowids
        with closing(sqlite3.connect(":memory:")) as db:
            db.execute(f"PRAGMA page_size = {page_size}")
            db.execute(f"CREATE TABLE t (n INTEGER PRIMARY KEY, b) {'WITHOUT ROWID' * is_keyed}")
            rows = ((n, max(size - 3 - 3 * is_keyed, 0)) for n, size in enumerate(self.sizes))
            db.executemany("INSERT INTO t VALUES (?, zeroblob(?))", rows)
            db.executescript("VACUUM")
            query = """SELECT total(pgsize - unused * (path = (
                SELECT max(path) FROM dbstat WHERE name = 't' AND pagetype = 'leaf'))),
                total(payload) FROM dbstat WHERE name = 't' AND path != '/'"""
            size, payload = db.execute(query).fetchone()
        whole: float = self.tree.payload_bytes * (size / payload if payload else 1)
        return _in_pages(whole + self.key_bytes * with_rowids, page_size)


def unused_space(facts: FileFacts) -> Iterator[Finding]:
    trees = [tree for tree in facts.storage.trees if tree.disk_bytes and not tree.is_damaged]
    if facts.share(sum(tree.unused_bytes for tree in trees)) < _LEAST_UNUSED:
        return
    page_size = facts.storage.page_size
    large = (t for t in trees[:_TRIED_TREES] if t.size > 8 * page_size)
    samples = {tree.name: rows for tree in large if (rows := _sample(facts, tree))}

    def packed(size: int) -> dict[str, float]:
        untried = {tree.name: _in_pages(tree.size - tree.unused_bytes, size) for tree in trees}
        return untried | {name: rows.packed(size) for name, rows in samples.items()}

    now = packed(page_size)
    yield _gaps(facts, {tree.name: max(tree.size - now[tree.name], 0) for tree in trees})
    spills = [_spills(facts, rows, now[name]) for name, rows in samples.items() if rows.key_bytes]
    yield from spills
    if not any(each.weight for each in spills):
        yield _page_size(facts, now, {size: packed(size) for size in _PAGE_SIZES})


def _gaps(facts: FileFacts, saved: dict[str, float]) -> Finding:
    summary, evidence = _unused_in(facts, saved)
    share = facts.share(size := sum(saved.values()))
    return Finding(
        "unused-space",
        f"{summary} Rows were deleted or shortened here and there, or came out of order. Packed "
        f"again, the file would lose about {part(facts, size)}.",
        evidence,
        f"{SHRINK} writes a copy with full pages. Or stop the program and run VACUUM.",
        share * grade(share, 0.2, 0.33) * sizeable(size),
    )


def _spills(facts: FileFacts, rows: _Rows, now: float) -> Finding:
    size = max(now - rows.packed(facts.storage.page_size, with_rowids=True), 0)
    summary, evidence = _unused_in(facts, {rows.tree.name: size})
    share = facts.share(size)
    return Finding(
        "unused-space",
        f"{summary} It is a WITHOUT ROWID table, where a row of over about "
        f"{show_bytes(facts.storage.page_size / 4)} spills to an overflow page of its own, which "
        f"stays mostly empty. An ordinary table would save about {part(facts, size)}.",
        evidence,
        "Make it an ordinary table: create it again without the words WITHOUT ROWID, copy the rows "
        "over, drop the old one, and then VACUUM. VACUUM alone gives little back.",
        facts.share(rows.tree.unused_bytes) * grade(share, 0.1, 0.2) * sizeable(size),
    )


def _page_size(facts: FileFacts, now: dict[str, float], at: dict[int, dict[str, float]]) -> Finding:
    totals = {size: sum(each.values()) for size, each in at.items()}
    best = min(size for size, total in totals.items() if total <= 1.07 * min(totals.values()))
    summary, evidence = _unused_in(facts, {name: now[name] - at[best][name] for name in now})
    share = facts.share(size := max(sum(now.values()) - totals[best], 0))
    own, statements = facts.storage.page_size, [f"PRAGMA page_size = {best}", "VACUUM"]
    if uses_wal(facts.reader.source):
        statements = ["PRAGMA journal_mode = DELETE", *statements, "PRAGMA journal_mode = WAL"]
    why = "Its entries fit them badly" if best > own else "Every table and index takes at least one"
    return Finding(
        "page-size",
        f"{summary} Pages are {own:,} bytes. {why}. With pages of {best:,} bytes, the file would "
        f"lose about {part(facts, size)}.",
        evidence | Evidence(page_size=own, better_page_size=best, fix_sql=statements),
        f"Set the page size to {best} and then VACUUM, outside WAL mode. VACUUM alone keeps the "
        "page size, and so does shrink.",
        share * grade(share, 0.22, 0.33) * sizeable(size),
    )


def _unused_in(facts: FileFacts, saved: dict[str, float]) -> tuple[str, Evidence]:
    """Led by the table or index that would gain the most."""
    tree = facts.storage.by_name[max(saved, key=saved.__getitem__)]
    unused = sum(facts.storage.by_name[name].unused_bytes for name in saved)
    evidence = Evidence(
        table=facts.tree(tree.table), unused_bytes=unused, bytes=round(sum(saved.values()))
    )
    if not tree.is_table:
        evidence["index"] = facts.tree(tree.name)
    summary = (
        f"{part(facts, unused)} is unused space inside pages. Those of {facts.tree(tree.name)} "
        f"are {tree.unused_bytes / tree.size:.0%} empty."
    )
    return summary, evidence


def _sample(facts: FileFacts, tree: Tree) -> _Rows | None:
    reader, table = facts.reader, facts.storage.by_name.get(tree.table)
    if not table or not table.rows or len(table.column_bytes) > MOST_COLUMNS // 2:
        return None
    schema = reader.schema.tables[table.name]
    terms = dict(zip(reader.columns[table.name], column_sizes(reader, table.name), strict=True))
    terms.pop(schema.rowid_alias or "", None)
    key_bytes = 0
    if index := reader.schema.indexes.get(tree.name):
        keys = (*index.keys, *index.row_keys)
        terms = {
            str(place): f"length({key.expression})" if key.expression else terms.get(column, "3")
            for place, key in enumerate(keys)
            for column in [key.column or ""]
        }
    elif not schema.has_rowids:
        key_bytes = sum(
            table.column_bytes[each.name] + 9 * table.rows for each in schema.primary_key
        )
    size = f"coalesce({' + '.join([*terms.values(), str(len(terms) + 2)])}, 0)"
    sizes = [size for (size,) in reader.spread(table.name, size, table.rows, _TRIED_ROWS, _RUNS)]
    every = math.ceil(sum(sizes) / _TRIED_BYTES) or 1
    sizes = sizes[::every]
    sizes = [n for n, so_far in zip(sizes, accumulate(sizes), strict=True) if so_far < 16e6]
    return _Rows(tree, sizes, bool(index or key_bytes), key_bytes) if sizes else None


def _in_pages(size: float, page_size: int) -> float:
    return max(math.ceil(size / page_size), 1) * page_size


RULES = (unused_space,)
