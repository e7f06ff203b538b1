"""The disk probe: what SQLite appends to its write-ahead log, read from the file itself."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

_FILE_HEADER, _FRAME_HEADER = 32, 24


@dataclass
class DiskWrites:
    wal_bytes: int = 0
    commits: int = 0  # that wrote something
    pages: int = 0


@contextmanager
def record_disk(connection: Connection) -> Iterator[DiskWrites]:
    """Count the WAL frames that the block commits on this connection, which must be in WAL mode.

    The log is checkpointed first and then left to grow, so that no frame is overwritten.
    """
    driver = connection.connection.driver_connection

    def pragma(text: str) -> Any:
        assert driver is not None
        return driver.execute(f"PRAGMA {text}").fetchone()

    if pragma("journal_mode")[0] != "wal":
        raise ValueError("the disk probe needs a file database with journal_mode = WAL")
    if pragma("wal_checkpoint(TRUNCATE)")[0]:
        raise RuntimeError("the disk probe cannot empty the WAL while another connection reads it")
    wal, page_size = Path(f"{pragma('database_list')[2]}-wal"), pragma("page_size")[0]
    threshold = pragma("wal_autocheckpoint")[0]
    writes = DiskWrites()
    pragma("wal_autocheckpoint = 0")
    try:
        yield writes
        _count_frames(wal, page_size, writes)
    finally:
        pragma(f"wal_autocheckpoint = {threshold}")


def _count_frames(wal: Path, page_size: int, writes: DiskWrites) -> None:
    with wal.open("rb") as file:
        for offset in range(_FILE_HEADER, wal.stat().st_size, _FRAME_HEADER + page_size):
            file.seek(offset)
            _, database_pages = struct.unpack(">II", file.read(8))
            writes.pages += 1
            writes.commits += database_pages != 0  # only a commit's last frame carries the size
    writes.wal_bytes = writes.pages * (_FRAME_HEADER + page_size)
