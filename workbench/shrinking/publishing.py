"""Where the copy may go, and what it takes over from its source before it appears."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from workbench.errors import InputError
from workbench.files import refuse_existing
from workbench.sqlite.files import JOURNALS

SIDE_FILES = (*JOURNALS, "-shm")


def require_fit_name(target: Path, source: Path) -> None:
    # SQLite would apply a stale journal to the new file, or take the new file for a journal.
    for suffix in ("", *JOURNALS):
        refuse_existing(Path(f"{target}{suffix}"))
    if str(target.resolve()) in (f"{source.resolve()}{suffix}" for suffix in SIDE_FILES):
        raise InputError(f"{target}: SQLite keeps that name for the source; choose another")
    if target.suffix == ".gz":
        raise InputError(f"{target}: the copy is not gzipped; choose a name without .gz")


def finish(draft: Path, source: Path, target: Path) -> None:
    with draft.open("r+b") as file:  # the user is about to give up the source for it
        os.fsync(file.fileno())
    status = source.stat()
    if hasattr(os, "chown"):
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):
                os.chown(draft, owner, group)
    shared = stat.S_IMODE(status.st_mode) & 0o066
    if draft.stat().st_gid != status.st_gid:
        shared &= ~stat.S_IRWXG
    # A private folder keeps a readable file private too.
    shared &= ~(_shut_out_by_folders(source) & ~_shut_out_by_folders(target))
    with suppress(PermissionError):  # as on FAT, which has no modes
        draft.chmod(0o600 | shared)


def _shut_out_by_folders(path: Path) -> int:
    modes = [folder.stat().st_mode for folder in path.resolve().parents]
    classes = {stat.S_IXGRP: stat.S_IRWXG, stat.S_IXOTH: stat.S_IRWXO}
    return sum(bits for enter, bits in classes.items() if not all(mode & enter for mode in modes))
