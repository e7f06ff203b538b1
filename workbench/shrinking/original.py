"""The source as one file that holds still, with whatever its journal adds to it."""

from dataclasses import dataclass
from pathlib import Path

from workbench.progress import progress_bar
from workbench.shrinking.room import require_room
from workbench.sqlite.files import (
    SourceChanged,
    Stamp,
    copy_database,
    copy_file,
    stamp_of,
    uses_wal,
    version_of,
)


@dataclass(frozen=True)
class Original:
    path: Path
    is_ours: bool  # a copy, which may be changed
    uses_wal: bool
    source_bytes: int  # with the journals
    stamp: Stamp | None

    def require_unchanged(self) -> None:
        if not self.is_ours and stamp_of(self.path) != self.stamp:
            raise SourceChanged(self.path)

    def copy_to(self, target: Path) -> None:
        require_room(target.parent, self.path.stat().st_size)
        copy_file(self.path, target)
        self.require_unchanged()


def hold_still(source: Path, scratch: Path, *, is_busy: bool) -> Original:
    """A file that nothing has open is read where it is, which saves the room of a copy."""
    stamp, *journals = version_of(source)
    source_bytes = sum(each.size for each in (stamp, *journals) if each)
    if not is_busy and not any(journals):
        return Original(source, False, uses_wal(source), source_bytes, stamp)
    require_room(scratch, source_bytes)
    copy = scratch / "original.sqlite"
    with progress_bar("Reading", None, "pages") as bar:

        def show(done: int, pages: int) -> None:
            bar.total = pages
            bar.update(done - bar.n)

        copy_database(source, copy, show)
    return Original(copy, True, uses_wal(source), source_bytes, None)
