"""Reading and copying someone's database, and noticing that it changed.

Nothing here writes to it or creates a file beside it. Nor does anything open it plainly while this
process has it open: closing any descriptor of a file drops all of the process's locks on it, which
only SQLite knows to avoid. So use `first_bytes` and `copy_file`, never `open`.
"""

import gzip
import os
import shutil
import sqlite3
import subprocess
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from workbench.base.disk_space import OutOfSpace, is_out_of_space
from workbench.base.errors import InputError
from workbench.base.files import scratch_directory, sqlite_uri
from workbench.base.place import Place

MAX_VALUE_BYTES = 256 * 2**20
JOURNALS = ("-wal", "-journal")
DAMAGED = "the database is cut off or damaged; `workbench diagnose` examines the rest"
CHANGED = "another program started and changed the file while it was being read; try again"
_GZIP_MAGIC, _SQLITE_MAGIC = b"\x1f\x8b", b"SQLite format 3\0"
_READ_VERSION_OFFSET, _WAL_VERSION = 19, b"\2"
_PAGES_AT_A_TIME, _MOST_ATTEMPTS = 5000, 3
_FIRST_READ = "PRAGMA schema_version"  # takes the locks, and does not need the schema to parse
_WITH_ONLY_NAMES = (
    *(f"no such {each}" for each in ("table", "index", "module", "function", "collation")),
    *(f"{each} constraint failed" for each in ("UNIQUE", "NOT NULL", "FOREIGN KEY")),
    *("no such column", "no such tokenizer", "unknown function", "too many", "malformed JSON"),
    *("unsupported file format", "invalid fts5 file format", "integer overflow"),
)
_CHILD = """import shutil, sys
try: {}
except OSError as error: sys.exit(error.errno or 5)"""
_LOCK_HOLDERS = """
    import fcntl, struct
    form, order = ("hhqqi", "twslp") if sys.platform == "linux" else ("qqihh", "slptw")
    file = open(sys.argv[1], "rb")
    for start in map(int, sys.argv[2:]):
        asked = struct.pack(form, *map(dict(t=fcntl.F_WRLCK, w=0, s=start, l=1, p=0).get, order))
        said = fcntl.fcntl(file, fcntl.F_GETLK, asked.ljust(64, bytes(1)))
        lock = dict(zip(order, struct.unpack_from(form, said)))
        if lock["t"] != fcntl.F_UNLCK: print(start, max(lock["p"], 0))"""
_ATTACHED_LOCK = 128  # a byte of the -shm file, which every connection locks
# Debian and Apple zero freed pages, which nearly doubles the WAL bytes of a large rewrite.
_NODE_DEFAULTS = {
    "secure_delete": "OFF",
    "cache_size": -2000,
    "wal_autocheckpoint": 1000,
    "journal_size_limit": -1,
    "mmap_size": 0,
}


class Stamp(NamedTuple):
    size: int
    modified_ns: int
    inode: int


class SourceChanged(InputError):
    """A program wrote to the file while it was read without a lock."""

    def __str__(self) -> str:
        return f"{self.args[0]}: {CHANGED}"


def stamp_of(path: Path) -> Stamp | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ino)


def version_of(path: Path) -> tuple[Stamp | None, ...]:
    """Of the file and then each of its `JOURNALS`. Any commit changes it."""
    return tuple(stamp_of(_beside(path, suffix)) for suffix in ("", *JOURNALS))


def is_in_use(path: Path) -> bool:
    """Without a journal, no program is writing to it, or has it open in WAL mode."""
    return any(version_of(path)[1:])


def _beside(path: Path, suffix: str) -> Path:
    return Path(f"{path.resolve()}{suffix}")


def is_open_here(path: Path) -> bool:
    """Whether this process has a descriptor of the file, and so may hold locks on it."""
    if os.name != "posix":  # where a lock belongs to one handle
        return False
    status = path.stat()
    try:
        descriptors = [int(each.name) for each in Path("/dev/fd").iterdir()]
    except OSError:
        return True
    for descriptor in descriptors:
        with suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), status):
                return True
    return False


def first_bytes(path: Path, count: int) -> bytes:
    if is_open_here(path):
        return _in_a_child(f"sys.stdout.buffer.write(open(sys.argv[1], 'rb').read({count}))", path)
    with path.open("rb") as file:
        return file.read(count)


def copy_file(path: Path, target: Path) -> None:
    """Its bytes as they are, with no regard to a journal or a writer."""
    if is_open_here(path):
        _in_a_child("shutil.copyfile(*sys.argv[1:])", path, target)
    else:
        shutil.copyfile(path, target)


def lock_holders(path: Path, offsets: Iterable[int]) -> dict[int, int] | None:
    """For each of these bytes that is locked, a process that locks it. None if we cannot ask."""
    with suppress(OSError):
        if sys.platform in ("linux", "darwin"):
            numbers = map(int, _in_a_child(_LOCK_HOLDERS, path, *offsets).split())
            return dict(zip(numbers, numbers, strict=True))
    return None


def _in_a_child(statement: str, path: Path, *more: object) -> bytes:
    command = [sys.executable, "-I", "-S", "-c", _CHILD.format(statement), *map(str, (path, *more))]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode:
        raise OSError(done.returncode, os.strerror(done.returncode), str(path))
    return done.stdout


def is_gzipped(path: Path) -> bool:
    return first_bytes(path, len(_GZIP_MAGIC)) == _GZIP_MAGIC


def uses_wal(path: Path) -> bool:
    return first_bytes(path, _READ_VERSION_OFFSET + 1)[_READ_VERSION_OFFSET:] == _WAL_VERSION


def is_database(path: Path) -> bool:
    """By its first bytes, gzipped or not. False too if those cannot be read."""
    with suppress(OSError, EOFError, zlib.error):
        if path.is_file() and is_gzipped(path):
            with gzip.open(path) as file:
                return file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC
        return path.is_file() and first_bytes(path, len(_SQLITE_MAGIC)) == _SQLITE_MAGIC
    return False


def database_in(path: Path, stack: ExitStack) -> Path | None:
    """None if the file holds something else. A gzipped one is unpacked while `stack` lasts."""
    start = first_bytes(path, len(_SQLITE_MAGIC))
    with ExitStack() as reading:
        if gzipped := start.startswith(_GZIP_MAGIC):
            file = reading.enter_context(gzip.open(path))
            start = file.read(len(_SQLITE_MAGIC))
        if not start:
            raise Place(path).error("the file is empty")
        if start != _SQLITE_MAGIC or not gzipped:
            return path if start == _SQLITE_MAGIC else None
        copy = stack.enter_context(scratch_directory()) / "source.sqlite"
        with copy.open("wb") as unpacked:
            unpacked.write(start)
            shutil.copyfileobj(file, unpacked)
    return copy


class ReadOnly(sqlite3.Connection):
    """An idle file is read without locks, so a program that starts meanwhile can write under us.

    What was read may then be half old and half new, and even look damaged. `close` refuses it.
    """

    _idle: tuple[Path, Stamp | None] | None = None  # the file, and its stamp then
    _scratch: ExitStack | None = None  # holds the copy that is read in the file's place

    def has_changed(self) -> bool:
        """A file that was deleted has not: what is open can still be read."""
        return self._idle is not None and stamp_of(self._idle[0]) not in (self._idle[1], None)

    def abandon(self) -> None:
        """Close it, for a reader that has asked `has_changed` after each read."""
        self._idle = None
        self.close()

    def close(self) -> None:
        super().close()
        if self._scratch:
            self._scratch.close()
        if self._idle and self.has_changed():
            raise SourceChanged(self._idle[0])


def connect_read_only(path: Path) -> ReadOnly:
    """To what was committed. Before connecting to one file many times, call `readable`."""
    if connection := _connect_in_place(path):
        return connection
    with ExitStack() as stack:
        connection = _connect(_recovered(path, stack), "immutable=1")
        connection._scratch = stack.pop_all()
    return connection


def readable(path: Path, stack: ExitStack) -> Path:
    """The file, or while `stack` lasts a recovered copy, if it is locked or needs writing to."""
    try:
        if connection := _connect_in_place(path):
            connection.abandon()
            return path
    except sqlite3.OperationalError as error:  # a browser keeps its lock for as long as it runs
        if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
            raise
    return _recovered(path, stack)


def _connect(path: Path, options: str) -> ReadOnly:
    uri = f"{sqlite_uri(path.resolve())}?{options}"
    connection = sqlite3.connect(uri, uri=True, check_same_thread=False, factory=ReadOnly)
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
    return connection


def _connect_in_place(path: Path) -> ReadOnly | None:
    """None if SQLite would have to undo a journal, or to create a -wal or a -shm."""
    file, wal, journal = version_of(path)
    if not (wal and _beside(path, "-shm").exists()):
        if wal and wal.size:
            return None
        if wal or not journal or uses_wal(path):
            if journal and journal.size:
                return None
            # Even a read-only connection creates -wal and -shm, where an immutable one does not.
            connection = _connect(path, "immutable=1")
            connection._idle = path.resolve(), file
            return connection
    # The first to connect would rebuild the -shm, which shows how far checkpoints had come.
    may_be_left = wal and wal.size and not is_open_here(path)
    is_left = may_be_left and lock_holders(_beside(path, "-shm"), [_ATTACHED_LOCK]) == {}
    connection = _connect(path, "mode=ro&readonly_shm=1" if is_left else "mode=ro")
    try:
        connection.execute(_FIRST_READ).fetchall()
    except sqlite3.Error as error:  # damage is for the caller to meet, and to explain
        if error.sqlite_errorname.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
            connection.close()
            return None
        if error.sqlite_errorname.startswith("SQLITE_BUSY"):
            connection.close()
            raise
    return connection


def _recovered(path: Path, stack: ExitStack) -> Path:
    copy = stack.enter_context(scratch_directory()) / "recovered.sqlite"
    # A damaged copy is still worth examining.
    with suppress(sqlite3.DatabaseError):
        _recover(path, copy)
    return copy


def _recover(path: Path, copy: Path) -> None:
    """The file and its journals are copied, and SQLite replays or undoes them there."""
    for _ in range(_MOST_ATTEMPTS):
        version = version_of(path)
        with suppress(FileNotFoundError):
            for suffix, stamp in zip(("", *JOURNALS), version, strict=True):
                _beside(copy, suffix).unlink(missing_ok=True)
                if stamp:
                    copy_file(_beside(path, suffix), _beside(copy, suffix))
        if version_of(path) == version:
            break
    else:
        raise SourceChanged(path)
    try:
        with closing(sqlite3.connect(copy)) as db:
            db.execute(_FIRST_READ).fetchall()
            db.execute("PRAGMA writable_schema = ON")  # to pass over syntax newer than this SQLite
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    except sqlite3.Error as error:
        if is_out_of_space(error):
            raise OutOfSpace from None
        raise
    _beside(copy, "-journal").unlink(missing_ok=True)  # one that was not hot


def copy_database(
    path: Path, target: Path, progress: Callable[[int, int], object] = lambda done, pages: None
) -> None:
    """One committed state, as one new file in the same journal mode. `progress` may raise."""
    source = _connect_in_place(path)
    if source is None:
        _recover(path, target)
        return
    with closing(source), closing(sqlite3.connect(target)) as copy:
        # One read, so that a running program's writes do not start the copy again.
        source.execute("BEGIN").execute(_FIRST_READ).fetchall()
        copy.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF")
        source.backup(
            copy,
            pages=_PAGES_AT_A_TIME,
            progress=lambda _, left, pages: progress(pages - left, pages),
        )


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
        raise place.error(without_values(error)) from None


def without_values(error: sqlite3.Error) -> str:
    """SQLite's message if it is known to hold only names. Others quote a value, or a trigger."""
    code, text = error.sqlite_errorname, str(error)
    may_quote = code.startswith(("SQLITE_ERROR", "SQLITE_CONSTRAINT", "SQLITE_CORRUPT"))
    if not may_quote or text.startswith(_WITH_ONLY_NAMES):
        return text
    return f"SQLite failed with {code}; its message is left out, since it may quote a value"


def use_node_defaults(connection: sqlite3.Connection) -> None:
    """For the settings whose defaults differ between builds of SQLite."""
    for name, value in _NODE_DEFAULTS.items():
        connection.execute(f"PRAGMA {name} = {value}").fetchall()
