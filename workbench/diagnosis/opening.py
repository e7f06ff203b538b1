"""Opening someone's SQLite file without writing to it, or beside it."""

import gzip
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from workbench.files import scratch_directory, sqlite_uri
from workbench.place import Place
from workbench.space import OutOfSpace, is_out_of_space

MAX_VALUE_BYTES = 256 * 2**20
DAMAGED = "the database is cut off or damaged; `workbench diagnose` examines the rest"
CHANGED = "another program started and changed the file while it was being read; try again"
_GZIP_MAGIC, _SQLITE_MAGIC = b"\x1f\x8b", b"SQLite format 3\0"


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC


def database_in(path: Path, stack: ExitStack) -> Path | None:
    """None if the file holds something else. A gzipped one is unpacked while `stack` lasts."""
    gzipped = is_gzipped(path)
    with gzip.open(path) if gzipped else path.open("rb") as file:
        if not (start := file.read(len(_SQLITE_MAGIC))):
            raise Place(path).error("the file is empty")
        if start != _SQLITE_MAGIC or not gzipped:
            return path if start == _SQLITE_MAGIC else None
        copy = stack.enter_context(scratch_directory()) / "source.sqlite"
        with copy.open("wb") as unpacked:
            unpacked.write(start)
            shutil.copyfileobj(file, unpacked)
    return copy


@contextmanager
def explaining_sql(place: Place) -> Iterator[None]:
    try:
        yield
    except Exception as raised:
        # SQLAlchemy wraps the driver's error, and takes longer to import than a small file to read.
        if not isinstance(error := getattr(raised, "orig", raised), sqlite3.Error):
            raise
        if is_out_of_space(error):
            raise OutOfSpace from None
        match getattr(error, "sqlite_errorname", None):
            case "SQLITE_TOOBIG":
                raise place.error(f"one value is over {MAX_VALUE_BYTES // 2**20} MiB") from None
            case "SQLITE_CORRUPT" | "SQLITE_NOTADB":
                raise place.error(DAMAGED) from None
            case "SQLITE_BUSY":
                raise place.error("a program keeps it locked; stop that program") from None
            case None:  # Python's own message would quote the text
                raise place.error("a column is not UTF-8 text") from None
        raise place.error(error) from None


def is_in_use(path: Path) -> bool:
    """Without a journal, no server has the database open."""
    return any(Path(f"{path.resolve()}{suffix}").exists() for suffix in ("-wal", "-journal"))


class ReadOnly(sqlite3.Connection):
    """An idle file is read without locks, so a program that starts meanwhile can write under us.

    What was read may then be half old and half new, and even look damaged. `close` refuses it.
    """

    _idle: tuple[Path, tuple[int, int] | None] | None = None  # the file, and its version then

    def has_changed(self) -> bool:
        return self._idle is not None and _version(self._idle[0]) not in (self._idle[1], None)

    def abandon(self) -> None:
        """Close it, for a reader that has asked `has_changed` after each read."""
        self._idle = None
        self.close()

    def close(self) -> None:
        super().close()
        if self._idle and self.has_changed():
            raise Place(self._idle[0]).error(CHANGED)


def _version(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:  # what is open can still be read
        return None
    return status.st_size, status.st_mtime_ns


def connect_read_only(path: Path) -> ReadOnly:
    # Even a read-only connection creates -wal and -shm files, where an immutable one does not.
    path = path.resolve()
    version, in_use = _version(path), is_in_use(path)
    options = "mode=ro" if in_use else "immutable=1"
    # A WAL's index cannot be created in a read-only folder, so SQLite is to keep it in memory.
    lacks_index = Path(f"{path}-wal").exists() and not Path(f"{path}-shm").exists()
    in_memory = lacks_index and not os.access(path.parent, os.W_OK)
    uri = f"{sqlite_uri(path)}?{options}" + ("&vfs=unix-none" if in_memory else "")
    connection = sqlite3.connect(uri, uri=True, check_same_thread=False, factory=ReadOnly)
    connection._idle = None if in_use else (path, version)
    if in_memory:
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
    return connection
