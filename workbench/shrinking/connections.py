"""Connections to a stranger's schema, whose long statements show progress and can be stopped."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from workbench.base.files import sqlite_uri
from workbench.base.progress import progress_bar
from workbench.sqlite.files import MAX_VALUE_BYTES, readable, version_of
from workbench.sqlite.schema import read_entries
from workbench.sqlite.stopping import checking, is_interrupted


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

        def show_progress() -> bool:
            bar.update()
            return False

        db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
        try:
            # A row that breaks a CHECK is the application's affair, and comes along.
            db.executescript("PRAGMA synchronous = OFF; PRAGMA ignore_check_constraints = ON")
            with checking(db, show_progress):
                yield db
        except sqlite3.Error as error:
            if is_interrupted(error):  # only Ctrl-C does that
                raise KeyboardInterrupt from None
            raise


# Stand-ins for the functions and collations that a schema names, and only its application has.
#
# VACUUM copies rows and index entries as they are, in order. It needs those names only to exist.
# Nothing may be deleted or inserted through a connection that has stand-ins.

_BUILT_IN_COLLATIONS = ("BINARY", "NOCASE", "RTRIM")
_NO_SUCH_FUNCTION = re.compile(r"no such function: (.+)", re.DOTALL)


@dataclass(frozen=True)
class StandIns:
    functions: list[str]
    collations: list[str]


def stand_in(db: sqlite3.Connection) -> StandIns:
    definitions = sorted(read_entries(db), key=lambda each: each.kind != "table")
    # Once the schema is read, this lists the collations that it names, defined or not.
    listed = db.execute("PRAGMA collation_list").fetchall()
    found = StandIns([], [name for _, name in listed if name.upper() not in _BUILT_IN_COLLATIONS])
    with closing(sqlite3.connect(":memory:")) as trial:
        for definition in (each.sql for each in definitions if each.root_page and each.sql):
            _define(trial, found)
            while (name := _lacking(trial, definition)) and name not in found.functions:
                found.functions.append(name)
                _define(trial, found)
    _define(db, found)
    return found


def _lacking(trial: sqlite3.Connection, definition: str) -> str | None:
    try:
        trial.execute(definition)
    except sqlite3.Error as error:
        return found[1] if (found := _NO_SUCH_FUNCTION.match(str(error))) else None
    return None


def _define(db: sqlite3.Connection, stand_ins: StandIns) -> None:
    for name in stand_ins.functions:
        db.create_function(name, -1, _refuse_to_compute, deterministic=True)
    for name in stand_ins.collations:
        db.create_collation(name, lambda stored, new: -1)  # each entry goes after those before it


def _refuse_to_compute(*_: object) -> None:
    raise NotImplementedError
