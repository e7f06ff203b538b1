"""Whether a copy is sound, and holds the same rows as its source."""

import hashlib
import pickle
import sqlite3
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from workbench.base.text import quoted, some
from workbench.shrinking.connections import is_unsupported, reading, stand_in
from workbench.sqlite.schema import Table, read_schema
from workbench.sqlite.text import folded

_SETTINGS = ("user_version", "application_id", "encoding", "page_size", "auto_vacuum")
_SCHEMA = "SELECT type, name, tbl_name, sql FROM main.sqlite_master ORDER BY type, name"


@dataclass(frozen=True)
class Digest:
    rows: int
    sha256: bytes


@dataclass(frozen=True)
class Contents:
    tables: dict[str, Digest]
    others: dict[str, Digest]  # by the words that name each

    @property
    def sha256(self) -> bytes:
        parts = [*sorted(self.others.items()), *sorted(self.tables.items())]
        return hashlib.sha256(
            ascii([(name, each.sha256) for name, each in parts]).encode()
        ).digest()

    def differences(self, copy: "Contents", ignored_tables: Container[str]) -> list[str]:
        tables = [
            name for name in differing(self.tables, copy.tables) if name not in ignored_tables
        ]
        return [*differing(self.others, copy.others), *(f"table {name}" for name in tables)]


def differing(before: Mapping[str, object], after: Mapping[str, object]) -> list[str]:
    return [name for name in {**before, **after} if before.get(name) != after.get(name)]


def digest(rows: Iterable[object]) -> Digest:
    count, hashed = 0, hashlib.sha256()
    for row in rows:
        hashed.update(pickle.dumps(row, protocol=5))
        count += 1
    return Digest(count, hashed.digest())


def digest_query(db: sqlite3.Connection, query: str, *values: object) -> Digest:
    # Text need not be UTF-8, and is still told from a blob of the same bytes.
    db.text_factory = bytearray
    try:
        return digest(db.execute(query, values))
    finally:
        db.text_factory = str


def _digest_columns(db: sqlite3.Connection, columns: list[str], source: str) -> Digest:
    """The widest table and its rowid are one column more than a query may have."""
    most = db.getlimit(sqlite3.SQLITE_LIMIT_COLUMN)
    parts = [
        digest_query(db, f"SELECT {', '.join(columns[start : start + most])} FROM {source}")
        for start in range(0, len(columns), most)
    ]
    return Digest(parts[0].rows, b"".join(part.sha256 for part in parts))


def read_contents(db: sqlite3.Connection, without: Mapping[str, str] = {}) -> Contents:
    """`without` holds, by table, the condition of rows to leave out."""
    others = {name: digest_query(db, f"PRAGMA main.{name}") for name in _SETTINGS}
    others["the schema"] = digest_query(db, _SCHEMA)
    tables = {}
    # A virtual table's rows are in ordinary tables, which need no module.
    for name, table in read_schema(db).tables.items():
        rows = f"main.{quoted(name)} NOT INDEXED WHERE NOT coalesce({without.get(name, 0)}, 0)"
        columns = [*_rowid(table), *map(quoted, table.stored_columns)]
        tables[name] = _digest_columns(db, columns, rows)
    return Contents(tables, others)


def index_orders(db: sqlite3.Connection, collations: Iterable[str]) -> dict[str, Digest]:
    """The entries, in stored order, of each index that sorts by one of these collations."""
    wanted, orders = set(map(folded, collations)), {}
    for table in read_schema(db).tables.values() if wanted else ():
        for index in table.indexes:
            keys = (*index.keys, *index.row_keys)
            if wanted & {key.collation for key in keys}:
                columns = [*_rowid(table), *(quoted(key.column) for key in keys if key.column)]
                source = f"{quoted(table.name)} INDEXED BY {quoted(index.name)}"
                orders[index.name] = _digest_columns(db, columns, source)
    return orders


def _rowid(table: Table) -> list[str]:
    return [table.rowid_name] if table.rowid_name else []


@dataclass
class Integrity:
    passes: bool
    check: str
    unchecked: list[str] = field(default_factory=list)


def check_integrity(path: Path, check: str = "integrity_check") -> Integrity:
    """`quick_check` reads every page too, but does not look each row up in its indexes."""
    with reading(path, "Checking integrity") as db:
        found, stand_ins = Integrity(True, check), stand_in(db)
        if names := stand_ins.functions + stand_ins.collations:
            found.check = "quick_check"
            found.unchecked.append(
                f"Whether indexes match their tables: only the application has {some(names, 5)}."
            )
        # SQLite reads the missing end of a last page as zeros, which may pass for content.
        (pages,), (page_bytes,) = (
            db.execute(f"PRAGMA {name}").fetchone() for name in ("page_count", "page_size")
        )
        verdicts = [path.stat().st_size >= pages * page_bytes, _passes(db, found.check, "1")]
        if None in verdicts:
            tables = read_schema(db).tables
            by_table = {name: _passes(db, found.check, quoted(name)) for name in tables}
            verdicts += by_table.values()
            skipped = [name for name, verdict in by_table.items() if verdict is None]
            found.unchecked.append(
                f"The integrity of {some([*skipped, 'any virtual table'], 5)}: "
                f"SQLite {sqlite3.sqlite_version} cannot check that."
            )
        found.passes = False not in verdicts
        return found


def _passes(db: sqlite3.Connection, check: str, argument: str) -> bool | None:
    try:
        (verdict,) = db.execute(f"PRAGMA {check}({argument})").fetchone()
    except sqlite3.Error as error:
        if is_unsupported(error):
            return None
        raise
    # SQLite 3.40's quick check sees NULLs in a sound table whose key is in another order than its
    # columns. It reports damage to pages first.
    return bool(verdict == "ok" or (check == "quick_check" and verdict.startswith("NULL value")))
