"""Opens any source for diagnosis. A JSON Lines log is loaded into a scratch database first."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from workbench.diagnosis.opening import explaining_sql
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
def open_for_diagnosis(path: Path) -> Iterator[Opened]:
    with ExitStack() as stack:
        place, bad_lines = Place(path), []
        with place.explaining():
            found = recognise(path, place, stack)
            if isinstance(found, JsonLines):
                database = stack.enter_context(scratch_directory()) / "log.sqlite"
                bad_lines = _load(found, database, place)
            else:
                database = found
        with explaining_sql(Place(path)):
            reader = stack.enter_context(closing(Reader(database)))
            if not any(
                name.startswith(("orchestration_", "projection_")) for name in reader.columns
            ):
                raise place.error(f"a SQLite database, but not T3's: it has no {EVENTS} table")
            yield Opened(reader, database is found, bad_lines)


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
