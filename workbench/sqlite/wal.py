"""How far a write-ahead log has been merged into its database, and who holds that up.

SQLite keeps this in the -shm file, as https://sqlite.org/walformat.html describes.
"""

import struct
import time
from pathlib import Path
from typing import NamedTuple

from workbench.sqlite.files import first_bytes, lock_holders

_INDEX = struct.Struct("=12xBxHI76xI5I")
_FIRST_READ_LOCK, _FRAME_HEADER_BYTES = 123, 24
_SECOND_LOOK_SECONDS = 0.1


class WalState(NamedTuple):
    """Places in the log are in bytes from its start."""

    end: int  # of what is in use. The file may go on beyond it
    merged: int  # how far checkpoints have copied it into the database
    marks: list[int]  # where the snapshots of readers end, or ended
    readers: dict[int, int] | None  # open snapshots, with process ids. None if locks are unseen


def wal_state(database: Path) -> WalState | None:
    """None without a sound -shm file. A process that we may not see has the id 0."""
    index = Path(f"{database}-shm")
    try:
        is_ready, page_size, end, merged, *marks = _INDEX.unpack(first_bytes(index, _INDEX.size))
    except (OSError, struct.error):
        return None
    if not is_ready:
        return None
    frame = (2**16 if page_size == 1 else page_size) + _FRAME_HEADER_BYTES
    marks[0] = merged  # such a reader uses the database alone, so nothing more may be merged
    locks = {_FIRST_READ_LOCK + slot: mark * frame for slot, mark in enumerate(marks)}
    if held := lock_holders(index, locks):
        time.sleep(_SECOND_LOOK_SECONDS)  # a short read holds nothing up
        held = lock_holders(index, held)
    if held and merged == end:
        held.pop(_FIRST_READ_LOCK, None)
    readers = None if held is None else {locks[lock]: pid for lock, pid in held.items()}
    return WalState(end * frame, merged * frame, [mark * frame for mark in marks[1:]], readers)
