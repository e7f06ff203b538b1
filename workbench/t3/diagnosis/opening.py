"""Opens any source for diagnosis. A JSON Lines log is loaded into a scratch database first."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from workbench.diagnosis.reader import Reader
from workbench.files import scratch_directory
from workbench.place import NOT_UTF_8, Place
from workbench.progress import progress_bar
from workbench.t3.diagnosis.schema import EVENTS
from workbench.t3.pipeline.store import log, schema
from workbench.t3.pipeline.store.database import Database
from workbench.t3.sources.jsonl import JsonLines, entry_of
from workbench.t3.sources.reader import recognise


@dataclass
class Opened:
    reader: Reader
    is_database: bool
    bad_lines: list[int] = field(default_factory=list)


@contextmanager
def open_for_diagnosis(path: Path, database: Reader | None) -> Iterator[Opened]:
    if database:
        yield Opened(database, is_database=True)
        return
    with ExitStack() as stack:
        loaded = stack.enter_context(scratch_directory()) / "log.sqlite"
        with (place := Place(path)).explaining():
            lines = recognise(path, place, stack)
            assert isinstance(lines, JsonLines)
            bad_lines = _load(lines, loaded, place)
        yield Opened(stack.enter_context(closing(Reader(loaded))), False, bad_lines)


def _load(lines: JsonLines, target: Path, place: Place) -> list[int]:
    """Returns the numbers of the lines that hold no event, or one that is there already."""
    bad_lines, first_error = [], None
    with Database.open(target) as db, progress_bar("Loading", lines.size, "B") as bar:
        schema.create(db, [log.events], log.INDEXES[:2])
        db.connection.exec_driver_sql(f"ALTER TABLE {EVENTS} ADD {log.GENERATION} DEFAULT 1")
        with db.transaction():
            for line in lines.lines(place, lambda reached: bar.update(reached - bar.n)):
                try:
                    log.append(db, entry_of(line).event)
                except (ValueError, sqlite3.IntegrityError) as error:
                    bad_lines.append(place.number)
                    cause = NOT_UTF_8 if isinstance(error, UnicodeDecodeError) else error
                    first_error = first_error or place.error(cause)
        if not log.head(db):
            raise first_error or Place(place.path).error("the log holds no events")
    return bad_lines
