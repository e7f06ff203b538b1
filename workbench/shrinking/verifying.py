"""Whether a copy is sound, and holds the same rows as its source."""

import hashlib
import pickle
import sqlite3
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from workbench.base.text import quoted, some
from workbench.shrinking.connections import is_unsupported, reading, stand_in

# Digests of all that a file holds, by which two files are compared a row at a time.

_SETTINGS = ("user_version", "application_id", "encoding", "page_size", "auto_vacuum")
_SCHEMA = "SELECT type, name, tbl_name, sql FROM main.sqlite_master ORDER BY type, name"
# A virtual table has no pages of its own. Its rows are in ordinary tables, which need no module.
_STORED = "SELECT name FROM main.sqlite_master WHERE type = 'table' AND rootpage > 0"
_STORED_COLUMNS = "SELECT name FROM pragma_table_xinfo(?, 'main') WHERE hidden != 2"
_ROWID_NAMES = ("rowid", "_rowid_", "oid")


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


def stored_tables(db: sqlite3.Connection) -> list[str]:
    return [name for (name,) in db.execute(_STORED)]


def stored_columns(db: sqlite3.Connection, table: str) -> list[str]:
    return [name for (name,) in db.execute(_STORED_COLUMNS, [table])]


def read_contents(db: sqlite3.Connection, without: Mapping[str, str] = {}) -> Contents:
    """`without` holds, by table, the condition of rows to leave out."""
    others = {name: digest_query(db, f"PRAGMA main.{name}") for name in _SETTINGS}
    others["the schema"] = digest_query(db, _SCHEMA)
    tables = {}
    for table in stored_tables(db):
        rows = f"main.{quoted(table)} NOT INDEXED WHERE NOT coalesce({without.get(table, 0)}, 0)"
        columns = [*rowid_column(db, table), *map(quoted, stored_columns(db, table))]
        tables[table] = _digest_columns(db, columns, rows)
    return Contents(tables, others)


def index_orders(db: sqlite3.Connection, collations: Iterable[str]) -> dict[str, Digest]:
    """The entries, in stored order, of each index that sorts by one of these collations."""
    wanted, orders = {name.upper() for name in collations}, {}
    for table in stored_tables(db) if wanted else ():
        for (index,) in db.execute("SELECT name FROM pragma_index_list(?)", [table]).fetchall():
            parts = db.execute("SELECT name, coll FROM pragma_index_xinfo(?)", [index]).fetchall()
            if wanted & {collation.upper() for _, collation in parts}:
                columns = [*rowid_column(db, table), *(quoted(name) for name, _ in parts if name)]
                source = f"{quoted(table)} INDEXED BY {quoted(index)}"
                orders[index] = _digest_columns(db, columns, source)
    return orders


def rowid_column(db: sqlite3.Connection, table: str) -> list[str]:
    """Empty if the table has none, or if its columns have taken every name for it."""
    without_rowid = """SELECT 1 FROM pragma_index_list(?, 'main') AS i WHERE origin = 'pk'
        AND NOT EXISTS (SELECT 1 FROM pragma_index_xinfo(i.name, 'main') WHERE cid = -1)"""
    if db.execute(without_rowid, [table]).fetchall():
        return []
    taken = db.execute("SELECT lower(name) FROM pragma_table_xinfo(?, 'main')", [table]).fetchall()
    return [name for name in _ROWID_NAMES if (name,) not in taken][:1]


# SQLite's own checks of a file, as far as this SQLite can run them.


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
            by_table = {name: _passes(db, found.check, quoted(name)) for name in stored_tables(db)}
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
