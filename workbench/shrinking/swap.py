"""Putting a shrunk copy in its source's place, if that loses nothing.

Nothing is changed until every check has passed. Then the source's journal is merged into it, the
source gets a second name, and one rename puts the copy under the first. So a kill at any moment
leaves a whole database, with every committed row, under that name.
"""

import hashlib
import os
import shlex
import shutil
import signal
import sqlite3
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import BinaryIO

import psutil

from workbench.base.disk_space import NoRoom, explaining_space, is_out_of_space, require_room
from workbench.base.errors import InputError, checked
from workbench.base.files import refuse_existing
from workbench.base.place import Place
from workbench.base.text import printable, show_bytes, some
from workbench.shrinking.connections import reading, reading_with_journal, stand_in
from workbench.shrinking.verifying import Contents, check_integrity, read_contents
from workbench.sqlite.files import (
    JOURNALS,
    database_in,
    explaining_sql,
    is_gzipped,
    is_open_here,
    uses_wal,
    version_of,
)
from workbench.sqlite.schema import read_entries

_SIDE_FILES = (*JOURNALS, "-shm")


def require_fit_name(target: Path, source: Path) -> None:
    # SQLite would apply a stale journal to the new file, or take the new file for a journal.
    for suffix in ("", *JOURNALS):
        refuse_existing(Path(f"{target}{suffix}"))
    if str(target.resolve()) in (f"{source.resolve()}{suffix}" for suffix in _SIDE_FILES):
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


if sys.platform != "win32":
    import fcntl

_MARK, _DIGEST_BYTES = b"shrunk from\0", 32
_SEAL_BYTES = len(_MARK) + 2 * _DIGEST_BYTES
_SQLITE_LOCK_START, _SQLITE_LOCK_BYTES = 2**30, 512
_LATE_OPENER_SECONDS = 0.02  # for a program that looked the name up just before the rename
_OPENED = "a program opened it during the swap; stop that program, and try again"
_SPOILED = "it was damaged or written to since it was made; shrink again"


@dataclass(frozen=True)
class Swap:
    """What `shrink` says to do next."""

    advice: str
    command: str | None = None  # for a POSIX shell


@dataclass(frozen=True, repr=False)
class Swapped:
    file: Path
    kept: Path  # the old file

    def __repr__(self) -> str:
        kept = f"The old file is {self.kept}: delete it once the program works."
        return printable(f"{self.file} is now the copy. {kept}")


def how_to_swap(source: Path, copy: Path, *, is_gzipped: bool) -> Swap:
    if is_gzipped:
        return Swap("An archive is not swapped. Give `workbench swap` the program's own file.")
    advice = "Stop the program, and run `workbench swap`. It refuses if the source has changed."
    paths = [str(source.resolve()), str(copy.resolve())]
    is_showable = os.name == "posix" and "".join(paths).isprintable()
    return Swap(advice, shlex.join(["workbench", "swap", *paths]) if is_showable else None)


def seal(copy: Path, source: Contents) -> None:
    """Note in a finished copy the digests of its source's rows and of its own bytes.

    They go in a page's unused space, which SQLite ignores, so they move wherever the copy does.
    """
    if (start := _seal_start(copy)) is not None:
        with copy.open("r+b") as file:
            own = _digest_around(file, start)
            file.seek(start)
            file.write(_MARK + source.sha256 + own)


def _seal_start(path: Path) -> int | None:
    """The end of the gap in the first root page that has room. None if all are full."""
    with reading(path, "Opening") as db, path.open("rb") as file:
        (page_bytes,) = db.execute("PRAGMA page_size").fetchone()
        for page in sorted({1, *(each.root_page for each in read_entries(db))} - {0}):
            page_start, header_start = (page - 1) * page_bytes, 100 if page == 1 else 0
            file.seek(page_start + header_start)
            header = file.read(12)  # the longest that a page has
            cells, content = int.from_bytes(header[3:5]), int.from_bytes(header[5:7]) or 2**16
            if header_start + len(header) + 2 * cells <= content - _SEAL_BYTES:
                return int(page_start + content - _SEAL_BYTES)
    return None


def _digest_around(file: BinaryIO, seal_start: int) -> bytes:
    file.seek(0)
    hashed = hashlib.sha256()
    while (left := seal_start - file.tell()) > 0 and (part := file.read(min(left, 2**20))):
        hashed.update(part)
    file.seek(seal_start + _SEAL_BYTES)
    while part := file.read(2**20):
        hashed.update(part)
    return hashed.digest()


@checked
def swap(file: str | os.PathLike[str], copy: str | os.PathLike[str]) -> Swapped:
    """Put a copy that `shrink` made in its source's place, and keep the old file beside it.

    Raises `InputError` and changes nothing if either file has changed since, or is open.
    """
    file, copy = (_database(Path(each).expanduser()) for each in (file, copy))
    if file.samefile(copy):
        raise Place(copy).error(f"it is the same file as {file}")
    with _drafts_beside(file) as drafts:
        kept = _name_to_keep(file)
        if file.stat().st_nlink > (2 if kept.exists() else 1):
            raise Place(file).error("it has another hard link, which would keep the old file")
        _require_closed(file)
        _require_closed(copy)
        if _has_live_journal(copy):
            raise Place(copy).error(_SPOILED)
        staged = _stage(copy, drafts)
        versions: dict[Path, object] = {each: version_of(each) for each in (file, copy)}
        with _explaining(copy):
            source_digest = _source_digest(staged, copy, file)
        _require_source(file, copy, source_digest, uses_wal(staged))
        with _owned_like(file, staged):
            if _has_live_journal(file):
                _merge_journal(file)
                versions[file] = version_of(file)
                # A program may have come and gone, which the merge would hide.
                _require_source(file, copy, source_digest, uses_wal(staged))
            with _keeping(file, kept, drafts):
                _replace(file, staged, kept, versions)
        with suppress(OSError):  # as on a disk that is read-only
            for suffix in ("", *_SIDE_FILES):
                Path(f"{copy}{suffix}").unlink(missing_ok=True)
    return Swapped(file, kept)


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    with Place(path).explaining(), explaining_sql(Place(path)):
        yield


def _database(path: Path) -> Path:
    place = Place(path)
    with place.explaining(), ExitStack() as stack:
        if not stat.S_ISREG(path.stat().st_mode):
            raise place.error("not a regular file")
        if is_open_here(path):
            raise place.error("this process has it open; close it first")
        if is_gzipped(path) or database_in(path, stack) is None:
            raise place.error("not a SQLite database, which is all that swap takes")
    return path.resolve()


@contextmanager
def _drafts_beside(file: Path) -> Iterator[Path]:
    """Its name is fixed, so that the next swap clears away what a killed one left."""
    drafts = file.with_name(f".{file.name}.workbench-swap")
    with ExitStack() as stack:
        if sys.platform != "win32":  # one swap at a time
            stack.callback(os.close, folder := os.open(file.parent, os.O_RDONLY))
            with suppress(OSError):
                fcntl.flock(folder, fcntl.LOCK_EX)
        stack.callback(shutil.rmtree, drafts, ignore_errors=True)
        shutil.rmtree(drafts, ignore_errors=True)
        stack.enter_context(explaining_space(file.parent))
        try:
            drafts.mkdir(mode=0o700)
            yield drafts
        except NoRoom as error:
            raise InputError(f"{file.parent}: {error}; free some, and try again") from None
        except OSError as error:
            if is_out_of_space(error):
                raise
            raise Place(file).error(f"cannot replace it: {error.strerror}") from None


def _name_to_keep(file: Path) -> Path:
    """A new one, or the second name that a killed swap gave to this very file."""
    for number in count(1):
        name = Path(f"{file}.before-swap{f'-{number}' if number > 1 else ''}")
        if any(os.path.lexists(f"{name}{suffix}") for suffix in _SIDE_FILES) or name.is_symlink():
            continue
        if not name.exists() or name.samefile(file):
            break
    return name


def _require_closed(path: Path) -> None:
    try:
        with _alone_with(path, "a program has it open; stop that program first"):
            pass
    except InputError:
        if users := some(_users(path), 3):
            raise Place(path).error(f"it is open in {users}; stop that program first") from None
        raise


def _users(path: Path) -> list[str]:
    """The other processes that we may look into, and that have it open, with or without a lock."""
    users, status = [], path.stat()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            names = [Path(each.path) for each in process.open_files()]
            found = (each.stat() for each in names if each.name == path.name)
            if process.pid != os.getpid() and any(os.path.samestat(status, each) for each in found):
                users.append(f"process {process.pid} ({process.name()})")
    return users


@contextmanager
def _alone_with(path: Path, refusal: str) -> Iterator[BinaryIO | None]:
    """Keeps others out, and gives the lease if there is one. We must not open the file either.

    Linux grants a lease only on a file that no process has open, whoever's it is, and then holds
    up any that opens it. Elsewhere there are SQLite's own locks, and the processes that we can see.
    """
    if sys.platform == "win32":  # which renames no open file
        yield None
        return
    with path.open("r+b" if os.access(path, os.W_OK) else "rb") as file:
        try:
            is_leased = _lease(file)
            if file.writable():
                exclusive = fcntl.LOCK_EX | fcntl.LOCK_NB
                fcntl.lockf(file, exclusive, _SQLITE_LOCK_BYTES, _SQLITE_LOCK_START)
        except (BlockingIOError, PermissionError):
            raise Place(path).error(refusal) from None
        if not is_leased and _users(path):
            raise Place(path).error(refusal)
        yield file if is_leased else None


def _is_awaited(lease: BinaryIO | None) -> bool:
    if sys.platform != "linux" or lease is None:
        return False
    return fcntl.fcntl(lease, fcntl.F_GETLEASE) != fcntl.F_WRLCK


def _lease(file: BinaryIO) -> bool:
    if sys.platform != "linux":
        return False
    try:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # the usual signal would kill us
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    except BlockingIOError:
        raise
    except OSError:  # the file is not ours, or its file system has no leases
        return False
    return True


def _stage(copy: Path, drafts: Path) -> Path:
    """The copy itself if a rename can move it, which needs no room. Otherwise a copy of it."""
    staged = drafts / "copy"
    with suppress(OSError):
        if copy.stat().st_nlink == 1 and os.access(copy.parent, os.W_OK):
            os.link(copy, staged)  # which fails between disks, as a rename would
            staged.unlink()
            return copy
    require_room(drafts, copy.stat().st_size)
    return shutil.copyfile(copy, staged)


def _source_digest(staged: Path, copy: Path, file: Path) -> bytes:
    """Of the rows that the source must have, for the copy to lose nothing that it should not."""
    spoiled = Place(copy).error(_SPOILED)
    if (start := _seal_start(staged)) is not None:
        with staged.open("rb") as opened:
            opened.seek(start)
            if opened.read(len(_MARK)) == _MARK:
                source, own = opened.read(_DIGEST_BYTES), opened.read(_DIGEST_BYTES)
                if own != _digest_around(opened, start):
                    raise spoiled
                return source
    # Without a seal, it must hold all that the source does.
    sizes = [sum(stamp.size for stamp in version_of(each) if stamp) for each in (staged, file)]
    if sizes[0] > sizes[1]:
        raise Place(copy).error(
            f"at {show_bytes(sizes[0])} it is no shrunk copy of {file}, which is "
            f"{show_bytes(sizes[1])}; name the source first"
        )
    if not check_integrity(staged).passes:
        raise spoiled
    with reading(staged, "Reading the copy") as db:
        stand_in(db)
        return read_contents(db).sha256


def _require_source(file: Path, copy: Path, digest: bytes, copy_uses_wal: bool) -> None:
    """Rows are compared, so a read, a checkpoint or a rolled-back write makes no difference."""
    with _explaining(file), reading_with_journal(file, "Comparing the source") as db:
        stand_in(db)
        is_same = read_contents(db).sha256 == digest
    if not is_same or uses_wal(file) != copy_uses_wal:
        raise Place(file).error(
            f"it has changed since {copy} was made, or is not that copy's source; shrink again"
        )


@contextmanager
def _owned_like(file: Path, staged: Path) -> Iterator[None]:
    """If the block fails, the copy gets its own owner and mode back."""
    wanted, own = file.stat(), staged.stat()
    try:
        try:
            _set_owner_and_mode(staged, wanted)
        except PermissionError:
            cause = "you cannot give the copy its owner and mode; swap as its owner, or as root"
            raise Place(file).error(cause) from None
        if sys.platform == "linux":  # where an access list is such an attribute
            with suppress(OSError):
                for name in os.listxattr(file):
                    os.setxattr(staged, name, os.getxattr(file, name))
        yield
    except BaseException:
        with suppress(OSError):
            _set_owner_and_mode(staged, own)
        raise


def _set_owner_and_mode(path: Path, wanted: os.stat_result) -> None:
    status = path.stat()
    if (status.st_uid, status.st_gid) != (wanted.st_uid, wanted.st_gid):
        os.chown(path, wanted.st_uid, wanted.st_gid)
    if path.stat().st_mode != wanted.st_mode:
        path.chmod(stat.S_IMODE(wanted.st_mode))


def _has_live_journal(file: Path) -> bool:
    """A journal that is empty, or whose header SQLite has cleared, holds nothing."""
    for suffix in ("-wal", "-journal"):
        with suppress(FileNotFoundError), Path(f"{file}{suffix}").open("rb") as journal:
            if any(journal.read(8)):
                return True
    return False


def _merge_journal(file: Path) -> None:
    """As the program's next start would. Left there, it would be applied to the copy."""
    with _explaining(file), closing(sqlite3.connect(file, timeout=0)) as db:
        db.execute("PRAGMA schema_version").fetchall()
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()


@contextmanager
def _keeping(file: Path, kept: Path, drafts: Path) -> Iterator[None]:
    """Gives the old file its second name, and takes that back unless the block replaces it."""
    old = file.stat()
    try:
        try:
            os.link(file, kept)
        except FileExistsError:
            if not kept.samefile(file):
                raise
        except OSError:  # as on FAT, which has no links
            require_room(drafts, old.st_size)
            _sync(Path(shutil.copy2(file, drafts / "old")))
            (drafts / "old").rename(kept)
        yield
    except BaseException as error:
        if not isinstance(error, FileExistsError) and os.path.samestat(file.stat(), old):
            kept.unlink(missing_ok=True)
        raise


def _replace(file: Path, staged: Path, kept: Path, versions: dict[Path, object]) -> None:
    _sync(staged)
    with _alone_with(file, _OPENED) as old, _alone_with(staged, _OPENED) as new:
        has_changed = any(version_of(path) != version for path, version in versions.items())
        if has_changed or _has_live_journal(file) or _is_awaited(old) or _is_awaited(new):
            raise Place(file).error(_OPENED)
        for suffix in _SIDE_FILES:
            Path(f"{file}{suffix}").unlink(missing_ok=True)
        _sync(file.parent)
        staged.replace(file)
        time.sleep(_LATE_OPENER_SECONDS)
        if _is_awaited(old):  # It would write to the old file, and to the new one's journal.
            _undo(file, staged, kept, new)
            raise Place(file).error(_OPENED)
        with suppress(OSError):  # it is done, and must not be reported as refused
            _sync(file.parent)


def _undo(file: Path, staged: Path, kept: Path, new: BinaryIO | None) -> None:
    with suppress(OSError):
        os.link(file, staged)
    kept.replace(file)
    if new and _is_awaited(new):
        # A second program is held up at the copy. It must fail, and not write where no one looks.
        size = new.seek(0, os.SEEK_END)
        new.truncate(0)
        new.truncate(size)


def _sync(path: Path) -> None:
    if sys.platform != "win32":
        with ExitStack() as stack:
            stack.callback(os.close, descriptor := os.open(path, os.O_RDONLY))
            os.fsync(descriptor)
