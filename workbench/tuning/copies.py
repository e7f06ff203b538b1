"""The scratch databases of one replay: copied when first opened, and summed up when last closed."""

import shutil
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path

from workbench.recording.replay import Digest
from workbench.recording.replica import Replica, stay_in_the_copy
from workbench.sqlite.stopping import Stopper
from workbench.sqlite.text import folded, identifier, tokens
from workbench.tuning.prepared import CACHED_STATEMENTS, PreparedRecording

_WRITES = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
_SUFFIXES = ("", "-wal", "-shm", "-journal")
_TABLES = """SELECT name, rootpage, sql FROM sqlite_master
    WHERE type = 'table' AND name NOT LIKE 'sqlite_stat_'"""
# The tables in which a module keeps its index, whose bytes depend on how it came to be filled.
_INTERNALS = {
    "FTS5": ("data", "idx", "config"),
    **dict.fromkeys(("FTS3", "FTS4"), ("segments", "segdir", "stat")),
    **dict.fromkeys(("RTREE", "RTREE_I32"), ("node", "parent", "rowid")),
}


class Copies:
    def __init__(
        self,
        prepared: PreparedRecording,
        folder: Path,
        stopper: Stopper,
        pragmas: Mapping[str, int],
        written: defaultdict[str, set[str]],
        *,
        compares_everything: bool,
    ) -> None:
        self._prepared, self.folder, self._stopper = prepared, folder, stopper
        self._pragmas = pragmas  # which neither the program nor a change may set otherwise
        # Or else only rows, and the tables that were written: an index alters nothing more.
        self.compares_everything = compares_everything
        self._opened, self._closed = Counter[str](), Counter[str]()
        self._written = written  # tables by database, in this replay or an earlier one
        self.contents: dict[str, int] = {}  # a digest of each table, as it was left
        self.unreadable: set[str] = set()
        self.file_bytes = 0

    def open(self, database: str, vfs: str, *, foreign_keys: bool) -> Replica:
        is_first = not self._opened[database]
        self._opened[database] += 1
        for name in (database + suffix for suffix in _SUFFIXES if is_first):
            if source := self._prepared.files.get(name):
                shutil.copyfile(source, self.folder / name)
        uri = (self.folder / database).as_uri() + (f"?vfs={vfs}" if vfs else "")
        replica = Replica(uri, foreign_keys=foreign_keys, cached_statements=CACHED_STATEMENTS)
        db = self._stopper.watch(replica.db)
        with suppress(sqlite3.Error):
            for name, value in self._pragmas.items():
                db.execute(f"PRAGMA {name} = {value}").fetchall()
            if is_first:  # a WAL would fix the page size, which the program may yet set
                db.execute("PRAGMA journal_mode = MEMORY").fetchall()
            if database not in self._prepared.shared:  # which saves two system calls a statement
                db.execute("PRAGMA locking_mode = EXCLUSIVE").fetchall()
        db.set_authorizer(partial(self._authorize, database))
        return replica

    def close(self, database: str, db: sqlite3.Connection) -> None:
        self._closed[database] += 1
        is_last = self._closed[database] == self._prepared.opens[database]
        if is_last:
            with suppress(sqlite3.Error):
                db.rollback()
                self._sum_up(database, db)
        self._stopper.close(db)
        for suffix in _SUFFIXES if is_last else ():
            (self.folder / (database + suffix)).unlink(missing_ok=True)

    def _authorize(
        self, database: str, action: int, first: str | None, second: str | None, *_: object
    ) -> int:
        if action == sqlite3.SQLITE_READ:
            return sqlite3.SQLITE_OK
        if action in _WRITES:
            self._written[database].add(str(first))
        if action == sqlite3.SQLITE_PRAGMA and second and str(first).lower() in self._pragmas:
            return sqlite3.SQLITE_IGNORE
        return stay_in_the_copy(action, first, second)

    def _sum_up(self, database: str, db: sqlite3.Connection) -> None:
        pages, free, size = (
            db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        self.file_bytes += (pages - free) * size
        tables = db.execute(_TABLES).fetchall()
        modules = {name: _module_in(sql) for name, root, sql in tables if not root}
        owners = {
            f"{name}_{suffix}": name
            for name, module in modules.items()
            for suffix in _INTERNALS.get(module, ())
        }
        written = {owners.get(name, name) for name in self._written[database]}
        for table in dict.fromkeys(owners.get(name, name) for name, root, _ in tables if root):
            if self.compares_everything or table in written:
                try:
                    held = _digest(db, table, modules.get(table, ""))
                    self.contents[table] = hash((self.contents.get(table), held))
                except sqlite3.Error:
                    self._stopper.check()
                    self.unreadable.add(table)


def _module_in(sql: str) -> str:
    names = (after.name for token, after in pairwise(tokens(sql)) if token.syntax == "USING")
    return folded(next(names, ""))


def _digest(db: sqlite3.Connection, table: str, module: str) -> tuple[int, ...]:
    db.text_factory = str
    queries = _what_it_holds(db, table, module)
    db.text_factory = bytes
    return tuple(Digest().read(db.execute(query)).unordered for query in queries)


def _what_it_holds(db: sqlite3.Connection, table: str, module: str) -> list[str]:
    """A full-text index holds terms. Its text, if it keeps any, is in an ordinary table."""
    name, terms = identifier(table), "temp.workbench_terms"
    if not module.startswith("FTS"):
        # Only the stored columns, so that a change may add a generated one.
        columns = [identifier(row[1]) for row in db.execute(f"PRAGMA main.table_info({name})")]
        return [f"SELECT {', '.join(columns)} FROM main.{name} NOT INDEXED"]
    reader = f"fts5vocab(main, {name}, instance)" if module == "FTS5" else f"fts4aux(main, {name})"
    db.execute(f"DROP TABLE IF EXISTS {terms}")
    db.execute(f"CREATE VIRTUAL TABLE {terms} USING {reader}")
    if module == "FTS5":
        ranking = f"SELECT v FROM main.{identifier(f'{table}_config')} WHERE k = 'rank'"
        return [f"SELECT * FROM {terms}", ranking]
    # `fts4aux` only counts each term, so a search has to say which rows have it.
    rows = f"""SELECT t.term, f.docid, matchinfo(f.{name}, 'y')
        FROM {terms} AS t CROSS JOIN main.{name} AS f
        WHERE t.col = '*' AND f.{name} MATCH '"' || t.term || '"'"""
    return [f"SELECT * FROM {terms}", rows]
