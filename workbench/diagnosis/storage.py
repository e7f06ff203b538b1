"""The file itself: its tables and indexes, free pages, write-ahead log and damage."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workbench.diagnosis.reader import FIRST_ROWID, Reader, as_text
from workbench.progress import progress_bar
from workbench.text import quoted

_LARGEST_CHECKED_BYTES = 128 * 2**20  # SQLite's own check is one long read, with no progress
_WINDOW_ROWS = 2000
_ON_DISK = """SELECT sum(pgsize), total(pagetype = 'corrupted') > 0 FROM dbstat WHERE name = ?"""


@dataclass
class Tree:
    """A table or an index. What could not be measured is None."""

    name: str
    table: str
    rows: int | None = None
    content_bytes: int | None = None
    disk_bytes: int | None = None
    is_damaged: bool = False
    lost_rows: int | None = None  # of a damaged table, if an index can still count its rows
    bad_json: list[int] = field(default_factory=list)  # rowids


@dataclass
class Storage:
    file_bytes: int
    wal_bytes: int
    free_bytes: int
    missing_bytes: int  # by which the file is shorter than its header says
    trees: list[Tree]
    passes_check: bool | None

    @property
    def content_bytes(self) -> dict[str, int]:
        return {tree.name: tree.content_bytes or 0 for tree in self.trees}


def survey(reader: Reader, json_columns: Mapping[str, Container[str]]) -> Storage:
    """`json_columns`, by table, are checked for broken JSON on the way."""
    page_size = reader.number("PRAGMA page_size") or 0
    file_bytes, wal = reader.path.stat().st_size, Path(f"{reader.path}-wal")
    listed = reader.ask("SELECT name, tbl_name FROM sqlite_master WHERE rootpage > 0") or ()
    trees = [Tree(as_text(name), as_text(table)) for name, table in listed]
    last_rowids = {name: reader.last_rowid(name) for name in reader.columns}
    work = sum(last_rowids.get(tree.table) or 0 for tree in trees if tree.name == tree.table)
    with progress_bar("Weighing tables", work, "rows") as bar:
        for tree in trees:
            if (last := last_rowids.get(tree.name)) is not None:
                _weigh_rows(reader, tree, json_columns.get(tree.name, ()), last, bar)
            if found := reader.ask(_ON_DISK, tree.name):
                tree.disk_bytes, tree.is_damaged = found[0]
            if tree.name in reader.damaged:
                counted = reader.number(f"SELECT count(*) FROM {quoted(tree.name)}")
                tree.is_damaged, tree.lost_rows = True, counted and counted - (tree.rows or 0)
    is_checked = file_bytes <= _LARGEST_CHECKED_BYTES and not reader.in_use
    verdict = reader.ask("PRAGMA quick_check(1)") if is_checked else None
    return Storage(
        file_bytes,
        wal.stat().st_size if wal.exists() else 0,
        page_size * (reader.number("PRAGMA freelist_count") or 0),
        0 if reader.in_use else max(page_size * _pages_in_header(reader.path) - file_bytes, 0),
        sorted(trees, key=lambda tree: -(tree.disk_bytes or tree.content_bytes or 0)),
        None if verdict is None else verdict == [(b"ok",)],
    )


def _weigh_rows(
    reader: Reader, tree: Tree, json_columns: Container[str], last: int, bar: Any
) -> None:
    columns = {name: quoted(name) for name in reader.columns[tree.name]}
    size = " + ".join(f"coalesce(length(CAST({each} AS BLOB)), 0)" for each in columns.values())
    checks = [
        f"({each} IS NULL OR json_valid(CAST({each} AS TEXT)))"
        for name, each in columns.items()
        if name in json_columns
    ]
    row = f"{' AND '.join(checks) or 1} AS valid, {size} AS size"
    key = reader.key(tree.name)
    window = f"""SELECT count(*), sum(size), max(id), min(valid) FROM (SELECT {key} AS id, {row}
        FROM {quoted(tree.name)} WHERE {key} > ? AND {key} <= ?
        ORDER BY 1 LIMIT {_WINDOW_ROWS})"""
    tree.rows, tree.content_bytes, after = 0, 0, FIRST_ROWID
    while after < last:
        ((count, content, reached, valid),) = reader.ask(window, after, last) or [(0, 0, 0, False)]
        if not valid:  # or damaged, or at its end: only rows can tell
            if not (rows := next(reader.pages(tree.name, row, last, after), None)):
                return
            count, content, reached = len(rows), sum(size for *_, size in rows), rows[-1][0]
            tree.bad_json += [rowid for rowid, is_valid, _ in rows if not is_valid]
        tree.rows += count
        tree.content_bytes += content
        bar.update(reached - after)
        after = max(reached, after + 1)


def _pages_in_header(path: Path) -> int:
    with path.open("rb") as file:
        return int.from_bytes(file.read(32)[28:])
