"""The scratch databases of one replay: copied when first opened, and summed up when last closed."""

import shutil
import sqlite3
from collections import Counter
from contextlib import suppress
from pathlib import Path

from workbench.programs.replica import Replica, stay_in_the_copy
from workbench.tuning.digest import Digest
from workbench.tuning.sqltext import identifier
from workbench.tuning.stopping import Stopper
from workbench.tuning.tape import CACHED_STATEMENTS, Tape

_WRITES = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
_SUFFIXES = ("", "-wal", "-shm", "-journal")
_TABLES = """SELECT name FROM sqlite_master
    WHERE type = 'table' AND rootpage AND name NOT LIKE 'sqlite_stat_'"""


class Stage:
    def __init__(
        self, tape: Tape, folder: Path, vfs: str, stopper: Stopper, *, reads_every_table: bool
    ) -> None:
        self._tape, self._folder, self._vfs, self._stopper = tape, folder, vfs, stopper
        self._reads_every_table = reads_every_table  # or else those that were written
        self._opened, self._closed = Counter[str](), Counter[str]()
        self._written: set[str] = set()
        self.contents: dict[str, int] = {}  # a digest of each table, as it was left
        self.unreadable: set[str] = set()
        self.file_bytes = 0

    def open(self, database: str, *, foreign_keys: bool) -> Replica:
        is_first = not self._opened[database]
        self._opened[database] += 1
        for name in (database + suffix for suffix in _SUFFIXES if is_first):
            if name in self._tape.recording.manifest["files"]:
                shutil.copyfile(self._tape.recording.folder / name, self._folder / name)
        uri = f"{(self._folder / database).as_uri()}?vfs={self._vfs}"
        replica = Replica(uri, foreign_keys=foreign_keys, cached_statements=CACHED_STATEMENTS)
        db = self._stopper.watch(replica.db)
        db.set_authorizer(self._authorize)
        with suppress(sqlite3.Error):
            if is_first:  # a WAL would fix the page size, which the program may yet set
                db.execute("PRAGMA journal_mode = MEMORY").fetchall()
            if database not in self._tape.shared:  # which saves two system calls a statement
                db.execute("PRAGMA locking_mode = EXCLUSIVE").fetchall()
        return replica

    def close(self, database: str, db: sqlite3.Connection) -> None:
        self._closed[database] += 1
        is_last = self._closed[database] == self._tape.opens[database]
        if is_last:
            with suppress(sqlite3.Error):
                db.rollback()
                self._sum_up(db)
        self._stopper.close(db)
        for suffix in _SUFFIXES if is_last else ():
            (self._folder / (database + suffix)).unlink(missing_ok=True)

    def _authorize(self, action: int, first: str | None, second: str | None, *_: object) -> int:
        if action == sqlite3.SQLITE_READ:
            return sqlite3.SQLITE_OK
        if action in _WRITES:
            self._written.add(str(first))
        return stay_in_the_copy(action, first, second)

    def _sum_up(self, db: sqlite3.Connection) -> None:
        pages, free, size = (
            db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        self.file_bytes += (pages - free) * size
        tables = [name for (name,) in db.execute(_TABLES)]
        for table in tables:
            if self._reads_every_table or table in self._written:
                try:
                    self.contents[table] = hash((self.contents.get(table), _digest(db, table)))
                except sqlite3.Error:
                    self._stopper.check()
                    self.unreadable.add(table)


def _digest(db: sqlite3.Connection, table: str) -> int:
    """Of its stored columns, so that a change may add a generated one."""
    db.text_factory = str
    columns = [
        identifier(row[1]) for row in db.execute(f"PRAGMA main.table_info({identifier(table)})")
    ]
    db.text_factory = bytes
    query = f"SELECT {', '.join(columns)} FROM main.{identifier(table)} NOT INDEXED"
    return Digest().read(db.execute(query)).unordered
