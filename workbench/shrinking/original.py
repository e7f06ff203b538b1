"""The source as one file that holds still, with whatever its journal adds to it."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from workbench.diagnosis.opening import is_in_use
from workbench.files import sqlite_uri
from workbench.progress import progress_bar
from workbench.shrinking.connections import error_name
from workbench.shrinking.room import require_room

JOURNALS = ("-wal", "-journal")
_PAGES_AT_A_TIME = 5000
_WRITE_VERSION_OFFSET, _WAL_VERSION = 18, b"\2"

Stamp = tuple[int, int, int] | None


class SourceChanged(Exception):
    """A program wrote to the file while it was read without a lock."""


@dataclass(frozen=True)
class Original:
    path: Path
    is_ours: bool  # a copy, which may be changed
    uses_wal: bool
    source_bytes: int  # with the journals
    stamp: Stamp

    def require_unchanged(self) -> None:
        if not self.is_ours and _stamp(self.path) != self.stamp:
            raise SourceChanged

    def copy_to(self, target: Path) -> None:
        require_room(target.parent, self.path.stat().st_size)
        shutil.copyfile(self.path, target)
        self.require_unchanged()


def hold_still(source: Path, scratch: Path, *, is_busy: bool) -> Original:
    """A file that nothing has open is read where it is, which saves the room of a copy."""
    files = [source, *(Path(f"{source}{suffix}") for suffix in JOURNALS)]
    stamps = list(map(_stamp, files))
    source_bytes = sum(stamp[0] for stamp in stamps if stamp)
    with source.open("rb") as file:
        file.seek(_WRITE_VERSION_OFFSET)
        uses_wal = file.read(1) == _WAL_VERSION
    if not is_busy and not is_in_use(source):
        return Original(source, False, uses_wal, source_bytes, stamps[0])
    require_room(scratch, source_bytes)
    copy = scratch / "original.sqlite"
    if not _back_up(source, copy, uses_wal):
        _recover(files, stamps, copy)
    return Original(copy, True, uses_wal, source_bytes, None)


def _back_up(source: Path, copy: Path, uses_wal: bool) -> bool:
    """Under SQLite's own locks. False if even a reader would have to write beside the source."""
    if uses_wal and not (is_in_use(source) and Path(f"{source}-shm").exists()):
        return False
    with closing(sqlite3.connect(f"{sqlite_uri(source)}?mode=ro", uri=True)) as live:
        try:  # One read, so that a running program's writes do not start the copy again.
            live.execute("BEGIN").execute("SELECT 1 FROM sqlite_master").fetchall()
        except sqlite3.Error as error:
            if error_name(error).startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
                return False
            raise
        (pages,) = live.execute("PRAGMA page_count").fetchone()
        with closing(sqlite3.connect(copy)) as db, progress_bar("Reading", pages, "pages") as bar:
            db.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF")
            live.backup(
                db, pages=_PAGES_AT_A_TIME, progress=lambda *_: bar.update(_PAGES_AT_A_TIME)
            )
    return True


def _recover(files: list[Path], stamps: list[Stamp], copy: Path) -> None:
    """What a crash left behind is copied, and SQLite replays or undoes the journal there."""
    try:
        for file, stamp, suffix in zip(files, stamps, ("", *JOURNALS), strict=True):
            if stamp:
                shutil.copyfile(file, f"{copy}{suffix}")
    except FileNotFoundError:
        raise SourceChanged from None
    if list(map(_stamp, files)) != stamps:
        raise SourceChanged
    with closing(sqlite3.connect(copy)) as db:
        db.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = DELETE")


def _stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ino
