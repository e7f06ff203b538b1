"""The file itself: its tables and indexes, free pages, write-ahead log and damage."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from workbench.diagnosis.reader import Reader, as_text
from workbench.diagnosis.sampling import Sample
from workbench.sqlite.files import first_bytes

_LARGEST_CHECKED_BYTES = 128 * 2**20  # SQLite's own check is one long read, with no progress
_TREES = "SELECT name, tbl_name FROM sqlite_master WHERE rootpage > 0"
_ON_DISK = """SELECT sum(pgsize), total(pagetype = 'corrupted') > 0 FROM dbstat WHERE name = ?"""


@dataclass
class Tree:
    """A table or an index. What could not be measured is None."""

    name: str
    table: str
    rows: int | None = None
    column_bytes: dict[str, int] = field(default_factory=dict)
    disk_bytes: int | None = None
    is_damaged: bool = False
    lost_rows: int | None = None  # of a damaged table, if an index can still count its rows
    bad_json: list[int] = field(default_factory=list)  # rowids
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

    def indexes_of(self, table: str) -> list[Tree]:
        return [tree for tree in self.trees if tree.table == table and not tree.is_table]


def list_trees(reader: Reader) -> dict[str, Tree]:
    listed = [[*map(as_text, row)] for row in reader.ask(_TREES) or ()]
    return {name: Tree(name, table) for name, table in listed}


def used_bytes(reader: Reader) -> int:
    pages, free, size = (
        reader.number(f"PRAGMA {each}") or 0
        for each in ("page_count", "freelist_count", "page_size")
    )
    return (pages - free) * size


def measure_pages(reader: Reader, trees: dict[str, Tree]) -> Storage:
    page_size = reader.number("PRAGMA page_size") or 0
    file_bytes, wal = reader.source.stat().st_size, Path(f"{reader.source}-wal")
    for tree in trees.values():
        for size, is_damaged in reader.ask(_ON_DISK, tree.name) or ():
            tree.disk_bytes = size
            if is_damaged:
                tree.is_damaged = True
    missing_bytes = page_size * _pages_in_header(reader.path) - reader.path.stat().st_size
    is_checked = file_bytes <= _LARGEST_CHECKED_BYTES and not reader.in_use
    return Storage(
        file_bytes,
        wal.stat().st_size if wal.exists() else 0,
        page_size * (reader.number("PRAGMA freelist_count") or 0),
        0 if reader.in_use else max(missing_bytes, 0),
        reader.passes_check() if is_checked else None,
        trees,
    )


def _pages_in_header(path: Path) -> int:
    return int.from_bytes(first_bytes(path, 32)[28:])
