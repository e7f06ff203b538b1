"""Asking for room on a disk, and telling a full one from a fault in what was being read."""

import errno
import math
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from workbench.base.errors import InputError
from workbench.base.text import show_bytes

# Telling a disk that is full from a fault in what was being read, and naming its folder.

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# SQLite reports a quota, or a file that may not grow, as a failure of the call that met it.
_NO_ROOM_IN_SQLITE = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")
_NEARLY_FULL_BYTES = 2**16


class OutOfSpace(InputError):
    """With no folder, it is the temporary one unless the writer of an output knows better."""

    def __init__(self, folder: Path | None = None) -> None:
        super().__init__(folder)
        self.folder = folder

    def __str__(self) -> str:
        temporary = temporary_folder()
        if self.folder in (None, temporary):
            advice = "free some space, or set TMPDIR to a folder with more"
            return f"{temporary}: the temporary folder is full; {advice}"
        return f"{self.folder}: no space is left in this folder; free some, or write elsewhere"


def temporary_folder() -> Path:
    """Python passes over a full `TMPDIR`, and would put a private copy where nobody chose to."""
    chosen = os.environ.get("TMPDIR")
    return Path(chosen if chosen and is_full(Path(chosen)) else tempfile.gettempdir()).absolute()


def is_out_of_space(error: BaseException) -> bool:
    cause = getattr(error, "orig", error)  # SQLAlchemy wraps the driver's
    is_sqlites = getattr(cause, "sqlite_errorname", None) in _NO_ROOM_IN_SQLITE
    return is_sqlites or (isinstance(cause, OSError) and cause.errno in _NO_ROOM)


@contextmanager
def explaining_space(folder: Path) -> Iterator[None]:
    """For a block that writes to `folder`. It must end before what it wrote is removed."""
    try:
        yield
    except OutOfSpace as error:
        raise (error if error.folder else OutOfSpace(_fuller(folder))) from None
    except InputError:
        raise
    except Exception as error:
        # A library or a child process may report it as anything, so the disk is asked too.
        if is_out_of_space(error) or is_full(folder):
            raise OutOfSpace(_fuller(folder)) from None
        raise


def is_full(folder: Path) -> bool:
    return free_bytes(folder) < _NEARLY_FULL_BYTES


def _fuller(folder: Path) -> Path:
    """Work on an output can fill the temporary folder instead, as when SQLite sorts."""
    temporary = temporary_folder()
    if folder.stat().st_dev == temporary.stat().st_dev:
        return folder.absolute()
    return min(folder.absolute(), temporary, key=free_bytes)


def free_bytes(folder: Path) -> float:
    try:
        usage = shutil.disk_usage(folder)
    except OSError:
        return math.inf
    return usage.free if usage.total else math.inf  # some network folders do not say


# Disk space is asked for before each large write, so that we do not fill a disk in vain.


class NoRoom(Exception):
    """The message gives the sizes."""


def require_room(folder: Path, needed_bytes: int) -> None:
    if (available := free_bytes(folder)) < needed_bytes:
        needed, free = show_bytes(needed_bytes), show_bytes(available)
        raise NoRoom(f"not enough room: the next copy needs up to {needed}, and {free} is free")
