"""Disk space: asked for before each large write, and named as the cause when it runs out."""

import errno
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from workbench.errors import InputError
from workbench.results.metrics import show_bytes
from workbench.shrinking.connections import error_name

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_ADVICE = "make room, or give --into a file on another disk"


def require_room(scratch: Path, needed_bytes: int) -> None:
    """`scratch` is a folder of ours, inside the one that the user knows."""
    if (free_bytes := shutil.disk_usage(scratch).free) < needed_bytes:
        raise InputError(
            f"{scratch.parent}: not enough room: the next copy needs up to "
            f"{show_bytes(needed_bytes)}, and {show_bytes(free_bytes)} is free; {_ADVICE}"
        )


@contextmanager
def blaming_a_full(folder: Path, advice: str = _ADVICE) -> Iterator[None]:
    refusal = InputError(f"{folder}: the disk is full, or refused a write; {advice}")
    try:
        yield
    except OSError as error:
        if error.errno in _FULL:
            raise refusal from None
        raise
    except sqlite3.Error as error:
        if error_name(error) in ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_TRUNCATE"):
            raise refusal from None
        raise
