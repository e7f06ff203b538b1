"""The disk probe: what SQLite appends to its write-ahead log, read from the file itself."""

import sqlite3
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.probes.python.installation import unwatched

if TYPE_CHECKING:
    from sqlalchemy import Connection

_FILE_HEADER, _FRAME_HEADER = 32, 24
_LARGEST_WALKED = 2**30
_FRAMES_PER_READ = 64
_OWNERS = "SELECT pageno, name FROM dbstat"
_TABLES = "SELECT name, tbl_name FROM sqlite_master"
_NO_OWNER = "free pages and the file header"
_NO_DBSTAT = "not seen: this SQLite was built without dbstat"


@dataclass
class DiskWrites:
    wal_bytes: int = 0
    commits: int = 0  # that wrote something
    wal_bytes_by_owner: Counter[str] = field(default_factory=Counter, repr=False)
    commits_by_tables: Counter[str] = field(default_factory=Counter, repr=False)
    pages: list[list[int]] = field(default_factory=list, repr=False)  # of each commit


@contextmanager
def record_disk(connection: "Connection", *, causes: bool = False) -> Iterator[DiskWrites]:
    """Count the WAL frames that the block commits on this connection, which must be in WAL mode.

    The log is checkpointed first and then left to grow, so that no frame is overwritten. Finding
    the `causes`, the table or index that owns each page, reads the whole database.
    """
    with growing_wal(connection) as weigh:
        yield (writes := DiskWrites())
        weigh(writes)
        if causes:
            find_causes(_driver_of(connection), writes)


def _driver_of(connection: "Connection") -> sqlite3.Connection:
    driver: sqlite3.Connection | None = connection.connection.driver_connection
    assert driver is not None
    return driver


@contextmanager
def growing_wal(connection: "Connection") -> Iterator[Callable[[DiskWrites], None]]:
    """Gives a function that fills in what has been committed since it was last called."""
    driver, weighed = _driver_of(connection), 0

    def weigh(writes: DiskWrites) -> None:
        nonlocal weighed
        _weigh(wal, pragma("page_size")[0], writes, after=weighed)
        weighed += writes.wal_bytes

    def pragma(text: str) -> Any:
        with unwatched(driver):
            return driver.execute(f"PRAGMA {text}").fetchone()

    if pragma("journal_mode")[0] != "wal":
        raise ValueError("the disk probe needs a file database with journal_mode = WAL")
    if pragma("wal_checkpoint(TRUNCATE)")[0]:
        raise RuntimeError("the disk probe cannot empty the WAL while another connection reads it")
    wal = Path(f"{pragma('database_list')[2]}-wal")
    threshold = pragma("wal_autocheckpoint")[0]
    pragma("wal_autocheckpoint = 0")
    try:
        yield weigh
    finally:
        pragma(f"wal_autocheckpoint = {threshold}")


@contextmanager
def record_wal_from_outside(path: Path) -> Iterator[DiskWrites | None]:
    """The same for a database that another process writes, which must be idle at both ends.

    None if it keeps no WAL. Its causes are left out where finding them would take minutes.
    """
    with closing(sqlite3.connect(path, isolation_level=None)) as outside, unwatched(outside):
        is_wal = outside.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        if not is_wal or outside.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            yield None
            return
        # While a reader holds the database as it was, the log can only grow.
        outside.execute("BEGIN")
        outside.execute("SELECT 1 FROM sqlite_master LIMIT 1").fetchall()
        yield (writes := DiskWrites())
        outside.execute("COMMIT")
        _weigh(Path(f"{path}-wal"), outside.execute("PRAGMA page_size").fetchone()[0], writes)
        if path.stat().st_size < _LARGEST_WALKED:
            find_causes(outside, writes)


def find_causes(driver: sqlite3.Connection, writes: DiskWrites) -> None:
    """Name the owner of each page written. Nothing else may have been written since."""
    try:
        with unwatched(driver):
            owners, tables = dict(driver.execute(_OWNERS)), dict(driver.execute(_TABLES))
    except sqlite3.OperationalError as error:
        why = _NO_DBSTAT if "dbstat" in str(error) else f"not seen: {error.sqlite_errorname}"
        writes.wal_bytes_by_owner += Counter({why: writes.wal_bytes})
        writes.commits_by_tables += Counter({why: writes.commits})
        return
    frame = writes.wal_bytes // max(sum(map(len, writes.pages)), 1)
    for pages in writes.pages:
        names = [owners.get(page, _NO_OWNER) if page > 1 else _NO_OWNER for page in pages]
        for name in names:
            writes.wal_bytes_by_owner[name] += frame
        written = sorted({tables[name] for name in names if name in tables})
        writes.commits_by_tables[f"a commit to {', '.join(written)}"] += 1


def _weigh(wal: Path, page_size: int, writes: DiskWrites, after: int = 0) -> None:
    frame, pages = _FRAME_HEADER + page_size, []
    with wal.open("rb") as file:
        file.seek(_FILE_HEADER + after)
        while frames := file.read(_FRAMES_PER_READ * frame):
            for offset in range(0, len(frames), frame):
                page, database_pages = struct.unpack_from(">II", frames, offset)
                pages.append(page)
                if database_pages:  # only a commit's last frame carries the size
                    writes.pages.append(pages)
                    pages = []
    writes.commits, writes.wal_bytes = len(writes.pages), frame * sum(map(len, writes.pages))
