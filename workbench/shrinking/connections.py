"""Connections whose long statements show progress, and can be stopped by Ctrl-C."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from workbench.files import sqlite_uri
from workbench.progress import progress_bar
from workbench.sqlite.files import MAX_VALUE_BYTES, readable, version_of

_STEPS_BETWEEN_SIGNALS = 20_000


def error_name(error: sqlite3.Error) -> str:
    return getattr(error, "sqlite_errorname", None) or ""


def is_unsupported(error: sqlite3.Error) -> bool:
    """Whether this SQLite cannot run the statement, as opposed to damage or a full disk."""
    return error_name(error).startswith("SQLITE_ERROR")


@contextmanager
def reading(path: Path, label: str) -> Iterator[sqlite3.Connection]:
    """For a file that has no journal. Nothing is written to it, or beside it."""
    with _connected(f"{sqlite_uri(path.resolve())}?immutable=1", label) as db:
        yield db


@contextmanager
def reading_with_journal(path: Path, label: str) -> Iterator[sqlite3.Connection]:
    """What was committed to a file that nothing has open. Not even its -shm is written to."""
    with ExitStack() as stack:
        _, wal, _ = version_of(path)
        if wal and wal.size and Path(f"{path}-shm").exists():
            uri = f"{sqlite_uri(path.resolve())}?mode=ro&readonly_shm=1"
            yield stack.enter_context(_connected(uri, label))
        else:
            is_whole = not any(stamp and stamp.size for stamp in version_of(path)[1:])
            yield stack.enter_context(reading(path if is_whole else readable(path, stack), label))


@contextmanager
def writing(path: Path, label: str) -> Iterator[sqlite3.Connection]:
    """For a file of our own, which any failure throws away."""
    with _connected(sqlite_uri(path.resolve()), label) as db:
        db.executescript("PRAGMA journal_mode = OFF; PRAGMA secure_delete = OFF")
        yield db


@contextmanager
def _connected(uri: str, label: str) -> Iterator[sqlite3.Connection]:
    with (
        closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as db,
        progress_bar(label, None, "") as bar,
    ):
        bar.bar_format = "{desc} [{elapsed}]"

        def hear_signals() -> None:
            bar.update()

        # Python hears a signal only while its own code runs, and sqlite3 swallows what that raises.
        db.set_progress_handler(hear_signals, _STEPS_BETWEEN_SIGNALS)
        db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
        try:
            # A row that breaks a CHECK is the application's affair, and comes along.
            db.executescript("PRAGMA synchronous = OFF; PRAGMA ignore_check_constraints = ON")
            yield db
        except sqlite3.Error as error:
            if error_name(error) == "SQLITE_INTERRUPT":
                raise KeyboardInterrupt from None
            raise
