"""Writing a file's rows into a new one, with no free pages and no gaps."""

import sqlite3
from pathlib import Path

from workbench.files import sqlite_uri
from workbench.shrinking.connections import is_unsupported, reading, writing
from workbench.shrinking.contents import differing, index_orders
from workbench.shrinking.room import require_room
from workbench.shrinking.stand_ins import stand_in
from workbench.sqlite.files import copy_file
from workbench.sqlite.text import tokens
from workbench.text import some

_TABLES = "SELECT sql FROM sqlite_master WHERE type = 'table' AND rootpage > 0"


class CannotShrink(Exception):
    """A sound file needs something that this SQLite lacks. The message says what."""


def compact(source: Path, target: Path, *, is_ours: bool) -> int:
    """The bytes written. Unlike a plain VACUUM, this one keeps every rowid."""
    if not is_ours and _needs_write_access(source):
        require_room(target.parent, source.stat().st_size)
        copy_file(source, own := target.with_suffix(".writable"))
        written = compact(own, target, is_ours=True)
        own.unlink()
        return written
    with (writing if is_ours else reading)(source, "Copying") as db:
        collations = stand_in(db).collations
        pages, free_pages, page_bytes = (
            db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        require_room(target.parent, (pages - free_pages) * page_bytes)
        db.execute("VACUUM INTO ?", [sqlite_uri(target.resolve())])
        if collations and not _keeps_order(db, target, collations):
            raise CannotShrink(
                f"an index sorts by the collation {some(collations, 3)}, which only its "
                "application has, and cannot be copied without it; run VACUUM from there"
            )
    return target.stat().st_size


def _needs_write_access(source: Path) -> bool:
    """SQLite ignores the CHECKs of a read-only file. Some versions then take such a table and its
    copy for different ones, and number the rows afresh."""
    with reading(source, "Opening") as db:
        return any(
            token.syntax == "CHECK" for (sql,) in db.execute(_TABLES) for token in tokens(sql)
        )


def _keeps_order(db: sqlite3.Connection, target: Path, collations: list[str]) -> bool:
    with reading(target, "Comparing indexes") as copy:
        stand_in(copy)
        try:
            return not differing(index_orders(db, collations), index_orders(copy, collations))
        except sqlite3.Error as error:
            if is_unsupported(error):  # a partial index cannot be read whole
                return False
            raise
