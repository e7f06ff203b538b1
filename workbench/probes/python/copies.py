"""The copy of a database on which a connection's calls can be replayed.

Connections to one file share a copy, across processes too, unless something that is not recorded
has changed the file in between. `node/call_log.cjs` keeps the same records in the same folder.
"""

import os
import sqlite3
import time
from _thread import get_ident
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from json import dumps, loads
from pathlib import Path
from typing import NamedTuple

_connect, _execute, _backup = sqlite3.connect, sqlite3.Cursor.execute, sqlite3.Connection.backup
_PATIENCE_SECONDS, _POLL_SECONDS = 120, 0.002
_put_off: dict[int, list[Callable[[], None]]] = {}  # by thread, while it is alone in a folder


class Copy(NamedTuple):
    name: str  # of a file in the folder, which is absent if the database was empty
    release: Callable[[], object]
    is_last: Callable[[], bool] = bool  # of the recorded connections to its file


def unique_name() -> str:
    return os.urandom(7).hex()  # not `random`, which the program may have seeded


def new_name() -> str:
    return f"{unique_name()}.sqlite"


def copy_unless_locked(connection: sqlite3.Connection, path: Path) -> bool:
    """By the backup API: closing any other descriptor of a file drops the locks on it."""

    def give_up_if_locked(status: int, *_: int) -> None:
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            raise BlockingIOError

    try:
        with closing(_connect(path)) as copy:
            _execute(sqlite3.Cursor(copy), "PRAGMA synchronous = OFF")
            _backup(connection, copy, progress=give_up_if_locked)
    except BlockingIOError:
        return False
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorname", "") not in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
            raise  # whereas with those two, the program is about to fail too
    # A backup gives even an empty database its first page, and with it a page size.
    with suppress(OSError):
        with path.open("rb") as file:
            header = file.read(108)
        if not any(header[60:64] + header[68:72] + header[103:105]) and header[100:101] != b"\5":
            path.unlink()  # no version, application or table
    return True


def checkpoint(file: str) -> None:
    """From a connection of its own, for one that can no longer be asked."""
    if _stamp(f"{file}-wal"):
        uri = f"{Path(file).as_uri()}?mode=rw"
        with suppress(sqlite3.Error), closing(_connect(uri, uri=True, timeout=0)) as db:
            _execute(sqlite3.Cursor(db), "PRAGMA wal_checkpoint")


def acquire(file: str, folder: Path, make_copy: Callable[[], str], *, anew: bool) -> Copy:
    file = os.path.realpath(file)
    home = folder / sha256(os.fsencode(file)).hexdigest()[:24]
    home.mkdir(exist_ok=True)
    record, marker = home / "latest.json", home / f"{os.getpid()}.{unique_name()}.open"
    with _alone_in(home):
        latest = loads(record.read_bytes() or "{}") if record.exists() else {}
        is_open = _connections_in(home) > 0
        version = _version(file)
        is_same = latest.get("file") == version["file"] and version["wal"] in (
            [],
            latest.get("wal"),
        )
        is_known = not anew and latest and (is_same or is_open)
        name = latest["copy"] if is_known else make_copy()
        marker.touch()
        record.write_text(dumps({"copy": name}))

    def release() -> None:
        if get_ident() in _put_off:  # garbage collection closed it, under this thread's own lock
            _put_off[get_ident()].append(release)
            return
        with suppress(OSError), _alone_in(home):
            marker.unlink()
            record.write_text(dumps({"copy": name} | _version(file)))

    return Copy(name, release, lambda: _connections_in(home) == 1)


def _connections_in(home: Path) -> int:
    markers = (name for name in os.listdir(home) if name.endswith(".open"))  # noqa: PTH208
    return sum(_is_alive(int(name.split(".")[0])) for name in markers)


def _version(file: str) -> dict[str, list[int]]:
    return {"file": _stamp(file), "wal": _stamp(f"{file}-wal")}


def _stamp(file: str) -> list[int]:
    with suppress(OSError):
        status = Path(file).stat()
        return [status.st_ino, status.st_size, status.st_mtime_ns] if status.st_size else []
    return []


def _is_alive(pid: int) -> bool:
    with suppress(OSError):
        return os.name == "nt" or not os.kill(pid, 0)  # type: ignore[func-returns-value]
    return False


@contextmanager
def _alone_in(home: Path) -> Iterator[None]:
    """Workers that start together must not each make a copy. A killed one is not waited for."""
    lock, deadline = home / "lock", time.monotonic() + _PATIENCE_SECONDS
    is_mine, later = False, _put_off.setdefault(get_ident(), [])
    try:
        while not is_mine:
            try:
                lock.mkdir()
                is_mine = True
            except FileExistsError:
                is_mine = time.monotonic() > deadline
                time.sleep(_POLL_SECONDS)
        yield
    finally:
        if is_mine:
            with suppress(OSError):
                lock.rmdir()
        _put_off.pop(get_ident(), None)
        for release in later:
            release()
